"""A study's summary."""

from dataclasses import dataclass, field
from typing import Any

from gbray.core.notebook import as_html
from gbray.evaluation.comparisons import Comparison
from gbray.evaluation.metrics import PREFIXES, split_level
from gbray.report.summary.ensemble import EnsembleRecord
from gbray.report.summary.figures import SPREAD, Figures, show
from gbray.report.summary.learning_curve import LearningCurve
from gbray.report.summary.tested import AT_A_GLANCE, Tested
from gbray.tasks.scoring import Confusion


@dataclass(frozen=True)
class Fold:
    fold: str
    """Its number or its site. Empty where each seed draws one test set."""
    seeds: list[int]
    images: int
    patients: int | None
    test: Figures


@dataclass(frozen=True)
class Winner:
    arm: str
    params: dict[str, Any]
    seed: int
    val: float
    needs_region: bool
    tied_with: list[str] = field(default_factory=list)
    """The arms with exactly its validation score, which are listed after it."""


@dataclass(frozen=True)
class Arm:
    val: dict[str, float]
    """The mean over its chosen configuration's seeds. Empty, like `test`, if the arm failed."""
    test: Figures
    by_seed: dict[str, dict[str, float]]
    reliable_seeds: int
    """How many seeds have both test precision and recall above 0.9."""
    chosen: list[dict[str, Any]]
    """The searched values of its chosen configuration, in each split."""
    compute_seconds: float
    """Of all its stages, the search included, whether they ran now or were reused."""
    failed: int
    confusion: Confusion
    notes: list[str]


@dataclass(frozen=True, repr=False)
class Summary(Tested):
    run_id: str
    model_uri: str
    cross_validated: bool
    """Whether `test` comes from folds or resplits, and the registered model from a refit on all the data."""
    sensitivity: float | None
    """The recall that the threshold was set for."""
    folds: list[Fold]
    """Empty with one split."""
    winner: Winner
    arms: dict[str, Arm]
    comparisons: list[Comparison]
    stages: dict[str, int]
    flaws: list[str]
    """Why the winner should not be put to use. With any, it does not become the champion."""
    time_limit: float | None = None
    ensemble: EnsembleRecord | None = None
    """If the study tried recipes, and compared no arms."""
    learning_curve: LearningCurve | None = None

    def _repr_html_(self) -> str:
        sentences = [*self.key_counts, *self.about_figures, *self.sentences, *self.notes]
        return as_html(f"{self.name}: {self.verdict}", self.table(), [*sentences, f"Report: {self.out}/report.html"])

    @property
    def verdict(self) -> str:
        warning = ["Do not use this model.", *self.flaws] if self.flaws else []
        return " ".join([self._result, *warning])

    @property
    def _result(self) -> str:
        tested = "cross-validated" if self.cross_validated else "tested"
        unseen = "on patients it never saw" if self.split_by == "patient" else "on a split by image, not by patient"
        refit = " It was then refitted on all the data." if self.cross_validated else ""
        if len(self.arms) == 1:
            return f"The model has {self.score}, {tested} {unseen}.{refit}{self._seeds}"
        if self.cross_validated:
            overall = f"Over all splits, {self._choice} It was refitted on all the data."
            return f"Choosing the arm inside each split gives {self.score}, {tested} {unseen}.{self._seeds} {overall}"
        return f"{self._choice} Its model has {self.score}, {tested} {unseen}.{self._seeds}"

    @property
    def _choice(self) -> str:
        arm, tied = self.winner.arm, self.winner.tied_with
        score = f"a validation {self.metric} of {self.arms[arm].val[self.metric]:.3f}"
        if not tied:
            return f"'{arm}' was chosen for {score}."
        others = " and ".join(f"'{title}'" for title in tied)
        return f"'{arm}' ties with {others} at {score}, and was chosen only because it is listed first."

    @property
    def _seeds(self) -> str:
        arm = self.arms[self.winner.arm]
        if self.cross_validated:
            seeds = len({seed for fold in self.folds for seed in fold.seeds})
            return f" That is the mean over {seeds} seeds." if seeds > 1 else ""
        if len(arm.by_seed) < 2:
            return ""
        best = f" That is seed {self.winner.seed} alone: of {len(arm.by_seed)} seeds, none did better on validation."
        return best + (f" Their mean is {show(arm.test[self.metric])}." if self.metric in arm.test else "")

    @property
    def sentences(self) -> list[str]:
        """One for each comparison, or those on the ensemble."""
        if self.ensemble:
            return self.ensemble.sentences(self.metric)
        return [self._sentence(comparison) for comparison in self.comparisons]

    @property
    def notes(self) -> list[str]:
        notes = [
            f"In the arm '{title}': {note}" if len(self.arms) > 1 else note
            for title, arm in self.arms.items()
            for note in arm.notes
        ]
        notes += self.remarks
        recall = self.test.get("positive_recall") or self.test.get("recall")
        if self.sensitivity and recall and recall["high"] < self.sensitivity:
            notes.append(
                f"The test recall, {show(recall)}, falls short of the {self.sensitivity:g} that was asked for."
            )
        return notes

    def table(self, level: str = "image") -> list[list[str]]:
        """A header, and a row for each arm. That by image has the other levels' main metric too."""
        names = [name for name in self.test if split_level(name)[0] == level and "/" not in name]
        headings = [self.heading_of(name).replace(PREFIXES[level], "", 1) for name in names]
        others = [f"{other}_{self.metric}" for other in ("clip", "patient") if f"{other}_{self.metric}" in self.test]
        if level == "image":
            names, headings = names + others, [*headings, *map(self.heading_of, others)]
        extra = sorted({name for arm in self.arms.values() for name in arm.val if name.startswith("diagnostic_")})
        rows = [["arm", f"val {self.metric}", *extra, *headings, "compute"]]
        for title, arm in self.arms.items():
            val = [f"{arm.val[name]:.3f}" if name in arm.val else "-" for name in (self.metric, *extra)]
            test = [f"{arm.test[name]['value']:.3f}" if name in arm.test else "-" for name in names]
            note = f" ({arm.failed} failed)" if arm.failed else ""
            rows.append([title + note, *val, *test, f"{arm.compute_seconds:.0f} s"])
        return rows

    def fold_table(self) -> list[list[str]]:
        names = self._at_a_glance("auc", "patient_auc")
        rows = [["fold", "seeds", "images", "patients", *map(self.heading_of, names)]]
        for fold in self.folds:
            counts = [", ".join(map(str, fold.seeds)), str(fold.images), str(fold.patients or "-")]
            rows.append([fold.fold or "-", *counts, *(show(fold.test.get(name), "") for name in names)])
        return rows

    def group_table(self) -> list[list[str]]:
        """The groups of the paper's patch features, the weightiest first. Empty where none were weighed."""
        val = next((arm.val for arm in self.arms.values() if any(name.startswith("groups/") for name in arm.val)), {})
        groups = {name.split("/")[1] for name in val if name.startswith("groups/")}
        rows = sorted(((val[f"groups/{one}/share"], val[f"groups/{one}/auc"], one) for one in groups), reverse=True)
        cells = [[group, f"{auc:.2f}", f"{share:.0%}"] for share, auc, group in rows]
        return [["group", "AUC alone", "weight"], *cells] if cells else []

    def seed_table(self) -> list[list[str]]:
        return [["arm", "metric", "mean (95% interval)", "SD", "median", "IQR"]] + [
            [title, name, show(figure, ""), *(f"{figure[part]:.3f}" for part in SPREAD)]
            for title, arm in self.arms.items()
            for name, figure in arm.test.items()
            if "sd" in figure and name in (self.metric, *AT_A_GLANCE, "f1")
        ]

    def _sentence(self, one: Comparison) -> str:
        pair = f"'{one.arm}' is {one.outcome} than '{one.reference}'"
        if one.outcome == "no clear difference":
            pair = f"There is no clear difference between '{one.arm}' and '{one.reference}'"
        seconds = [self.arms[title].compute_seconds for title in (one.arm, one.reference)]
        text = (
            f"{pair}: {self.metric} {one.difference:+.3f} (95% interval {one.low:+.3f} to {one.high:+.3f}) over "
            f"{one.seeds} seed{'s' * (one.seeds > 1)}, for {seconds[0]:.0f} s of compute against {seconds[1]:.0f} s."
        )
        if one.these_models != one.outcome:
            text += f" As trained here it is {one.these_models}, but one seed cannot show that it would be again."
        return text
