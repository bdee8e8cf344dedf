"""Models' verdicts on test images as figures, for studies and for `gbray evaluate` alike."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any

from gbray.contract import Classes, Verdict
from gbray.data.dataset import Dataset, Sample
from gbray.data.tables import to_csv
from gbray.evaluation import Metrics
from gbray.evaluation.charts import Chart
from gbray.evaluation.intervals import Resampling
from gbray.report.summary import Confusion, Figures, Site
from gbray.task import Task


@dataclass(frozen=True)
class Case:
    """One model's calibrated verdict on one test image."""

    index: int
    verdict: Verdict
    unfamiliar: bool | None
    seed: int = 0


class Scorer:
    """All its figures come from the same draws of the `tested` samples' patients, so they are paired."""

    def __init__(self, task: Task[Any], classes: Classes, dataset: Dataset, tested: Sequence[int]) -> None:
        self.task, self.classes, self.dataset = task, classes, dataset
        self._column = {index: column for column, index in enumerate(tested)}
        samples = dataset.take(tested)
        patients, labels = [one.patient for one in samples], [one.label for one in samples]
        self.resampling = Resampling(patients, labels, classes.positive, classes.negative)

    def by_seed(self, cases: Sequence[Case]) -> dict[int, Metrics]:
        """A seed's folds are pooled, so that a fold with one class still counts."""
        of_seed = defaultdict(list)
        for case in cases:
            of_seed[case.seed].append(case)
        return {seed: self._measure(own) for seed, own in of_seed.items()}

    def figures(self, cases: Sequence[Case]) -> Figures:
        return self.resampling.summarise(list(self.by_seed(cases).values()))

    def by_site(self, cases: Sequence[Case]) -> dict[str, Site]:
        """Empty when the data names no site."""
        of_site = defaultdict(list)
        for case in cases:
            of_site[self.dataset.samples[case.index].site].append(case)
        sites = {}
        for site, own in sorted(of_site.items()) if any(of_site) else ():
            tested = sorted({case.index for case in own})
            figures = Scorer(self.task, self.classes, self.dataset, tested).figures(own)
            sites[site or "(no site)"] = Site(len(tested), unfamiliar_share(own), figures)
        return sites

    def confusion(self, cases: Sequence[Case]) -> Confusion:
        return self._of_known_levels(self.task.confusion(self.classes, *self._end_to_end(cases)))

    def charts(self, cases: Sequence[Case]) -> list[Chart]:
        return list(self._of_known_levels(self.task.charts(self.classes, *self._end_to_end(cases))).values())

    def worst(self, cases: Sequence[Case], count: int) -> list[Case]:
        """The most confident errors, one a patient."""
        ranked = sorted(zip(self.task.errors(self.classes, *self._end_to_end(cases)), range(len(cases)), strict=True))
        by_patient: dict[str, Case] = {}
        for severity, position in reversed(ranked):
            if severity > 0:
                by_patient.setdefault(self.dataset.samples[cases[position].index].patient, cases[position])
        return list(by_patient.values())[:count]

    def table(self, extra: Sequence[str], groups: Sequence[tuple[Sequence[object], Sequence[Case]]]) -> bytes:
        """`predictions.csv`. Each group of cases comes with its values of the `extra` columns."""
        probabilities = [f"p_{name}" for name in self.classes.names]
        header = ["image", "patient", *extra, "label", "prediction", *probabilities, "detections", "unfamiliar", "site"]
        return to_csv(header, [row for values, cases in groups for row in self._rows(values, cases)])

    def _rows(self, values: Sequence[object], cases: Sequence[Case]) -> Iterator[list[object]]:
        for case in cases:
            sample, verdict = self.dataset.samples[case.index], case.verdict
            found = "" if verdict.detections is None else json.dumps(list(map(asdict, verdict.detections)))
            said = [verdict.label, *(verdict.probabilities[name] for name in self.classes.names), found]
            flag = "" if case.unfamiliar is None else int(case.unfamiliar)
            patient = sample.patient if self.dataset.has_patients else ""
            yield [sample.name, patient, *values, sample.label, *said, flag, sample.site]

    def _measure(self, cases: Sequence[Case]) -> Metrics:
        weights = self.resampling.weights[:, [self._column[case.index] for case in cases]]
        return self._of_known_levels(self.task.measure(self.classes, *self._end_to_end(cases), weights))

    def _end_to_end(self, cases: Sequence[Case]) -> tuple[list[Sample], list[Verdict]]:
        """A patient counts once for each seed."""
        samples = self.dataset.take(case.index for case in cases)
        pairs = zip(samples, cases, strict=True)
        return [replace(one, patient=f"{case.seed} {one.patient}") for one, case in pairs], [c.verdict for c in cases]

    def _of_known_levels(self, named: Mapping[str, Any]) -> dict[str, Any]:
        return {name: named[name] for name in named if self.dataset.has_patients or not name.startswith("patient")}


def unfamiliar_share(cases: Sequence[Case]) -> float | None:
    flags = [case.unfamiliar for case in cases if case.unfamiliar is not None]
    return fmean(flags) if flags else None
