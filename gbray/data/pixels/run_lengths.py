"""Masks that annotation files hold as runs of equal pixels."""

import re
from dataclasses import dataclass

import numpy as np

from gbray.core.errors import InputError

_DAMAGED = "a run-length mask does not fit its image; export the annotations again"
_PACKED_COUNTS = re.compile(r"(?:[P-o]{0,5}[0-O])++")


@dataclass(frozen=True)
class CocoRuns:
    """Runs of background and region in turn, down each column."""

    size: tuple[int, ...]
    """Height and width."""
    counts: tuple[int, ...] | str

    def region(self, shape: tuple[int, int]) -> np.ndarray:
        if self.size != shape:
            raise InputError(_DAMAGED)
        if isinstance(self.counts, str):
            return self._unpacked(self.counts)
        if min(self.counts, default=0) < 0 or sum(self.counts) != shape[0] * shape[1]:
            raise InputError(_DAMAGED)
        return np.repeat(np.arange(len(self.counts)) % 2 == 1, self.counts).reshape(shape, order="F")

    def _unpacked(self, packed: str) -> np.ndarray:
        from pycocotools import mask

        # The C decoder reads on past the end of a count that is cut short.
        if not _PACKED_COUNTS.fullmatch(packed):
            raise InputError(_DAMAGED)
        try:
            region = mask.decode({"size": list(self.size), "counts": packed})
        except ValueError:
            raise InputError(_DAMAGED) from None
        # Runs that end early leave the rest of the mask unset.
        if mask.encode(region)["counts"].decode() != packed:
            raise InputError(_DAMAGED)
        return region > 0


@dataclass(frozen=True)
class BrushRuns:
    """Label Studio's brush strokes: an RGBA picture, row by row, in a stream of bits."""

    packed: bytes

    def region(self, shape: tuple[int, int]) -> np.ndarray:
        bits = _Bits(self.packed)
        total, value_bits = bits.take(32), bits.take(5) + 1
        length_bits = [bits.take(4) + 1 for _ in range(4)]
        if total != 4 * shape[0] * shape[1]:
            raise InputError(_DAMAGED)
        values, lengths, filled = list[int](), list[int](), 0
        while filled < total:
            is_run = bits.take(1)
            length = min(bits.take(length_bits[bits.take(2)]) + 1, total - filled)
            for _ in range(1 if is_run else length):
                values.append(min(bits.take(value_bits), 255))
                lengths.append(length if is_run else 1)
            filled += length
        opacity = np.repeat(np.array(values, np.uint8), lengths)[3::4].reshape(shape)
        return opacity > opacity.max() // 2


class _Bits:
    def __init__(self, packed: bytes) -> None:
        self._packed, self._at = packed, 0

    def take(self, count: int) -> int:
        start, self._at = self._at // 8, self._at + count
        end = (self._at + 7) // 8
        if end > len(self._packed):
            raise InputError(_DAMAGED)
        return int.from_bytes(self._packed[start:end]) >> (8 * end - self._at) & (1 << count) - 1
