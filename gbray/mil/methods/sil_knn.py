"""Single-instance nearest neighbours with voting."""

import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import VotingClassifier, log_odds
from gbray.mil.methods.kernels import in_blocks, squared_distances


class VotingKNN(VotingClassifier):
    """An instance takes the majority label of its `neighbours` nearest training instances."""

    def __init__(self, neighbours: int = 15) -> None:
        self.neighbours = neighbours

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        self.instances_ = bags.instances
        self.labels_ = bags.spread(positive).astype(np.uint8)

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        # With scikit-learn's NearestNeighbors, predicting a bag takes 1.5 times as long.
        count = min(self.neighbours, len(self.labels_))

        def positive_share(block: np.ndarray) -> np.ndarray:
            nearest = np.argpartition(squared_distances(block, self.instances_), count - 1, axis=1)[:, :count]
            return self.labels_[nearest].mean(axis=1)

        return log_odds(in_blocks(positive_share, instances))
