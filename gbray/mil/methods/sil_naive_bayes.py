"""Single-instance Gaussian naive Bayes with voting."""

import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import VotingClassifier


class VotingNaiveBayes(VotingClassifier):
    """Independent Gaussian features in each class. `smoothing` times the largest variance is added to all of them."""

    def __init__(self, smoothing: float = 1e-6) -> None:
        self.smoothing = smoothing

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        labels, instances = bags.spread(positive), bags.instances.astype(np.float64)
        by_class = [instances[~labels], instances[labels]]
        floor = self.smoothing * (instances.var(axis=0).max() or 1.0)
        self.means_ = np.array([rows.mean(axis=0) for rows in by_class])
        self.variances_ = np.array([rows.var(axis=0) + floor for rows in by_class])
        self.prior_log_odds_ = float(np.log(labels.sum() / (~labels).sum()))

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        negative, positive = (
            -((instances - mean) ** 2 / variance + np.log(variance)).sum(axis=1) / 2
            for mean, variance in zip(self.means_, self.variances_, strict=True)
        )
        return positive - negative + self.prior_log_odds_
