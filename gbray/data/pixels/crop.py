"""`data.crop`: keeping a model from seeing what a scanner prints around the scan."""

import math
from dataclasses import replace
from functools import reduce
from typing import Annotated, Any, Final, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from gbray.core.errors import InputError
from gbray.data.pixels.images import as_grey
from gbray.data.pixels.scanned_area import find_scanned_area
from gbray.data.pixels.scans import Scan
from gbray.data.pixels.viewport import Viewport, filled

AUTO: Final = "auto"

_TO_AREA = "the picture is cut to its scanned area, as data.crop asks"
_BY_MARGINS = "the picture is cut by the margins of data.crop"
_ADVICE = (
    "give auto, or the left, top, right and bottom margins, each in whole pixels or as a share below 1, "
    "such as [40,60,40,20] or [0.1,0.15,0.1,0]."
)
_FRAMES_LOOKED_AT = 5


class Margins(NamedTuple):
    """From the edges of the whole frame. Each is in pixels, or below 1 a share of the frame's width or height."""

    left: float
    top: float
    right: float
    bottom: float


def _parsed(given: Any) -> Any:
    if isinstance(given, str) and given.strip().lower() == AUTO:
        return AUTO
    values = given.strip("[] ").split(",") if isinstance(given, str) else given
    if not isinstance(values, list | tuple):
        raise ValueError(_ADVICE)
    try:
        margins = Margins(*map(float, values))
    except (TypeError, ValueError):
        raise ValueError(_ADVICE) from None
    if not all(0 <= margin < 1 or (1 <= margin < math.inf and margin.is_integer()) for margin in margins):
        raise ValueError(_ADVICE)
    if any(max(pair) < 1 <= sum(pair) for pair in (margins[::2], margins[1::2])):
        raise ValueError("opposite margins add up to the whole picture; give smaller shares.")
    return margins


Crop = Annotated[Literal["auto"] | Margins, BeforeValidator(_parsed)]


def cropped(scan: Scan, crop: Crop | None) -> Scan:
    """The scan with a narrower viewport, which is one for all its frames. The frames themselves stay whole."""
    if crop is None:
        return scan
    viewport = _on_scanned_area(scan) if crop == AUTO else _within(scan.viewport, crop)
    if viewport == scan.viewport:
        return scan
    return replace(scan, viewport=viewport, changes=(*scan.changes, _TO_AREA if crop == AUTO else _BY_MARGINS))


def _within(viewport: Viewport, margins: Margins) -> Viewport:
    width, height = viewport.frame
    left, top, right, bottom = (
        round(margin * side if margin < 1 else margin) for margin, side in zip(margins, viewport.frame * 2, strict=True)
    )
    x0, y0, x1, y1 = viewport.window
    x0, y0, x1, y1 = max(x0, left), max(y0, top), min(x1, width - right), min(y1, height - bottom)
    if x0 >= x1 or y0 >= y1:
        raise InputError(
            f"the margins of data.crop leave nothing of a picture of {width} x {height} pixels; "
            "use pictures of the size that they were chosen for, or give smaller margins or shares"
        )
    return replace(viewport, window=(x0, y0, x1, y1))


def _on_scanned_area(scan: Scan) -> Viewport:
    left, top, right, bottom = scan.viewport.window
    # What is dark in one frame is often lit in another.
    frames = (scan.frames[index][top:bottom, left:right] for index in scan.spaced(_FRAMES_LOOKED_AT))
    brightest = np.ascontiguousarray(reduce(np.maximum, map(as_grey, frames)))
    area = find_scanned_area(brightest)
    if area is None:
        return scan.viewport
    x0, y0, x1, y1 = area.window(brightest)
    viewport = replace(scan.viewport, window=(left + x0, top + y0, left + x1, top + y1))
    if filled(area.outline, (x0, y0, x1, y1)).all():
        return viewport
    return replace(viewport, outline=tuple((left + x, top + y) for x, y in area.outline), surround=area.surround)
