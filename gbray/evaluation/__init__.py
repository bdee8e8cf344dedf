"""Metrics and their intervals, in NumPy and SciPy.

Every metric takes `weights` (draws, images): how often each image counts in each draw. A row of ones gives the plain
figure, and resampled rows give its interval from the same code.
"""

from collections.abc import Sequence

import numpy as np

Metrics = dict[str, np.ndarray]
"""By name, one value for each row of the weights. NaN where a draw leaves the metric undefined."""


def ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.where(denominator > 0, numerator / np.maximum(denominator, 1e-12), otherwise)


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each draw, the mean of the images' values that are not NaN."""
    return ratio(weights @ np.nan_to_num(values), weights @ np.isfinite(values))


def mean_of_defined(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis without the NaNs, and NaN where all are."""
    return ratio(np.nansum(values, 0), np.isfinite(values).sum(0))


def mean_over_folds(folds: Sequence[Metrics], sizes: Sequence[int]) -> Metrics:
    """Each metric's mean, weighted by the folds' sizes, over the folds in which it is defined."""
    means = {}
    for name in dict.fromkeys(name for fold in folds for name in fold):
        own = [(fold[name], size) for fold, size in zip(folds, sizes, strict=True) if name in fold]
        values, weights = np.array([values for values, _ in own]), np.array([size for _, size in own])
        means[name] = weighted_mean(values, weights)
    return means


def plain(metrics: Metrics) -> dict[str, float]:
    """The first draw's values, without the undefined ones."""
    return {name: float(values[0]) for name, values in metrics.items() if np.isfinite(values[0])}
