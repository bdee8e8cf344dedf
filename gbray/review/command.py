"""`gbray feedback`: readings and the user's files become the next study's data."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from pydantic import Field

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.options import Options, parse
from gbray.data.dataset import DataError
from gbray.data.loading import unnamed_values
from gbray.data.opening import Opener
from gbray.data.source import NONE, Source, UnlabelledSource
from gbray.data.tables import to_csv
from gbray.models.model import Model
from gbray.report.external import source_for
from gbray.report.out import check_evaluation_out, naming_problems, write_evaluation
from gbray.review import store
from gbray.review.agreement import Observed, between_readers, with_model
from gbray.review.frames import Change
from gbray.review.inventory import take_inventory
from gbray.review.manifest import MANIFEST, manifest_files
from gbray.review.matching import Matched, Outcome, Status, match_files
from gbray.review.patients import patients_by_image
from gbray.review.reading import Reading
from gbray.review.summary import FeedbackSummary
from gbray.review.table import COLUMNS, cells_of, read_readings
from gbray.review.versions import Versions
from gbray.tasks.readings import counted

_HELD_BACK, _UNREAD = "its readings are held back", "it has no reading, and the data does not annotate it"
_NO_PATIENTS = "The data names no patients, so the next study is split by image. Name them if you can."
_FLATTERS = (
    "Readers saw the model's answer, so a test on the images that they agreed with flatters that model. "
    "The manifest's column reader_feedback tells those images apart."
)


class FeedbackOptions(Options):
    data: UnlabelledSource
    labels: dict[str, str] = Field(default_factory=dict)
    """The model's name for each class that this data calls otherwise."""


def collect_feedback(reference: str, document: Mapping[str, Any], out: str, saved: Sequence[str]) -> FeedbackSummary:
    """`saved` are CSV files of readings, which take the place of the feedback store."""
    options, out = parse(FeedbackOptions, document), storage.resolve(out)
    check_evaluation_out(out, options.data, "feedback")
    versions, saved = Versions(reference), [storage.resolve(file) for file in saved]
    readings, notes = _find_readings(versions.name, saved)
    model = versions.load({reading.version for reading in readings})
    source = source_for(model, options.data)
    with naming_problems(out):
        inventory = take_inventory(source, model, options.labels, saved)
        if storage.is_s3(out) and not storage.is_s3(inventory.listing.root):
            raise InputError("A manifest on S3 cannot name images on this machine's disk. Give a folder as --out.")
        files = match_files(inventory.files, Opener(inventory.listing, source), model, versions, readings)
        patients = _checked_patients(files, source.patient)
    # Copies of a file share their readings, which count once.
    read = {file.sha256: file for file in files if file.outcomes}
    if not read:
        raise InputError(
            f"None of the {counted(len(readings), 'reading')} is of a file in {source.path}. "
            "Give the very files that were reviewed: one that is converted or saved anew has another hash."
        )
    outcomes = [outcome for file in read.values() for outcome in file.outcomes]
    outcomes += [Outcome(reading, "unmatched") for reading in readings if reading.image_sha256 not in read]
    observed = _observed(read.values(), patients)
    kept = [file for file in files if file.is_in_manifest]
    statuses = Counter(outcome.status for outcome in outcomes)
    changes = Counter(change for file in kept if file.frames for change in set(file.frames.changes.values()))
    cautions = {_NO_PATIENTS: not patients, _FLATTERS: changes["agreed"]}
    summary = FeedbackSummary(
        name=versions.name,
        task=model.card.task,
        out=out,
        manifest=f"{out}/{MANIFEST}",
        readings={status: statuses[status] for status in get_args(Status)},
        images=len(kept),
        changes={change: changes[change] for change in get_args(Change)},
        left_out=len(files) - len(kept),
        with_model=with_model(observed),
        between_readers=between_readers(observed),
        notes=[*notes, *inventory.notes, *(caution for caution, applies in cautions.items() if applies)],
        next_study=_next_study(model, f"{out}/{MANIFEST}", source, bool(patients)),
    )
    results = manifest_files(kept, patients) | _lists(outcomes, files)
    write_evaluation(out, results | {"summary.json": summary.to_json().encode()}, "feedback")
    return summary


def _find_readings(name: str, saved: Sequence[str]) -> tuple[list[Reading], list[str]]:
    """The oldest first, and any note on them."""
    if saved:
        return read_readings(saved, name), []
    folder = store.folder_of(name)
    try:
        readings, skipped = store.load(name)
    except OSError as error:
        raise InputError(f"Cannot read the feedback in {folder}: {error}") from None
    if not readings:
        raise InputError(
            f"There is no feedback on '{name}' in {folder}. Check the name, set GBRAY_FEEDBACK as the service has it, "
            "or give the CSV that the review page saves with --readings FILE."
        )
    note = f"{counted(len(skipped), 'file')} in {folder} cannot be read, so their readings are missing."
    return readings, [note] if skipped else []


def _checked_patients(files: Sequence[Matched], rule: str | None) -> dict[str, str]:
    """Raises all of the data's errors at once."""
    opened = [file.opened for file in files if file.opened and file.opened.samples]
    patients, errors = patients_by_image(opened, rule)
    errors += [*(problem for file in files for problem in file.errors), *unnamed_values(opened)]
    if errors:
        raise DataError(errors)
    return patients


def _observed(files: Iterable[Matched], patients: Mapping[str, str]) -> list[Observed]:
    """The oldest first. Where the data names no patients, each file stands for one."""
    observed = [Observed(one, patients.get(file.name, file.sha256)) for file in files for one in file.opinions]
    return sorted(observed, key=lambda one: one.opinion.reading.time.timestamp())


def _next_study(model: Model, manifest: str, source: Source, has_patients: bool) -> list[str]:
    arguments = [f"task={model.card.task}", f"name={model.card.name}", f"data={manifest}"]
    if not has_patients:
        arguments.append(f"data.patient={NONE}")
    for key, value in source.model_dump(mode="json", include={"crop", "frames", "mask_outlines"}).items():
        if value != Source.model_fields[key].default:
            arguments.append(f"data.{key}={value if isinstance(value, str) else json.dumps(value)}")
    return arguments


def _lists(outcomes: Sequence[Outcome], files: Sequence[Matched]) -> dict[str, bytes]:
    paths = {file.sha256: file.path for file in files}
    header = ["image", "status", "reason", *COLUMNS]
    rows = [[paths.get(reading.image_sha256), status, why, *cells_of(reading)] for reading, status, why in outcomes]
    left_out = [[file.path, _HELD_BACK if file.outcomes else _UNREAD] for file in files if not file.is_in_manifest]
    return {
        "readings.csv": to_csv(header, rows),
        "held-back.csv": to_csv(header, [row for row in rows if row[1] == "held back"]),
        "left-out.csv": to_csv(["image", "reason"], left_out),
    }
