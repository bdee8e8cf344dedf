"""mi-Graph: Zhou, Sun and Li, "Multi-Instance Learning by Treating Instances as Non-I.I.D. Samples" (2009)."""

import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import BagClassifier
from gbray.mil.methods.kernels import gaussian_sum, kernel_matrix, total_variance
from gbray.mil.methods.svm import LOG_ODDS_AT_MARGIN, MarginSolver


class GraphKernelSVM(BagClassifier):
    """An SVM on a kernel between bags, in which each instance counts as one over the size of its clique.

    Two instances of a bag are linked when their Gaussian distance is under `threshold` times the bag's mean.
    `gamma` is relative to the instances' total variance. The kernel is normalised to a unit diagonal.
    """

    def __init__(self, C: float = 10.0, gamma: float = 1.0, threshold: float = 1.0) -> None:
        self.C = C
        self.gamma = gamma
        self.threshold = threshold

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        self.width_ = total_variance(bags.instances) / float(self.gamma)
        kernel, weights = bags.shared(_graph_kernel, self.width_, self.threshold)
        solver = MarginSolver(kernel, self.C)
        solver.solve(positive)
        weights = weights * bags.spread(solver.coefficients)
        self.support_ = bags.instances[weights != 0]
        self.weights_ = weights[weights != 0].astype(np.float32)
        self.bias_ = solver.bias

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        return np.column_stack([gaussian_sum(instances, self.support_, self.weights_, self.width_), instances])

    def _pool(self, rows: np.ndarray) -> float:
        weights = _clique_weights(rows[:, 1:], self.width_, self.threshold)
        return LOG_ODDS_AT_MARGIN * (float(weights @ rows[:, 0]) + self.bias_)


def _clique_weights(bag: np.ndarray, width: float, threshold: float) -> np.ndarray:
    """Instance weights, scaled so that the bag's kernel with itself is one."""
    similarity = kernel_matrix(bag, "rbf", width)
    distances = 1 - similarity
    mean_distance = distances.sum(dtype=np.float64) / max(len(bag) * (len(bag) - 1), 1)
    linked = distances < threshold * mean_distance - 1e-6  # Rounding must not decide for a bag of two.
    np.fill_diagonal(linked, True)
    weights = 1 / linked.sum(axis=1, dtype=np.float32)
    return weights / np.sqrt(weights @ similarity @ weights)


def _graph_kernel(bags: Bags, width: float, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    weights = [_clique_weights(bag, width, threshold) for bag in bags]
    strips = bags.split(kernel_matrix(bags.instances, "rbf", width))
    bag_to_instance = np.array([own @ strip for own, strip in zip(weights, strips, strict=True)])
    stacked = np.concatenate(weights)
    return np.ascontiguousarray(bags.reduce(np.add, bag_to_instance * stacked, axis=1)), stacked
