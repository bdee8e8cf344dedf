"""Whether an image looks like those that a model was trained on."""

import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from gbray.core.options import Options
from gbray.data.pixels.images import as_rgb, resize

FALSE_ALARM_RATE = 0.05
_FEWEST_SCORES = math.ceil(1 / FALSE_ALARM_RATE) - 1
_SIDE, _SCALES, _LAYOUT = 64, 4, 3
_QUANTILES = (np.array([0.05, 0.25, 0.5, 0.75, 0.95, 0.99]) * _SIDE**2).astype(int)
_LEAST_SPREAD = 0.005
_MOST_AXES = 32
_SHRINKAGE = 0.1
_FOLDS = 5
_STRONGEST_TINT = 0.03


def appearance(pixels: np.ndarray) -> np.ndarray:
    """27 numbers for an image's brightness, colour, coarse layout and texture."""
    grey, *chroma = cv2.split(cv2.cvtColor(as_rgb(resize(pixels, _SIDE, _SIDE)), cv2.COLOR_RGB2YCrCb))
    colour = [value.item() for channel in chroma for value in cv2.meanStdDev(channel)]
    levels = np.concatenate([np.sort(grey, None, "stable")[_QUANTILES], colour, resize(grey, _LAYOUT, _LAYOUT).ravel()])
    texture = []
    for _ in range(_SCALES):
        texture += [cv2.norm(view[1:], view[:-1], cv2.NORM_L1) / grey.size for view in (grey, cv2.transpose(grey))]
        grey = cv2.pyrDown(grey)
    return np.append(levels / 255, np.log1p(texture))


class Familiarity(Options):
    """The mean and covariance of the training images' appearance, and the distance beyond which one is flagged."""

    mean: list[float]
    scale: list[float]
    axes: list[list[float]]
    """The principal axes, each shortened by the share of it that training explains."""
    limit: float = 0

    @property
    def is_of_colour(self) -> bool:
        """Whether the images have more colour than the tint of a scanner's grey map."""
        red, red_spread, blue, blue_spread = self.mean[len(_QUANTILES) : len(_QUANTILES) + 4]
        return max(abs(red - 0.5), abs(blue - 0.5), red_spread, blue_spread) > _STRONGEST_TINT

    def distances(self, appearances: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances, under a covariance shrunk towards independence."""
        mean, scale, axes = self._arrays
        scaled = (appearances - mean) / scale
        return (np.square(scaled).sum(1) - np.square(scaled @ axes.T).sum(1)) / _SHRINKAGE

    def flags(self, appearances: np.ndarray) -> np.ndarray:
        return self.distances(appearances) > self.limit

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return np.array(self.mean), np.array(self.scale), np.array(self.axes)


def fit_familiarity(train: np.ndarray, val: np.ndarray, groups: Sequence[int]) -> Familiarity | None:
    """The limit is conformal: it comes from held-out distances. None when there are too few to set it by.

    Without enough validation images, folds of the training set's `groups` are held out in turn.
    """
    fitted = _describe(train)
    scores = [fitted.distances(val)] if len(val) else []
    fold_of = np.unique(groups, return_inverse=True)[1] % _FOLDS
    if len(val) < _FEWEST_SCORES and fold_of.any():
        scores += [_describe(train[fold_of != fold]).distances(train[fold_of == fold]) for fold in set(fold_of)]
    ranked = np.sort(np.concatenate([[], *scores]))
    if len(ranked) < _FEWEST_SCORES:
        return None
    rank = math.ceil((len(ranked) + 1) * (1 - FALSE_ALARM_RATE) - 1e-9)
    return Familiarity(**fitted.model_dump() | {"limit": ranked[rank - 1]})


def _describe(train: np.ndarray) -> Familiarity:
    mean, scale = train.mean(0), train.std(0).clip(_LEAST_SPREAD)
    _, strengths, axes = np.linalg.svd((train - mean) / scale, full_matrices=False)
    variances = strengths[:_MOST_AXES, None] ** 2 / len(train)
    shortened = axes[:_MOST_AXES] * np.sqrt(variances / (variances + _SHRINKAGE))
    return Familiarity(mean=mean.tolist(), scale=scale.tolist(), axes=shortened.tolist())
