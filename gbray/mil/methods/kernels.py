"""Distances and kernels between instances, in float32."""

from collections.abc import Callable

import numpy as np

BLOCK_ROWS = 512


def total_variance(points: np.ndarray) -> float:
    """The mean squared distance from the centre: the unit for kernel widths. One if all points coincide."""
    variance = float(points.var(axis=0, dtype=np.float64).sum())
    return variance if variance > 1e-12 else 1.0


def typical_deviation(points: np.ndarray) -> float:
    """The root of the features' mean variance: one unit of length for them all."""
    return float(np.sqrt(total_variance(points) / points.shape[1]))


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    # Centring keeps float32 precise for features that lie far from zero.
    centre = right.mean(axis=0)
    left, right = left - centre, right - centre
    distances = (-2 * left) @ right.T
    distances += np.einsum("ij,ij->i", left, left)[:, None]
    distances += np.einsum("ij,ij->i", right, right)
    return np.maximum(distances, 0, out=distances)


def gaussian(distances: np.ndarray, width: float) -> np.ndarray:
    """exp(-distances / width) for squared distances, floored before slow subnormal numbers begin."""
    exponent = distances * (-1 / float(width))
    return np.exp(np.maximum(exponent, -60, out=exponent), out=exponent)


def in_blocks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Apply a function of rows to a few hundred at a time, which bounds the memory that it takes."""
    return np.concatenate([function(rows[start : start + BLOCK_ROWS]) for start in range(0, len(rows), BLOCK_ROWS)])


def kernel_matrix(points: np.ndarray, kernel: str, width: float) -> np.ndarray:
    """The kernel between all points: exp(-squared distance / width), or centred dot product / width."""
    scaled = (points - points.mean(axis=0)) / np.float32(np.sqrt(width))
    matrix = scaled @ scaled.T
    if kernel == "rbf":
        norms = matrix.diagonal().copy()
        for start in range(0, len(matrix), 32):  # In place, in strips that stay in the processor's cache.
            strip = slice(start, start + 32)
            matrix[strip] = gaussian(norms[strip, None] + norms - 2 * matrix[strip], 1.0)
    return matrix


def gaussian_sum(points: np.ndarray, support: np.ndarray, weights: np.ndarray, width: float) -> np.ndarray:
    """For each point, the weighted sum of its RBF kernel with the support points."""
    if len(support) == 0:
        return np.zeros(len(points), np.float32)
    return in_blocks(lambda block: gaussian(squared_distances(block, support), width) @ weights, points)
