"""How well a found mask agrees with the true one. Both are booleans on square pixels, and the true one is not empty."""

import math
from typing import NamedTuple

import cv2
import numpy as np

SURFACE_MILLIMETRES, SURFACE_SHARE = 1.0, 0.02
"""How close two outlines must lie for surface Dice. Without a spacing, it is a share of the image's longer side."""
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Agreement(NamedTuple):
    dice: float
    iou: float
    hd95: float
    """In pixels."""
    surface_dice: float


def dice(true: np.ndarray, found: np.ndarray) -> float:
    return 2 * int(np.count_nonzero(true & found)) / int(np.count_nonzero(true) + np.count_nonzero(found))


def agreement(true: np.ndarray, found: np.ndarray, tolerance: float) -> Agreement:
    """With nothing found, the distance is the image's diagonal. Leaving such an image out would reward a miss."""
    if not found.any():
        return Agreement(0, 0, math.hypot(*true.shape), 0)
    x, y, width, height = cv2.boundingRect((true | found).view(np.uint8))
    true, found = (mask[y : y + height, x : x + width] for mask in (true, found))
    true_edge, found_edge = _edge(true), _edge(found)
    distances = _distance_to(true_edge)[found_edge], _distance_to(found_edge)[true_edge]
    overlap = dice(true, found)
    hd95 = max(float(np.percentile(one, 95)) for one in distances)
    return Agreement(overlap, overlap / (2 - overlap), hd95, float(np.mean(np.concatenate(distances) <= tolerance)))


def _edge(mask: np.ndarray) -> np.ndarray:
    """The pixels that have a side on the background, or on the image's border."""
    inner = cv2.erode(mask.astype(np.uint8), _CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return mask & (inner == 0)


def _distance_to(edge: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~edge).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
