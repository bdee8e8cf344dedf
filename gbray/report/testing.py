"""Models' outputs on test images as figures, for studies and for `gbray evaluate` alike."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from gbray.data.columns import other_cells, other_headings
from gbray.data.dataset import Dataset, Sample
from gbray.data.tables import to_csv
from gbray.evaluation import Metrics, mean_over_folds, weighted_mean
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.charts import Chart, limits_of_agreement, mean_chart
from gbray.evaluation.comparisons import compare
from gbray.evaluation.segmentation import dice
from gbray.models.prediction import as_plain
from gbray.report.summary.figures import Figures
from gbray.report.summary.regions import RegionRecord
from gbray.report.summary.study import Fold
from gbray.report.summary.tested import Site, SizeError
from gbray.tasks.outputs import Output, Ungraded
from gbray.tasks.readings import Reading
from gbray.tasks.scoring import Confusion, Scoring

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Case:
    """One model's output on one test image."""

    index: int
    raw: Output
    output: Output
    """Calibrated."""
    unfamiliar: bool | None
    seed: int = 0
    fold: str = ""
    with_drawn: "Case | None" = None
    """Where the model found its own region: its output on the image's own, if it has one."""
    overlap: float = math.nan
    """The Dice of those two regions."""

    @classmethod
    def of(
        cls, index: int, raw: Output, calibration: Calibration, unfamiliar: bool | None, seed: int = 0, fold: str = ""
    ) -> "Case":
        return cls(index, raw, raw.calibrated(calibration), unfamiliar, seed, fold)

    def beside(self, drawn: "Case", truth: Sample, located: Sample | None) -> "Case":
        """`located` is the image with the region that was found, if one was."""
        return replace(self, with_drawn=drawn, overlap=dice(truth.mask_of(), located.mask_of()) if located else 0)


class Scorer:
    """All its figures come from the same draws of the `tested` samples' patients, so they are paired."""

    def __init__(self, scoring: Scoring[Any], dataset: Dataset, tested: Sequence[int]) -> None:
        self.scoring = type(scoring)(scoring.classes, by_clip=any(sample.clip for sample in dataset.samples))
        self.dataset = dataset
        self._column = {index: column for column, index in enumerate(tested)}
        self.resampling = scoring.resampling(dataset.take(tested))
        reason = scoring.why_not_by_patient(dataset.samples) if dataset.has_patients else None
        self.remarks = [reason] if reason else []
        self._by_patient = dataset.has_patients and not reason

    def by_seed(self, cases: Sequence[Case]) -> dict[int, Metrics]:
        return {seed: self._measure(own) for seed, own in _grouped(cases, lambda case: case.seed).items()}

    def figures(self, cases: Sequence[Case]) -> Figures:
        return self.resampling.summarise(list(self.by_seed(cases).values()))

    def by_site(self, cases: Sequence[Case]) -> dict[str, Site]:
        """Empty when the data names no site."""
        of_site = _grouped(cases, lambda case: self.dataset.samples[case.index].site)
        sites = {}
        for site, own in sorted(of_site.items()) if any(of_site) else ():
            scorer = self._narrowed(own)
            sites[site or "(no site)"] = Site(len(scorer._column), unfamiliar_share(own), scorer.figures(own))
        return sites

    def by_fold(self, cases: Sequence[Case]) -> list[Fold]:
        """One for each test set. The seeds that share one are averaged."""
        models = _by_model(cases)
        folds = []
        for alike in _grouped(models, lambda own: (own[0].fold, frozenset(case.index for case in own))).values():
            own = [case for model in alike for case in model]
            scorer, seeds = self._narrowed(own), [model[0].seed for model in alike]
            patients = scorer.resampling.patients if self.dataset.has_patients else None
            folds.append(Fold(own[0].fold, seeds, len(alike[0]), patients, scorer.figures(own)))
        return folds

    def readings(self, cases: Sequence[Case]) -> dict[str, Reading]:
        return self._of_known_levels(self.scoring.readings(*self._end_to_end(cases)))

    def size_errors(self, cases: Sequence[Case]) -> list[SizeError]:
        return [
            SizeError(size, name, len(true), *limits_of_agreement(measured - true))
            for size, by_class in self.scoring.sizes(*self._end_to_end(cases)).items()
            for name, (true, measured) in by_class.items()
            if len(true) > 1
        ]

    def regions(self, cases: Sequence[Case]) -> RegionRecord:
        """Of a model that finds its own."""
        marked = [case for case in cases if case.with_drawn]
        record = RegionRecord(len(cases), sum(isinstance(case.raw, Ungraded) for case in cases), len(marked))
        if not marked:
            return record
        overlaps = [
            {"dice": weighted_mean(np.array([case.overlap for case in own]), self._weights(own))}
            for own in _grouped(marked, lambda case: case.seed).values()
        ]
        metric, drawn = self.scoring.metric, self.by_seed([case.with_drawn for case in cases if case.with_drawn])
        sides = {"drawn regions": drawn, "found regions": self.by_seed(marked)}
        scores = {name: {seed: own[seed][metric] for seed in own} for name, own in sides.items()}
        differences = compare(self.resampling, metric, scores, reference=None, training_share=None)
        return replace(
            record,
            dice=self.resampling.summarise(overlaps)["dice"],
            with_drawn=self.resampling.summarise(list(drawn.values())),
            difference=differences[0] if differences else None,
        )

    def confusion(self, cases: Sequence[Case]) -> Confusion:
        return self._of_known_levels(self.scoring.confusion(*self._end_to_end(cases)))

    def charts(self, cases: Sequence[Case]) -> list[Chart]:
        models = _by_model(cases)
        each = [self._of_known_levels(self.scoring.charts(*self._uncalibrated(own))) for own in models]
        sizes = list(map(self._patients, models))
        ranking = [mean_chart([charts[name] for charts in each], sizes) for name in each[0]]
        return [*ranking, *self.scoring.pooled_charts(*self._end_to_end(cases))]

    def worst(self, cases: Sequence[Case], count: int) -> list[Case]:
        """Missed positives and then the most confident errors, one a patient."""
        ranked = sorted(zip(self.scoring.errors(*self._end_to_end(cases)), range(len(cases)), strict=True))
        by_patient: dict[str, Case] = {}
        for severity, position in reversed(ranked):
            if severity > 0:
                by_patient.setdefault(self.dataset.samples[cases[position].index].patient, cases[position])
        return list(by_patient.values())[:count]

    def table(self, extra: Sequence[str], groups: Sequence[tuple[Sequence[object], Sequence[Case]]]) -> bytes:
        """`predictions.csv`. Each group of cases comes with its values of the `extra` columns."""
        probabilities = [f"p_{name}" for name in self.scoring.classes.names]
        (findings,) = self.scoring.output.details or ("detections",)
        header = ["image", "patient", *extra, "label", "prediction", *probabilities, findings, "unfamiliar", "site"]
        header += other_headings(self.dataset, header)
        return to_csv(header, [row for values, cases in groups for row in self._rows(values, cases)])

    def _rows(self, values: Sequence[object], cases: Sequence[Case]) -> Iterator[list[object]]:
        for case in cases:
            sample, output = self.dataset.samples[case.index], case.output
            placed = output.placed(sample.viewport)
            found = "".join(json.dumps(getattr(placed, name), default=as_plain) for name in output.details)
            said = [output.label, *map(output.probabilities.get, self.scoring.classes.names), found]
            flag = "" if case.unfamiliar is None else int(case.unfamiliar)
            patient = sample.patient if self.dataset.has_patients else ""
            yield [
                sample.name,
                patient,
                *values,
                sample.label,
                *said,
                flag,
                sample.site,
                *other_cells(self.dataset, sample),
            ]

    def _measure(self, cases: Sequence[Case]) -> Metrics:
        """One seed's calls are pooled. Its folds' scores do not compare, so each fold is ranked on its own."""
        folds = _by_model(cases)
        each = [self.scoring.rank(*self._uncalibrated(own), self._weights(own)) for own in folds]
        ranked = mean_over_folds(each, list(map(self._patients, folds)))
        called = self.scoring.measure(*self._end_to_end(cases), self._weights(cases))
        return self._of_known_levels(ranked | called)

    def _narrowed(self, cases: Sequence[Case]) -> "Scorer":
        return Scorer(self.scoring, self.dataset, sorted({case.index for case in cases}))

    def _weights(self, cases: Sequence[Case]) -> np.ndarray:
        return self.resampling.weights[:, [self._column[case.index] for case in cases]]

    def _patients(self, cases: Sequence[Case]) -> int:
        return len({self.dataset.samples[case.index].patient for case in cases})

    def _uncalibrated(self, cases: Sequence[Case]) -> tuple[list[Sample], list[Output]]:
        return self.dataset.take(case.index for case in cases), [case.raw for case in cases]

    def _end_to_end(self, cases: Sequence[Case]) -> tuple[list[Sample], list[Output]]:
        """A patient counts once for each seed."""
        samples = self.dataset.take(case.index for case in cases)
        pairs = zip(samples, cases, strict=True)
        return [replace(one, patient=f"{case.seed} {one.patient}") for one, case in pairs], [c.output for c in cases]

    def _of_known_levels(self, named: Mapping[str, Any]) -> dict[str, Any]:
        return {name: named[name] for name in named if self._by_patient or not name.startswith("patient")}


def unfamiliar_share(cases: Sequence[Case]) -> float | None:
    flags = [case.unfamiliar for case in cases if case.unfamiliar is not None]
    return fmean(flags) if flags else None


def _by_model(cases: Sequence[Case]) -> list[list[Case]]:
    return list(_grouped(cases, lambda case: (case.seed, case.fold)).values())


def _grouped(items: Sequence[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
