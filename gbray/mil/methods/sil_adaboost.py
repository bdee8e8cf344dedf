"""Single-instance AdaBoost (Freund and Schapire, 1997) on decision stumps, with voting."""

import numba
import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import VotingClassifier


class VotingAdaBoost(VotingClassifier):
    """Discrete AdaBoost: each of `rounds` adds the stump with the least weighted error."""

    def __init__(self, rounds: int = 100, learning_rate: float = 1.0) -> None:
        self.rounds = rounds
        self.learning_rate = learning_rate

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        # scikit-learn's AdaBoostClassifier sorts the features in every round, and takes 70 times as long.
        order, ordered = bags.shared(_sorted_features)
        signs = np.where(bags.spread(positive), 1.0, -1.0)
        weights = np.full(len(signs), 1 / len(signs))
        stumps = []
        for _ in range(self.rounds):
            feature, threshold, edge = _best_stump(order, ordered, weights * signs)
            vote = self.learning_rate * np.arctanh(np.clip(edge, -1 + 1e-6, 1 - 1e-6))
            stumps.append((feature, threshold, vote))
            above = bags.instances[:, feature] > np.float64(threshold)
            weights *= np.exp(-signs * np.where(above, vote, -vote))
            weights /= weights.sum()
        self.features_, self.thresholds_, self.votes_ = (np.array(column) for column in zip(*stumps, strict=True))

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        # The sum of votes estimates half the log-odds.
        return 2 * np.where(instances[:, self.features_] > self.thresholds_, self.votes_, -self.votes_).sum(axis=1)


def _sorted_features(bags: Bags) -> tuple[np.ndarray, np.ndarray]:
    columns = np.ascontiguousarray(bags.instances.T)
    order = np.argsort(columns, axis=1).astype(np.uint32)
    return order, np.take_along_axis(columns, order, axis=1)


@numba.njit(cache=True)
def _best_stump(order: np.ndarray, ordered: np.ndarray, signed_weights: np.ndarray) -> tuple[int, float, float]:
    """Feature, threshold and edge (weight right minus weight wrong, if above the threshold means positive)."""
    total = signed_weights.sum()
    best_feature, best_threshold, best_edge = 0, -np.inf, total
    for feature in range(len(order)):
        edge, values = total, ordered[feature]
        for rank in range(len(values) - 1):
            edge -= 2 * signed_weights[order[feature, rank]]
            if abs(edge) > abs(best_edge) and values[rank] < values[rank + 1]:
                best_feature, best_edge = feature, edge
                best_threshold = (np.float64(values[rank]) + np.float64(values[rank + 1])) / 2
    return best_feature, best_threshold, best_edge
