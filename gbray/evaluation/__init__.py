"""Metrics and their intervals, in NumPy and SciPy.

Every metric takes `weights` (draws, images): how often each image counts in each draw. A row of ones gives the plain
figure, and resampled rows give its interval from the same code.
"""

import numpy as np

Metrics = dict[str, np.ndarray]
"""By name, one value for each row of the weights. NaN where a draw leaves the metric undefined."""


def ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.where(denominator > 0, numerator / np.maximum(denominator, 1e-12), otherwise)


def mean_of_defined(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis without the NaNs, and NaN where all are."""
    return ratio(np.nansum(values, 0), np.isfinite(values).sum(0))


def plain(metrics: Metrics) -> dict[str, float]:
    """The first draw's values, without the undefined ones."""
    return {name: float(values[0]) for name, values in metrics.items() if np.isfinite(values[0])}
