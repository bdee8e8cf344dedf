"""MI-SVM: Andrews, Tsochantaridis and Hofmann, "Support Vector Machines for Multiple-Instance Learning" (2003)."""

import numpy as np

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import InstanceClassifier
from gbray.mil.methods.svm import MAX_ROUNDS, KernelMachine


class BagMarginSVM(KernelMachine, InstanceClassifier):
    """Alternates between an SVM with one slack variable a bag and choosing each positive bag's witness.

    A positive bag is first represented by its centroid, then by its highest-scoring instance, until none changes.
    """

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        solver, points = self._instance_solver(bags)
        count = len(bags.instances)
        witnesses = count + np.flatnonzero(positive)
        negatives = np.flatnonzero(bags.spread(~positive))
        labels = np.arange(len(witnesses) + len(negatives)) < len(witnesses)
        edges = np.cumsum(np.concatenate([[0], np.ones_like(witnesses), bags.sizes[~positive]]))
        for _ in range(MAX_ROUNDS):
            margins = solver.solve(labels, np.concatenate([witnesses, negatives]), edges)
            chosen = bags.argmax(margins[:count])[positive]
            if np.array_equal(chosen, witnesses):
                break
            witnesses = chosen
        self._keep(solver, points)
