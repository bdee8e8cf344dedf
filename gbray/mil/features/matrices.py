"""Grey-level matrices of patches, each taken as one volume of three planes in which a voxel has 26 neighbours."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numba import njit

LEVELS = 32
_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


class Matrices(NamedTuple):
    """Sums over the 13 directions. Index 0 stands for level 1, and for length 1."""

    pairs: np.ndarray  # (n, levels, levels), symmetric
    runs: np.ndarray  # (n, levels, lengths)
    voxels: np.ndarray  # (n, levels)
    tone_differences: np.ndarray  # (n, levels): summed distances of the voxels from their neighbours' mean


def count_matrices(volumes: np.ndarray) -> Matrices:
    """The matrices of uint8 volumes (n, 3, side, side) with levels from 1 to `LEVELS`."""
    count, _, _, side = volumes.shape
    # In a frame of level 0, a direction is one step through the flat array and needs no test for the edge.
    framed = np.pad(volumes, ((0, 0), (1, 1), (1, 1), (1, 1)))
    strides = np.array([(side + 2) ** 2, side + 2, 1])
    steps, margin = _DIRECTIONS @ strides, int(strides.sum())
    # Along each axis a neighbourhood spans 3 voxels, or 2 at the edge.
    planes, rows, columns = np.ix_(*(np.r_[2, np.full(length - 2, 3), 2] for length in volumes.shape[1:]))
    neighbours = np.pad(planes * rows * columns - 1, 1, constant_values=1)

    pairs = np.zeros((count, LEVELS + 1, LEVELS + 1), np.int32)
    reached = np.zeros((count, LEVELS + 1, side + 2), np.int32)
    differences = np.zeros((count, LEVELS + 1))
    scratch = np.empty(framed[0].size, np.uint16)
    for patch, volume in enumerate(framed.reshape(count, -1)):
        _count_pairs_and_runs(volume, steps, margin, scratch, pairs[patch], reached[patch])
        _sum_tone_differences(volume, steps, margin, neighbours.ravel(), scratch, differences[patch])

    # In each direction a voxel is in one pair, if only with the frame.
    voxels = pairs[:, 1:].sum(axis=2) // len(steps)
    at_least = reached[:, 1:, 1:]
    inner = pairs[:, 1:, 1:]
    return Matrices(inner + inner.transpose(0, 2, 1), -np.diff(at_least, axis=2), voxels, differences[:, 1:])


@njit(cache=True, nogil=True)
def _count_pairs_and_runs(
    volume: np.ndarray, steps: np.ndarray, margin: int, repeats: np.ndarray, pairs: np.ndarray, reached: np.ndarray
) -> None:
    """Count pairs of levels, and in `reached[level, length]` the runs that reach each length."""
    repeats[:] = 0
    end = len(volume) - margin
    levels, repeats_here = volume[margin:end], repeats[margin:end]
    for step in steps:
        earlier, repeats_earlier = volume[margin - step : end - step], repeats[margin - step : end - step]
        for voxel in range(len(levels)):
            level, other = levels[voxel], earlier[voxel]
            pairs[level, other] += 1
            # A product, since the processor cannot foresee a branch here.
            repeat = (repeats_earlier[voxel] + 1) * ((level == other) & (level > 0))
            repeats_here[voxel] = repeat
            reached[level, np.uint16(repeat + 1)] += 1


@njit(cache=True, nogil=True, error_model="numpy")
def _sum_tone_differences(
    volume: np.ndarray, steps: np.ndarray, margin: int, neighbours: np.ndarray, sums: np.ndarray, totals: np.ndarray
) -> None:
    end = len(volume) - margin
    levels, counts = volume[margin:end], neighbours[margin:end]
    for voxel in range(len(levels)):
        sums[voxel] = 0
    for step in steps:
        earlier, later = volume[margin - step : end - step], volume[margin + step : end + step]
        for voxel in range(len(levels)):
            sums[voxel] += earlier[voxel] + later[voxel]
    for voxel in range(len(levels)):
        totals[levels[voxel]] += abs(levels[voxel] - sums[voxel] / counts[voxel])
