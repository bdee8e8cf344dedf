"""The images of a folder or a manifest, for a model to predict on. None needs a label."""

import posixpath
from dataclasses import replace

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data import tables
from gbray.data.dataset import Problem
from gbray.data.files import list_folder, read_source
from gbray.data.formats.folders import SKIPPED, pair_files
from gbray.data.formats.listing import FILE_SUFFIXES, list_entries
from gbray.data.formats.manifest import CORNERS, read_manifest
from gbray.data.limits import MAX_TABLE_BYTES
from gbray.data.pixels.other_formats import why_name_is_unread
from gbray.data.source import NONE, Entry, Listing, Source

A_MASK = "the file is a mask, and is skipped"

_ONLY_COPIED = ("label", "mask_class", "patient", "split", "site", "bag")
_A_TABLE = "the table is not read; to use its masks, boxes or spacing, give its path in place of the folder"


def is_collection(path: str) -> bool:
    """Whether it names a folder or a list of images, and not one image."""
    place = storage.resolve(path)
    return place.lower().endswith(FILE_SUFFIXES) or (not storage.exists(place) and bool(list_folder(place)))


def list_images(source: Source, with_regions: bool) -> Listing:
    """Without `with_regions`, no entry has a mask or a box, so a fault in one does no harm."""
    path = storage.resolve(source.path)
    if path.lower().endswith(tables.SUFFIXES):
        listing = _read_table(path, source, with_regions)
    elif path.lower().endswith(FILE_SUFFIXES):
        listing = list_entries(source)
    else:
        listing = _read_folder(path, source, with_regions)
    if with_regions:
        return listing
    return replace(listing, entries=[replace(one, masks=(), box=None, packed=None) for one in listing.entries])


def _read_table(path: str, source: Source, with_regions: bool) -> Listing:
    """A column that is not read is one of the manifest's other columns, and so goes beside the predictions."""
    unread = _ONLY_COPIED if with_regions else (*_ONLY_COPIED, "mask", *CORNERS)
    columns = source.columns.model_copy(update=dict.fromkeys(unread, NONE))
    content, source = read_source(path, MAX_TABLE_BYTES), source.model_copy(update={"columns": columns})
    root = storage.resolve(source.root, posixpath.dirname(path))
    return Listing(root, *read_manifest(content, path, source, needs_labels=False))


def _read_folder(path: str, source: Source, with_regions: bool) -> Listing:
    if storage.exists(path):
        raise InputError(f"{path} is one file. Give a folder or a manifest, or leave out --out to print its answer.")
    names = list_folder(path)
    if not names:
        raise InputError(f"{path} is neither a folder with files nor a manifest (CSV, TSV or xlsx).")
    images, faults = pair_files(names, path, source)
    entries = {
        image.picture.name: Entry(
            image.picture.name,
            label="",
            masks=tuple(sorted(mask.name for mask in image.masks)),
            maybe_other=not image.picture.suffix,
            maybe_mask=image.maybe_mask,
        )
        for image in images
    }
    masks = sorted({mask for entry in entries.values() for mask in entry.masks})
    problems = [] if with_regions else [Problem(A_MASK, mask, severity="note") for mask in masks]
    for fault in faults:
        if fault.name not in entries:
            problems.append(_of_other_file(fault))
        elif with_regions:
            problems.append(fault)
            del entries[fault.name]
    return Listing(path, list(entries.values()), problems)


def _of_other_file(fault: Problem) -> Problem:
    """A scan in a format that cannot be read is an error. A stray mask is none, as no answer is missing for it."""
    if "/" not in fault.name and fault.name.lower().endswith(tables.SUFFIXES):
        return Problem(_A_TABLE, fault.name, severity="warning")
    unread = why_name_is_unread(fault.name)
    if unread and fault.cause == SKIPPED:
        return Problem(unread, fault.name, severity="warning")
    return fault if unread and fault.cause.startswith(unread) else fault._replace(severity="note")
