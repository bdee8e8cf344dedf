"""The shapes that annotation tools draw, as entries."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Box
from gbray.data.source import Entry
from gbray.data.tables import is_missing

Points = Sequence[Sequence[float]] | np.ndarray

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
"""What walking a JSON or XML document raises where it is not laid out as its format says."""

_ELLIPSE_CORNERS = 72


def patient_in(record: Mapping[str, object]) -> str:
    """From an annotation file's record of an image."""
    ids = (str(record.get(key)).strip() for key in ("patient", "patient_id"))
    return next((one for one in ids if not is_missing(one)), "")


def bounds(points: Points) -> Box:
    corners = np.array(points, float).reshape(-1, 2)
    if not (corners.size and np.isfinite(corners).all()):
        raise InputError("a shape's points are not all numbers; export the annotations again")
    (x0, y0), (x1, y1) = corners.min(0).tolist(), corners.max(0).tolist()
    return x0, y0, x1, y1


def with_box(image: Entry, label: str, box: Box, degrees: float = 0, about: Sequence[float] | None = None) -> Entry:
    """A box that is turned clockwise, by default about its centre, gives the upright box around it."""
    x0, y0, x1, y1 = box
    if not degrees % 360:
        return replace(image, label=label, box=box)
    corners = turned([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], degrees, about or ((x0 + x1) / 2, (y0 + y1) / 2))
    return replace(image, label=label, box=bounds(corners), may_overhang=True)


def with_polygon(image: Entry, label: str, points: Points) -> Entry:
    """A free drawing, which may be one piece of a lesion."""
    if len(points) < 3:
        raise InputError("a polygon has fewer than three points; draw it again")
    outline = tuple(np.array(points, float).reshape(len(points), 2).ravel().tolist())
    return replace(image, label=label, box=bounds(points), outlines=(outline,), is_piece=True)


def with_ellipse(
    image: Entry, label: str, centre: Sequence[float], radii: Sequence[float], degrees: float = 0
) -> Entry:
    angles = np.linspace(0, math.tau, _ELLIPSE_CORNERS, endpoint=False)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * radii + centre
    return replace(with_polygon(image, label, turned(points, degrees, centre)), may_overhang=True)


def turned(points: Points, degrees: float, about: Sequence[float]) -> np.ndarray:
    """Clockwise, as the picture is seen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return (np.array(points, float) - about) @ np.array([[cos, sin], [-sin, cos]]) + about
