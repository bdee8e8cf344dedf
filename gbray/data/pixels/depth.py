"""How values of more than 8 bits become grey levels."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Final, Literal, NamedTuple

import numpy as np

from gbray.core.errors import InputError


class Levels(NamedTuple):
    """The stored values that become 0 and 255."""

    black: float
    white: float


PER_FILE: Final = "per-file"
"""Each file that declares no depth gets the `usual_levels` of its own values."""
BITS_IN_USE: Final = "bits-in-use"
"""What models of format 1 learned from: each frame by its largest value, whatever depth its file declares."""

Scale = Levels | Literal["per-file", "bits-in-use"]
"""How a file that declares no depth or window is read."""

STRAY_SHARE = 0.001
_MOST_VALUES_MEASURED = 2**20
_WIDEST_NORMALISED_SPAN = 32
"""Floats within this are shares or z-scores, and not grey levels."""
_SHARE_OF_FILES_HELD = 0.9
_MOST_OVERSHOOT = 4
_BAND_ROWS = 256


def levels_of_depth(bits: int, is_signed: bool = False) -> Levels:
    black = -(2 ** (bits - 1)) if is_signed else 0
    return Levels(black, black + 2**bits - 1)


def choose_levels(frames: Iterable[np.ndarray], scale: Scale) -> tuple[Levels | None, Levels | None]:
    """For a file that declares none: the levels to read it by, and those that its own values suggest."""
    if scale == BITS_IN_USE:
        return None, None
    values = np.concatenate([_thinned(frame) for frame in frames])
    low, high = np.quantile(values.astype(float), [STRAY_SHARE, 1 - STRAY_SHARE], method="nearest").tolist()
    own = usual_levels(low, high, values.dtype.kind in "fb")
    if not isinstance(scale, Levels):
        return own, own
    span = scale.white - scale.black
    if high - scale.black > _MOST_OVERSHOOT * span or 0 < high - low < span / 255:
        raise InputError(
            f"the picture's values do not fit the scale of {scale.black:g} to {scale.white:g} that deep pictures are "
            "read on; export it on that scale, with 8 bits, or as DICOM with a window"
        )
    return scale, own


def usual_levels(low: float, high: float, is_float: bool) -> Levels:
    """Those of 8, 10, 12, 14 or 16 bits, so that pictures from one source get the same. Small floats keep their own."""
    low = min(low, 0)
    if is_float and high - low <= _WIDEST_NORMALISED_SPAN:
        return Levels(low, max(high, low + 1))
    bits = max(8, round(max(high, 0)).bit_length())
    black = -(2 ** math.ceil(math.log2(-low))) if low <= -1 else 0
    return Levels(black, 2 ** (bits + bits % 2) - 1)


def common_levels(own: Sequence[Levels]) -> Levels:
    """The levels that hold nine in ten of the files, so that no odd file decides how the others look."""
    blacks, whites = np.array(own, float).T
    black = np.quantile(blacks, 1 - _SHARE_OF_FILES_HELD, method="nearest")
    white = np.quantile(whites, _SHARE_OF_FILES_HELD, method="nearest")
    # In quarters, so that the scale of floats is not one picture's own.
    return Levels(math.floor(4 * black) / 4, math.ceil(4 * white) / 4)


def to_eight_bits(values: np.ndarray, levels: Levels | None) -> np.ndarray:
    """Values beyond the levels are clipped. Without levels, it goes by `BITS_IN_USE`."""
    if values.dtype == np.uint8 and levels is None:
        return values
    _check_finite(values)
    black, white = levels or _bits_in_use(values)
    return in_bands(values, lambda band: (band.astype(float) - black) * (255 / (white - black)))


def in_bands(values: np.ndarray, shade: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """What `shade` gives, as uint8. It gets a few rows at a time, as floats take eight times the room."""
    shaded = np.empty(values.shape, np.uint8)
    for start in range(0, len(values), _BAND_ROWS):
        rows = slice(start, start + _BAND_ROWS)
        shaded[rows] = np.rint(shade(values[rows]).clip(0, 255))
    return shaded


def _bits_in_use(values: np.ndarray) -> Levels:
    low = min(float(values.min()), 0.0)
    span = float(values.max()) - low
    if values.dtype.kind in "fb" and span <= _WIDEST_NORMALISED_SPAN:
        return Levels(low, low + max(span, 1))
    return Levels(low, low + 2.0 ** max(8, math.ceil(span).bit_length()) - 1)


def _thinned(frame: np.ndarray) -> np.ndarray:
    _check_finite(frame)
    step = math.ceil(math.sqrt(frame.size / _MOST_VALUES_MEASURED))
    return frame[::step, ::step].ravel()


def _check_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError("the image holds values that are not finite")
