"""The images on which two models answer differently. They show patients, so they go to `--out` alone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from gbray.data.columns import other_cells, other_headings
from gbray.data.dataset import Dataset, Sample
from gbray.data.tables import to_csv
from gbray.evaluation.segmentation import dice
from gbray.report.comparing.pairing import Side
from gbray.report.comparing.summary import LEAST_OVERLAP, Disagreements
from gbray.report.pages.errors import MOST_ERRORS, show_error
from gbray.tasks.outputs import Output
from gbray.tasks.outputs.regions import union

_RIGHT = {(True, False): "A", (False, True): "B", (True, True): "both", (False, False): "neither"}


@dataclass(frozen=True)
class Disagreement:
    index: int
    sample: Sample
    a: Output
    b: Output
    overlap: float | None
    """The Dice of what the two have marked, for the class on which they agree least. None if neither marks anything."""

    @property
    def right(self) -> str:
        """Who names the image's true class."""
        return _RIGHT[self.a.label == self.sample.label, self.b.label == self.sample.label]

    @property
    def strength(self) -> float:
        if self.overlap is not None and self.a.label == self.b.label:
            return 1 - self.overlap
        ours, theirs = self.a.probabilities, self.b.probabilities
        return max(abs(ours.get(name, 0) - theirs.get(name, 0)) for name in self.a.classes.names)


@dataclass(frozen=True)
class ShownDisagreement:
    name: str
    label: str
    answers: list[tuple[str, bytes]]
    """For each model, a sentence and a PNG."""


def find_disagreements(a: Side, b: Side) -> list[Disagreement]:
    """The strongest first."""
    found = []
    for index in a.cases:
        outputs = [side.cases[index].output for side in (a, b)]
        placed = (side.cases[index].output.placed(side.dataset.samples[index].viewport) for side in (a, b))
        overlap = _overlap(*placed)
        if outputs[0].label != outputs[1].label or (overlap is not None and overlap < LEAST_OVERLAP):
            found.append(Disagreement(index, a.dataset.samples[index], outputs[0], outputs[1], overlap))
    return sorted(found, key=lambda one: -one.strength)


def count_disagreements(found: Sequence[Disagreement]) -> Disagreements:
    named = Counter(one.right for one in found if one.a.label != one.b.label)
    return Disagreements(len(found), named["A"], named["B"], named["neither"], len(found) - named.total())


def disagreement_table(dataset: Dataset, found: Sequence[Disagreement]) -> bytes:
    header = ["image", "patient", "label", "prediction_a", "prediction_b", "right_class", "score_a", "score_b"]
    header += ["overlap", "site"]
    rows = []
    for one in found:
        sample, patient = one.sample, one.sample.patient if dataset.has_patients else ""
        scores = [output.probabilities.get(output.label) for output in (one.a, one.b)]
        said = [one.a.label, one.b.label, one.right, *scores, one.overlap]
        rows.append([sample.name, patient, sample.label, *said, sample.site, *other_cells(dataset, sample)])
    return to_csv([*header, *other_headings(dataset, header)], rows)


def show_disagreements(a: Side, b: Side, found: Sequence[Disagreement]) -> list[ShownDisagreement]:
    """One a patient. Those that each model gets right take turns, and the positive class comes first."""
    kinds = defaultdict(list)
    for one in sorted(found, key=lambda one: one.sample.label != a.scoring.classes.positive):
        kinds[one.right].append(one)
    by_patient: dict[str, Disagreement] = {}
    for one in filter(None, chain.from_iterable(zip_longest(*kinds.values()))):
        by_patient.setdefault(one.sample.patient, one)
    return [
        ShownDisagreement(one.sample.name, one.sample.label, [_answer("A", a, one.index), _answer("B", b, one.index)])
        for one in list(by_patient.values())[:MOST_ERRORS]
    ]


def _answer(letter: str, side: Side, index: int) -> tuple[str, bytes]:
    output = side.cases[index].output
    score = output.probabilities.get(output.label)
    sentence = f"Model {letter}: {output.label}" + ("" if score is None else f" (score {score:.0%})")
    return sentence, show_error(None, side.dataset.samples[index], output).png


def _overlap(a: Output, b: Output) -> float | None:
    """Of outputs that are placed on the source's pixels."""
    overlaps = []
    for label in {part.label for part in (*a.parts, *b.parts)}:
        masks = [union((part for part in one.parts if part.label == label), a.viewport.frame[::-1]) for one in (a, b)]
        overlaps.append(dice(*masks))
    return min(overlaps, default=None)
