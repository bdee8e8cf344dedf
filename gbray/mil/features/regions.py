"""Connected regions of equal value."""

from typing import NamedTuple

import numpy as np
from skimage.measure import label


class Regions(NamedTuple):
    """One entry a region, ordered by patch and then by the region's first pixel."""

    patch: np.ndarray
    value: np.ndarray
    size: np.ndarray
    labels: list[np.ndarray]  # for each patch, flat: the region of each pixel, counted from 1 within the patch


def find_regions(patches: np.ndarray) -> Regions:
    """The regions of uint8 images (n, rows, columns) or volumes (n, planes, rows, columns). Corners join too."""
    labels = [label(patch, background=-1).ravel() for patch in patches]
    values, sizes = [], []
    for patch, own_labels in zip(patches, labels, strict=True):
        counts = np.bincount(own_labels)
        value_by_label = np.empty(len(counts), np.uint8)
        value_by_label[own_labels] = patch.ravel()
        values.append(value_by_label[1:])
        sizes.append(counts[1:])
    patch_numbers = np.repeat(np.arange(len(patches)), [len(own) for own in sizes])
    return Regions(patch_numbers, np.concatenate(values, dtype=np.int64), np.concatenate(sizes), labels)
