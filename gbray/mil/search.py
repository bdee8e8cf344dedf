"""Grid search over bags, by patient, with the work that candidates have in common done once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid, StratifiedGroupKFold

from gbray.core.errors import InputError, suggest
from gbray.mil.methods.bags import Bags

Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class SearchResult:
    """The estimator refitted on all bags with the best `params`, their mean accuracy over the inner folds, and each
    bag's out-of-fold probability of the positive class under them."""

    estimator: Any
    params: dict[str, Any]
    score: float
    probabilities: np.ndarray


def inner_folds(y: ArrayLike, groups: ArrayLike | None, folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Stratified (train, test) indices that keep groups whole; fewer than `folds` if a class has fewer groups."""
    labels = np.asarray(y)
    patients = np.arange(len(labels)) if groups is None else np.asarray(groups)
    if folds < 2:
        raise InputError(f"A grid search needs at least 2 folds, not {folds}.")
    if len(patients) != len(labels):
        raise InputError(f"There are {len(labels)} labels but {len(patients)} groups.")
    fewest = min(len(np.unique(patients[labels == label])) for label in np.unique(labels))
    if fewest < 2:
        raise InputError("A grid search needs at least 2 training patients of each class, but one class has 1.")
    splitter = StratifiedGroupKFold(min(folds, fewest), shuffle=True, random_state=seed)
    return [(train, test) for train, test in splitter.split(labels, labels, patients) if len(test)]


def search_grid(
    estimator: BaseEstimator,
    grid: Grid | Sequence[Grid],
    bags: Sequence[np.ndarray],
    y: ArrayLike,
    groups: ArrayLike | None,
    folds: int = 3,
    seed: int = 0,
) -> SearchResult:
    """What `GridSearchCV(estimator, grid, cv=inner_folds(...))` finds, ties going to the first candidate.

    All candidates of a fold are fitted on one `Bags`, which remembers kernel matrices, mixtures and the like.
    """
    labels, candidates = np.asarray(y), _candidates(estimator, grid)
    if len(labels) != len(bags):
        raise InputError(f"There are {len(bags)} bags but {len(labels)} labels.")
    splits = inner_folds(labels, groups, folds, seed)
    probabilities = np.empty((len(candidates), len(labels)))
    accuracies = np.empty((len(candidates), len(splits)))
    for fold, (train, test) in enumerate(splits):
        training, testing = Bags(bags[index] for index in train), Bags(bags[index] for index in test)
        for row, params in enumerate(candidates):
            fitted = clone(estimator).set_params(**params).fit(training, labels[train])
            probabilities[row, test] = fitted.predict_proba(testing)[:, 1]
            positive = labels[test] == fitted.classes_[1]
            accuracies[row, fold] = np.mean((probabilities[row, test] > 0.5) == positive)
    del training, testing  # Frees the last fold's kernel matrices before the refit makes a larger one.
    scores = accuracies.mean(axis=1)
    best = int(scores.argmax())
    refitted = clone(estimator).set_params(**candidates[best]).fit(bags, labels)
    return SearchResult(refitted, candidates[best], float(scores[best]), probabilities[best])


def _candidates(estimator: BaseEstimator, grid: Grid | Sequence[Grid]) -> list[dict[str, Any]]:
    parts = [grid] if isinstance(grid, Mapping) else grid
    known = estimator.get_params()
    for part in parts:
        for name, values in part.items():
            if name not in known:
                raise InputError(f"The grid names an unknown parameter '{name}'. {suggest(name, known)}")
            if not isinstance(values, list | tuple | range | np.ndarray) or len(values) == 0:
                raise InputError(f"The grid needs a list of values for '{name}', not {values!r}.")
    return list(ParameterGrid([dict(part) for part in parts]))
