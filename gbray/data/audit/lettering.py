"""The letters and signs that are printed on a picture. They are told apart by their shapes, and are never read."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from gbray.data.pixels.scanned_area import PRINT_CONTRAST, find_scanned_area
from gbray.data.pixels.viewport import filled

Glyphs = tuple[int, ...]
"""Each holds its shape in the low 64 bits, one for each of 8 x 8 cells, and its place on the picture above them."""

_SHAPE_SIDE, _SHAPE_BITS = 8, 64
_PLACES_A_SIDE, _PLACES_A_DISTRICT = 32, 4
_LOWEST_GLYPH = 5
_MOST_GLYPHS = 500
_WHITE = 235
_RIM_SHARE = 0.2
_FULLEST_LETTER = 0.75
_MOST_DIFFERING_CELLS = 5
_MOST_SHAPES_COMPARED, _MOST_SIGNS = 4000, 1000


def find_glyphs(grey: np.ndarray) -> tuple[Glyphs, Glyphs]:
    """Those outside the scanned area, and the white ones that lie on it near the picture's top or bottom."""
    height, width = grey.shape
    is_white = grey >= _WHITE
    is_white[round(_RIM_SHARE * height) : round((1 - _RIM_SHARE) * height)] = False
    outside: Glyphs = ()
    if area := find_scanned_area(grey):
        is_inside = filled(area.outline, (0, 0, width, height)).view(bool)
        outside = _glyphs(grey, (grey > area.surround + PRINT_CONTRAST) & ~is_inside, 1)
        is_white &= is_inside
    # A bright echo or a highlight is a solid blot, where a letter leaves much of its box empty.
    return outside, _glyphs(grey, is_white, _FULLEST_LETTER)


def tabulate(pictures: Sequence[Sequence[Any]]) -> np.ndarray:
    """Booleans (pictures, signs), given each picture's glyphs. A sign is a shape with its whereabouts."""
    shapes = Counter(glyph % 2**_SHAPE_BITS for glyphs in pictures for glyph in glyphs)
    usual = _usual_shapes([shape for shape, _ in shapes.most_common(_MOST_SHAPES_COMPARED)])
    signs = [{sign for glyph in glyphs for sign in _signs(glyph, usual)} for glyphs in pictures]
    counts = Counter(sign for own in signs for sign in sorted(own))
    telling = [sign for sign, count in counts.most_common() if 1 < count < len(pictures)][:_MOST_SIGNS]
    columns = {sign: column for column, sign in enumerate(telling)}
    table = np.zeros((len(pictures), len(columns)), bool)
    for row, own in zip(table, signs, strict=True):
        row[[columns[sign] for sign in own if sign in columns]] = True
    return table


def _signs(glyph: int, usual: dict[int, int]) -> list[tuple[int, ...]]:
    """Its shape at its very place, in its district, and anywhere. Not all print keeps its place."""
    place, shape = divmod(glyph, 2**_SHAPE_BITS)
    if shape not in usual:
        return []
    row, column = divmod(place, _PLACES_A_SIDE)
    district = row // _PLACES_A_DISTRICT, column // _PLACES_A_DISTRICT
    return [(usual[shape], place), (usual[shape], *district), (usual[shape],)]


def _glyphs(grey: np.ndarray, is_ink: np.ndarray, fullest: float) -> Glyphs:
    if not is_ink.any():
        return ()
    ink, (height, width) = is_ink.view(np.uint8), grey.shape
    glyphs = set()
    for border in cv2.findContours(ink, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, across, down = cv2.boundingRect(border)
        box = np.s_[y : y + down, x : x + across]
        if down < _LOWEST_GLYPH or ink[box].mean() > fullest:
            continue
        row, column = (y + down // 2) * _PLACES_A_SIDE // height, (x + across // 2) * _PLACES_A_SIDE // width
        cells = cv2.resize(grey[box] * ink[box], (_SHAPE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        shape = int.from_bytes(np.packbits(cells > cells.max() // 2).tobytes())
        glyphs.add((row * _PLACES_A_SIDE + column) << _SHAPE_BITS | shape)
        if len(glyphs) == _MOST_GLYPHS:
            break
    return tuple(sorted(glyphs))


def _usual_shapes(commonest_first: list[int]) -> dict[int, int]:
    """For each shape, the commonest one that differs from it only as much as compression makes a letter differ."""
    shapes = np.array(commonest_first, np.uint64)
    usual, is_open = shapes.copy(), np.ones(len(shapes), bool)
    for index, shape in enumerate(shapes):
        if is_open[index]:
            is_alike = is_open & (np.bitwise_count(shapes ^ shape) <= _MOST_DIFFERING_CELLS)
            usual[is_alike] = shape
            is_open &= ~is_alike
    return dict(zip(commonest_first, usual.tolist(), strict=True))
