"""Where on a scanner's screen the scan is: a rectangle, a fan or a disc on a dark and even surround.

Tissue is thick and grainy. Print is thin, and the bars and panels of a screen are flat. Anatomy can be as black as the
surround, so the area is taken to be convex, and to end only where it ends abruptly.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from gbray.data.pixels.viewport import Outline, Window

PRINT_CONTRAST = 80
"""How much brighter than the surround print is."""

_LONGEST_SIDE, _SHORTEST_SIDE = 640, 32
_BRIGHTEST_SURROUND = 64
_LEAST_SHARE_OF_RIM = 0.1
_NOISE = 2
_LEAST_EVEN_SHARE, _LEAST_GRAINY_SHARE = 0.8, 0.75
_THICK = np.ones((5, 5), np.uint8)
_THICKER_THAN_PRINT = np.ones((11, 11), np.uint8)
_AROUND_PRINT = np.ones((15, 15), np.uint8)
_INK, _MOST_INK_SHARE = 200, 0.1
_LEAST_SHARE_OF_FRAME = 0.05
_LEAST_SHARE_OF_LARGEST, _SURE_SHARE_OF_LARGEST = 0.03, 0.3
_EDGE_DEPTH, _EDGE_CONTRAST = 3, 12
_ROOM_BESIDE_A_CURVE = 0.04


@dataclass(frozen=True)
class ScannedArea:
    outline: Outline
    surround: int
    """The shade of what lies outside."""

    def window(self, grey: np.ndarray) -> Window:
        """The box about the area. On a side where the tissue fades out, it reaches to the picture's edge."""
        height, width = grey.shape
        inside = cv2.fillConvexPoly(np.zeros_like(grey), np.array(self.outline, np.int32), 1).view(bool)
        is_lit = cv2.blur(grey, (3, 3)) > self.surround + _EDGE_CONTRAST
        depth = _EDGE_DEPTH * _step(grey)
        left, top, right, bottom = (
            _margin(np.rot90(inside, quarters), np.rot90(is_lit, quarters), depth) for quarters in range(4)
        )
        return left, top, width - right, height - bottom


def find_scanned_area(grey: np.ndarray) -> ScannedArea | None:
    """None if the picture has no surround, or nothing on it that looks like a scan."""
    step = _step(grey)
    surround = _surround(grey) if min(grey.shape) >= _SHORTEST_SIDE * step else None
    if surround is None:
        return None
    scanned = _scanned(np.ascontiguousarray(grey[::step, ::step]), surround)
    if scanned is None:
        return None
    borders = np.concatenate(cv2.findContours(scanned, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]) * step
    # The true edge may lie anywhere between two of the pixels that were looked at.
    reach = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)], np.int32) * (step - 1)
    corners = (cv2.convexHull(borders) + reach).reshape(-1, 2).clip(0, np.array(grey.shape[::-1]) - 1)
    hull = cv2.convexHull(corners.astype(np.int32)).reshape(-1, 2)
    if not _is_even_outside(grey, hull, surround):
        return None
    return ScannedArea(tuple((int(x), int(y)) for x, y in hull.tolist()), surround)


def _step(grey: np.ndarray) -> int:
    """A large picture is judged by every few pixels. Averaging them would blur letters into something thick."""
    return math.ceil(max(grey.shape) / _LONGEST_SIDE)


def _surround(grey: np.ndarray) -> int | None:
    """The commonest dark shade along the picture's rim, if enough of the rim has it."""
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    counts = np.bincount(rim, minlength=256)
    shade = int(counts[: _BRIGHTEST_SURROUND + 1].argmax())
    alike = counts[max(0, shade - 1) : shade + 2].sum()
    return shade if alike >= _LEAST_SHARE_OF_RIM * len(rim) else None


def _scanned(grey: np.ndarray, surround: int) -> np.ndarray | None:
    """uint8: the large pieces of tissue with the faint echoes that join on to them, and small ones close by."""
    is_shown = (grey > surround + _NOISE).view(np.uint8)
    thick = cv2.morphologyEx(is_shown, cv2.MORPH_OPEN, _THICK)
    near_bright = _near_bright(grey, surround)
    faint = cv2.medianBlur(is_shown, 5) & ~near_bright
    count, parts = cv2.connectedComponents(thick | faint, ltype=cv2.CV_16U)

    def areas(where: np.ndarray) -> np.ndarray:
        return cv2.calcHist([parts], [0], where & thick, [count], [0, count]).ravel()

    whole, grainy = areas(thick), areas(~_flat(grey))
    if grainy.sum() < _LEAST_SHARE_OF_FRAME * grey.size:
        return None
    is_bold_print = areas((grey > _INK).view(np.uint8)) > _MOST_INK_SHARE * whole
    is_tissue = (grainy > _LEAST_GRAINY_SHARE * whole) & ~is_bold_print
    is_tissue |= grainy >= _SURE_SHARE_OF_LARGEST * grainy.max()
    is_large = is_tissue & (grainy >= _LEAST_SHARE_OF_LARGEST * grainy.max())
    x, y, width, height = cv2.boundingRect(is_large.view(np.uint8).take(parts))
    deep, beside = np.zeros_like(grey), np.zeros_like(grey)
    deep[y + height // 2 :, x : x + width] = 1
    beside[y : y + height, max(0, x - width // 3) : x + width + width // 3] = 1
    is_deep_echo = areas(deep & ~near_bright) == whole
    # A shadow can part a fan's corner from the rest.
    is_corner = (areas(beside) == whole) & (areas(cv2.erode(thick, _THICKER_THAN_PRINT)) > 0)
    return (is_large | (is_tissue & (is_deep_echo | is_corner))).view(np.uint8).take(parts)


def _near_bright(grey: np.ndarray, surround: int) -> np.ndarray:
    """uint8. JPEG leaves a faint ripple about letters and panels, which is no echo."""
    return cv2.dilate((grey > surround + PRINT_CONTRAST).view(np.uint8), _AROUND_PRINT)


def _flat(grey: np.ndarray) -> np.ndarray:
    """uint8: where row after row is of one shade, as in a banner or a grey scale."""
    is_even = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _THICK[:1]) == 0
    return cv2.erode(is_even.view(np.uint8), _THICK[:, :1])


def _is_even_outside(grey: np.ndarray, hull: np.ndarray, surround: int) -> bool:
    """Dark tissue along the rim can pass for a surround, but is not of one shade."""
    outside = cv2.fillConvexPoly(1 - _near_bright(grey, surround), hull, 0)
    shades = cv2.calcHist([grey], [0], outside, [256], [0, 256]).ravel()[: surround + _EDGE_CONTRAST]
    return shades[max(0, surround - _NOISE) : surround + _NOISE + 1].sum() >= _LEAST_EVEN_SHARE * shades.sum()


def _margin(inside: np.ndarray, is_lit: np.ndarray, depth: int) -> int:
    """How many columns can go on the left."""
    rows = np.flatnonzero(inside.any(1))
    starts = inside.argmax(1)[rows]
    just_inside = np.minimum(starts + depth, inside.shape[1] - 1)
    if is_lit[rows, just_inside].mean() < 0.5:
        return 0
    # A shadow can hide the outermost part of a curved side, but not where a straight one runs.
    is_straight = np.mean(starts <= starts.min() + depth) >= 0.5
    room = 0 if is_straight else round(_ROOM_BESIDE_A_CURVE * inside.any(0).sum())
    margin = int(starts.min()) - room
    return margin if margin > _EDGE_DEPTH else 0
