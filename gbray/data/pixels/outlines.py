"""Masks in which a line is drawn around the region, and its inside is left black."""

import cv2
import numpy as np

_THICKEST_PIXELS, _THICKEST_SHARE = 4, 0.005
_SHORTEST_PIXELS = 16


def fill_outlines(region: np.ndarray) -> np.ndarray:
    """With the inside of each thin, closed line. A thick ring is a region as it is. Gives `region` if it has none."""
    contours, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    thickest, filled = max(_THICKEST_PIXELS, _THICKEST_SHARE * max(region.shape)), region
    for contour in contours:
        if len(contour) < _SHORTEST_PIXELS:
            continue
        x, y, width, height = cv2.boundingRect(contour)
        around, inside = np.s_[y : y + height, x : x + width], np.zeros((height, width), np.uint8)
        cv2.drawContours(inside, [contour], 0, 1, cv2.FILLED, offset=(-x, -y))
        line = np.count_nonzero(region[around] & inside.view(bool))
        if 2 * line < np.count_nonzero(inside) and line <= thickest * cv2.arcLength(contour, True):
            filled = region.copy() if filled is region else filled
            filled[around] |= inside.view(bool)
    return filled


def is_line(region: np.ndarray) -> bool:
    """Whether it is long, and nowhere more than a few pixels wide."""
    marked = region.astype(np.uint8)
    x, y, width, height = cv2.boundingRect(marked)
    if max(width, height) < _SHORTEST_PIXELS:
        return False
    square = np.ones((_THICKEST_PIXELS, _THICKEST_PIXELS), np.uint8)
    return not cv2.erode(marked[y : y + height, x : x + width], square, borderValue=0).any()
