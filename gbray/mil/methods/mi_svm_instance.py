"""mi-SVM: Andrews, Tsochantaridis and Hofmann, "Support Vector Machines for Multiple-Instance Learning" (2003)."""

import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import InstanceClassifier
from gbray.mil.methods.svm import MAX_ROUNDS, KernelMachine


class InstanceMarginSVM(KernelMachine, InstanceClassifier):
    """Alternates between an SVM on all instances and relabelling those in positive bags, until no label changes."""

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        solver, points = self._instance_solver(bags)
        labels = in_positive_bag = bags.spread(positive)
        for _ in range(MAX_ROUNDS):
            margins = solver.solve(labels)[: len(labels)]
            imputed = in_positive_bag & (margins > 0)
            imputed[bags.argmax(margins)[positive]] = True
            if np.array_equal(imputed, labels):
                break
            labels = imputed
        self._keep(solver, points)
