"""The audit of a study's data for its task: its files, its classes and a trial split, with every error in one pass."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.hashing import hash_bytes
from gbray.core.options import parse
from gbray.data.audit.contact_sheet import contact_sheet
from gbray.data.audit.findings import Audit, audit
from gbray.data.audit.overview import DataCheck
from gbray.data.dataset import DataError, Dataset, Problem
from gbray.data.formats.annotations.yolo import is_yolo
from gbray.data.pixels.images import encode_png
from gbray.data.source import Source
from gbray.data.splits import Split, SplitOptions, Splitter
from gbray.data.subgroups import check_subgroups
from gbray.models.tasks import TASKS
from gbray.report.out import place_for_check, write_result, writing_to
from gbray.study.config.document import read_document
from gbray.study.config.spec import Study, parse_study
from gbray.tasks.classes import Classes
from gbray.tasks.task import Task
from gbray.tasks.trainer import Trainer

_MOST_NAMED_CLASSES = 3
# These "classes" are often patients' names, which a study's log must not show.
_TOO_MANY_CLASSES = (
    "Too few patients for the split, in many classes, which gbray check counts. If the top folders or the labels are "
    "patients, lay the files out as class/patient/image, or give a manifest."
)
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
        dataset, errors = load_usable(TASKS[study.task], study.data)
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
    if dataset.samples:
        with collecting(errors):
            check_subgroups(dataset, study.subgroups)
    # A fine-tuned model brings parameters of its own, which are not known until it is loaded.
    fresh = [one for arm in study.arms for one in study.variants(arm) if not study.trainer.origin(one).init]
    for params in fresh if dataset.samples else ():
        with collecting(errors):
            study.trainer.adapt(params, dataset)
    return examine(TASKS[study.task], dataset, list(dict.fromkeys(errors)), study.positive, study.split)


def _audit_for_any_task(study: Study, dataset: Dataset, errors: list[Problem]) -> DataCheck:
    has_marks, detect = any(sample.marks for sample in dataset.samples), TASKS["detect"]
    if has_marks and (len({sample.label for sample in dataset.samples}) == 1 or not dataset.has_labels):
        return examine(detect, dataset, errors, study.positive, study.split)
    checked, faults = examine(TASKS[study.task], dataset, errors, study.positive, study.split), list[Problem]()
    if has_marks:
        with collecting(faults):
            detect.scoring.find_classes(dataset, None)
    warnings = [fault._replace(cause=f"for task=detect, {fault.cause}", severity="warning") for fault in faults]
    return replace(checked, audit=Audit((*checked.audit.problems, *warnings)))


def _folder(study: Study, out: str | None) -> str:
    if out:
        return place_for_check(storage.resolve(out), study.data)
    storage.close_store(str(storage.home()))
    return f"{storage.home()}/checks/{study.title.removesuffix(f'-{study.task}')}"


def load_usable(task: Task, source: Source) -> tuple[Dataset, list[Problem]]:
    """The files that can be read, and the errors of the others."""
    try:
        return task.load(source), []
    except DataError as error:
        return error.usable or Dataset((), has_patients=False), error.problems


def examine(
    task: Task, dataset: Dataset, errors: list[Problem], positive: str | None, split: SplitOptions
) -> DataCheck:
    """`errors` are those of loading. Nothing is stored, so a study's earlier sides play no part."""
    errors, classes, splits = list(errors), None, list[Split]()
    if dataset.samples:
        with collecting(errors):
            classes = task.scoring.find_classes(dataset, positive)
        with collecting(errors):
            splits = Splitter(
                dataset, split_options(task.trainer, dataset, split), {}, (), task.trainer.needs_validation_set
            ).draw([0])
    if classes:
        errors += next(filter(None, (too_few_patients(task, dataset, classes, one) for one in splits)), [])
    if classes and not errors:
        # Folds are pooled, so one of them may lack a class.
        whole = [one for one in splits if split.by or not one.fold]
        errors += next(filter(None, (_untested_classes(task, dataset, classes, one) for one in whole)), [])
    return DataCheck(dataset, audit(dataset, errors), splits[0] if splits else None)


def _untested_classes(task: Task, dataset: Dataset, classes: Classes, split: Split) -> list[Problem]:
    tested = {name for sample in dataset.take(split.test) for name in task.scoring.classes_in(sample)}
    missing = [name for name in classes.names if name not in tested]
    if not (split.test and missing):
        return []
    where = f" of the site {split.fold}" if split.fold else ""
    # So many "classes" may be patients' names.
    is_few = len(classes.names) <= _MOST_NAMED_CLASSES
    named = "the class " + " or ".join(f"'{name}'" for name in missing) if is_few else f"{len(missing)} of the classes"
    only = "has only one class, and " if len(tested) == 1 else ""
    cause = (
        f"The test set{where} {only}has no image of {named}, so the figures that need every class cannot be measured "
        "there. Put patients of each class in it, or set data.columns.split=none if the data fixes the split."
    )
    return [Problem(cause, severity="warning")]


@contextmanager
def collecting(errors: list[Problem]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        errors += error.problems if isinstance(error, DataError) else [Problem(str(error))]


def split_options(trainer: Trainer[Any], dataset: Dataset, options: SplitOptions) -> SplitOptions:
    """The task's own kind of split, unless the user or the data asks for another."""
    given = options.model_dump(exclude_unset=True)
    if given.keys() & {"test", "by"} or any(sample.split for sample in dataset.samples):
        return options
    return parse(SplitOptions, trainer.default_split | given, "split")


def too_few_patients(task: Task, dataset: Dataset, classes: Classes, split: Split) -> list[Problem]:
    where = f" of fold {split.fold}" if split.fold else ""

    def patients(indices: Iterable[int]) -> Counter[str]:
        pairs = {(name, one.patient) for one in dataset.take(indices) for name in task.scoring.classes_in(one)}
        return Counter(name for name, _ in pairs)

    # Without a validation set, the inner folds need two patients of each class.
    sides, least = ({"validation": split.val}, 1) if task.trainer.needs_validation_set else ({}, 2)
    in_all, causes = patients(range(len(dataset.samples))), {}
    for side, indices in (sides | {"training": split.train}).items():
        present = patients(indices)
        for name in (name for name in classes.names if present[name] < least):
            causes[name] = (
                f"Too few patients for the split: the {side} set{where} has {present[name]} of the class '{name}', "
                f"which has {in_all[name]} in all. Add patients, merge the class with another, or leave it out."
            )
    if len(causes) > _MOST_NAMED_CLASSES:
        causes = {"many": _TOO_MANY_CLASSES}
    if not split.test:
        causes[""] = f"The test set{where} is empty. Add patients, or mark some as test in the split column."
    return [Problem(cause) for cause in causes.values()]
