"""From a network's scores to probabilities that mean what they say, and the threshold that turns them into calls."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from pydantic import Field

from gbray.core.options import Options

SMALLEST = 1e-15
_PRIOR_WEIGHT = 0.1
_GAIN_BY_LUCK = 3.0
"""The log-likelihood that two free numbers gain on noise, one time in twenty."""


class Calibration(Options):
    """Platt scaling. The slope is positive, so no ranking changes. With more than two classes it is a temperature."""

    slope: float = Field(1, gt=0)
    intercept: float = 0
    """Added to the positive class's logit."""
    threshold: float | None = Field(None, ge=0, le=1)
    """The least calibrated probability that is called positive, or shown as a box. None calls the likeliest class."""

    def logits(self, raw: np.ndarray, positive: int) -> np.ndarray:
        return self.slope * raw + self.intercept * (np.arange(raw.shape[-1]) == positive)

    def probabilities(self, raw: np.ndarray, positive: int) -> np.ndarray:
        """Both are (n, classes)."""
        logits = self.logits(np.log(raw.clip(SMALLEST)), positive)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def scores(self, raw: np.ndarray) -> np.ndarray:
        """For the probabilities of one event, such as that a box is right."""
        return self.probabilities(np.column_stack([1 - raw, raw]), 1)[:, 1]

    def at(self, threshold: float | None) -> "Calibration":
        return self.model_copy(update={"threshold": threshold})


def fit_calibration(
    raw: np.ndarray, truth: np.ndarray, positive: int, patients: Sequence[Hashable] | None = None
) -> Calibration:
    """From (n, classes) held-out probabilities, the true class numbers and each row's patient.

    A patient's rows count as one. The fit is shrunk towards no change, wholly so if luck could explain its gain.
    """
    from scipy.optimize import minimize

    classes = raw.shape[1]
    owners = np.arange(len(raw)) if patients is None else np.unique(np.array(patients), return_inverse=True)[1]
    weights = 1 / np.bincount(owners)[owners]
    # Platt's softened targets: a small set that is ranked perfectly is no proof of certainty.
    doubt = 1 / (np.bincount(truth, weights, classes)[truth, None] + 2)
    targets = np.where(np.eye(classes, dtype=bool)[truth], 1 - doubt, doubt / (classes - 1))

    def of(values: np.ndarray) -> Calibration:
        return Calibration(slope=math.exp(values[0]), intercept=values[1])

    def loss(values: np.ndarray) -> float:
        likelihood = targets * np.log(of(values).probabilities(raw, positive).clip(1e-300))
        return _PRIOR_WEIGHT * float(values @ values) - weights @ likelihood.sum(1)

    best = minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=[(-6, 6), (-50, 50)])
    gain = loss(np.zeros(2)) - best.fun
    return of(best.x * (1 - (_GAIN_BY_LUCK / gain) ** 2)) if gain > _GAIN_BY_LUCK else Calibration()


def threshold_for(sensitivity: float, positives: np.ndarray) -> float:
    """The highest threshold that a new positive is expected to reach at that rate, or else the lowest score seen."""
    allowed_misses = max(0, math.floor((1 - sensitivity) * (len(positives) + 1) + 1e-9) - 1)
    # A little below, so that rounding on another machine does not lose the image that set it.
    return float(np.sort(positives)[allowed_misses]) * (1 - 1e-4)
