"""Masks whose values or colours stand for classes."""

import re
from collections.abc import Mapping

import cv2
import numpy as np

from gbray.core.errors import InputError
from gbray.data.pixels.images import is_blurred, open_upright, read_mask

_COLOUR = 1 << 32
"""Added to a packed colour, which sets it apart from a grey value or a palette index."""
_MOST_JPEG_ERROR = 48


def parse_mask_value(text: str) -> int:
    """From `2`, `#ff0000` or `255,0,0`."""
    text = text.replace(" ", "")
    if re.fullmatch(r"[0-9]{1,5}", text):
        return int(text)
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return _COLOUR + int(text[1:], 16)
    if re.fullmatch(r"[0-9]{1,3}(,[0-9]{1,3}){2}", text) and max(map(int, text.split(","))) < 256:
        return _COLOUR + int.from_bytes(map(int, text.split(",")))
    raise ValueError(f"'{text}' is neither a value, such as 2, nor a colour, such as '#ff0000' or '255,0,0'.")


def mask_values(content: bytes) -> set[str]:
    """The values in the marked region, as `data.mask_classes` would name them. None for a blurred mask."""
    marked = _codes(content)[0][read_mask(content)]
    return set() if is_blurred(content, marked) else {_spelled(code) for code in np.unique(marked).tolist()}


def class_regions(content: bytes, classes: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Each class's region as booleans. A palette's entries may be named by index or by colour."""
    named = {parse_mask_value(value): name for value, name in classes.items()}
    codes, colours = _codes(content)
    if content.startswith(b"\xff\xd8"):
        codes = colours = _snapped(colours, [0, *named])
    present, first = np.unique(codes, return_index=True)
    regions: dict[str, np.ndarray] = {}
    for code, colour in zip(present.tolist(), colours.ravel()[first].tolist(), strict=True):
        name = named.get(code) or named.get(colour) or ("none" if code == 0 or colour == _COLOUR else None)
        if name is None:
            raise InputError(f"it holds the value {_spelled(code)}; give its class, or none, in data.mask_classes")
        if name.lower() not in ("none", "background"):
            regions[name] = regions.get(name, False) | (codes == code)
    return regions or {"": np.zeros(codes.shape, bool)}


def _codes(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, its grey value, palette index or colour, and then its colour. What is transparent is black."""
    image, *_ = open_upright(content)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image).astype(np.int64)
        return values, values
    red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
    visible = alpha > alpha.max() // 2 if alpha.any() else True
    colours = _COLOUR + (red.astype(np.int64) << 16 | green.astype(np.int64) << 8 | blue) * visible
    if image.mode == "P":
        return np.asarray(image).astype(np.int64) * visible, colours
    return np.where((red == green) & (red == blue) | (colours == _COLOUR), colours & 255, colours), colours


def _snapped(colours: np.ndarray, codes: list[int]) -> np.ndarray:
    """JPEG's smeared colours as the nearest of `codes`, without the fringe of a darker class about a brighter one."""

    def channels(packed: np.ndarray) -> np.ndarray:
        return np.stack([packed >> 16 & 255, packed >> 8 & 255, packed & 255], -1).astype(np.int16)

    wanted = channels(np.array([code if code >= _COLOUR else code * 0x010101 for code in codes]))
    if np.abs(wanted[:, None] - wanted).max(2)[np.triu_indices(len(codes), 1)].min() < _MOST_JPEG_ERROR:
        raise InputError("JPEG cannot keep its classes' values apart; export it as PNG")
    found = channels(colours)
    errors = np.array([np.abs(found - one).max(2) for one in wanted])
    if (errors.min(0) > _MOST_JPEG_ERROR).sum() > (errors.argmin(0) > 0).sum() / 2:
        raise InputError("it holds colours that data.mask_classes lacks; give their classes there")
    nearest = errors.argmin(0).astype(np.uint8)
    return np.array(codes)[cv2.medianBlur(nearest, 3)]


def _spelled(code: int) -> str:
    return str(code) if code < _COLOUR else f"#{code - _COLOUR:06x}"
