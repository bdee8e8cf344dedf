"""MI-VBGMM: "A Multiple-instance Learning Approach for the Assessment of Gallbladder Vascularity from Laparoscopic
Images" (2022), section 2.3."""

import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.kernels import kernel_matrix, total_variance
from gbray.mil.methods.mixture import Mixture, fit_mixture
from gbray.mil.methods.svm import KernelMachine, MarginSolver

LEAST_WEIGHT = 0.01


class MixtureSVM(KernelMachine):
    """An SVM on each bag's summed responsibilities under a variational Gaussian mixture, scaled to unit length.

    The mixture starts with `components`, of "full" or "diag" covariance, and drops those under 1% of the weight.
    """

    def __init__(
        self,
        kernel: str = "linear",
        C: float = 1.0,
        gamma: float = 1.0,
        components: int = 32,
        covariance: str = "full",
        random_state: int | None = 0,
    ) -> None:
        super().__init__(kernel, C, gamma)
        self.components = components
        self.covariance = covariance
        self.random_state = random_state

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        mixture, vectors = bags.shared(_encode, self.components, self.covariance, self.random_state)
        self.means_, self.whiteners_, self.offsets_ = mixture
        self.width_ = self._width(total_variance(vectors))
        solver = MarginSolver(kernel_matrix(vectors, self.kernel, self.width_), self.C)
        solver.solve(positive)
        self._keep(solver, vectors)

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        return Mixture(self.means_, self.whiteners_, self.offsets_).responsibilities(instances)

    def _pool(self, rows: np.ndarray) -> float:
        return float(self._score_points(_bag_vector(rows)[None])[0])


def _bag_vector(responsibilities: np.ndarray) -> np.ndarray:
    total = responsibilities.sum(axis=0)
    return (total / np.linalg.norm(total)).astype(np.float32)


def _encode(bags: Bags, components: int, covariance: str, seed: int | None) -> tuple[Mixture, np.ndarray]:
    mixture = fit_mixture(bags.instances, components, covariance, LEAST_WEIGHT, seed)
    responsibilities = bags.split(mixture.responsibilities(bags.instances))
    return mixture, np.array([_bag_vector(rows) for rows in responsibilities])
