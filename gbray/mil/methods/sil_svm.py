"""A single-instance SVM with voting."""

import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import VotingClassifier
from gbray.mil.methods.svm import KernelMachine


class VotingSVM(KernelMachine, VotingClassifier):
    """An SVM on instances that inherit their bag's label; linear by default, as in the vascularity paper."""

    def __init__(self, kernel: str = "linear", C: float = 1.0, gamma: float = 1.0) -> None:
        super().__init__(kernel, C, gamma)

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        solver, points = self._instance_solver(bags)
        solver.solve(bags.spread(positive))
        self._keep(solver, points)
