"""Logistic regression on each bag's mean instance."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import InstanceClassifier


class MeanLogistic(InstanceClassifier):
    """Suits a label that grades the whole region, such as vascularity, rather than one that a single patch decides.

    The model is linear, so a bag's log-odds are the mean of its instances'.
    """

    def __init__(self, C: float = 0.1) -> None:
        self.C = C

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        means = np.array([bag.mean(axis=0, dtype=np.float64) for bag in bags])
        fitted = LogisticRegression(C=self.C, max_iter=1000).fit(means, positive)
        self.slopes_, self.intercept_ = fitted.coef_[0], float(fitted.intercept_[0])

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        return instances @ self.slopes_ + self.intercept_

    def _pool(self, rows: np.ndarray) -> float:
        return float(rows.mean())
