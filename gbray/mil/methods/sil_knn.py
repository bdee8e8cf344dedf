"""Single-instance nearest neighbours with voting."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import VotingClassifier, log_odds


class VotingKNN(VotingClassifier):
    """An instance takes the majority label of its `neighbours` nearest training instances."""

    def __init__(self, neighbours: int = 15) -> None:
        self.neighbours = neighbours

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        self.instances_ = bags.instances
        self.labels_ = bags.spread(positive).astype(np.uint8)

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        index = NearestNeighbors(n_neighbors=min(self.neighbours, len(self.labels_)), algorithm="brute")
        nearest = index.fit(self.instances_).kneighbors(instances, return_distance=False)
        return log_odds(self.labels_[nearest].mean(axis=1))
