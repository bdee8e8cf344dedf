"""Paired comparisons of arms, and of two trained models. docs/statistics.md has the formulas."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.optimize import brentq

from gbray.evaluation import Metrics
from gbray.evaluation.intervals import ALPHA, Noise, Resampling
from gbray.evaluation.metrics import describe

Finding = Literal["better", "worse", "no clear difference"]

_SMALLEST_P = 1e-12
_UNSEEN_DISAGREEMENTS = 0.5


@dataclass(frozen=True)
class Comparison:
    """`arm` minus `reference`. The 95% intervals of one call to `compare` hold together, and `p` is adjusted alike."""

    arm: str
    reference: str
    difference: float
    low: float
    high: float
    p: float
    seeds: int
    """How many were paired. With one, the interval and `p` count patients alone."""
    outcome: Finding
    """For the arm as a recipe. One seed never gives a clear difference, since the next might reverse it."""
    these_models: Finding
    """What the interval says. It departs from `outcome` only with one seed, and then holds for those models alone."""


@dataclass(frozen=True)
class Difference:
    """The second model's figure minus the first's, with its 95% interval."""

    value: float
    low: float
    high: float
    finding: Finding
    """Of the second model."""


def paired_differences(resampling: Resampling, first: Metrics, second: Metrics) -> dict[str, Difference]:
    """Of two trained models, in each metric that both have under `resampling.weights`. Each interval stands alone."""
    differences = {}
    for metric in (metric for metric in first if metric in second):
        models = {"first": {0: first[metric]}, "second": {0: second[metric]}}
        limit = 1.0 if describe(metric).unit == "share" else np.inf
        for one in compare(resampling, metric, models, reference="first", training_share=None):
            low, high = min(max(one.low, -limit), one.difference), max(min(one.high, limit), one.difference)
            differences[metric] = Difference(one.difference, low, high, one.these_models)
    return differences


def compare(
    resampling: Resampling,
    metric: str,
    arms: Mapping[str, Mapping[int, np.ndarray]],
    *,
    reference: str | None,
    training_share: float | None,
) -> list[Comparison]:
    """Each arm against `reference`, which must be chosen without test data. With None, against every earlier arm.

    `arms` holds each seed's values of `metric` under `resampling.weights`. `training_share` is the mean share of all
    patients that a split trains on, or None if the study has one split. A pair with no seed in common is left out.
    """
    pairs = combinations(arms, 2) if reference is None else [(reference, arm) for arm in arms if arm != reference]
    paired = {(arm, other): gaps for other, arm in pairs if len(gaps := _differences(arms[arm], arms[other]))}
    comparisons = []
    for (arm, other), gaps in paired.items():
        difference = float(gaps[:, 0].mean())
        noise = _noise(gaps, resampling.patients, resampling.support(metric), training_share)
        margin = noise.margin(ALPHA / len(paired))
        finding: Finding = "no clear difference"
        if abs(difference) > margin:
            finding = "better" if (difference > 0) == describe(metric).higher_is_better else "worse"
        comparisons.append(
            Comparison(
                arm=arm,
                reference=other,
                difference=difference,
                low=difference - margin,
                high=difference + margin,
                p=min(1.0, len(paired) * _p_value(difference, noise)),
                seeds=noise.seeds,
                outcome=finding if noise.seeds > 1 else "no clear difference",
                these_models=finding,
            )
        )
    return comparisons


def _differences(arm: Mapping[int, np.ndarray], other: Mapping[int, np.ndarray]) -> np.ndarray:
    """(seeds, 1 + draws), for the seeds that give both arms a value."""
    gaps = (arm[seed] - other[seed] for seed in arm if seed in other)
    return np.array([gap for gap in gaps if np.isfinite(gap[0])])


def _noise(gaps: np.ndarray, patients: int, support: float, training_share: float | None) -> Noise:
    noise = Noise.of(gaps, patients)
    # Nadeau and Bengio's term: patients who test one split train the others, which resampling the tests cannot see.
    overlap = noise.resampled / training_share if training_share else 0
    # A few patients can all agree by chance, and then the draws do not vary.
    least = (_UNSEEN_DISAGREEMENTS / support + gaps[:, 0].mean() ** 2) / support
    return replace(noise, shared=noise.shared + overlap, resampled=max(noise.resampled + overlap, float(least)))


def _p_value(difference: float, noise: Noise) -> float:
    """The level at which the interval just touches zero."""
    if abs(difference) >= noise.margin(_SMALLEST_P):
        return _SMALLEST_P
    if abs(difference) <= noise.margin(1):
        return 1.0
    return float(np.exp(brentq(lambda log: noise.margin(np.exp(log)) - abs(difference), np.log(_SMALLEST_P), 0)))
