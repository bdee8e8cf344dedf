"""Standard scaling and PCA for lists of bags."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from gbray.core.errors import InputError
from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import ArrayEstimator

_LEAST_WEIGHT = 1e-6


class BagReducer(TransformerMixin, ArrayEstimator):
    """Scales each feature over all training instances, then keeps the fewest principal components that hold the share
    `variance` of the total. With `variance=None` it only scales. Bags come out as float32."""

    def __init__(self, variance: float | None = 0.95) -> None:
        self.variance = variance

    def fit(self, bags: Iterable[np.ndarray], y: ArrayLike | None = None, weights: np.ndarray | None = None) -> Self:
        """`weights` multiply the scaled features."""
        if self.variance is not None and not 0 < self.variance <= 1:
            raise InputError(f"variance is a share above 0 and up to 1, not {self.variance}.")
        instances = Bags.of(bags).instances
        if instances.ndim != 2:
            raise InputError(f"Only feature vectors can be reduced, not instances of shape {instances.shape[1:]}.")
        self.n_features_in_ = instances.shape[1]
        scaler = StandardScaler().fit(instances)
        self.mean_ = scaler.mean_.astype(np.float32)
        # A feature that varies only by float32's rounding is constant; scaling would turn the rounding into a signal.
        self.scale_ = np.where(scaler.scale_ > 1e-6 * np.abs(self.mean_), scaler.scale_, 1).astype(np.float32)
        if weights is not None:
            self.scale_ /= weights.clip(_LEAST_WEIGHT)
        if self.variance is not None:
            self.axes_ = _principal_axes(self._scale(instances), self.variance)
        return self

    def transform(self, bags: Iterable[np.ndarray]) -> list[np.ndarray]:
        stacked = self._checked_bags(bags)
        scaled = self._scale(stacked.instances)
        return stacked.split(scaled if self.variance is None else scaled @ self.axes_)

    def _scale(self, instances: np.ndarray) -> np.ndarray:
        return (instances - self.mean_) / self.scale_


def _principal_axes(scaled: np.ndarray, variance: float) -> np.ndarray:
    """Shape (features, components). Equal instances have no variance to share out, and get one axis."""
    if not scaled.any():
        return np.eye(scaled.shape[1], 1, dtype=np.float32)
    pca = PCA(variance if variance < 1 else None, svd_solver="covariance_eigh").fit(scaled)
    return np.ascontiguousarray(pca.components_.T)
