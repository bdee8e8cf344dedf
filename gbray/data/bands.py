"""Numbers cut into bands. The edges are round and the outer bands open, so that no name gives a patient's value."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Bands:
    edges: tuple[Decimal, ...]
    """Rising. Each is the lowest value of the band above it."""

    @classmethod
    def of(cls, numbers: Sequence[float], count: int) -> Self:
        """Up to `count` bands of similar size. The numbers must not all be alike."""
        step = _round_step(numbers)
        lowest, highest = (math.floor(Decimal(str(end)) / step) for end in (min(numbers), max(numbers)))
        cuts = np.quantile(numbers, np.arange(1, count) / count)
        multiples = {min(max(round(cut / float(step)), lowest + 1), highest) for cut in cuts.tolist()}
        return cls(tuple(multiple * step for multiple in sorted(multiples)))

    @property
    def names(self) -> list[str]:
        edges = [f"{edge.normalize():f}" for edge in self.edges]
        between = [f"{low} to under {high}" for low, high in pairwise(edges)]
        return [f"under {edges[0]}", *between, f"{edges[-1]} or more"]

    def name_of(self, number: float) -> str:
        return self.names[bisect_right(self.edges, number, key=float)]


def _round_step(numbers: Sequence[float]) -> Decimal:
    """The largest of 1, 2, 5, 10 and so on that fits twice between the quartiles."""
    low, high = np.quantile(numbers, [0.25, 0.75])
    if low == high:
        low, high = np.quantile(np.unique(numbers), [0.25, 0.75])
    room = Decimal(str((high - low) / 2))
    steps = (Decimal(digit).scaleb(room.adjusted()) for digit in (5, 2, 1))
    step = next(step for step in steps if step <= room)
    return max(step, Decimal(1)) if all(float(number).is_integer() for number in numbers) else step
