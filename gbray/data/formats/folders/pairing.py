"""Which files of a folder are images, and which masks are whose."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gbray.data.dataset import Problem
from gbray.data.formats.folders.names import Picture, is_structural, side_in, words
from gbray.data.formats.folders.parallel import find_mask_folders, meanings
from gbray.data.pixels.other_formats import why_name_is_unread

_SURE_MASK = re.compile(r"_mask(_\d+)?$")
_ANY_ENDING = re.compile(r"[_. -][^\W\d_]+[_-]?\d*$")
_PREVIEW_WORDS = {"visualization", "visualisation", "overlay", "overlays", "preview", "previews"}
_NO_IMAGE = "the mask has no image; give it its image's name and folders, or remove it"
_SEVERAL_IMAGES = "the mask's name fits several images; lay the masks' folders out as the images' are"
_SEVERAL_SETS = "the image has masks in several folders; name the one to use with data.mask_folder=NAME"
_UNUSED = "the file is a preview, or a mask outside data.mask_folder, and is skipped"


@dataclass
class Paired:
    """An image."""

    picture: Picture
    side: str
    folders: tuple[str, ...]
    """Those that stand for a class, a patient, a study and so on."""
    masks: list[Picture] = field(default_factory=list)
    maybe_mask: bool = False


def pair(pictures: Sequence[Picture], root: str, chosen: str | None) -> tuple[list[Paired], list[Problem]]:
    """`chosen` is the name of the folders of masks to use."""
    mask_folders = find_mask_folders(pictures, root, chosen)
    unused = {one for one in pictures if _is_unused(one, mask_folders, chosen)}
    problems = [Problem(_UNUSED, one.name, severity="note") for one in pictures if one in unused]
    pictures = [one for one in pictures if one not in unused]
    meant = meanings(pictures, mask_folders)
    files = [_placed(picture, meant) for picture in pictures]
    apart = [file for file in files if mask_folders.intersection(file.picture.folders)]
    images, beside = _part([file for file in files if not mask_folders.intersection(file.picture.folders)])
    index, ending = _Index(images), _common_ending(apart)
    for mask, is_apart in [*((one, False) for one in beside), *((one, True) for one in apart)]:
        keys = [*mask.picture.as_mask(), mask.picture.stem.removesuffix(ending)]
        owners = index.beside(mask, keys) or (index.below(mask, keys) if is_apart else [])
        if len({(owner.side, owner.folders, owner.picture.stem) for owner in owners}) > 1:
            problems.append(Problem(_SEVERAL_IMAGES, mask.picture.name))
            continue
        for owner in owners:
            owner.masks.append(mask.picture)
        if not owners:
            is_scan = mask.picture.is_volume and not (is_apart and images)
            problems.append(
                Problem((is_scan and why_name_is_unread(mask.picture.name)) or _NO_IMAGE, mask.picture.name)
            )
    for image in images:
        base = _ANY_ENDING.sub("", image.picture.stem)
        image.maybe_mask = base != image.picture.stem and bool(index.beside(image, [base]))
        sets = {"/".join(one for one in mask.folders if one in mask_folders) for mask in image.masks} - {""}
        if len(sets) > 1:
            problems.append(Problem(_SEVERAL_SETS, image.picture.name, detail=", ".join(sorted(sets))))
    return images, problems


def _is_unused(picture: Picture, mask_folders: set[str], chosen: str | None) -> bool:
    if chosen and mask_folders.intersection(picture.folders):
        return chosen not in picture.folders
    return bool(mask_folders) and any(_PREVIEW_WORDS.intersection(words(folder)) for folder in picture.folders)


def _placed(picture: Picture, meant: dict[str, str]) -> Paired:
    folders = tuple(filter(None, (meant.get(folder, folder) for folder in picture.folders)))
    return Paired(picture, side_in(folders), tuple(folder for folder in folders if not is_structural(folder)))


def _part(files: list[Paired]) -> tuple[list[Paired], list[Paired]]:
    """The images, and the masks that lie among them."""
    sure = [bool(file.picture.is_volume or _SURE_MASK.search(file.picture.stem)) for file in files]
    index = _Index([file for file, is_mask in zip(files, sure, strict=True) if not is_mask])
    images, masks = list[Paired](), list[Paired]()
    for file, is_mask in zip(files, sure, strict=True):
        is_named_after = bool(index.beside(file, file.picture.as_mask()[1:]))
        (masks if is_mask or is_named_after else images).append(file)
    return images, masks


def _common_ending(masks: Sequence[Paired]) -> str:
    """One that nearly all masks have, such as `_manual`, and which thus tells none from another."""
    endings = Counter(found[0] for mask in masks if (found := _ANY_ENDING.search(mask.picture.stem)))
    return next((ending for ending, count in endings.items() if count >= 0.9 * len(masks)), "")


class _Index:
    def __init__(self, images: Sequence[Paired]) -> None:
        self._beside = defaultdict[tuple[str, ...], list[Paired]](list)
        self._below = defaultdict[tuple[str, ...], list[Paired]](list)
        for image in images:
            for key in image.picture.as_image():
                self._beside[image.side, *image.folders, key].append(image)
                for place in self._places_above(image):
                    self._below[*place, key].append(image)

    def beside(self, file: Paired, keys: Sequence[str]) -> list[Paired]:
        """The images of the file's own side, class and patient that have the first key that any has."""
        for key in keys:
            found = [one for one in self._beside.get((file.side, *file.folders, key), ()) if one is not file]
            if found:
                return [one for one in found if one.picture.stem == key] or found
        return []

    def below(self, file: Paired, keys: Sequence[str]) -> list[Paired]:
        """For masks that are not sorted into sides or classes, as their images are. Two are enough to tell."""
        return next(filter(None, (self._below.get((file.side, *file.folders, key)) for key in keys)), [])[:2]

    @staticmethod
    def _places_above(image: Paired) -> Iterator[tuple[str, ...]]:
        for side in {image.side, ""}:
            for depth in range(len(image.folders) + 1):
                yield side, *image.folders[:depth]
