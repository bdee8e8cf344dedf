"""Two models on the same images, though each reads them in its own way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from gbray.core.errors import InputError
from gbray.core.hashing import hash_values
from gbray.data.dataset import DataError, Dataset, Sample
from gbray.data.tables import folded
from gbray.models.model import Model
from gbray.report.external import EvaluateOptions, fair_tests, load_for, predict_cases, source_for, unfair_tests
from gbray.report.testing import Case, Scorer
from gbray.tasks.scoring import Scoring

_ONE_READING = "the image has a copy with another label, when it is cut and scaled as one of the models does it"


@dataclass(frozen=True)
class Side:
    """One model's answers. An index means the same image on both sides."""

    model: Model
    scoring: Scoring[Any]
    dataset: Dataset
    cases: dict[int, Case]

    def scorer(self, indices: Sequence[int]) -> Scorer:
        """For the same indices, both sides get the same draws of patients."""
        return Scorer(self.scoring, self.dataset, indices)


@dataclass(frozen=True)
class Readings:
    """The images that both models can read, in one order."""

    a: Dataset
    b: Dataset
    tested: list[int]
    left_out: dict[str, str]
    """The reason, by the image's name."""


def identity(model: Model) -> str:
    """A hash of all that decides its answers."""
    finder = identity(model.region_model) if model.region_model else ""
    return hash_values(model.key, model.card.model_dump(include={"classes", "calibration", "pixel_scale"}), finder)


def check_comparable(a: Model, b: Model) -> None:
    if a.task.scoring.output is not b.task.scoring.output:
        raise InputError(
            f"Model A's task is {a.card.task} and model B's is {b.card.task}. Their answers are of different kinds, "
            "so no figure means the same for both. Test each with gbray evaluate."
        )
    if a.predictor.takes_images != b.predictor.takes_images:
        raise InputError("One model takes images and the other a table of features, so no data can test both.")
    ours, theirs = a.card.classes.names, b.card.classes.names
    if sorted(map(folded, ours)) != sorted(map(folded, theirs)):
        raise InputError(
            f"Model A has the classes {', '.join(ours)} and model B has {', '.join(theirs)}, so they answer different "
            "questions. Test each with gbray evaluate."
        )


def with_names_of(a: Model, b: Model) -> Model:
    """Model B with A's spelling of the classes. It keeps their order, and the class that its threshold is for."""
    spelling, classes = {folded(name): name for name in a.card.classes.names}, b.card.classes
    names = tuple(spelling[folded(name)] for name in classes.names)
    changes = {"names": names, "positive": spelling[folded(classes.positive)], "negative": a.card.classes.negative}
    return b.with_card(classes=classes.model_copy(update=changes))


def read_for_both(a: Model, b: Model, options: EvaluateOptions) -> Readings:
    first = load_for(a, options)
    reads_alike = source_for(a, options.data) == source_for(b, options.data)
    with _naming("model B"):
        second = first if reads_alike else load_for(b, options)
    left_out: dict[str, str] = {}
    for title, model, dataset in (("model B", b, second), ("model A", a, first)):
        unfair = unfair_tests(model, dataset, options.same_ids, title)
        left_out |= {dataset.samples[index].name: reason for index, reason in unfair.items()}
    names = [{sample.name for sample in dataset.samples} for dataset in (first, second)]
    left_out = dict.fromkeys(names[0] ^ names[1], _ONE_READING) | left_out
    first, second = _aligned(first, second)
    unfair = {index: left_out[one.name] for index, one in enumerate(first.samples) if one.name in left_out}
    return Readings(first, second, fair_tests(first, unfair), left_out)


def answer_both(a: Model, b: Model, readings: Readings) -> tuple[Side, Side]:
    """Both are scored with A's positive class and rule for patients, so that a figure means one thing."""

    def side(title: str, model: Model, dataset: Dataset) -> Side:
        scoring = model.task.scoring(a.card.classes.model_copy(update={"names": model.card.classes.names}))
        with _naming(title):
            cases = predict_cases(model, dataset, readings.tested)
        return Side(model, scoring, dataset, {case.index: case for case in cases})

    return side("model A", a, readings.a), side("model B", b, readings.b)


@contextmanager
def _naming(title: str) -> Iterator[None]:
    """The data may suit one model and not the other."""
    try:
        yield
    except DataError as error:
        raise DataError([one._replace(cause=f"for {title}, {one.cause}") for one in error.problems]) from None


def _aligned(first: Dataset, second: Dataset) -> tuple[Dataset, Dataset]:
    """A data set is ordered by its pixels, which a crop changes. This order is the same whichever model is first."""

    def place(pair: tuple[Sample, Sample]) -> tuple[list[str], str, str]:
        return sorted(sample.digest for sample in pair), pair[0].patient, pair[0].name

    by_name = {sample.name: sample for sample in second.samples}
    pairs = sorted(((one, by_name[one.name]) for one in first.samples if one.name in by_name), key=place)
    return (
        replace(first, samples=tuple(one for one, _ in pairs)),
        replace(second, samples=tuple(replace(other, patient=one.patient) for one, other in pairs)),
    )
