"""Iterated discrimination: Dietterich, Lathrop and Lozano-Pérez, "Solving the Multiple Instance Problem with
Axis-Parallel Rectangles" (1997)."""

import numba
import numpy as np
from scipy.special import ndtr, ndtri

from gbray.core.errors import InputError
from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import InstanceClassifier
from gbray.mil.methods.kernels import typical_deviation

EXTRA_SEEDS = 8


class AxisParallelRectangle(InstanceClassifier):
    """Grows a tight box about one instance of each positive bag, keeps the features that exclude negative instances,
    repeats until the features settle, then widens the box by a kernel density estimate.

    `margin` is how far outside a negative instance must lie to count as excluded, in units of the features' root
    mean variance. A Gaussian at the box's centre would have the share `tau` inside the tight bounds, and the
    final bounds leave out the share `epsilon` of each feature's density.
    """

    def __init__(self, margin: float = 1.0, tau: float = 0.999, epsilon: float = 0.01) -> None:
        self.margin = margin
        self.tau = tau
        self.epsilon = epsilon

    def check_params(self) -> None:
        super().check_params()
        if self.tau >= 1 or self.epsilon >= 1:
            raise InputError(f"tau and epsilon are shares under 1, not {self.tau} and {self.epsilon}.")

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        unit = typical_deviation(bags.instances)
        self.features_, inside = bags.shared(_iterate_discrimination, positive, self.margin * unit)
        bandwidth = np.maximum(np.ptp(inside, axis=0) / 2, 1e-3 * unit) / ndtri((1 + self.tau) / 2)
        low = np.minimum(_density_quantile(inside, bandwidth, self.epsilon / 2), inside.min(axis=0))
        high = np.maximum(_density_quantile(inside, bandwidth, 1 - self.epsilon / 2), inside.max(axis=0))
        self.centre_, self.half_width_ = (low + high) / 2, (high - low) / 2 + 1e-6 * unit

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        # The odds halve each time that the box would have to grow by a fifth to reach the instance.
        distances = np.abs(instances[:, self.features_] - self.centre_) / self.half_width_
        return -4 * np.log(np.maximum(distances.max(axis=1), 1e-3))


def _iterate_discrimination(bags: Bags, positive: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """The relevant features, and their values for the positive instances in the tight box."""
    candidates = Bags(bag for bag, is_positive in zip(bags, positive, strict=True) if is_positive)
    negatives = bags.instances[bags.spread(~positive)]
    features = np.arange(negatives.shape[1])
    while True:
        values = np.ascontiguousarray(candidates.instances[:, features])
        grown = [values[_grow(values, candidates.edges, seed)] for seed in _seeds(candidates, values)]
        covered = min(grown, key=lambda rows: np.ptp(rows, axis=0).sum())
        relevant = _discriminate(_outside(negatives[:, features], covered), margin)
        if len(relevant) in (0, len(features)):
            return features, values[(_outside(values, covered) <= 0).all(axis=1)]
        features = features[relevant]


def _seeds(bags: Bags, values: np.ndarray) -> list[int]:
    """The instance nearest to the minimax box, whose sides every positive bag reaches, then the smallest bag's nearest.

    Growth is greedy and stays by its seed, which may be background; a whole bag is sure to hold a true positive.
    """
    highest_minimum = bags.reduce(np.minimum, values).max(axis=0)
    lowest_maximum = bags.reduce(np.maximum, values).min(axis=0)
    distances = _outside(values, np.array([highest_minimum, lowest_maximum])).clip(0).sum(axis=1)
    smallest = bags.sizes.argmin()
    nearest = bags.edges[smallest] + np.argsort(bags.split(distances)[smallest])[:EXTRA_SEEDS]
    return [int(distances.argmin()), *nearest.tolist()]


def _outside(points: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """How far each point lies outside the box about `covered`, along each feature; negative inside."""
    return np.maximum(covered.min(axis=0) - points, points - covered.max(axis=0))


def _discriminate(outside: np.ndarray, margin: float) -> np.ndarray:
    """Greedily pick features until each negative instance is excluded by the margin, or by its best feature."""
    excludes = (outside > margin) | ((outside > 0) & (outside == outside.max(axis=1, keepdims=True)))
    picked = []
    while excludes.any():
        picked.append(excludes.sum(axis=0).argmax())
        excludes = excludes[~excludes[:, picked[-1]]]
    return np.sort(np.array(picked, dtype=np.int64))


def _density_quantile(values: np.ndarray, bandwidth: np.ndarray, share: float) -> np.ndarray:
    """Each column's quantile under a Gaussian kernel density estimate, by bisection."""
    low, high = values.min(axis=0) - 10 * bandwidth, values.max(axis=0) + 10 * bandwidth
    for _ in range(20):
        middle = (low + high) / 2
        too_low = ndtr((middle - values) / bandwidth).mean(axis=0) < share
        low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
    return (low + high) / 2


@numba.njit(cache=True, fastmath=True)
def _least_growth(values: np.ndarray, start: int, stop: int, box: np.ndarray) -> tuple[int, float]:
    """The row from start to stop that adds least to the sum of the box's sides, and how much it adds."""
    best, least, zero = start, 0.0, np.float32(0)
    for row in range(start, stop):
        growth = zero
        for feature in range(values.shape[1]):
            growth += max(box[0, feature] - values[row, feature], values[row, feature] - box[1, feature], zero)
        if row == start or growth < least:
            best, least = row, float(growth)
    return best, least


@numba.njit(cache=True, fastmath=True)
def _enclose(values: np.ndarray, rows: np.ndarray, left_out: int, box: np.ndarray) -> None:
    for feature in range(values.shape[1]):
        box[0, feature] = box[1, feature] = values[rows[1 if left_out == 0 else 0], feature]
    for position, row in enumerate(rows):
        if position != left_out:
            for feature in range(values.shape[1]):
                box[0, feature] = min(box[0, feature], values[row, feature])
                box[1, feature] = max(box[1, feature], values[row, feature])


@numba.njit(cache=True)
def _grow(values: np.ndarray, edges: np.ndarray, seed: int) -> np.ndarray:
    """One row of each bag: add the cheapest of any uncovered bag, then revisit the earlier choices (backfitting)."""
    count = len(edges) - 1
    chosen = np.full(count, seed)
    chosen_bags = np.full(count, (edges <= seed).sum() - 1)
    box = np.empty((2, values.shape[1]), np.float32)
    for step in range(1, count):
        _enclose(values, chosen[:step], -1, box)
        least = np.inf
        for bag in range(count):
            if not (chosen_bags[:step] == bag).any():
                row, growth = _least_growth(values, edges[bag], edges[bag + 1], box)
                if growth < least:
                    chosen[step], chosen_bags[step], least = row, bag, growth
        changed = True
        while changed:
            changed = False
            for earlier in range(step + 1):
                _enclose(values, chosen[: step + 1], earlier, box)
                row, growth = _least_growth(values, edges[chosen_bags[earlier]], edges[chosen_bags[earlier] + 1], box)
                if growth < 0.9999 * _least_growth(values, chosen[earlier], chosen[earlier] + 1, box)[1]:
                    chosen[earlier], changed = row, True
    return chosen
