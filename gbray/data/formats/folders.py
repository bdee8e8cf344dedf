"""Folders of classes, with masks beside their images or in a parallel folder."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from gbray.data.dataset import Problem
from gbray.data.pixels.images import SUFFIXES
from gbray.data.source import NO_LESION, SIDES, Entry, Listing, Source

SKIPPED = "the file is not an image, and is skipped"

_MASK_ENDING = re.compile(r"_mask(_\d+)?$", re.IGNORECASE)
_PARALLEL_ENDING = re.compile(r"[_-](mask|seg|segmentation|label|gt)([_-]?\d+)?$", re.IGNORECASE)
_ANY_ENDING = re.compile(r"[_. -][^\W\d_]+[_-]?\d*$")
_IMAGE_FOLDERS = {"images", "image", "imgs", "img"}
_MASK_FOLDERS = {"masks", "mask", "labels", "annotations", "segmentations"}
_UNREAD_SUFFIXES = (".gif", ".heic", ".webp", ".avi", ".mp4", ".mov", ".nii", ".nrrd", ".mha")


@dataclass(frozen=True)
class _File:
    name: str
    split: str
    folders: tuple[str, ...]
    """Those that stand for a class, a patient, a study and so on."""
    stem: str
    in_masks: bool
    maybe_other: bool

    def place(self, stem: str) -> tuple[str, ...]:
        return self.split, *self.folders, stem.casefold()


def read_folders(names: Iterable[str], root: str, source: Source) -> Listing:
    files, problems = [], []
    for name in names:
        if name.lower().removesuffix(".gz").endswith(_UNREAD_SUFFIXES):
            problems.append(Problem("the file is not PNG, JPEG, BMP, TIFF or DICOM; convert it or remove it", name))
        elif file := _parse(name):
            files.append(file)
        else:
            problems.append(Problem(SKIPPED, name, severity="note"))
    images = [file for file in files if not (file.in_masks or _MASK_ENDING.search(file.stem))]
    places = {image.place(image.stem) for image in images}
    images = [one for one in images if not _extends(one, _PARALLEL_ENDING, places)]
    places = {image.place(image.stem) for image in images}
    masks = defaultdict(list)
    for mask in sorted(set(files) - set(images), key=lambda file: file.name):
        stems = [mask.stem, _PARALLEL_ENDING.sub("", mask.stem)]
        if place := next((mask.place(stem) for stem in stems if mask.place(stem) in places), None):
            masks[place].append(mask.name)
        else:
            problems.append(Problem("the mask has no image; give it its image's name, or remove it", mask.name))
    has_classes = not source.mask_classes and any(image.folders for image in images)
    entries = []
    for image in images:
        own = tuple(masks.get(image.place(image.stem), ()))
        label, *below = (*image.folders, "", "") if has_classes else ("" if own else NO_LESION, *image.folders, "")
        if image.maybe_other and not image.folders and not own:
            problems.append(Problem("the file is in no class's folder, and is skipped", image.name, severity="warning"))
        elif not label if has_classes else not masks:
            problems.append(Problem("the image is in no class's folder; move it to class/image", image.name))
        elif not (has_classes or own or source.unannotated == "negative"):
            cause = "the image has no mask; add one, or set data.unannotated=negative if it shows no lesion"
            problems.append(Problem(cause, image.name))
        else:
            entry = Entry(image.name, label, "", below[0], own, split=image.split, maybe_other=image.maybe_other)
            entries.append(replace(entry, maybe_mask=_extends(image, _ANY_ENDING, places)))
    return Listing(root, entries, problems)


def has_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _extends(file: _File, ending: re.Pattern[str], places: set[tuple[str, ...]]) -> bool:
    """Whether its name is that of an image beside it, with such an ending."""
    base = ending.sub("", file.stem)
    return base != file.stem and file.place(base) in places


def _parse(name: str) -> _File | None:
    path = PurePosixPath(name)
    is_named = has_image_name(name)
    # Scanners give DICOM files no extension, or name them by a UID, whose last number looks like one.
    if not is_named and (not re.fullmatch(r"(\.\d+)?", path.suffix) or path.name.upper() == "DICOMDIR"):
        return None
    parts = [(part, part.casefold()) for part in path.parts[:-1]]
    return _File(
        name,
        split=next((SIDES[plain] for _, plain in parts if plain in SIDES), ""),
        folders=tuple(part for part, plain in parts if plain not in {*SIDES, *_IMAGE_FOLDERS, *_MASK_FOLDERS}),
        stem=path.stem if is_named else path.name,
        in_masks=any(plain in _MASK_FOLDERS for _, plain in parts),
        maybe_other=not is_named,
    )
