"""What every way of giving data ends in."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from gbray.data.images import read_image, read_mask
from gbray.errors import InputError
from gbray.hashing import hash_values

_DECODED_BYTES = 2**29
_DECODED_TOGETHER = 4

Box = tuple[float, float, float, float]
"""(x0, y0, x1, y1) in the upright image's pixels."""


class Mark(NamedTuple):
    """A lesion or a region of interest."""

    box: Box
    label: str


@dataclass(frozen=True, eq=False)
class Sample:
    """One labelled image. It carries its file's bytes, so that a worker needs no access to the source."""

    name: str = field(repr=False)
    patient: str = field(repr=False)
    label: str
    digest: str
    """A hash of the decoded pixels and the masks."""
    content: bytes = field(repr=False)
    marks: tuple[Mark, ...] = ()
    masks: tuple[bytes, ...] = field(default=(), repr=False)
    thumbnail: np.ndarray | None = field(default=None, repr=False)
    features: np.ndarray | None = field(default=None, repr=False)
    """(instances, values): a table's bag, or what a study has computed of the image for all its folds."""
    split: str = ""
    site: str = ""

    @cached_property
    def key(self) -> str:
        """A hash of all that a model can learn from this sample."""
        return hash_values(self.digest, self.label, self.marks)

    def pixels(self) -> np.ndarray:
        """Read-only, as a worker keeps it for its later stages."""
        return _decoded(self.content)

    def region(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """The union of the masks, or else of the boxes, as booleans of the image's `shape`."""
        if not self.marks:
            return None
        if self.masks:
            return np.logical_or.reduce([read_mask(mask) for mask in self.masks])
        region = np.zeros(shape[:2], bool)
        for (x0, y0, x1, y1), _ in self.marks:
            region[int(y0) : int(np.ceil(y1)), int(x0) : int(np.ceil(x1))] = True
        return region


@cached(LRUCache(_DECODED_BYTES, getsizeof=lambda pixels: pixels.nbytes), lock=Lock())
def _decoded(content: bytes) -> np.ndarray:
    pixels = read_image(content)
    pixels.flags.writeable = False
    return pixels


def decode(samples: Sequence[Sample]) -> Iterator[np.ndarray]:
    """Each sample's pixels, decoded side by side, a few at a time."""
    with ThreadPoolExecutor(_DECODED_TOGETHER) as pool:
        for start in range(0, len(samples), 4 * _DECODED_TOGETHER):
            yield from pool.map(Sample.pixels, samples[start : start + 4 * _DECODED_TOGETHER])


@dataclass(frozen=True)
class Dataset:
    samples: tuple[Sample, ...]
    """Ordered by content, so that renaming files or sorting the manifest changes no result."""
    has_patients: bool

    @cached_property
    def key(self) -> str:
        return hash_values([(sample.key, sample.patient, sample.split, sample.site) for sample in self.samples])

    def take(self, indices: Iterable[int]) -> list[Sample]:
        return [self.samples[index] for index in indices]


class Problem(NamedTuple):
    cause: str
    """What is wrong and how to mend it, without any file name or patient id."""
    name: str
    row: int | None = None


class DataError(InputError):
    """Every problem of a data set. The message holds counts and row numbers, so it may go to a shared log."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = list(problems)
        lines = []
        for cause, count in Counter(problem.cause for problem in problems).items():
            rows = [str(problem.row) for problem in problems if problem.cause == cause and problem.row]
            place = f" (row {', '.join(rows[:5])}{', ...' if len(rows) > 5 else ''})" if rows else ""
            lines.append(f"  {count} x {cause}{place}")
        super().__init__("The data cannot be used as it is:\n" + "\n".join(lines))
