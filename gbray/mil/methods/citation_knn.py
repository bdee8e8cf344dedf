"""Citation-kNN: Wang and Zucker, "Solving the Multiple-Instance Problem: A Lazy Learning Approach" (2000)."""

import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import BagClassifier
from gbray.mil.methods.kernels import in_blocks, squared_distances


class CitationKNN(BagClassifier):
    """A vote of a bag's `references` nearest training bags and of those that have it among their `citers` nearest.

    Bags are as far apart as their closest instances (the minimal Hausdorff distance). A tie is negative.
    """

    def __init__(self, references: int = 2, citers: int = 4) -> None:
        self.references = references
        self.citers = citers

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        self.instances_, self.starts_ = bags.instances, bags.edges[:-1]
        self.signs_ = np.where(positive, 1, -1)
        # Column 0 is each bag's distance to itself.
        self.citing_radius_ = bags.shared(_sorted_bag_distances)[:, min(self.citers, len(bags) - 1)]

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        return _distances_to_bags(instances, self.instances_, self.starts_)

    def _pool(self, rows: np.ndarray) -> float:
        distances = rows.min(axis=0)
        references = np.argsort(distances, kind="stable")[: self.references]
        votes = np.concatenate([self.signs_[references], self.signs_[distances < self.citing_radius_]])
        # Nearness is worth under half a vote: it ranks bags with equal votes and never changes a label.
        to_positive, to_negative = distances[self.signs_ > 0].min(), distances[self.signs_ < 0].min()
        nearness = 0.4 * float(to_negative - to_positive) / (float(to_negative + to_positive) + 1e-30)
        return float((votes.sum() - 0.5 + nearness) / np.sqrt(len(votes)))


def _distances_to_bags(points: np.ndarray, instances: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return in_blocks(lambda block: np.minimum.reduceat(squared_distances(block, instances), starts, axis=1), points)


def _sorted_bag_distances(bags: Bags) -> np.ndarray:
    by_instance = _distances_to_bags(bags.instances, bags.instances, bags.edges[:-1])
    return np.sort(bags.reduce(np.minimum, by_instance), axis=1)
