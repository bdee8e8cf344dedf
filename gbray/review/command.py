"""`gbray feedback`: readings and the user's files become the next study's data."""

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, get_args

from pydantic import Field

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.options import Options, parse
from gbray.data.audit.copies import link_patients
from gbray.data.dataset import DataError
from gbray.data.loading import unnamed_values
from gbray.data.locating import location
from gbray.data.opening import Opener
from gbray.data.patients import lacks_patients, name_patients
from gbray.data.source import NONE, UnlabelledSource
from gbray.data.tables import to_csv
from gbray.models.model import Model
from gbray.report.external import source_for
from gbray.report.out import check_evaluation_out, naming_problems, write_evaluation
from gbray.review import store
from gbray.review.agreement import Observed, between_readers, with_model
from gbray.review.frames import Change
from gbray.review.inventory import take_inventory
from gbray.review.manifest import MANIFEST, manifest_files
from gbray.review.matching import Matched, Matcher, Outcome
from gbray.review.reading import Reading
from gbray.review.summary import FeedbackSummary
from gbray.review.table import COLUMNS, cells_of, read_readings
from gbray.review.versions import Versions
from gbray.tasks.readings import counted

_READERS = 4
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
    versions = Versions(unicodedata.normalize("NFKC", reference) if "/" not in reference else reference)
    saved = [storage.resolve(file) for file in saved]
    readings, notes = _find_readings(versions.name, saved)
    model = versions.load({reading.version for reading in readings})
    with naming_problems(out):
        inventory = take_inventory(options.data, model, options.labels, saved)
        root, source = inventory.listing.root, source_for(model, options.data)
        if storage.is_s3(out) and not storage.is_s3(root):
            raise InputError("A manifest on S3 cannot name images on this machine's disk. Give a folder as --out.")
        by_hash = defaultdict(list)
        for reading in readings:
            by_hash[reading.image_sha256].append(reading)
        matcher = Matcher(Opener(inventory.listing, source), model, versions, dict(by_hash))
        with ThreadPoolExecutor(_READERS) as pool:
            files = list(pool.map(matcher.match, inventory.files))
        patients = _name_patients(files, source.patient)

    # Copies of a file share their readings, which count once.
    read = list({file.sha256: file for file in files if file.outcomes}.values())
    if not read:
        raise InputError(
            f"None of the {counted(len(readings), 'reading')} is of a file in {source.path}. "
            "Give the very files that were reviewed: one that is converted or saved anew has another hash."
        )
    outcomes = [(location(_name(file), root), outcome) for file in read for outcome in file.outcomes]
    found = {file.sha256 for file in read}
    outcomes += [("", Outcome(one, "unmatched")) for one in readings if one.image_sha256 not in found]
    observed = [Observed(one, patients.get(_name(file), file.sha256)) for file in read for one in file.opinions]
    observed.sort(key=lambda one: one.opinion.reading.time.timestamp())
    kept = [file for file in files if file.frames and file.frames.labelled]
    left_out = [file for file in files if not (file.frames and file.frames.labelled)]
    statuses = Counter(outcome.status for _, outcome in outcomes)
    changes = Counter(change for file in kept if file.frames for change in set(file.frames.changes.values()))
    notes += inventory.notes
    if not patients:
        notes.append(_NO_PATIENTS)
    if changes["agreed"]:
        notes.append(_FLATTERS)
    summary = FeedbackSummary(
        name=versions.name,
        task=model.card.task,
        out=out,
        manifest=f"{out}/{MANIFEST}",
        readings={status: statuses[status] for status in get_args(Outcome.__annotations__["status"])},
        images=len(kept),
        changes={change: changes[change] for change in get_args(Change)},
        left_out=len(left_out),
        with_model=with_model(observed),
        between_readers=between_readers(observed),
        notes=notes,
        next_study=_next_study(model, f"{out}/{MANIFEST}", source, bool(patients)),
    )
    results = manifest_files(kept, root, patients) | _lists(outcomes, left_out, root)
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


def _name(file: Matched) -> str:
    return file.listed.entries[0].image


def _name_patients(files: Sequence[Matched], rule: str | None) -> dict[str, str]:
    """By image, and empty if the data names none. Raises all of the data's errors at once."""
    opened = [file.opened for file in files if file.opened and file.opened.samples]
    samples, problems = name_patients(opened, rule)
    has_patients = rule != NONE and not lacks_patients(problems)
    errors = [problem for file in files for problem in file.errors] + unnamed_values(opened)
    if errors := errors + [problem for problem in problems if has_patients and problem.severity == "error"]:
        raise DataError(errors)
    if not (has_patients and samples):
        return {}
    # A manifest has one id for an image, so those that only a folder or an outranked id ties together share theirs.
    tied = [
        replace(one, digest=one.name, ties=tuple(tie for tie in one.ties if tie.startswith(("folder ", "given "))))
        for one in samples
    ]
    patients, first = {}, dict[int, str]()
    for sample, group in zip(samples, link_patients(tied), strict=True):
        patients[sample.file] = first.setdefault(group, sample.patient)
    return patients


def _next_study(model: Model, manifest: str, source: UnlabelledSource, has_patients: bool) -> list[str]:
    arguments = [f"task={model.card.task}", f"name={model.card.name}", f"data={manifest}"]
    if not has_patients:
        arguments.append(f"data.patient={NONE}")
    for key, value in source.model_dump(mode="json", include={"crop", "frames", "mask_outlines"}).items():
        if value != UnlabelledSource.model_fields[key].default:
            arguments.append(f"data.{key}={value if isinstance(value, str) else json.dumps(value)}")
    return arguments


def _lists(outcomes: Sequence[tuple[str, Outcome]], left_out: Sequence[Matched], root: str) -> dict[str, bytes]:
    header = ["image", "status", "reason", *COLUMNS]
    rows = [[image, one.status, one.reason, *cells_of(one.reading)] for image, one in outcomes]
    reasons = {True: "its readings are held back", False: "it has no reading, and the data does not annotate it"}
    unused = [[location(_name(file), root), reasons[bool(file.outcomes)]] for file in left_out]
    return {
        "readings.csv": to_csv(header, rows),
        "held-back.csv": to_csv(header, [row for row in rows if row[1] == "held back"]),
        "left-out.csv": to_csv(["image", "reason"], unused),
    }
