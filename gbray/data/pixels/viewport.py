"""The part of a frame that a model sees, and the way from there back to the source's pixels and to millimetres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from gbray.core.errors import InputError

Window = tuple[int, int, int, int]
Outline = tuple[tuple[int, int], ...]
"""The corners of a convex shape, as x and y."""
Unit = Literal["mm", "px"]

LARGEST_ASPECT = 20
"""A file that declares a longer pixel is not believed."""

_NEARLY_SQUARE = 0.01
_FINEST_SPACING, _COARSEST_SPACING = 1e-6, 100


@dataclass(frozen=True)
class Viewport:
    frame: tuple[int, int]
    """The source's width and height."""
    window: Window
    """(x0, y0, x1, y1) of what is seen."""
    aspect: float = 1
    """A source pixel's height over its width."""
    spacing: float | None = None
    """A source pixel's width in millimetres."""
    outline: Outline = ()
    """Of the scanned area, in the source's pixels. If there is one, what lies outside it is painted over."""
    surround: int = 0
    """The shade that it is painted in."""

    @classmethod
    def whole(cls, shape: Sequence[int]) -> "Viewport":
        return cls((shape[1], shape[0]), (0, 0, shape[1], shape[0]))

    def with_spacing(self, spacing: float | None) -> "Viewport":
        """A spacing that the user gives outranks the file's."""
        return self if spacing is None else replace(self, spacing=check_spacing(spacing))

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of what is seen. The coarser direction is enlarged, so that its pixels are square."""
        width, height = self._window_size
        if abs(math.log(self.aspect)) < _NEARLY_SQUARE:
            return width, height
        return (width, round(height * self.aspect)) if self.aspect > 1 else (round(width / self.aspect), height)

    @property
    def unit(self) -> Unit:
        return "mm" if self.spacing else "px"

    @property
    def source_pixel(self) -> np.ndarray:
        """Its width and height, in `unit`."""
        return np.array([self.spacing, self.spacing * self.aspect] if self.spacing else [1.0, 1.0])

    @property
    def seen_pixel(self) -> float:
        """Its side, in `unit`."""
        return self.spacing * self._window_size[0] / self.size[0] if self.spacing else 1.0

    def cut(self, whole: np.ndarray) -> np.ndarray:
        """What is seen of a frame, or of a mask of booleans. The frame is left as it is, and a mask is not painted."""
        x0, y0, x1, y1 = self.window
        part = whole[y0:y1, x0:x1]
        if self.outline and part.dtype != bool:
            part = self._painted(part)
        if self.size == self._window_size:
            return part
        if part.dtype == bool:
            return cv2.resize(part.astype(np.float32), self.size) >= 0.5
        return cv2.resize(part, self.size)

    def paste(self, part: np.ndarray) -> np.ndarray:
        """A map of the window, of any resolution, on the source's pixels. It is zero outside the window."""
        x0, y0, x1, y1 = self.window
        whole = np.zeros(self.frame[::-1], np.float32)
        whole[y0:y1, x0:x1] = cv2.resize(part.astype(np.float32, copy=False), self._window_size)
        return whole

    def to_source(self, corners: np.ndarray) -> np.ndarray:
        """Of boxes, as x0, y0, x1, y1."""
        return corners / self._stretch + self.window[:2] * 2

    def from_source(self, corners: np.ndarray) -> np.ndarray:
        return (corners - self.window[:2] * 2) * self._stretch

    def _painted(self, part: np.ndarray) -> np.ndarray:
        inside = filled(self.outline, self.window)
        return cv2.copyTo(part, inside, np.full(part.shape, self.surround, part.dtype))

    @property
    def _window_size(self) -> tuple[int, int]:
        x0, y0, x1, y1 = self.window
        return x1 - x0, y1 - y0

    @property
    def _stretch(self) -> np.ndarray:
        return np.ones(4) if self.aspect == 1 else np.tile(np.divide(self.size, self._window_size), 2)


def filled(outline: Outline, window: Window) -> np.ndarray:
    """uint8, of the window's size: 1 inside the outline and on it."""
    x0, y0, x1, y1 = window
    corners = np.array(outline, np.int32) - np.array([x0, y0], np.int32)
    return cv2.fillConvexPoly(np.zeros((y1 - y0, x1 - x0), np.uint8), corners, 1)


def is_spacing(spacing: float) -> bool:
    return _FINEST_SPACING <= spacing <= _COARSEST_SPACING


def check_spacing(spacing: float) -> float:
    if not is_spacing(spacing):
        raise InputError(f"spacing: give the millimetres that one pixel is wide, such as 0.08, not {spacing:g}")
    return spacing
