"""The audit of a data set for a task: its files, its classes and a trial split, with every error in one pass."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from gbray.core.errors import InputError
from gbray.core.options import parse
from gbray.data.audit.copies import copy_groups
from gbray.data.audit.findings import Audit, audit
from gbray.data.dataset import DataError, Dataset, Problem, Sample
from gbray.data.source import Source
from gbray.data.splits import Split, SplitOptions, Splitter
from gbray.tasks.contract import Classes
from gbray.tasks.task import Task

_MOST_NAMED_CLASSES = 3
# These "classes" are often patients' names, which a study's log must not show.
_TOO_MANY_CLASSES = (
    "Too few patients for the split, in many classes, which gbray check counts. If the top folders or the labels are "
    "patients, lay the files out as class/patient/image, or give a manifest."
)


@dataclass(frozen=True)
class DataCheck:
    dataset: Dataset
    """What can be used."""
    audit: Audit
    split: Split | None
    """The first that a new study would draw."""

    def to_dict(self) -> dict[str, Any]:
        samples, problems = self.dataset.samples, self.audit.by_finding
        images_each = Counter(sample.patient for sample in samples) if self.dataset.has_patients else None
        sides = {side: getattr(self.split, side) for side in ("train", "val", "test") if self.split}
        return {
            "ok": not self.audit.errors,
            **self._count(samples),
            "classes": self._count_by("label"),
            "sites": self._count_by("site"),
            "images_by_patient": images_each and dict(sorted(images_each.items())),
            "split": {side: self._count(self.dataset.take(indices)) for side, indices in sides.items() if indices},
            "copies": copy_groups(samples),
            "findings": [
                asdict(finding) | {"rows": [one.row for one in named], "details": [one.detail for one in named]}
                for finding, named in ((finding, [one for one in alike if one.name]) for finding, alike in problems)
            ],
        }

    def _count_by(self, column: str) -> dict[str, dict[str, int | None]]:
        alike = defaultdict(list)
        for sample in self.dataset.samples:
            alike[getattr(sample, column)].append(sample)
        return {name: self._count(alike[name]) for name in sorted(alike) if name}

    def _count(self, samples: Iterable[Sample]) -> dict[str, int | None]:
        listed = list(samples)
        patients = len({sample.patient for sample in listed}) if self.dataset.has_patients else None
        return {"images": len(listed), "patients": patients, "boxes": sum(len(sample.marks) for sample in listed)}


def load_usable(task: Task[Any], source: Source) -> tuple[Dataset, list[Problem]]:
    """The files that can be read, and the errors of the others."""
    try:
        return task.load(source), []
    except DataError as error:
        return error.usable or Dataset((), has_patients=False), error.problems


def examine(
    task: Task[Any], dataset: Dataset, errors: list[Problem], positive: str | None, split: SplitOptions
) -> DataCheck:
    """`errors` are those of loading. Nothing is stored, so a study's earlier sides play no part."""
    errors, classes, splits = list(errors), None, list[Split]()
    if dataset.samples:
        with collecting(errors):
            classes = task.classes(dataset, positive)
        with collecting(errors):
            splits = Splitter(dataset, split_options(task, dataset, split), {}, (), task.trains_networks).draw([0])
    if classes:
        errors += next(filter(None, (too_few_patients(task, dataset, classes, one) for one in splits)), [])
    return DataCheck(dataset, audit(dataset, errors), splits[0] if splits else None)


@contextmanager
def collecting(errors: list[Problem]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        errors += error.problems if isinstance(error, DataError) else [Problem(str(error))]


def split_options(task: Task[Any], dataset: Dataset, options: SplitOptions) -> SplitOptions:
    """The task's own kind of split, unless the user or the data asks for another."""
    given = options.model_dump(exclude_unset=True)
    if given.keys() & {"test", "by"} or any(sample.split for sample in dataset.samples):
        return options
    return parse(SplitOptions, task.default_split | given, "split")


def too_few_patients(task: Task[Any], dataset: Dataset, classes: Classes, split: Split) -> list[Problem]:
    where = f" of fold {split.fold}" if split.fold else ""

    def patients(indices: Iterable[int]) -> Counter[str]:
        pairs = {(name, one.patient) for one in dataset.take(indices) for name in task.classes_in(one)}
        return Counter(name for name, _ in pairs)

    # Without a validation set, the inner folds need two patients of each class.
    sides, least = ({"validation": split.val}, 1) if task.trains_networks else ({}, 2)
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
