"""Connected regions of equal value, found for all values in one pass."""

from typing import NamedTuple

import numpy as np
from numba import njit


class Regions(NamedTuple):
    """One entry a region, ordered by patch and then by the region's first voxel."""

    patch: np.ndarray
    value: np.ndarray
    size: np.ndarray
    row_sum: np.ndarray
    column_sum: np.ndarray


def find_regions(volumes: np.ndarray) -> Regions:
    """The regions of uint8 volumes (n, planes, rows, columns), joined through 26 neighbours, or 8 in a lone plane."""
    _, planes, rows, columns = volumes.shape
    lines = np.ascontiguousarray(volumes).reshape(-1, columns)
    begins = np.ones(lines.shape, bool)
    np.not_equal(lines[:, 1:], lines[:, :-1], out=begins[:, 1:])

    # A run is a stretch of equal values in one line. The last entry of `starts` ends the last run.
    starts = np.append(np.flatnonzero(begins), lines.size)
    values = lines.ravel()[starts[:-1]]
    first_runs = np.searchsorted(starts, np.arange(len(lines) + 1) * columns)
    parents = np.arange(len(values))
    _join_runs(starts, values, first_runs, planes, rows, columns, parents)

    table = np.empty((len(values), len(Regions._fields)), np.int64)
    found = _measure(starts, values, first_runs, planes, rows, columns, parents, table)
    return Regions(*table[:found].T)


@njit(cache=True, nogil=True)
def _join_runs(
    starts: np.ndarray,
    values: np.ndarray,
    first_runs: np.ndarray,
    planes: int,
    rows: int,
    columns: int,
    parents: np.ndarray,
) -> None:
    """Union-find over the runs that touch. A run's parent is never a later run."""
    for line in range(len(first_runs) - 1):
        plane, row = line // rows % planes, line % rows
        for plane_step, row_step in ((0, -1), (-1, -1), (-1, 0), (-1, 1)):
            if plane + plane_step < 0 or not 0 <= row + row_step < rows:
                continue
            other_line = line + plane_step * rows + row_step
            shift = (line - other_line) * columns
            leftmost, beyond = first_runs[other_line], first_runs[other_line + 1]
            for run in range(first_runs[line], first_runs[line + 1]):
                while starts[leftmost + 1] + shift < starts[run]:
                    leftmost += 1
                other = leftmost
                while other < beyond and starts[other] + shift <= starts[run + 1]:
                    if values[other] == values[run]:
                        root, other_root = _root(parents, run), _root(parents, other)
                        parents[max(root, other_root)] = min(root, other_root)
                    other += 1


@njit(cache=True, nogil=True, inline="always")
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@njit(cache=True, nogil=True)
def _measure(
    starts: np.ndarray,
    values: np.ndarray,
    first_runs: np.ndarray,
    planes: int,
    rows: int,
    columns: int,
    parents: np.ndarray,
    table: np.ndarray,
) -> int:
    """Fill one row of `table` a region and return their count. Each run's parent is replaced by its region."""
    found = 0
    for line in range(len(first_runs) - 1):
        patch, row = line // (planes * rows), line % rows
        for run in range(first_runs[line], first_runs[line + 1]):
            if parents[run] == run:
                region = found
                found += 1
                table[region, 0], table[region, 1] = patch, values[run]
                table[region, 2] = table[region, 3] = table[region, 4] = 0
            else:
                region = parents[parents[run]]
            parents[run] = region
            column, length = starts[run] - line * columns, starts[run + 1] - starts[run]
            table[region, 2] += length
            table[region, 3] += length * row
            table[region, 4] += length * (2 * column + length - 1) // 2
    return found
