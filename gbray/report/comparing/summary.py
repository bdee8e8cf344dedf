"""The content of a comparison's `summary.json`, and its sentences."""

import json
from dataclasses import asdict, dataclass

from gbray.core.notebook import as_html
from gbray.data.pixels.viewport import Unit
from gbray.evaluation.comparisons import Finding
from gbray.evaluation.metrics import describe
from gbray.report.summary.figures import Figures, show
from gbray.tasks.readings import counted
from gbray.tasks.scoring import Confusion

DIRECTION = "B minus A"
LEAST_OVERLAP = 0.5
"""The Dice below which two models have marked different places."""

_READINGS = {"better": "B is better", "worse": "A is better", "no clear difference": "no clear difference"}


@dataclass(frozen=True)
class ComparedModel:
    reference: str
    """What the user called it."""
    name: str
    version: int | None
    task: str
    test: Figures
    confusion: Confusion
    unfamiliar: float | None


@dataclass(frozen=True)
class ComparedGroup:
    images: int
    patients: int | None
    a: Figures
    b: Figures
    difference: Figures


@dataclass(frozen=True)
class Disagreements:
    """Counts of images. The last four add up to the first."""

    images: int
    only_a_right: int
    only_b_right: int
    neither_right: int
    other_place: int
    """Both name the same class, but mark different places."""

    def in_words(self, tested: int) -> str:
        if not self.images:
            return f"The models disagree on none of the {counted(tested, 'image')}."
        sentences = [f"The models disagree on {self.images} of {counted(tested, 'image')}."]
        if self.other_place < self.images:
            neither = f", and neither on {self.neither_right}" if self.neither_right else ""
            alone = f"only A names the right class on {self.only_a_right}, only B on {self.only_b_right}"
            sentences.append(f"Of those, {alone}{neither}.")
        if self.other_place:
            sentences.append(
                f"On {self.other_place} they name the same class, but their marks overlap with a Dice below "
                f"{LEAST_OVERLAP:g}."
            )
        return " ".join(sentences)


@dataclass(frozen=True, repr=False)
class ModelComparison:
    out: str
    metric: str
    """The one that the verdict rests on."""
    positive: str
    unit: Unit | None
    """Of the figures that are lengths."""
    images: int
    patients: int | None
    left_out: int
    same_model: bool
    a: ComparedModel
    b: ComparedModel
    difference: Figures
    """B minus A."""
    findings: dict[str, Finding]
    """Of B, by metric. They allow for the metrics in which lower is better."""
    disagreements: Disagreements
    subgroups: dict[str, dict[str, ComparedGroup]]
    remarks: list[str]

    def __repr__(self) -> str:
        return f"<ModelComparison: {self.verdict}>"

    def _repr_html_(self) -> str:
        sentences = [*self.titles, *self.notes, self.disagreements.in_words(self.images)]
        return as_html(self.verdict, self.table(), [*sentences, f"Report: {self.out}/report.html"])

    @property
    def name(self) -> str:
        return "Two models compared"

    @property
    def titles(self) -> list[str]:
        titles = []
        for letter, model in (("A", self.a), ("B", self.b)):
            version = f"version {model.version} of " if model.version else ""
            titles.append(f"Model {letter} is {version}'{model.name}', given as {model.reference}")
        return titles

    @property
    def verdict(self) -> str:
        tested = counted(self.images, "image") + (f" of {counted(self.patients, 'patient')}" if self.patients else "")
        if self.same_model:
            return f"A and B are the same model, so there is no difference between them. It was tested on {tested}."
        tested += " that neither has learned from"
        measure = f"{self.metric} ({describe(self.metric).words})"
        if self.metric not in self.difference:
            return f"There is no verdict: {measure} cannot be measured, as a class is missing from the {tested}."
        gap, finding = self.difference[self.metric], self.findings[self.metric]
        figures = (
            f"On {tested}, A has {self.a.test[self.metric]['value']:.3f} and B has "
            f"{self.b.test[self.metric]['value']:.3f}. {DIRECTION} is {_signed(gap, '95% interval ')}."
        )
        if finding == "no clear difference":
            return (
                f"There is no clear difference between the models in {measure}. {figures} This does not show that they "
                f"are equally good: A may be ahead by up to {-gap['low']:.3f}, or B by up to {gap['high']:.3f}."
            )
        ahead, behind = "BA" if finding == "better" else "AB"
        return f"Model {ahead} is better than model {behind} in {measure}. {figures}"

    @property
    def notes(self) -> list[str]:
        notes = list(self.remarks)
        for letter, finding in (("A", "worse"), ("B", "better")):
            names = [name for name, own in self.findings.items() if own == finding]
            if names and self.metric not in names:
                notes.append(
                    f"Apart from the verdict, model {letter} looks better in {', '.join(names)}. "
                    f"Among {len(self.findings)} figures, some may differ by chance."
                )
        if self.left_out:
            notes.append(
                f"Left out for both models: {counted(self.left_out, 'image')}. left-out.csv gives the reasons."
            )
        if not self.patients:
            notes.append("The data has no patient ids. If a patient has several images, the intervals are too narrow.")
        return notes

    def to_json(self) -> str:
        return json.dumps({"verdict": self.verdict, "direction": DIRECTION} | asdict(self), indent=1)

    def table(self) -> list[list[str]]:
        """A header, and a row for each metric that both models have."""
        rows = [["metric", "model A", "model B", f"{DIRECTION} (95% interval)", "reading"]]
        for name, gap in self.difference.items():
            own = [f"{model.test[name]['value']:.3f}" for model in (self.a, self.b)]
            reading = "the same" if self.same_model else _READINGS[self.findings[name]]
            rows.append([name, *own, _signed(gap), reading])
        return rows

    def count_table(self) -> list[list[str]]:
        """For each true class at each level, how many each model names so."""
        rows = [["true class", "model A", "model B"]]
        for level, ours in self.a.confusion.items():
            for label, called in ours.items():
                if total := sum(called.values()):
                    right = called[label], self.b.confusion[level][label][label]
                    rows.append([label, *(f"{count} of {counted(total, level)}" for count in right)])
        return rows

    def own_table(self) -> list[list[str]]:
        """With the metrics that only one model has."""
        names = dict.fromkeys([*self.a.test, *self.b.test])
        rows = [[name, show(self.a.test.get(name), ""), show(self.b.test.get(name), "")] for name in names]
        return [["metric", "model A (95% interval)", "model B (95% interval)"], *rows]

    def group_table(self, column: str) -> list[list[str]]:
        """Of the verdict's metric."""
        rows = [[column, "patients", "images", "model A", "model B", f"{DIRECTION} (95% interval)"]]
        for name, group in self.subgroups[column].items():
            figures = ["-"] * 3
            if gap := group.difference.get(self.metric):
                figures = [*(f"{own[self.metric]['value']:.3f}" for own in (group.a, group.b)), _signed(gap)]
            rows.append([name, str(group.patients or "no ids"), str(group.images), *figures])
        return rows


def _signed(figure: dict[str, float], title: str = "") -> str:
    return f"{figure['value']:+z.3f} ({title}{figure['low']:+.3f} to {figure['high']:+.3f})"
