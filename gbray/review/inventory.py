"""The user's images, and which of them already have all that the model's task learns from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gbray.core.errors import InputError, suggest
from gbray.data.dataset import DataError
from gbray.data.formats.listing import list_entries
from gbray.data.labels import with_usual_spellings
from gbray.data.loading import by_image
from gbray.data.locating import relocate
from gbray.data.source import NO_LESION, Entry, Listing, Source
from gbray.data.tables import folded
from gbray.models.model import Model
from gbray.review.checks import finds_regions, labels_of
from gbray.review.opinions import is_segmenter

_OWN_TABLE = re.compile(r"predictions\.csv|[^/]*-feedback[^/]*\.csv")
"""The review page reads the one and saves the other, so they may lie among the images, and are no manifests."""
_FOLDERS_ARE_PATIENTS = (
    "No folder is named after a class of the model, so each first folder is taken for a patient. "
    "If that is wrong, give a pattern in data.patient."
)


@dataclass(frozen=True)
class Listed:
    """One file."""

    entries: Sequence[Entry]
    is_annotated: bool


@dataclass(frozen=True)
class Inventory:
    listing: Listing
    files: list[Listed]
    notes: list[str]


def take_inventory(source: Source, model: Model, renames: Mapping[str, str], saved: Sequence[str]) -> Inventory:
    """Labels get the model's spelling, or the class that `renames` gives them. `saved` are tables of readings."""
    listing = list_entries(source, lambda name: bool(_OWN_TABLE.fullmatch(name)) or f"{source.path}/{name}" in saved)
    if any(entry.image in listing.made for entry in listing.entries):
        raise InputError(f"{source.path} holds its images within itself, and readings are matched to image files.")
    entries, problems = relocate(listing.entries, listing.root)
    if errors := [problem for problem in (*listing.problems, *problems) if problem.severity == "error"]:
        raise DataError(errors)
    if not entries:
        raise InputError(f"{source.path} holds no images.")
    entries = _with_model_names(with_usual_spellings(entries)[0], model, renames)
    labels, notes = {entry.label for entry in entries} - {""}, []
    has_marks = any(map(_is_marked, entries))
    is_folder = not (listing.names_regions or any(entry.row for entry in entries))
    if is_folder and labels and not has_marks and not labels & {*labels_of(model.card), NO_LESION}:
        # One folder around all the images is no patient's.
        entries = [replace(one, label="", folder=one.label if len(labels) > 1 else one.folder) for one in entries]
        labels, notes = set(), [_FOLDERS_ARE_PATIENTS]
    elif has_marks and not labels:
        # In a manifest of images and masks alone, a row without a mask is a negative.
        entries = [replace(one, label=NO_LESION) if one.row and not _is_marked(one) else one for one in entries]
    unknown = sorted(labels - {*labels_of(model.card), NO_LESION})
    if unknown and not is_segmenter(model):
        notes.append(
            f"The model has no class {', '.join(map(repr, unknown))}. "
            f"If the data calls one of its classes otherwise, say which, as in labels.{unknown[0]}=NAME."
        )
    files = [Listed(own, _is_annotated(own, model, has_marks)) for own in by_image(entries, listing)]
    return Inventory(listing, files, notes)


def _with_model_names(entries: list[Entry], model: Model, renames: Mapping[str, str]) -> list[Entry]:
    known = {folded(name): name for name in labels_of(model.card)}
    for theirs, ours in renames.items():
        if folded(ours) not in known:
            raise InputError(f"labels.{theirs}: the model has no class '{ours}'. {suggest(ours, known.values())}")
    names = known | {folded(theirs): known[folded(ours)] for theirs, ours in renames.items()}
    return [replace(entry, label=names.get(folded(entry.label), entry.label)) for entry in entries]


def _is_marked(entry: Entry) -> bool:
    return bool(entry.masks or entry.box or entry.packed)


def _is_annotated(entries: Sequence[Entry], model: Model, data_has_marks: bool) -> bool:
    """An image that nobody has marked yet must not pass for one with nothing in it."""
    labels = {entry.label for entry in entries} - {""}
    if not finds_regions(model.card):
        return bool(labels)
    if any(map(_is_marked, entries)) or labels & {model.card.classes.negative, NO_LESION}:
        return True
    # A segmenter's data is labelled with diagnoses, such as 'normal', which are no classes of the model.
    return bool(is_segmenter(model) and data_has_marks and labels and not labels & set(model.card.classes.names))
