"""The content of `summary.json`."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from gbray.data.pixels.viewport import Unit
from gbray.evaluation.comparisons import Comparison
from gbray.evaluation.metrics import PREFIXES, describe, split_level
from gbray.evaluation.segmentation import SURFACE_MILLIMETRES, SURFACE_SHARE
from gbray.models.folder import OwnTest
from gbray.report.ensemble import EnsembleRecord
from gbray.report.learning_curve import LearningCurve
from gbray.report.regions import RegionRecord
from gbray.report.subgroups.record import Subgroups
from gbray.tasks.readings import Reading, counted
from gbray.tasks.scoring import Confusion

Figures = dict[str, dict[str, float]]
"""By metric: `value`, `low` and `high`, and over several seeds `sd`, `median` and `iqr`."""

_SPREAD = ("sd", "median", "iqr")
_AT_A_GLANCE = ("precision", "recall", "specificity")
_AS_A_TEST = ("auc", "sensitivity", "positive_specificity")
_SUSPECT_UNFAMILIAR_SHARE = 0.2
_UNITS = {
    "mm": f"hd95 and diameter_error are in millimetres, and surface_dice allows {SURFACE_MILLIMETRES:g} mm.",
    "px": "The data states no pixel spacing, so hd95 and diameter_error are in pixels, and surface_dice allows "
    f"{SURFACE_SHARE:.0%} of an image's longer side.",
}


@dataclass(frozen=True)
class Site:
    images: int
    unfamiliar: float | None
    test: Figures


@dataclass(frozen=True)
class Fold:
    fold: str
    """Its number or its site. Empty where each seed draws one test set."""
    seeds: list[int]
    images: int
    patients: int | None
    test: Figures


@dataclass(frozen=True)
class SizeError:
    """Measured less true sizes: their mean, and the limits of agreement."""

    size: str
    """`diameter` or `area`."""
    label: str
    images: int
    low: float
    mean: float
    high: float

    def in_words(self, unit: str) -> str:
        return (
            f"On {self.images} images, the measured diameter of '{self.label}' is {abs(self.mean):.1f} {unit} too "
            f"{'small' if self.mean < 0 else 'large'} on average, with limits of agreement from {self.low:+.1f} to "
            f"{self.high:+.1f} {unit}."
        )


@dataclass(frozen=True)
class Tested:
    """What a study and an evaluation both report."""

    name: str
    task: str
    out: str
    metric: str
    positive: str
    split_by: str
    """`patient` or `image`."""
    test: Figures
    confusion: Confusion
    unfamiliar: float | None
    """The share of the test images that is flagged."""
    sites: dict[str, Site]
    remarks: list[str] = field(default_factory=list, kw_only=True)
    """Why figures are missing, or mean less than they seem to."""
    unit: Unit | None = field(default=None, kw_only=True)
    """Of the figures that are lengths."""
    readings: dict[str, Reading] = field(default_factory=dict, kw_only=True)
    """The figures in words. Their counts are summed over any seeds."""
    size_errors: list[SizeError] = field(default_factory=list, kw_only=True)
    region: RegionRecord | None = field(default=None, kw_only=True)
    """If the model finds its own region of interest."""
    subgroups: Subgroups = field(default_factory=dict, kw_only=True)
    """With the groups that must stay in `--out`."""

    @property
    def verdict(self) -> str:
        raise NotImplementedError

    @property
    def score(self) -> str:
        figure, reading = self.test.get(self.metric), self.readings.get(self.metric)
        mean = ", as a mean over the classes" if reading and reading.is_class_mean else ""
        return f"{self.metric} {show(figure)}{mean}" if figure else f"no {self.metric}, as each test set lacks a class"

    @property
    def about_figures(self) -> list[str]:
        """What a reader must know to take the figures for what they are."""
        if self.unit:
            diameters = [one.in_words(self.unit) for one in self.size_errors if one.size == "diameter"]
            return [_UNITS[self.unit], *diameters]
        return [self.region.in_words(self.metric)] if self.region else []

    def to_json(self) -> str:
        return json.dumps({"verdict": self.verdict} | asdict(self), indent=1)

    @property
    def key_counts(self) -> list[str]:
        return [f"{one.title}: {one.words}." for name, one in self.readings.items() if one.is_key and name in self.test]

    @property
    def has_one_image_a_patient(self) -> bool:
        """Figures by patient then repeat those by image."""
        pairs = [(name, split_level(name)[1]) for name in self.test if split_level(name)[0] == "patient"]
        return bool(pairs) and all(self.test[name] == self.test.get(plain) for name, plain in pairs)

    def figures_in_words(self) -> dict[str, dict[str, Reading]]:
        """By heading and metric, those that were measured."""
        groups: dict[str, dict[str, Reading]] = {}
        for name, reading in self.readings.items():
            if name in self.test and not (split_level(name)[0] == "patient" and self.has_one_image_a_patient):
                groups.setdefault(reading.heading, {})[name] = reading
        return groups

    def heading_of(self, metric: str) -> str:
        """For a column."""
        reading = self.readings.get(metric)
        return f"mean {metric}" if reading and reading.is_class_mean else metric

    def _at_a_glance(self, *more: str) -> list[str]:
        usual = _AS_A_TEST if "sensitivity" in self.test else _AT_A_GLANCE
        return [name for name in dict.fromkeys((self.metric, *more, *usual)) if name in self.test]

    def site_table(self) -> list[list[str]]:
        names = self._at_a_glance()
        return [["site", "images", "unfamiliar", *map(self.heading_of, names)]] + [
            [title, str(site.images), percent(site.unfamiliar), *(show(site.test.get(name), "") for name in names)]
            for title, site in self.sites.items()
        ]


@dataclass(frozen=True)
class Evaluation(Tested):
    version: int | None
    images: int
    left_out: int
    """Images that the model may have learned from."""
    data: str = ""
    """The name of its file or folder."""
    own_test: OwnTest | None = None
    """What the model's own study measured. Models of gbray 0.1.0 lack it."""

    @property
    def verdict(self) -> str:
        model = f"Version {self.version} of '{self.name}'" if self.version else f"'{self.name}'"
        unit = "" if self.split_by == "patient" else " The data has no patient ids, so the interval resamples images."
        data = f" of '{self.data}'" if self.data else ""
        return f"{model} gives {self.score} on {self.images} images{data} that it never saw.{unit} {self._change}"

    @property
    def _change(self) -> str:
        own = self.own_figure(self.metric)
        if not (self.own_test and own):
            return "The model holds no test figures of its own to set beside that."
        kind = "cross-validated" if self.own_test.cross_validated else "tested"
        before = f"In its own study, {kind} on {counted(self.own_test.images, 'image')}, it had {show(own)}"
        if self.metric not in self.test:
            return f"{before}."
        change = self.test[self.metric]["value"] - own["value"]
        return f"{before}, so the figure here is {abs(change):.3f} {'lower' if change < 0 else 'higher'}."

    def own_figure(self, metric: str) -> dict[str, float] | None:
        """Lengths in another unit do not compare."""
        if not self.own_test or (describe(metric).unit == "length" and self.own_test.unit != self.unit):
            return None
        return self.own_test.figures.get(metric)

    @property
    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if self.left_out:
            notes.append(f"{self.left_out} images that it may have learned from are left out; left-out.csv names them.")
        if (self.unfamiliar or 0) > _SUSPECT_UNFAMILIAR_SHARE:
            notes.append(f"{percent(self.unfamiliar)} of the images are unlike those that it was trained on.")
        return notes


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


@dataclass(frozen=True)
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
            [title, name, show(figure, ""), *(f"{figure[part]:.3f}" for part in _SPREAD)]
            for title, arm in self.arms.items()
            for name, figure in arm.test.items()
            if "sd" in figure and name in (self.metric, *_AT_A_GLANCE, "f1")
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


def figure_table(heading: str, groups: dict[str, Figures]) -> tuple[list[str], list[list[object]]]:
    """A header, and a row for each figure of each group."""
    parts = ["value", "low", "high", *_SPREAD]
    rows: list[list[object]] = [
        [title, name, *map(figure.get, parts)] for title, figures in groups.items() for name, figure in figures.items()
    ]
    return [heading, "metric", *parts], rows


def show(figure: dict[str, float] | None, title: str = "95% interval ") -> str:
    return f"{figure['value']:.3f} ({title}{figure['low']:.3f} to {figure['high']:.3f})" if figure else "-"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"
