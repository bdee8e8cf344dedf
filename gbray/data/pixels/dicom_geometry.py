"""Where a DICOM file's tags put the picture, and how large they say that its pixels are."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pydicom

from gbray.data.pixels.viewport import LARGEST_ASPECT, Window, is_spacing

_TWO_DIMENSIONAL = 1
_GREY_AND_COLOUR_BARS = (0x0D, 0x0E)
_CENTIMETRES = 3
_REGION_CORNERS = ("RegionLocationMinX0", "RegionLocationMinY0", "RegionLocationMaxX1", "RegionLocationMaxY1")


class PixelSize(NamedTuple):
    aspect: float = 1
    """Its height over its width."""
    spacing: float | None = None
    """Its width in millimetres."""


def declared_region(tags: pydicom.Dataset) -> Window | None:
    """The box about all 2D views. The tags include both ends."""
    corners = [[region.get(name) for name in _REGION_CORNERS] for region in _views(tags)]
    if not (whole := [one for one in corners if None not in one]):
        return None
    x0, y0, x1, y1 = zip(*whole, strict=True)
    return min(x0), min(y0), max(x1) + 1, max(y1) + 1


def declared_pixel_size(tags: pydicom.Dataset, measures: pydicom.Dataset) -> PixelSize:
    """By the ultrasound regions, else by the pixel spacing in `measures`. Views of different scales have no spacing."""
    of_views = list(_view_spacings(tags))
    if of_views:
        (down, across), *others = of_views
        is_one_scale = all(math.isclose(down, one, rel_tol=0.01) for one, _ in others)
        is_one_scale &= all(math.isclose(across, one, rel_tol=0.01) for _, one in others)
        return PixelSize(down / across, across if is_one_scale else None)
    if spacing := _sides(measures.get("PixelSpacing")):
        return PixelSize(spacing[0] / spacing[1], spacing[1] if is_spacing(spacing[1]) else None)
    # An X-ray detector's spacing gives the shape, but the anatomy is smaller than its shadow there.
    shape = _sides(tags.get("PixelAspectRatio")) or _sides(tags.get("ImagerPixelSpacing")) or (1, 1)
    return PixelSize(shape[0] / shape[1])


def _views(tags: pydicom.Dataset) -> list[pydicom.Dataset]:
    """The ultrasound regions, without spectra, traces and colour bars."""
    return [
        region
        for region in tags.get("SequenceOfUltrasoundRegions") or ()
        if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and region.get("RegionDataType") not in _GREY_AND_COLOUR_BARS
    ]


def _view_spacings(tags: pydicom.Dataset) -> Iterator[tuple[float, float]]:
    for view in _views(tags):
        is_metric = view.get("PhysicalUnitsXDirection") == view.get("PhysicalUnitsYDirection") == _CENTIMETRES
        sides = _sides([view.get("PhysicalDeltaY"), view.get("PhysicalDeltaX")])
        if is_metric and sides and is_spacing(10 * sides[1]):
            yield 10 * sides[0], 10 * sides[1]


def _sides(values: Any) -> tuple[float, float] | None:
    """A pixel's height and width, in DICOM's order. None for what anonymisers leave, such as blanks and zeros."""
    try:
        down, across = (abs(float(value)) for value in values)
    except (TypeError, ValueError):
        return None
    return (down, across) if across and 1 / LARGEST_ASPECT <= down / across <= LARGEST_ASPECT else None
