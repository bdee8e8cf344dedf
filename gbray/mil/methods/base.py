"""What all methods have in common: input checks, prediction, patch scores and saving as arrays."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gbray.core.errors import InputError, suggest
from gbray.mil.methods.bags import Bags


class ArrayEstimator(BaseEstimator):
    """An estimator whose learned attributes are all numbers or numeric arrays, so that saving needs no pickle."""

    n_features_in_: int

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The learned state, fit for a safetensors file. The constructor's parameters are not part of it."""
        check_is_fitted(self)
        state = {name: value for name, value in vars(self).items() if name.endswith("_") and name[0] != "_"}
        if "classes_" in state:  # Labels may be text.
            state["classes_"] = np.frombuffer(json.dumps(state["classes_"].tolist()).encode(), np.uint8)
        return {name: np.array(value, order="C") for name, value in state.items()}

    def from_arrays(self, state: Mapping[str, np.ndarray]) -> Self:
        """Take on the state that `to_arrays` gave for an estimator with the same parameters."""
        for name, array in state.items():
            if not name.endswith("_") or name[0] == "_":
                raise InputError(f"'{name}' is not part of a fitted {type(self).__name__}.")
            if name == "classes_":
                array = np.array(json.loads(array.tobytes()))
            setattr(self, name, array.item() if array.ndim == 0 else array)
        return self

    def _checked_bags(self, bags: Iterable[np.ndarray]) -> Bags:
        check_is_fitted(self)
        stacked = Bags.of(bags)
        found = stacked.instances[0].size
        if found != self.n_features_in_:
            raise InputError(f"Instances have {found} values each, but the model was fitted on {self.n_features_in_}.")
        return stacked


class BagClassifier(ClassifierMixin, ArrayEstimator):
    """A two-class classifier of bags, each of shape (instances, features). `classes_[1]` is the positive class.

    A method supplies three steps: `_fit`; `_describe`, which looks at each instance on its own; and `_pool`, which
    turns one bag's descriptions into its score, on the scale of log-odds.
    """

    takes_pixels: ClassVar[bool] = False
    choices: ClassVar[dict[str, tuple[str, ...]]] = {"kernel": ("linear", "rbf"), "covariance": ("full", "diag")}

    def fit(self, bags: Iterable[np.ndarray], y: ArrayLike) -> Self:
        self.check_params()
        stacked, labels = Bags.of(bags), np.asarray(y)
        if stacked.instances.ndim != (4 if self.takes_pixels else 2):
            expected = "(patches, height, width, 3)" if self.takes_pixels else "(instances, features)"
            raise InputError(f"{type(self).__name__} takes bags of shape {expected}, not {stacked[0].shape}.")
        if labels.shape != (len(stacked),):
            raise InputError(f"{len(stacked)} bags need as many labels, but the labels have shape {labels.shape}.")
        classes = np.unique(labels)
        if len(classes) != 2:
            raise InputError(f"Multiple-instance learning needs two classes, but the bags have {len(classes)}.")
        self.classes_ = classes
        self.n_features_in_ = stacked.instances[0].size
        self._fit(stacked, labels == classes[1])
        return self

    def check_params(self) -> None:
        """Every parameter but the seed is one of a few words or a positive number, whole where its default is."""
        defaults = type(self)().get_params()
        for name, value in self.get_params().items():
            if name in self.choices:
                if value not in self.choices[name]:
                    raise InputError(f"Unknown {name} '{value}'. {suggest(str(value), self.choices[name])}")
            elif name != "random_state":
                whole = isinstance(defaults[name], int)
                kinds: Any = (int, np.integer) if whole else (int, float, np.number)
                if not (isinstance(value, kinds) and 0 < value < np.inf):
                    raise InputError(f"{name} must be a positive {'whole ' if whole else ''}number, not {value!r}.")

    def decision_function(self, bags: Iterable[np.ndarray]) -> np.ndarray:
        """A score for each bag, above zero for the positive class."""
        return np.array([self._pool(rows) for rows in self._descriptions(bags)], dtype=np.float64)

    def predict_proba(self, bags: Iterable[np.ndarray]) -> np.ndarray:
        """Shape (bags, 2): the logistic function of the score, with no calibration."""
        positive = expit(self.decision_function(bags))
        return np.column_stack([1 - positive, positive])

    def predict(self, bags: Iterable[np.ndarray]) -> np.ndarray:
        positive = self.predict_proba(bags)[:, 1] > 0.5
        return self.classes_[positive.astype(int)]

    def instance_scores(self, bags: Iterable[np.ndarray]) -> list[np.ndarray]:
        """For each bag, a score for each instance; higher speaks more for the positive class."""
        return [self._score_instances(rows).astype(np.float64) for rows in self._descriptions(bags)]

    def _descriptions(self, bags: Iterable[np.ndarray]) -> list[np.ndarray]:
        stacked = self._checked_bags(bags)
        return stacked.split(self._describe(stacked.instances))

    def _score_instances(self, rows: np.ndarray) -> np.ndarray:
        """How far the bag's score falls without each instance. An empty bag counts as undecided, at zero."""
        if len(rows) == 1:
            return np.array([self._pool(rows)])
        without = [self._pool(np.delete(rows, left_out, axis=0)) for left_out in range(len(rows))]
        return self._pool(rows) - np.array(without)

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        raise NotImplementedError

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _pool(self, rows: np.ndarray) -> float:
        raise NotImplementedError


class InstanceClassifier(BagClassifier):
    """`_describe` gives each instance a score, and a bag is as positive as its most positive instance."""

    def _pool(self, rows: np.ndarray) -> float:
        return float(rows.max())

    def _score_instances(self, rows: np.ndarray) -> np.ndarray:
        return rows


class VotingClassifier(InstanceClassifier):
    """Single-instance learning: instances inherit their bag's label, and the majority of them labels a new bag."""

    def _pool(self, rows: np.ndarray) -> float:
        # The mean probability is one more, fractional, vote: it settles a tie and can never overturn a majority.
        votes = np.count_nonzero(rows > 0) + expit(rows.astype(np.float64)).mean().clip(1e-6, 1 - 1e-6)
        return float(logit(votes / (len(rows) + 1)))


def log_odds(share: np.ndarray) -> np.ndarray:
    """The logit, kept finite at 0 and 1."""
    return logit(np.clip(share, 1e-3, 1 - 1e-3))
