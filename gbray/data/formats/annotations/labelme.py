"""labelme's JSON files, one for each image."""

import base64
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.formats.annotations.shapes import MALFORMED, bounds, with_box, with_ellipse, with_polygon
from gbray.data.pixels.images import read_mask
from gbray.data.source import Entry

_NOT_REGIONS = ("point", "points", "line", "linestrip")
_LEFT_OUT = "a point or a line encloses no region, and is left out; draw lesions as polygons, rectangles or circles"
_ONLY_LINES = "the image has only points or lines, which enclose no region; draw its lesions as polygons or rectangles"


@dataclass(frozen=True)
class _Patch:
    """A mask of only the shape's box."""

    png: bytes
    left: int
    top: int

    def region(self, shape: tuple[int, int]) -> np.ndarray:
        part, whole = read_mask(self.png), np.zeros(shape, bool)
        place = whole[self.top : self.top + part.shape[0], self.left : self.left + part.shape[1]]
        if min(self.left, self.top) < 0 or place.shape != part.shape:
            raise InputError("a mask shape reaches outside the image; draw it again")
        place[:] = part
        return whole


def is_labelme(text: str) -> bool:
    return '"shapes"' in text and '"imagePath"' in text


def parse_labelme(text: str, image: Entry) -> list[Entry | Problem]:
    try:
        document = json.loads(text)
        if document.get("imageWidth") and document.get("imageHeight"):
            image = replace(image, size=(int(document["imageWidth"]), int(document["imageHeight"])))
        shapes = [shape for shape in document["shapes"] if shape.get("shape_type") not in _NOT_REGIONS]
        marks: list[Entry | Problem] = [*_grouped(shapes, [_mark(image, shape) for shape in shapes])]
        flags = [name for name, is_set in (document.get("flags") or {}).items() if is_set]
    except InputError:
        raise
    except MALFORMED:
        raise InputError("its JSON file is not a whole labelme file; open it in labelme and save it again") from None
    if len(shapes) < len(document["shapes"]):
        if not shapes:
            raise InputError(_ONLY_LINES)
        marks.append(Problem(_LEFT_OUT, image.image, severity="warning"))
    if flags and marks:
        marks.append(Problem("labelme's flags are ignored beside shapes", image.image, severity="note"))
    elif len(flags) > 1:
        raise InputError("the image has several flags, and one class is needed; keep the right one")
    return marks or [replace(image, label=flags[0]) if flags else image]


def _mark(image: Entry, shape: Any) -> Entry:
    kind, label, points = shape.get("shape_type") or "polygon", str(shape["label"]).strip(), shape["points"]
    if not label:
        raise InputError("a shape has no label; give it its class")
    if kind == "polygon":
        return with_polygon(image, label, points)
    if kind in ("rectangle", "rotation", "oriented_rectangle"):
        return replace(with_box(image, label, bounds(points)), may_overhang=kind != "rectangle")
    if kind == "circle":
        centre, rim = points
        return with_ellipse(image, label, centre, [math.dist(centre, rim)] * 2)
    if kind == "mask":
        left, top, *_ = map(int, bounds(points))
        return replace(image, label=label, packed=_Patch(base64.b64decode(shape["mask"]), left, top), is_piece=True)
    raise InputError("a shape is of a kind that gbray does not read; draw it as a polygon, a rectangle or a circle")


def _grouped(shapes: Sequence[Any], marks: Sequence[Entry]) -> list[Entry]:
    """Polygons with one label and one group id are one lesion."""
    groups = defaultdict(list)
    for number, (shape, mark) in enumerate(zip(shapes, marks, strict=True)):
        has_group = shape.get("group_id") is not None and mark.outlines
        groups[(mark.label, shape["group_id"]) if has_group else number].append(mark)
    joined = []
    for key, (first, *others) in groups.items():
        if isinstance(key, tuple):
            outlines = tuple(outline for mark in (first, *others) for outline in mark.outlines)
            first = replace(first, box=bounds(np.concatenate(outlines)), outlines=outlines)
        joined.append(first)
    return joined
