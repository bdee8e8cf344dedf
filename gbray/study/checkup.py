"""What `gbray check` does: a study's audit, from as little as a path."""

from collections.abc import Sequence
from dataclasses import replace

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.hashing import hash_bytes
from gbray.data.audit.contact_sheet import contact_sheet
from gbray.data.audit.findings import Audit
from gbray.data.dataset import Dataset, Problem
from gbray.data.formats.yolo import is_yolo
from gbray.data.pixels.images import encode_png
from gbray.models.tasks import TASKS
from gbray.report.out import place_for_check, write_result, writing_to
from gbray.study.audit import DataCheck, collecting, examine, load_usable
from gbray.study.config.document import read_document
from gbray.study.config.spec import Study, parse_study

_FILES = {"table": "audit.csv", "contact_sheet": "contact-sheet.png"}


def check_data(data: str, overrides: Sequence[str], out: str | None) -> tuple[DataCheck, dict[str, str | None]]:
    """The audit, and where its files are. Without a task, that of a classifier, or a detector if there is one class."""
    path = storage.resolve(data.removeprefix("data="))
    if path.lower().endswith((".yaml", ".yml")) and storage.exists(path) and not is_yolo(path):
        document = read_document(path, overrides, {})
    else:
        document = read_document(None, [f"data={path}", *overrides], {})
    study = parse_study({"task": "classify"} | document)
    folder = _folder(study, out)
    try:
        dataset, errors = load_usable(study.method, study.data)
    except InputError as error:
        dataset, errors = Dataset((), has_patients=False), [Problem(str(error))]
    checked = (audit_study if "task" in document else _audit_for_any_task)(study, dataset, errors)
    pictured = [sample for sample in dataset.samples if sample.features is None]
    files: dict[str, str | None] = {key: f"{folder}/{name}" for key, name in _FILES.items()}
    contents = {_FILES["table"]: checked.audit.table()}
    sheet = encode_png(contact_sheet(pictured)) if pictured else b""
    if sheet:
        contents[_FILES["contact_sheet"]] = sheet
    with writing_to(folder):
        write_result(folder, "check", contents, key=hash_bytes(sheet))
    return checked, files if pictured else files | {"contact_sheet": None}


def audit_study(study: Study, dataset: Dataset, errors: list[Problem]) -> DataCheck:
    """`errors` are those of loading."""
    errors = list(errors)
    # A fine-tuned model brings parameters of its own, which are not known until it is loaded.
    fresh = [one for arm in study.arms for one in study.variants(arm) if not study.method.origin(one).init]
    for params in fresh if dataset.samples else ():
        with collecting(errors):
            study.method.adapt(params, dataset)
    return examine(study.method, dataset, list(dict.fromkeys(errors)), study.positive, study.split)


def _audit_for_any_task(study: Study, dataset: Dataset, errors: list[Problem]) -> DataCheck:
    has_marks, detect = any(sample.marks for sample in dataset.samples), TASKS["detect"]
    if has_marks and len({sample.label for sample in dataset.samples}) == 1:
        return examine(detect, dataset, errors, study.positive, study.split)
    checked, faults = examine(study.method, dataset, errors, study.positive, study.split), list[Problem]()
    if has_marks:
        with collecting(faults):
            detect.classes(dataset, None)
    warnings = [fault._replace(cause=f"for task=detect, {fault.cause}", severity="warning") for fault in faults]
    return replace(checked, audit=Audit((*checked.audit.problems, *warnings)))


def _folder(study: Study, out: str | None) -> str:
    if out:
        return place_for_check(storage.resolve(out), study.data)
    storage.close_store(str(storage.home()))
    return f"{storage.home()}/checks/{study.title.removesuffix(f'-{study.task}')}"
