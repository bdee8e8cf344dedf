"""The MIL algorithms that gbray keeps, against scikit-learn in their place.

    GBRAY_TEST_DATA=FOLDER python -m benchmarks.mil_libraries [--short]

Each comparison times a whole step of a study on gallbladder-vascularity, with the paper's 707 features, in CPU seconds
on one thread. Ours must fit twice as fast to stay. The short form takes every fifth frame.
"""

import csv
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
from sklearn import config_context
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.common import data_folder, meets, parse_arguments
from benchmarks.patch_features import frame_patches
from gbray.mil.features import fit_palette, patch_features
from gbray.mil.methods import METHODS, make_method, mi_vbgmm
from gbray.mil.methods.bags import Bags
from gbray.mil.methods.mixture import Mixture, fit_mixture
from gbray.mil.methods.sil_adaboost import VotingAdaBoost
from gbray.mil.reduction import BagReducer
from gbray.mil.search import search_grid


class LibraryAdaBoost(VotingAdaBoost):
    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        self.model_ = AdaBoostClassifier(n_estimators=self.rounds, learning_rate=self.learning_rate, random_state=0)
        self.model_.fit(bags.instances, bags.spread(positive))

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        return self.model_.decision_function(instances)


def library_mixture(points: np.ndarray, components: int, covariance: str, least_weight: float, rounds: int) -> Mixture:
    """With our prior on the covariance. Its start is a round too, so it gets as many rounds as ours took, or two."""
    prior = np.cov(points.T) * points.shape[1] if covariance == "full" else points.var(axis=0)
    model = BayesianGaussianMixture(
        n_components=components,
        covariance_type=covariance,
        weight_concentration_prior_type="dirichlet_distribution",
        covariance_prior=prior,
        max_iter=max(rounds - 1, 1),
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(points)
    kept = model.weights_ >= least_weight
    whiteners = model.precisions_cholesky_[kept].astype(np.float32)
    diagonals = whiteners
    if covariance == "full":
        whiteners = np.ascontiguousarray(whiteners.transpose(0, 2, 1))
        diagonals = whiteners.diagonal(axis1=1, axis2=2)
    offsets = np.log(model.weights_[kept]) + np.log(diagonals).sum(axis=1)
    return Mixture(model.means_[kept].astype(np.float32), whiteners, offsets)


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def report(what: str, ours: float, library: float, target: float) -> bool:
    return meets(f"{what}: {ours:.3f} s, with the library {library:.3f} s. Ratio", library / ours, target)


def compare_mixtures(*data: Any) -> bool:
    rounds = []

    def search() -> None:
        search_grid(make_method("mi-vbgmm"), METHODS["mi-vbgmm"].grid, *data)

    def counting(*arguments: Any) -> Mixture:
        with patch.object(Mixture, "responsibilities", autospec=True, side_effect=Mixture.responsibilities) as calls:
            mixture = fit_mixture(*arguments)
        rounds.append(calls.call_count)
        return mixture

    with patch.object(mi_vbgmm, "fit_mixture", counting):
        ours = seconds(search)
    with patch.object(mi_vbgmm, "fit_mixture", lambda *arguments: library_mixture(*arguments[:4], rounds.pop(0))):
        library = seconds(search)
    return report("mi-vbgmm's grid search", ours, library, 2)


def compare_adaboost(*data: Any) -> bool:
    ours = seconds(lambda: search_grid(VotingAdaBoost(rounds=50), {}, *data))
    library = seconds(lambda: search_grid(LibraryAdaBoost(rounds=50), {}, *data))
    return report("sil-adaboost's inner folds and refit, 50 rounds", ours, library, 2)


def main() -> None:
    step = 5 if parse_arguments(__doc__).short else 1
    folder = data_folder("gallbladder-vascularity")
    with (folder / "manifest.csv").open(newline="") as manifest:
        rows = list(csv.DictReader(manifest))[::step]
    patches = [frame_patches(folder, row) for row in rows]
    labels = np.array([row["label"] for row in rows])
    patients = [row["patient"] for row in rows]
    all_patches = np.concatenate(patches)
    palette = fit_palette(all_patches, seed=0)
    bags = BagReducer().fit_transform([patch_features(own, palette) for own in patches])
    print(f"{len(bags)} bags of {len(all_patches)} patches, reduced to {bags[0].shape[1]} components", flush=True)

    for name in ("sil-adaboost", "mi-svm-bag"):  # Compiles the stump search and the SVM solver.
        make_method(name).fit([bag[:1] for bag in bags], labels)
    met = [
        compare_mixtures(bags, labels, patients),
        compare_adaboost(bags, labels, patients),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1), config_context(assume_finite=True):
        main()
