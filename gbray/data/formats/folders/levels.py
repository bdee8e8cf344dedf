"""Which of an image's folders is its class and which its patient, and which only wrap the others."""

import re
from collections.abc import Sequence
from itertools import takewhile

from gbray.data.formats.folders.names import words

_WRAPPER_WORDS = {"archive", "data", "dataset", "database", "download", "export"}
_MOST_NAMED_CLASSES, _FEWEST_IMAGES_OF_A_NAME = 20, 3
_MOST_NUMBERED_CLASSES, _FEWEST_IMAGES_OF_A_NUMBER = 6, 10
_SCANNER_FOLDERS = {"dicom", "dicoms", "dcm"}
_SCANNER_NUMBER = re.compile(r"PAT?_?\d+")


def count_wrappers(paths: Sequence[Sequence[str]], sure: set[str], has_masks: bool) -> int:
    """How many of the folders that all images lie in are no class. `sure` are those that hold sides or `images/`.

    One folder around several may also be the only class, around its patients. Classes are few, with many images.
    """
    levels = map(set, zip(*paths, strict=False))
    common = [name for (name,) in takewhile(lambda names: len(names) == 1, levels)]
    below = {path[len(common)] for path in paths if len(path) > len(common)}
    if _look_like_classes(below, len(paths)):
        return len(common)
    # Without masks, the last folder is all that gives the images a label.
    deepest = len(common) if below or has_masks else len(common) - 1
    for depth in range(deepest, 0, -1):
        name = common[depth - 1]
        if name in sure or _WRAPPER_WORDS & set(words(name)) or common[depth : depth + 1] == [name]:
            return depth
    return 0


def patient_folders(paths: Sequence[Sequence[str]], above: Sequence[str]) -> list[str]:
    """For each image, the folder that stands for its patient. `paths` start below the class, and `above` is that."""
    # As in benign/scans/p1 and malignant/scans/p2.
    is_generic = len({tuple(path[:1]) for path in paths}) == 1 < len({tuple(path[:2]) for path in paths})
    is_generic &= len(set(above)) > 1
    folders = []
    for path, label in zip(paths, above, strict=True):
        first, second, *_ = (*path, "", "")
        if first.casefold() in _SCANNER_FOLDERS and _SCANNER_NUMBER.fullmatch(second):
            # A scanner numbers the patients of each export from the start.
            folders.append(f"{label}/{first}/{second}")
        else:
            folders.append(second if is_generic or first.casefold() in _SCANNER_FOLDERS else first)
    return folders


def _look_like_classes(folders: set[str], images: int) -> bool:
    if any(re.search(r"\d", folder) for folder in folders):
        is_few = 2 <= len(folders) <= _MOST_NUMBERED_CLASSES and images >= _FEWEST_IMAGES_OF_A_NUMBER * len(folders)
        return is_few and not any(
            re.search(r"\d\d|^(p|pat|patient|case|subject)[ _-]?\d", one, re.I) for one in folders
        )
    return 2 <= len(folders) <= _MOST_NAMED_CLASSES and images >= _FEWEST_IMAGES_OF_A_NAME * len(folders)
