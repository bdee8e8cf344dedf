"""Intervals from resampling patients, widened by the spread across seeds. docs/statistics.md has the formulas."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from gbray.evaluation import Metrics, mean_of_defined
from gbray.evaluation.metrics import describe

ALPHA = 0.05
_PRIOR_ERRORS = 0.1
"""Patients' worth of errors that a test set is assumed to have missed, so that a lucky one does not look certain."""


def number_patients(patients: Iterable[str]) -> list[int]:
    """Which images share a patient, without the ids: each patient's number in order of first appearance."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(patient, len(numbers)) for patient in patients]


@dataclass(frozen=True)
class Noise:
    """How far a mean over seeds may be from the truth, as variances."""

    patients: int
    seeds: int
    resampled: float
    """Of the mean, over the draws of patients."""
    shared: float
    """The part of `resampled` that all seeds have in common, and that more seeds would not shrink."""
    between_seeds: float
    """The squared standard error from the seeds' spread. It holds the rest of `resampled` too."""

    @classmethod
    def of(cls, values: np.ndarray, patients: int) -> Self:
        """From (seeds, 1 + draws) values whose first column is defined."""
        seeds = len(values)
        # Centred first, so that a draw which leaves one seed undefined does not shift the mean.
        deviations = values - mean_of_defined(values.T)[:, None]
        resampled = float(np.nanmean(mean_of_defined(deviations) ** 2))
        if seeds == 1:
            return cls(patients, seeds, resampled, resampled, 0)
        one_seed = float(np.nanmean(deviations**2))
        shared = max(0, (seeds * resampled - one_seed) / (seeds - 1))
        return cls(patients, seeds, resampled, shared, float(values[:, 0].var(ddof=1)) / seeds)

    def margin(self, alpha: float) -> float:
        """Each source takes its own t quantile (Banerjee). Welch's single one is too small with a few seeds."""
        both = _t(self.patients, alpha) ** 2 * self.shared + _t(self.seeds, alpha) ** 2 * self.between_seeds
        return max(both, _t(self.patients, alpha) ** 2 * self.resampled) ** 0.5


class Resampling:
    """Draws of a test set's patients. The same draws serve every arm, seed and split, which pairs them.

    `patients` and `labels` have an entry for each image. `negative` is a detector's label for no lesion.
    `present` says which images have each class, for the metrics of one class.
    """

    def __init__(
        self,
        patients: Sequence[str],
        labels: Sequence[str],
        positive: str,
        negative: str | None = None,
        draws: int = 1000,
        present: Mapping[str, Sequence[bool]] | None = None,
    ) -> None:
        owners = number_patients(patients)
        self.patients = max(owners) + 1
        counts = np.random.default_rng(0).multinomial(self.patients, np.full(self.patients, 1 / self.patients), draws)
        self.weights = np.vstack([np.ones(self.patients), counts])[:, owners]
        """(1 + draws, images): a row of ones, then how often each image's patient was drawn with replacement."""
        seen = set(zip(owners, labels, strict=True))
        sizes = Counter(label for _, label in seen)
        # A mean over three classes or more is as uncertain as the rarest makes it.
        decisive = positive if negative or len(sizes) <= 2 else min(sorted(sizes), key=sizes.__getitem__)
        self._positives, self._others = _cases_and_controls({(owner, label == decisive) for owner, label in seen})
        self._named_positives = max(sizes[positive], 1)
        sides = {(owner, label != negative if negative else label == decisive) for owner, label in seen}
        self._counts = {"": _cases_and_controls(sides)}
        for name, own in (present or {}).items():
            self._counts[name] = _cases_and_controls(set(zip(owners, own, strict=True)))

    def support(self, metric: str) -> float:
        """How many patients a metric rests on. The draws cannot tell this when there are few errors, or none."""
        cases, controls = self._counts[metric.partition("/")[2]]
        return {
            "patients": self.patients,
            "cases": cases,
            "controls": controls,
            # The limit of Newcombe's variance as the AUC nears 1.
            "pairs of those": 4 * self._positives * self._others / (self._positives + self._others),
            "positives": self._positives,
            "named positives": self._named_positives,
            "others": self._others,
            # An error costs F1 half of what it costs recall.
            "cases and calls": 2 * cases,
        }[describe(metric).denominator]

    def summarise(self, by_seed: Sequence[Metrics]) -> dict[str, dict[str, float]]:
        """Each metric's mean over the seeds and its 95% interval, which counts the variation of patients and of seeds.

        With one seed it counts patients alone, and describes that trained model. Several also get their spread.
        """
        figures = {}
        for name in by_seed[0]:
            values = np.array([metrics[name] for metrics in by_seed if np.isfinite(metrics[name][0])])
            if not len(values):
                continue
            seeds = values[:, 0]
            # An agreement runs from -1 to 1, and is a share once it is moved onto 0 to 1.
            least = -1 if describe(name).unit == "agreement" else 0
            shares = (values - least) / (1 - least)
            ends = self._interval(name, shares[:, 0].mean(), Noise.of(shares, self.patients))
            low, high = least + np.array(ends) * (1 - least)
            figures[name] = {"value": seeds.mean(), "low": low, "high": high}
            if len(seeds) > 1:
                first, median, third = np.percentile(seeds, [25, 50, 75])
                figures[name] |= {"sd": seeds.std(ddof=1), "median": median, "iqr": third - first}
        return {name: {part: float(value) for part, value in figure.items()} for name, figure in figures.items()}

    def _interval(self, metric: str, value: float, noise: Noise) -> tuple[float, float]:
        """Wilson's score interval for a share, else Poisson's, at the sample size that gives the measured noise."""
        is_share = describe(metric).unit in ("share", "agreement")
        support, quantile = self.support(metric), _t(self.patients, ALPHA)
        prior = _PRIOR_ERRORS / support
        spread = value * (1 - value) if is_share else value
        scale = (noise.margin(ALPHA) ** 2 + quantile**2 * prior / support) / (spread + prior)
        if not is_share:
            # One or two patients' values hardly vary in the draws, though the next patient's might be double or none.
            scale = max(scale, quantile**2 * value / support**2)
        # The ends solve (end - value)² = scale · end · (1 - end), without the last factor for a rate.
        reach = np.sqrt(scale * spread + scale**2 / 4)
        low, high = (value + scale / 2 + np.array([-reach, reach])) / (1 + scale * is_share)
        return np.clip(low, 0, value), np.clip(high, value, 1 if is_share else np.inf)


def _cases_and_controls(sides: set[tuple[int, bool]]) -> tuple[int, int]:
    """From pairs of a patient and whether an image of theirs is a case. Each count is at least 1."""
    cases = sum(is_case for _, is_case in sides)
    return max(cases, 1), max(len(sides) - cases, 1)


def _t(count: int, alpha: float) -> float:
    return -float(stdtrit(max(count - 1, 1), alpha / 2))
