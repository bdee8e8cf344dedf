"""Folders laid out as `class/image` or `class/patient/image`, with masks named as in the BUSI data set."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from gbray.data.dataset import Problem
from gbray.data.images import SUFFIXES
from gbray.data.source import Entry
from gbray.errors import InputError

_MASK_ENDING = re.compile(r"_mask(_\d+)?$", re.IGNORECASE)
_NOT_CLASSES = {"train", "val", "valid", "validation", "test", "images", "masks"}
_UNREAD_IMAGE_SUFFIXES = (".dcm", ".gif", ".heic", ".webp")


def is_litter(name: str) -> bool:
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in PurePosixPath(name).parts)


def read_folders(names: Iterable[str]) -> tuple[list[Entry], list[Problem]]:
    images, problems = [], []
    masks: dict[PurePosixPath, list[str]] = defaultdict(list)
    for path in map(PurePosixPath, names):
        if path.suffix.lower() in _UNREAD_IMAGE_SUFFIXES:
            problems.append(Problem("the image is not PNG, JPEG, BMP or TIFF; convert it", str(path)))
        elif path.suffix.lower() not in SUFFIXES:
            continue
        elif len(path.parts) not in (2, 3):
            problems.append(Problem("the image is not at class/image or class/patient/image", str(path)))
        elif _MASK_ENDING.search(path.stem):
            masks[path.parent / _MASK_ENDING.sub("", path.stem)].append(str(path))
        else:
            images.append(path)
    reserved = {part.casefold() for path in images for part in path.parts[:-1]} & _NOT_CLASSES
    if reserved:
        raise InputError(
            f"A folder called '{min(reserved)}' is neither a class nor a patient. "
            "Describe this layout in a manifest with the columns image, label, patient and, if needed, mask and split."
        )
    entries = [
        Entry(
            image=str(path),
            label=path.parts[0],
            patient=path.parts[1] if len(path.parts) == 3 else "",
            masks=tuple(masks.get(path.with_suffix(""), ())),
        )
        for path in images
    ]
    orphans = masks.keys() - {path.with_suffix("") for path in images}
    problems += [Problem("the mask has no image", name) for stem in sorted(orphans) for name in masks[stem]]
    return entries, problems
