"""Multiple-instance classifiers by name: scikit-learn estimators that take a list of bags."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gbray.core.errors import InputError, suggest

if TYPE_CHECKING:
    from gbray.mil.methods.base import BagClassifier


@dataclass(frozen=True)
class Method:
    """A method's class, in the module named after the method, its default grid, and whether it takes pixels."""

    class_name: str
    grid: dict[str, list[Any]]
    takes_pixels: bool = False


METHODS = {
    "mi-vbgmm": Method("MixtureSVM", {"C": [0.3, 1.0, 10.0], "components": [16, 32], "covariance": ["full", "diag"]}),
    "mi-svm-instance": Method("InstanceMarginSVM", {"C": [0.1, 1.0, 10.0]}),
    "mi-svm-bag": Method("BagMarginSVM", {"C": [1.0, 10.0, 100.0]}),
    "mi-graph": Method("GraphKernelSVM", {"C": [1.0, 10.0, 100.0], "gamma": [0.25, 1.0], "threshold": [0.5, 1.0]}),
    "citation-knn": Method("CitationKNN", {"references": [2, 5], "citers": [4, 7]}),
    "apr": Method("AxisParallelRectangle", {"margin": [0.5, 1.0], "tau": [0.99, 0.999], "epsilon": [0.01, 0.1]}),
    "dd": Method("DiverseDensity", {"scale": [1.0, 4.0]}),
    "em-dd": Method("EMDiverseDensity", {"scale": [1.0, 4.0], "concepts": [1, 10]}),
    "attention": Method("AttentionMIL", {"learning_rate": [0.001, 0.005]}),
    "mean-logistic": Method("MeanLogistic", {"C": [0.1, 0.03, 0.3, 1.0]}),
    "sil-svm": Method("VotingSVM", {"C": [0.1, 1.0, 10.0]}),
    "sil-knn": Method("VotingKNN", {"neighbours": [5, 15, 45]}),
    "sil-naive-bayes": Method("VotingNaiveBayes", {"smoothing": [1e-6, 1e-2, 1e-1]}),
    "sil-random-forest": Method("VotingForest", {"leaf_size": [1, 10]}),
    "sil-adaboost": Method("VotingAdaBoost", {"rounds": [50, 200], "learning_rate": [0.3, 1.0]}),
    "sil-cnn": Method("VotingCNN", {"learning_rate": [0.005]}, takes_pixels=True),
}


def make_method(name: str, **params: Any) -> "BagClassifier":
    """An unfitted estimator. Its module is imported only now, so that torch loads only for the methods that use it."""
    if name not in METHODS:
        raise InputError(f"Unknown method '{name}'. {suggest(name, METHODS)}")
    module = import_module(f"{__name__}.{name.replace('-', '_')}")
    estimator = getattr(module, METHODS[name].class_name)()
    known = estimator.get_params()
    for param in params:
        if param not in known:
            raise InputError(f"{name} has no parameter '{param}'. {suggest(param, known)}")
    estimator.set_params(**params).check_params()
    return estimator
