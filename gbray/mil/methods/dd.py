"""Diverse density: Maron and Lozano-Pérez, "A Framework for Multiple-Instance Learning" (1998)."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import BagClassifier
from gbray.mil.methods.kernels import typical_deviation

# From each instance's squared distance to the loss and its derivative by each distance.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
Optimiser = Callable[[Bags, np.ndarray, np.ndarray, np.ndarray, int], tuple[float, np.ndarray]]


class DiverseDensity(BagClassifier):
    """Seeks a concept, a point and feature scales, that is near some instance of each positive bag and far from all
    negative instances. An instance is positive with probability exp(-scaled squared distance), a bag by noisy-or.

    The search starts from `starts` instances of positive bags, with scales that put a typical instance at a squared
    distance of `scale` from the centre, and takes up to `steps` L-BFGS steps. A bag's score is its distance to the
    best concept, or the mean over the best `concepts`, against the threshold with the fewest training errors.
    """

    def __init__(
        self, scale: float = 1.0, starts: int = 8, steps: int = 50, concepts: int = 1, random_state: int | None = 0
    ) -> None:
        self.scale = scale
        self.starts = starts
        self.steps = steps
        self.concepts = concepts
        self.random_state = random_state

    @staticmethod
    def _optimise(
        bags: Bags, positive: np.ndarray, moments: np.ndarray, concept: np.ndarray, steps: int
    ) -> tuple[float, np.ndarray]:
        return descend(partial(_noisy_or_loss, bags, positive), moments, concept, steps)

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        self.centre_, self.unit_ = bags.shared(_centre_and_unit)
        found = bags.shared(_search, self._optimise, positive, self.scale, self.starts, self.steps, self.random_state)
        self.concepts_ = found[: self.concepts]
        distances = bags.reduce(np.minimum, self._describe(bags.instances)).mean(axis=1)
        self.threshold_ = _best_threshold(distances, positive)
        self.spread_ = float(np.median(np.abs(distances - self.threshold_))) + 1e-9

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        moments = _moments(instances, self.centre_, self.unit_)
        return np.column_stack([concept_distances(moments, concept) for concept in self.concepts_])

    def _pool(self, rows: np.ndarray) -> float:
        return float(self._score_instances(rows.min(axis=0, keepdims=True))[0])

    def _score_instances(self, rows: np.ndarray) -> np.ndarray:
        # arcsinh keeps far bags apart, where the logistic function would round them all to zero.
        return np.arcsinh(2 * (self.threshold_ - rows.mean(axis=1)) / self.spread_)


def concept_distances(moments: np.ndarray, concept: np.ndarray) -> np.ndarray:
    """Squared distances to `concept` (the point, then the scales) from rows of squared and plain features."""
    point, scales = concept.reshape(2, -1)
    weights = scales**2 / len(scales)
    expanded = np.concatenate([weights, -2 * weights * point]).astype(np.float32)
    return np.maximum((moments @ expanded).astype(np.float64) + weights @ point**2, 1e-6)


def descend(loss: Loss, moments: np.ndarray, concept: np.ndarray, steps: int) -> tuple[float, np.ndarray]:
    """Lower the loss from `concept`; returns the loss reached and the new concept."""

    def with_gradient(trial: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = loss(concept_distances(moments, trial))
        point, scales = trial.reshape(2, -1)
        squares, plain = (slopes.astype(np.float32) @ moments).reshape(2, -1)
        by_point = scales**2 * (point * slopes.sum() - plain)
        by_scales = scales * (squares - 2 * point * plain + point**2 * slopes.sum())
        return value, np.concatenate([by_point, by_scales]) * (2 / len(scales))

    result = minimize(with_gradient, concept, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": 1e-5})
    return float(result.fun), result.x


def miss_loss(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """-log(1 - exp(-distance)), the cost of calling an instance negative, and its derivative."""
    hit = np.exp(-np.minimum(distances, 60))
    return -np.log1p(-hit), -hit / (1 - hit)


def _noisy_or_loss(bags: Bags, positive: np.ndarray, distances: np.ndarray) -> tuple[float, np.ndarray]:
    misses, slopes = miss_loss(distances)
    all_missed = bags.reduce(np.add, misses)
    any_hit = -np.expm1(-all_missed)
    loss = np.where(positive, -np.log(any_hit), all_missed).sum()
    return loss, slopes * bags.spread(np.where(positive, 1 - 1 / any_hit, 1.0))


def _centre_and_unit(bags: Bags) -> tuple[np.ndarray, float]:
    return bags.instances.mean(axis=0), typical_deviation(bags.instances)


def _moments(instances: np.ndarray, centre: np.ndarray, unit: float) -> np.ndarray:
    standard = (instances - centre) / unit
    return np.hstack([standard**2, standard])


def _search(
    bags: Bags, optimise: Optimiser, positive: np.ndarray, scale: float, starts: int, steps: int, seed: int | None
) -> np.ndarray:
    """The concepts reached from the starting points, best first."""
    moments = _moments(bags.instances, *bags.shared(_centre_and_unit))
    features = bags.instances.shape[1]
    scales = np.full(features, np.sqrt(scale))
    # Whole bags, in random order: each is sure to hold a true positive.
    rows = bags.split(np.arange(len(moments)))
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(positive))
    start_rows = np.concatenate([rows[bag] for bag in shuffled])[: 25 * starts]
    candidates = [np.concatenate([moments[row, features:], scales]) for row in start_rows]
    # Optimising from them all would take minutes, so take those that already lie nearer to the positive bags.
    nearest = np.array([bags.reduce(np.minimum, concept_distances(moments, concept)) for concept in candidates])
    distance_ratios = nearest[:, positive].mean(axis=1) / nearest[:, ~positive].mean(axis=1)
    best_starts = np.argsort(distance_ratios)[:starts]
    found = [optimise(bags, positive, moments, candidates[index], steps) for index in best_starts]
    return np.array([concept for _, concept in sorted(found, key=lambda result: result[0])])


def _best_threshold(distances: np.ndarray, positive: np.ndarray) -> float:
    ordered = np.sort(distances)
    cuts = (ordered[1:] + ordered[:-1]) / 2
    correct = ((distances < cuts[:, None]) == positive).sum(axis=1)
    best = cuts[correct == correct.max()]
    return float(best[len(best) // 2])
