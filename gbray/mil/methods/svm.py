"""A support vector solver that restarts from its last solution, and the estimator parts built on it.

libsvm copies the kernel matrix and starts from nothing at every call, and it cannot let several examples share
one slack variable, as MI-SVM requires.
"""

import numba
import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import BagClassifier
from gbray.mil.methods.kernels import gaussian_sum, kernel_matrix, total_variance

TOLERANCE = 5e-3  # in units of the margin
MAX_SWEEPS = 2000
MAX_ROUNDS = 50  # of relabelling in mi-SVM, and of choosing witnesses in MI-SVM
LOG_ODDS_AT_MARGIN = 2.0


class MarginSolver:
    """Soft-margin SVMs on one kernel matrix. The solution is `kernel @ coefficients + bias`."""

    def __init__(self, kernel: np.ndarray, cost: float) -> None:
        self.kernel, self.cost = kernel, float(cost)
        self.row_means = (kernel @ np.full(len(kernel), 1 / len(kernel), kernel.dtype)).astype(np.float64)
        self.coefficients = np.zeros(len(kernel))
        self.bias = 0.0
        self._outputs = np.zeros(len(kernel))

    def solve(
        self, positive: np.ndarray, rows: np.ndarray | None = None, edges: np.ndarray | None = None
    ) -> np.ndarray:
        """Train on the points in `rows` (default: all) with labels `positive`, and return the margins of all points.

        Examples `edges[g]` to `edges[g + 1]` share one slack variable; by default each has its own.
        """
        rows = np.arange(len(positive)) if rows is None else rows
        edges = np.arange(len(rows) + 1) if edges is None else edges
        signs = np.zeros(len(self.kernel))
        signs[rows] = np.where(positive, 1.0, -1.0)
        self.bias = _descend(
            self.kernel, self.row_means, signs, rows, edges, self.cost, self.coefficients, self._outputs, self.bias
        )
        return self._outputs + self.bias


@numba.njit(cache=True, fastmath=True)
def _shift(kernel: np.ndarray, coefficients: np.ndarray, outputs: np.ndarray, point: int, step: float) -> None:
    coefficients[point] += step
    row = kernel[point]
    for other in range(len(outputs)):
        outputs[other] += step * row[other]


@numba.njit(cache=True)
def _descend(
    kernel: np.ndarray,
    row_means: np.ndarray,
    signs: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    cost: float,
    coefficients: np.ndarray,
    outputs: np.ndarray,
    bias: float,
) -> float:
    """Coordinate descent on the dual, in place; returns the bias.

    An augmented Lagrangian drives the coefficients' sum (`total`) to zero, with the bias as its multiplier. The
    kernel is centred on the fly, which leaves the solution as it is and lengthens the steps.
    """
    for point in range(len(signs)):
        if coefficients[point] != 0 and coefficients[point] * signs[point] <= 0:  # relabelled or no longer used
            _shift(kernel, coefficients, outputs, point, -coefficients[point])
    grand_mean = row_means.mean()
    spread = max(np.diag(kernel).mean() - grand_mean, 1e-6)
    penalty = 0.1 * spread + 0.1 / (cost * len(edges))
    total, mean_output = coefficients.sum(), (coefficients * row_means).sum()
    multiplier = bias + mean_output
    order = np.arange(len(edges) - 1)
    random_state = 1
    for _ in range(MAX_SWEEPS):
        for last in range(len(order) - 1, 0, -1):  # A fixed shuffle: neighbouring patches are too alike.
            random_state = random_state * 48271 % 2147483647
            other = random_state % (last + 1)
            order[last], order[other] = order[other], order[last]
        worst = 0.0
        for group in order:
            # Weight moves from `falling` to `rising`; -1 stands for the group's unused cost, whose gradient is zero.
            rising, lowest = -1, 0.0
            falling, highest = -1, -np.inf
            unused_cost = cost
            offset = multiplier - mean_output + (grand_mean + penalty) * total
            for position in range(edges[group], edges[group + 1]):
                point = rows[position]
                gradient = signs[point] * (outputs[point] - row_means[point] * total + offset) - 1
                unused_cost -= abs(coefficients[point])
                if gradient < lowest:
                    rising, lowest = point, gradient
                if coefficients[point] != 0 and gradient > highest:
                    falling, highest = point, gradient
            if unused_cost > 1e-9 * cost and highest < 0:
                falling, highest = -1, 0.0
            violation = highest - lowest
            worst = max(worst, violation)
            if violation < TOLERANCE / 2:
                continue
            if rising >= 0 and falling >= 0:
                curvature = kernel[rising, rising] + kernel[falling, falling] - 2.0 * kernel[rising, falling]
            else:
                point = max(rising, falling)
                curvature = kernel[point, point] - 2 * row_means[point] + grand_mean + penalty
            step = min(violation / max(curvature, 1e-12), abs(coefficients[falling]) if falling >= 0 else unused_cost)
            for point, change in ((rising, step), (falling, -step)):
                if point >= 0:
                    _shift(kernel, coefficients, outputs, point, signs[point] * change)
                    total += signs[point] * change
                    mean_output += signs[point] * change * row_means[point]
        multiplier += penalty * total
        if worst < TOLERANCE and abs(total) * (penalty + spread) < TOLERANCE:
            break
    return multiplier - mean_output


class KernelMachine(BagClassifier):
    """A method with a linear or RBF SVM inside.

    Both kernels are scaled by the training points' total variance, so `C` and `gamma` do not depend on the features'
    units. `gamma=1` is scikit-learn's "scale" on centred features; the linear kernel does not use it.
    """

    def __init__(self, kernel: str = "rbf", C: float = 1.0, gamma: float = 1.0) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma

    def _width(self, variance: float) -> float:
        return variance / float(self.gamma) if self.kernel == "rbf" else variance

    def _instance_solver(self, bags: Bags) -> tuple[MarginSolver, np.ndarray]:
        """A solver and its points: the instances, then each bag's centroid."""
        points, variance = bags.shared(_instances_and_centroids)
        self.width_ = self._width(variance)
        return MarginSolver(bags.shared(_instance_kernel, self.kernel, self.width_), self.C), points

    def _keep(self, solver: MarginSolver, points: np.ndarray) -> None:
        used = np.flatnonzero(solver.coefficients)
        self.bias_ = solver.bias
        if self.kernel == "linear":
            self.centre_ = points.mean(axis=0)
            self.weights_ = (solver.coefficients[used] @ (points[used] - self.centre_) / self.width_).astype(np.float32)
        else:
            self.support_ = points[used]
            self.weights_ = solver.coefficients[used].astype(np.float32)

    def _score_points(self, points: np.ndarray) -> np.ndarray:
        if self.kernel == "linear":
            outputs = (points - self.centre_) @ self.weights_
        else:
            outputs = gaussian_sum(points, self.support_, self.weights_, self.width_)
        return LOG_ODDS_AT_MARGIN * (outputs + self.bias_)

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        return self._score_points(instances)


def _instances_and_centroids(bags: Bags) -> tuple[np.ndarray, float]:
    centroids = bags.reduce(np.add, bags.instances) / bags.sizes[:, None]
    return np.concatenate([bags.instances, centroids], dtype=np.float32), total_variance(bags.instances)


def _instance_kernel(bags: Bags, kernel: str, width: float) -> np.ndarray:
    matrix = kernel_matrix(bags.shared(_instances_and_centroids)[0], kernel, width)
    # Centroids belong in the kernel's space. A mean of features is smoother than any instance, and an RBF machine
    # would learn that smoothness instead of the witnesses.
    count = len(bags.instances)
    means = np.array([strip.mean(axis=0) for strip in bags.split(matrix[:count, :count])])
    matrix[count:, :count], matrix[:count, count:] = means, means.T
    matrix[count:, count:] = bags.reduce(np.add, means, axis=1) / bags.sizes
    return matrix
