"""Folders of classes, with masks beside their images or in parallel folders."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.formats.folders.levels import count_wrappers, patient_folders
from gbray.data.formats.folders.names import Picture, has_image_name, is_structural, split_suffix
from gbray.data.formats.folders.pairing import Paired, pair
from gbray.data.pixels.other_formats import why_name_is_unread
from gbray.data.source import NO_LESION, Entry, Listing, Source

__all__ = ["NO_CLASS", "SKIPPED", "has_image_name", "pair_files", "read_folders", "split_suffix"]

SKIPPED = "the file is not an image, and is skipped"
NO_CLASS = "the image is in no class's folder; move it to class/image"

_NO_MASK = "the image has no mask; add one, or set data.unannotated=negative if it shows no lesion"
_WRAPPED = "One folder holds all the images, and is taken for the data set's own folder, not for a class."
_SURELY_PICTURES = (".gif", ".heic", ".webp", ".mha")


def read_folders(names: Iterable[str], root: str, source: Source) -> Listing:
    images, problems = pair_files(names, root, source)
    entries, unlabelled = _entries(images, source)
    return Listing(root, entries, problems + unlabelled)


def pair_files(names: Iterable[str], root: str, source: Source) -> tuple[list[Paired], list[Problem]]:
    """The images with their masks, and what there is to say of the other files."""
    pictures, problems = [], []
    for name in names:
        if picture := Picture.named(name):
            pictures.append(picture)
        elif name.lower().endswith(_SURELY_PICTURES):
            problems.append(Problem(f"{why_name_is_unread(name)}, or remove it", name))
        else:
            problems.append(Problem(SKIPPED, name, severity="note"))
    if source.mask_folder and not any(source.mask_folder in picture.folders for picture in pictures):
        raise InputError("data.mask_folder: no folder with pictures has that name. Give its name alone, not its path.")
    images, faults = pair(pictures, root, source.mask_folder)
    return images, problems + faults


def _entries(images: Sequence[Paired], source: Source) -> tuple[list[Entry], list[Problem]]:
    has_masks, problems = any(image.masks for image in images), []
    # A README has no extension, as a scanner's files have none, and must not decide the layout.
    named = [image for image in images if image.picture.suffix]
    judged = named if 2 * len(named) > len(images) else [image for image in images if image.folders]
    wrappers = count_wrappers([image.folders for image in judged], _above_structure(judged), has_masks)
    if wrappers:
        problems.append(Problem(_WRAPPED, severity="note"))
    paths = [image.folders[wrappers:] for image in images]
    has_classes = not source.mask_classes and any(paths)
    above = [
        "/".join(filter(None, (image.side, *path[:has_classes]))) for image, path in zip(images, paths, strict=True)
    ]
    patients = patient_folders([path[has_classes:] for path in paths], above)
    entries = []
    for image, path, patient in zip(images, paths, patients, strict=True):
        name, masks = image.picture.name, tuple(sorted(mask.name for mask in image.masks))
        is_unlabelled = not path if has_classes else not has_masks
        lacks_mask = not (has_classes or masks or source.unannotated == "negative")
        entry = Entry(name, "", folder=patient, masks=masks, split=image.side)
        entry = replace(entry, maybe_other=not image.picture.suffix, maybe_mask=image.maybe_mask)
        if (is_unlabelled or lacks_mask) and not source.needs_labels:
            entries.append(entry)
        elif not (image.picture.suffix or path or masks):
            problems.append(Problem("the file is in no class's folder, and is skipped", name, severity="warning"))
        elif is_unlabelled:
            problems.append(Problem(NO_CLASS, name))
        elif lacks_mask:
            problems.append(Problem(_NO_MASK, name))
        else:
            label = path[0] if has_classes else "" if masks else NO_LESION
            entries.append(replace(entry, label=label))
    return entries, problems


def _above_structure(images: Sequence[Paired]) -> set[str]:
    """The folders that hold sides or an `images/`, or are named like the folder of masks, as `us` is like `us_gt`."""
    found = set()
    for image in images:
        for upper, lower in pairwise(image.picture.folders):
            if is_structural(lower) or lower not in image.folders:
                found.add(upper)
        for mask in image.masks:
            found.update(set(image.folders) - set(mask.folders))
    return found
