"""The 43 statistics of the RGB volume: three moments, and features of the GLCM, GLRLM, GLSZM and NGTDM."""

import cv2
import numpy as np

from gbray.mil.features.histograms import histograms, ratio
from gbray.mil.features.matrices import LEVELS, count_matrices
from gbray.mil.features.regions import find_regions

_GLCM = (
    "energy",
    "contrast",
    "entropy",
    "homogeneity",
    "correlation",
    "sum_average",
    "variance",
    "dissimilarity",
    "autocorrelation",
)
_RUNS_OR_ZONES = (
    "{small}_emphasis",
    "{large}_emphasis",
    "low_level_emphasis",
    "high_level_emphasis",
    "{small}_low_level_emphasis",
    "{small}_high_level_emphasis",
    "{large}_low_level_emphasis",
    "{large}_high_level_emphasis",
    "level_nonuniformity",
    "{size}_nonuniformity",
    "percentage",
    "level_variance",
    "{size}_variance",
)
STATISTIC_NAMES = (
    *(f"global_{name}" for name in ("variance", "skewness", "kurtosis")),
    *(f"glcm_{name}" for name in _GLCM),
    *("glrlm_" + name.format(small="short_run", large="long_run", size="length") for name in _RUNS_OR_ZONES),
    *("glszm_" + name.format(small="small_zone", large="large_zone", size="size") for name in _RUNS_OR_ZONES),
    *(f"ngtdm_{name}" for name in ("coarseness", "contrast", "busyness", "complexity", "strength")),
)

_LEVEL = np.arange(1.0, LEVELS + 1)
_GAP = np.abs(_LEVEL[:, None] - _LEVEL)


def statistic_features(patches: np.ndarray) -> np.ndarray:
    """The features (n, 43) in `STATISTIC_NAMES`."""
    volumes = _grey_levels(patches)
    matrices, zones = count_matrices(volumes), find_regions(volumes)
    patch, level, length = np.nonzero(matrices.runs)
    return np.column_stack(
        [
            *_moments(patches),
            *_cooccurrence(matrices.pairs),
            *_runs_or_zones(patch, level + 1, length + 1, matrices.runs[patch, level, length]),
            *_runs_or_zones(zones.patch, zones.value, zones.size, np.ones(len(zones.size))),
            *_tone_difference(matrices.voxels, matrices.tone_differences),
        ]
    )


def _grey_levels(patches: np.ndarray) -> np.ndarray:
    """Volumes (n, 3, side, side) of levels 1 to 32, in equal steps over each patch's own range of values."""
    volumes = np.empty((len(patches), 3, *patches.shape[1:3]), np.uint8)
    for volume, patch in zip(volumes, patches, strict=True):
        low, high = int(patch.min()), int(patch.max())
        steps = (np.arange(256) - low) * LEVELS // (high - low) if high > low else np.full(256, LEVELS // 2)
        volume[:] = cv2.split(cv2.LUT(patch, np.minimum(steps + 1, LEVELS).astype(np.uint8)))
    return volumes


def _moments(patches: np.ndarray) -> list[np.ndarray]:
    shares = histograms(patches, 256) / patches[0].size
    deviations = np.arange(256) - (shares * np.arange(256)).sum(axis=1, keepdims=True)
    squares = shares * deviations**2
    variance = squares.sum(axis=1)
    third = (squares * deviations).sum(axis=1)
    fourth = (squares * deviations**2).sum(axis=1)
    return [variance, ratio(third, variance**1.5), ratio(fourth, variance**2)]


def _cooccurrence(pairs: np.ndarray) -> list[np.ndarray]:
    shares = pairs / pairs.sum(axis=(1, 2), keepdims=True)

    def expected(values: np.ndarray) -> np.ndarray:
        return (shares * values).sum(axis=(1, 2))

    mean = expected(_LEVEL)
    variance = expected((_LEVEL - mean[:, None, None]) ** 2)
    contrast = expected(_GAP**2)
    return [
        expected(shares),
        contrast,
        -expected(np.log2(np.where(pairs > 0, shares, 1))),
        expected(1 / (1 + _GAP)),
        1 - ratio(contrast, 2 * variance),  # the correlation, as the matrix is symmetric
        2 * mean,
        variance,
        expected(_GAP),
        expected(np.outer(_LEVEL, _LEVEL)),
    ]


def _runs_or_zones(patch: np.ndarray, level: np.ndarray, size: np.ndarray, number: np.ndarray) -> list[np.ndarray]:
    """The 13 features of a sparse matrix, sorted by patch: `number` runs or zones have that level and size."""
    firsts = np.searchsorted(patch, np.arange(patch[-1] + 1))
    shares = number / np.add.reduceat(number, firsts)[patch]

    def expected(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(shares * values, firsts)

    def nonuniformity(values: np.ndarray) -> np.ndarray:
        slots = patch * (values.max() + 1) + values
        return expected(np.bincount(slots, shares)[slots])

    def variance(values: np.ndarray) -> np.ndarray:
        return expected((values - expected(values)[patch]) ** 2)

    large, high = np.square(size, dtype=float), np.square(level, dtype=float)
    small, low = 1 / large, 1 / high
    emphases = small, large, low, high, small * low, small * high, large * low, large * high
    return [
        *map(expected, emphases),
        nonuniformity(level),
        nonuniformity(size),
        1 / expected(size),
        variance(level),
        variance(size),
    ]


def _tone_difference(voxels: np.ndarray, differences: np.ndarray) -> list[np.ndarray]:
    total = voxels.sum(axis=1)
    shares, present = voxels / total[:, None], voxels > 0
    weighted, levels_present = shares * differences, present.sum(axis=1)
    both_present = present[:, :, None] & present[:, None, :]

    def each_pair(combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        return combine(values[:, :, None], values[:, None, :]) * both_present

    summed_shares = each_pair(np.add, shares)
    spread = (each_pair(np.multiply, shares) * _GAP**2).sum(axis=(1, 2))
    return [
        # The customary million for a flat patch would swamp the scaling of a feature that is otherwise below 1.
        ratio(np.ones(len(total)), weighted.sum(axis=1), otherwise=1.0),
        ratio(spread * differences.sum(axis=1) / total, levels_present * (levels_present - 1)),
        ratio(weighted.sum(axis=1), np.abs(each_pair(np.subtract, shares * _LEVEL)).sum(axis=(1, 2))),
        (_GAP * ratio(each_pair(np.add, weighted), summed_shares)).sum(axis=(1, 2)) / total,
        ratio((summed_shares * _GAP**2).sum(axis=(1, 2)), differences.sum(axis=1)),
    ]
