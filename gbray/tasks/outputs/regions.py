"""A connected part of a mask: its outline, its size and its picture."""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from gbray.data.pixels.viewport import Unit, Viewport

NO_REGION = "no region"
Colour = tuple[int, int, int]
Outline = list[list[float]]
"""Corners as [x, y]. They are the centres of the outermost pixels, and the image's top left corner is [0, 0]."""

_SPECK_SHARE = 0.02
_PALETTE = [(255, 255, 255), (92, 200, 255), (255, 170, 60), (127, 227, 161), (255, 110, 150), (190, 150, 255)]


@dataclass(frozen=True)
class Region:
    label: str
    score: float
    outline: Outline
    area: float
    """In square units, without any holes."""
    diameter: float
    """The longest distance between two points of the outline."""
    unit: Unit


@dataclass(frozen=True, eq=False)
class Part:
    label: str
    score: float
    left: int
    top: int
    shape: tuple[int, ...]
    """The height and width of its box."""
    bits: np.ndarray
    """Packed, as a long clip or a large test set keeps thousands of parts."""

    @property
    def inside(self) -> np.ndarray:
        """Booleans, within its box."""
        return np.unpackbits(self.bits, count=math.prod(self.shape)).view(bool).reshape(self.shape)

    @property
    def place(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + self.shape[0], self.left : self.left + self.shape[1]]

    @cached_property
    def pixels(self) -> int:
        return int(np.bitwise_count(self.bits).sum())

    @property
    def outline(self) -> Outline:
        return (self._contour + np.array([self.left + 0.5, self.top + 0.5])).tolist()

    def area(self, pixel: np.ndarray) -> float:
        """`pixel` is a pixel's width and height."""
        return self.pixels * float(pixel.prod())

    def diameter(self, pixel: np.ndarray) -> float:
        hull = cv2.convexHull(self._contour)[:, 0] * pixel
        return float(max(np.linalg.norm(hull[:, None] - hull, axis=2).max(), pixel.max()))

    def measured(self, viewport: Viewport) -> Region:
        pixel = viewport.source_pixel
        area, diameter = (float(f"{size:.5g}") for size in (self.area(pixel), self.diameter(pixel)))
        return Region(self.label, self.score, self.outline, area, diameter, viewport.unit)

    @cached_property
    def _contour(self) -> np.ndarray:
        (contour, *_), _ = cv2.findContours(self.inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return contour[:, 0]


def find_parts(label: str, region: np.ndarray, scores: np.ndarray, left: int = 0, top: int = 0) -> list[Part]:
    """The largest first, without specks, as in the masks that a model learns from. Each scores its pixels' mean."""
    x, y, width, height = cv2.boundingRect(region.view(np.uint8))
    if not width:
        return []
    around = np.s_[y : y + height, x : x + width]
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(region[around].astype(np.uint8), connectivity=8)
    areas, parts = stats[1:, cv2.CC_STAT_AREA], []
    for number in 1 + np.flatnonzero(areas >= _SPECK_SHARE * areas.max()):
        x0, y0, across, down = stats[number, :4].tolist()
        box = np.s_[y0 : y0 + down, x0 : x0 + across]
        inside = numbers[box] == number
        score = round(float(scores[around][box][inside].mean()), 4)
        parts.append(Part(label, score, left + x + x0, top + y + y0, inside.shape, np.packbits(inside)))
    return sorted(parts, key=lambda part: -part.pixels)


def union(parts: Iterable[Part], shape: Sequence[int]) -> np.ndarray:
    """Booleans of the image's `shape`."""
    region = np.zeros(shape[:2], bool)
    for part in parts:
        region[part.place] |= part.inside
    return region


def class_numbers(parts: Iterable[Part], names: Sequence[str], viewport: Viewport) -> np.ndarray:
    """Each pixel's class, counted from 1, and 0 for none. Where parts overlap, the smaller lies on top."""
    numbers = np.zeros(viewport.frame[::-1], np.uint8)
    for part in sorted(parts, key=lambda part: -part.pixels):
        numbers[part.place][part.inside] = 1 + names.index(part.label)
    return numbers


def mask_png(numbers: np.ndarray) -> bytes:
    """A palette keeps the numbers, and lets a viewer show them."""
    picture, file = Image.fromarray(numbers), io.BytesIO()
    colours = [(0, 0, 0), *(_PALETTE[number % len(_PALETTE)] for number in range(255))]
    picture.putpalette([value for colour in colours for value in colour])
    picture.save(file, "PNG")
    return file.getvalue()


def draw_outline(picture: np.ndarray, outline: Outline, scale: float, colour: Colour) -> None:
    corners = np.rint((np.array(outline) * scale - 0.5) * 16).astype(np.int32)
    cv2.polylines(picture, [corners], True, colour, max(1, round(max(picture.shape) / 400)), cv2.LINE_AA, shift=4)
