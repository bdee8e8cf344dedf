"""Intervals from resampling patients, and the spread across seeds."""

from collections.abc import Sequence

import numpy as np

from gbray.evaluation import Metrics, mean_of_defined

_DRAWS = 1000


def patient_weights(patients: Sequence[str]) -> np.ndarray:
    """(1 + draws, images): a row of ones, then how often each image's patient was drawn with replacement."""
    numbers: dict[str, int] = {}
    owner = [numbers.setdefault(patient, len(numbers)) for patient in patients]
    counts = np.random.default_rng(0).multinomial(len(numbers), np.full(len(numbers), 1 / len(numbers)), _DRAWS)
    return np.vstack([np.ones(len(numbers)), counts])[:, owner]


def summarise(by_seed: Sequence[Metrics]) -> dict[str, dict[str, float]]:
    """Each metric's mean over the seeds, with its 95% percentile interval and, for several seeds, their spread."""
    figures = {}
    for name in by_seed[0]:
        values = np.array([metrics[name] for metrics in by_seed])
        mean, seeds = mean_of_defined(values), values[np.isfinite(values[:, 0]), 0]
        if not len(seeds):
            continue
        low, high = np.nanpercentile(mean, [2.5, 97.5])
        figures[name] = {"value": mean[0], "low": low, "high": high}
        if len(seeds) > 1:
            first, median, third = np.percentile(seeds, [25, 50, 75])
            figures[name] |= {"sd": seeds.std(ddof=1), "median": median, "iqr": third - first}
    return {name: {part: float(value) for part, value in figure.items()} for name, figure in figures.items()}
