"""Single-instance Gaussian naive Bayes with voting."""

import numpy as np
from scipy.special import logit
from sklearn.naive_bayes import GaussianNB

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import VotingClassifier


class VotingNaiveBayes(VotingClassifier):
    """Independent Gaussian features in each class. `smoothing` times the largest variance is added to all of them."""

    def __init__(self, smoothing: float = 1e-6) -> None:
        self.smoothing = smoothing

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        fitted = GaussianNB(var_smoothing=self.smoothing).fit(bags.instances.astype(np.float64), bags.spread(positive))
        self.means_ = fitted.theta_
        self.variances_ = np.where(fitted.var_ > 0, fitted.var_, self.smoothing)  # Zero if all features are constant.
        self.prior_log_odds_ = float(logit(fitted.class_prior_[1]))

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        return self._log_density(instances, 1) - self._log_density(instances, 0) + self.prior_log_odds_

    def _log_density(self, instances: np.ndarray, label: int) -> np.ndarray:
        mean, variance = self.means_[label], self.variances_[label]
        return -((instances - mean) ** 2 / variance + np.log(variance)).sum(axis=1) / 2
