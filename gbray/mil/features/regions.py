"""Connected regions of equal value."""

from typing import NamedTuple

import numpy as np
from numba import njit
from skimage.measure import label


class Regions(NamedTuple):
    """One entry a region, ordered by patch and then by the region's first voxel."""

    patch: np.ndarray
    value: np.ndarray
    size: np.ndarray
    row_sum: np.ndarray
    column_sum: np.ndarray


def find_regions(volumes: np.ndarray) -> Regions:
    """The regions of uint8 volumes (n, planes, rows, columns), joined through 26 neighbours, or 8 in a lone plane."""
    tables = []
    for patch, volume in enumerate(volumes):
        labels, count = label(volume, background=-1, return_num=True)
        table = np.zeros((count + 1, len(Regions._fields)), np.int64)
        table[:, 0] = patch
        _measure(volume, labels, table)
        tables.append(table[1:])
    return Regions(*np.concatenate(tables).T)


@njit(cache=True, nogil=True)
def _measure(volume: np.ndarray, labels: np.ndarray, table: np.ndarray) -> None:
    """Fill in each label's row of `table`, in one pass over the voxels."""
    for plane, row, column in np.ndindex(volume.shape):
        region = labels[plane, row, column]
        table[region, 1] = volume[plane, row, column]
        table[region, 2] += 1
        table[region, 3] += row
        table[region, 4] += column
