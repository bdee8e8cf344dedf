"""Counting and binning that the feature groups share."""

import numpy as np
from numba import njit


def ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """The quotient, with `otherwise` where the denominator is zero."""
    return np.divide(numerator, denominator, out=np.full(numerator.shape, otherwise), where=denominator != 0)


def histograms(bins: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """One histogram (n, count) for each of n patches, from uint8 bin numbers (n, ...) and weights of that shape."""
    rows = np.ascontiguousarray(bins).reshape(len(bins), -1)
    amounts = np.ones(rows.shape, np.float32) if weights is None else np.ascontiguousarray(weights, np.float32)
    totals = np.zeros((len(rows), 256))
    _accumulate(rows, amounts.reshape(rows.shape), totals)
    return totals[:, :count]


def direction_bins(along_x: np.ndarray, along_y: np.ndarray, count: int, *, signed: bool) -> np.ndarray:
    """The uint8 bin of each gradient's direction, which turns from the x axis towards the y axis.

    The bins share 360 degrees when `signed`, else 180. Bin 0 lies about the x axis.
    """
    per_half_turn = count // 2 if signed else count
    borders = (np.arange(per_half_turn) + 0.5) * np.pi / per_half_turn
    bins = np.zeros(along_x.shape, np.uint8)
    _count_borders_passed(
        np.ascontiguousarray(along_x, np.float32).ravel(),
        np.ascontiguousarray(along_y, np.float32).ravel(),
        np.cos(borders).astype(np.float32),
        np.sin(borders).astype(np.float32),
        count,
        bins.ravel(),
    )
    return bins


@njit(cache=True, nogil=True)
def _accumulate(bins: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    # Neighbouring pixels mostly share a bin. Taking the patches in turn keeps each sum from waiting for the last.
    for pixel in range(bins.shape[1]):
        for patch in range(bins.shape[0]):
            totals[patch, bins[patch, pixel]] += weights[patch, pixel]


@njit(cache=True, nogil=True)
def _count_borders_passed(
    along_x: np.ndarray, along_y: np.ndarray, cosines: np.ndarray, sines: np.ndarray, count: int, bins: np.ndarray
) -> None:
    # The sign of a cross product tells the side of a border, at a fraction of the cost of an arctangent.
    for border in range(len(cosines)):
        cosine, sine = cosines[border], sines[border]
        for pixel in range(len(bins)):
            x, y = along_x[pixel], along_y[pixel]
            side = y * cosine - x * sine
            backwards = (y < 0) | ((y == 0) & (x < 0))
            bins[pixel] += (side < 0) + 1 if backwards else side > 0
    for pixel in range(len(bins)):
        passed = bins[pixel]
        bins[pixel] = passed - count * ((passed >= count) + (passed >= 2 * count))
