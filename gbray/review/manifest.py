"""The next study's manifest, with its masks."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from gbray.core.hashing import hash_bytes
from gbray.data.columns import distinct_headings, joined_cells
from gbray.data.formats.manifest import CORNERS
from gbray.data.opening import agreed
from gbray.data.source import LESION, NO_LESION, Entry
from gbray.data.tables import to_csv
from gbray.models.model import Model
from gbray.review.annotations import Annotation
from gbray.review.frames import Frames
from gbray.review.matching import Matched
from gbray.review.opinions import is_segmenter
from gbray.segment.loading import FOREGROUND

MANIFEST = "manifest.csv"
_CHANGE = "reader_feedback"
_OPTIONAL = ("patient", "mask", "mask_class", *CORNERS, "frame", "split", "site", "spacing")
_LONGEST_STEM = 40

Row = dict[str, object]


def manifest_files(files: Sequence[Matched], patients: Mapping[str, str]) -> dict[str, bytes]:
    """By their names in the results folder. `patients` has the id of each image that has one."""
    entries = [entry for file in files for entry in file.listed.entries]
    headings = list(dict.fromkeys(heading for entry in entries for heading, _ in entry.columns))
    # One of the data's other columns may be headed like one of gbray's, which `data.columns` had passed over.
    others = dict(zip(headings, distinct_headings(headings, ["image", "label", *_OPTIONAL]), strict=True))
    rows, masks = list[Row](), dict[str, bytes]()
    for file in files:
        if file.frames and file.opened:
            sample, spacing = file.opened.samples[0], agreed(file.listed.entries, "spacing")
            shared: Row = {"image": file.path, "patient": patients.get(file.name)}
            shared |= {"split": sample.split, "site": sample.site, "spacing": spacing}
            rows += [shared | row for row in _rows(file.listed.entries, file.frames, others, masks)]
    used = [name for name in _OPTIONAL if any(row.get(name) not in (None, "") for row in rows)]
    header = list(dict.fromkeys(["image", "label", *used, *others.values(), _CHANGE]))
    table = to_csv(header, ([row.get(heading) for heading in header] for row in rows))
    return masks | {MANIFEST: table}


def _rows(
    entries: Sequence[Entry], frames: Frames, others: Mapping[str, str], masks: dict[str, bytes]
) -> Iterator[Row]:
    """Adds the rows' masks to `masks`."""
    stem = PurePosixPath(entries[0].image).stem[:_LONGEST_STEM]
    for frame, annotations in frames.labelled.items():
        number = None if frame is None else frame + 1
        own = [entry for entry in entries if entry.frame in (None, number)] or entries
        for annotation in annotations:
            cells = joined_cells([annotation.entry] if annotation.entry else own)
            row: Row = {others[heading]: cell for heading, cell in cells.items()}
            row |= {"frame": number, **_labels(annotation, own[0].label, frames.annotator.model)}
            row |= dict(zip(CORNERS, annotation.box or (), strict=False))
            if annotation.mask:
                # Named by its content, so a manifest that points here never gets another mask by that name.
                name = row["mask"] = f"masks/{stem}-{hash_bytes(annotation.mask)[:12]}.png"
                masks[name] = annotation.mask
            if frame in frames.changes:
                row[_CHANGE] = frames.changes[frame]
            yield row


def _labels(annotation: Annotation, own_label: str, model: Model) -> Row:
    """A segmenter's readers judge regions, so an image keeps any diagnosis that the data gives it."""
    if not is_segmenter(model):
        return {"label": annotation.label}
    classes = model.card.classes
    is_diagnosis = own_label not in ("", LESION, NO_LESION, classes.negative, *classes.names)
    is_named = annotation.is_marked and annotation.label != FOREGROUND
    label = own_label if is_diagnosis else annotation.label
    return {"label": label, "mask_class": annotation.label if is_named else None}
