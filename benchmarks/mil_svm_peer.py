"""The other side of `mil_svm`: mi-SVM and MI-SVM as the plain loops around a ready-made SVM, under GridSearchCV.

    python mil_svm_peer.py JOB.pickle

Runs in the peer's own environment and prints one JSON object: CPU seconds and the test bags' predictions.
"""

import json
import pickle
import sys
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
from sawmil import RBF, SVM
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC


class LoopedSVM(ClassifierMixin, BaseEstimator):
    """`solver` is "libsvm" or "sawmil". `gamma` is relative to the instances' total variance, as in gbray."""

    def __init__(self, method: str, solver: str, rounds: int, C: float = 1.0, gamma: float = 1.0) -> None:
        self.method = method
        self.solver = solver
        self.rounds = rounds
        self.C = C
        self.gamma = gamma

    def fit(self, bags: list[np.ndarray], y: np.ndarray) -> Self:
        self.classes_ = np.array([0, 1])
        gamma = self.gamma / np.concatenate(bags).var(axis=0).sum()
        positives = [bag for bag, label in zip(bags, y, strict=True) if label]
        negatives = np.concatenate([bag for bag, label in zip(bags, y, strict=True) if not label])
        by_instance = self.method == "mi-svm-instance"
        points = np.concatenate(positives) if by_instance else np.array([bag.mean(axis=0) for bag in positives])
        labels = np.ones(len(points))
        for _ in range(self.rounds):
            self.svm_ = self._new_svm(gamma).fit(
                np.vstack([points, negatives]), np.r_[labels, np.zeros(len(negatives))]
            )
            margins, previous = self._margins(positives), (points, labels)
            if by_instance:
                labels = np.concatenate([(margin > 0) | (margin == margin.max()) for margin in margins])
            else:
                points = np.array([bag[margin.argmax()] for bag, margin in zip(positives, margins, strict=True)])
            if np.array_equal(points, previous[0]) and np.array_equal(labels, previous[1]):
                break
        return self

    def predict(self, bags: list[np.ndarray]) -> np.ndarray:
        return np.array([int(margin.max() > 0) for margin in self._margins(bags)])

    def _new_svm(self, gamma: float) -> Any:
        if self.solver == "libsvm":
            return SVC(C=self.C, gamma=gamma)
        return SVM(C=self.C, kernel=RBF(gamma), solver="osqp")

    def _margins(self, bags: list[np.ndarray]) -> list[np.ndarray]:
        return np.split(self.svm_.decision_function(np.concatenate(bags)), np.cumsum([len(bag) for bag in bags[:-1]]))


def main() -> None:
    job = pickle.loads(Path(sys.argv[1]).read_bytes())
    estimator = LoopedSVM(job["method"], job["solver"], job["rounds"])
    predictions = []
    start = time.process_time()
    for training, labels, testing, inner in job["folds"]:
        search = GridSearchCV(estimator, job["grid"], cv=inner, error_score="raise").fit(training, labels)
        predictions += search.predict(testing).tolist()
    print(json.dumps({"seconds": time.process_time() - start, "predictions": predictions}))


if __name__ == "__main__":
    main()
