"""Standard scaling and PCA for lists of bags."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from gbray.errors import InputError
from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import ArrayEstimator


class BagReducer(TransformerMixin, ArrayEstimator):
    """Scales each feature over all training instances, then keeps the fewest principal components that hold the share
    `variance` of the total. With `variance=None` it only scales. Bags come out as float32."""

    def __init__(self, variance: float | None = 0.95) -> None:
        self.variance = variance

    def fit(self, bags: Iterable[np.ndarray], y: ArrayLike | None = None) -> Self:
        if self.variance is not None and not 0 < self.variance <= 1:
            raise InputError(f"variance is a share above 0 and up to 1, not {self.variance}.")
        instances = Bags.of(bags).instances
        if instances.ndim != 2:
            raise InputError(f"Only feature vectors can be reduced, not instances of shape {instances.shape[1:]}.")
        self.n_features_in_ = instances.shape[1]
        self.mean_ = instances.mean(axis=0, dtype=np.float64).astype(np.float32)
        deviation = instances.std(axis=0, dtype=np.float64)
        # A feature that varies only by rounding is constant; scaling it would turn the rounding into a signal.
        self.scale_ = np.where(deviation > 1e-6 * np.abs(self.mean_), deviation, 1).astype(np.float32)
        if self.variance is not None:
            scaled = self._scale(instances)
            variances, axes = np.linalg.eigh((scaled.T @ scaled).astype(np.float64))
            held = np.cumsum(variances[::-1].clip(0))
            axes = axes[:, ::-1][:, : np.searchsorted(held, self.variance * held[-1]) + 1]
            # An eigenvector's sign is arbitrary; fix it, so that all machines agree.
            signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
            self.axes_ = (axes * signs).astype(np.float32, order="C")
        return self

    def transform(self, bags: Iterable[np.ndarray]) -> list[np.ndarray]:
        stacked = self._like_training(bags)
        scaled = self._scale(stacked.instances)
        return stacked.split(scaled if self.variance is None else scaled @ self.axes_)

    def _scale(self, instances: np.ndarray) -> np.ndarray:
        return (instances - self.mean_) / self.scale_
