"""EM-DD: Zhang and Goldman, "EM-DD: An Improved Multiple-Instance Learning Technique" (2001)."""

from functools import partial

import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.dd import DiverseDensity, concept_distances, descend, miss_loss

MAX_ROUNDS = 10


class EMDiverseDensity(DiverseDensity):
    """Diverse density in rounds: pick each bag's instance nearest to the concept, then fit the concept to those alone
    for up to `steps` steps, until the loss falls by less than 1%."""

    def __init__(
        self, scale: float = 1.0, starts: int = 10, steps: int = 10, concepts: int = 1, random_state: int | None = 0
    ) -> None:
        super().__init__(scale, starts, steps, concepts, random_state)

    @staticmethod
    def _optimise(
        bags: Bags, positive: np.ndarray, moments: np.ndarray, concept: np.ndarray, steps: int
    ) -> tuple[float, np.ndarray]:
        loss = partial(_single_instance_loss, positive)
        nearest = bags.argmax(-concept_distances(moments, concept))
        best = (np.inf, concept)
        for _ in range(MAX_ROUNDS):
            _, concept = descend(loss, moments[nearest], concept, steps)
            distances = concept_distances(moments, concept)
            nearest = bags.argmax(-distances)
            value, _ = loss(distances[nearest])
            previous, _ = best
            if value < previous:
                best = (value, concept)
            if value > 0.99 * previous:
                break
        return best


def _single_instance_loss(positive: np.ndarray, distances: np.ndarray) -> tuple[float, np.ndarray]:
    misses, slopes = miss_loss(distances)
    return np.where(positive, distances, misses).sum(), np.where(positive, 1.0, slopes)
