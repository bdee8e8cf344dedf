"""What every way of giving data ends in."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any, Literal, NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from gbray.core.errors import InputError
from gbray.core.hashing import hash_bytes, hash_values
from gbray.data.pixels.crop import Crop
from gbray.data.pixels.depth import PER_FILE, Scale
from gbray.data.pixels.images import read_image
from gbray.data.pixels.spool import Spooled
from gbray.data.pixels.viewport import Viewport

_DECODED_BYTES = 2**29
_DECODED_TOGETHER = 4
_LEAST_COLOURED_SHARE = 0.02

Box = tuple[float, float, float, float]
"""(x0, y0, x1, y1) in the upright image's pixels."""
Severity = Literal["error", "warning", "note"]


class Mark(NamedTuple):
    """A lesion or a region of interest."""

    box: Box
    label: str

    @property
    def place(self) -> tuple[slice, slice]:
        """The rows and columns of the pixels that its box touches."""
        x0, y0, x1, y1 = self.box
        return np.s_[int(y0) : int(np.ceil(y1)), int(x0) : int(np.ceil(x1))]


@dataclass(frozen=True, eq=False)
class Sample:
    """One labelled image, or frame of a clip, cut to its window. A worker needs no access to its source."""

    name: str = field(repr=False)
    patient: str = field(repr=False)
    label: str
    digest: str
    """A hash of the decoded pixels and the masks."""
    content: bytes | Spooled = field(repr=False)
    """An image file."""
    marks: tuple[Mark, ...] = ()
    masks: dict[str, bytes] = field(default_factory=dict, repr=False)
    """By class, from `pack_region`. Empty where there are only boxes."""
    thumbnail: np.ndarray | None = field(default=None, repr=False)
    features: np.ndarray | None = field(default=None, repr=False)
    """(instances, values): a table's bag."""
    view_features: tuple[np.ndarray, ...] = field(default=(), repr=False)
    """What a study has computed of each of its views, for all trials and folds."""
    split: str = ""
    site: str = ""
    ties: tuple[str, ...] = field(default=(), repr=False)
    """Other names for its patient or its clip. Samples that share one stay on one side."""
    file: str = field(default="", repr=False)
    """Its name without a clip's frame number."""
    traits: dict[str, tuple[float, ...]] = field(default_factory=dict, repr=False)
    """Measures of what ought not to tell its label, such as its size."""
    has_colour: bool = False
    """Beyond a scanner's faint tint."""
    viewport: Viewport = field(default=Viewport((0, 0), (0, 0, 0, 0)), repr=False)
    """Where its pixels lie in the source. A table's bag has an empty one."""
    stratum: str = ""
    """What a split balances, if that is not its label."""
    columns: dict[str, str] = field(default_factory=dict, repr=False)
    """Its cells in the manifest's other columns, by heading. No key, split or model depends on them."""

    @cached_property
    def key(self) -> str:
        """A hash of all that a model can learn from this sample."""
        masks = {label: hash_bytes(zlib.decompress(mask)) for label, mask in self.masks.items() if len(self.masks) > 1}
        return hash_values(self.digest, self.label, self.marks, masks)

    @cached_property
    def unlabelled_key(self) -> str:
        """A hash of all that a model sees of it."""
        return hash_values(self.digest, [box for box, _ in self.marks])

    @property
    def clip(self) -> str | None:
        """The file that it is a frame of."""
        return self.file if self.file and self.file != self.name else None

    def pixels(self) -> np.ndarray:
        """Read-only, as a worker keeps it for its later stages."""
        return _decoded(self.content)

    def region(self, shape: tuple[int, ...], label: str | None = None) -> np.ndarray | None:
        """The union of the masks, or else of the boxes, as booleans of the image's `shape`: of one class, or of all."""
        if not self.marks:
            return None
        region = np.zeros(shape[:2], bool)
        for mask in (mask for own, mask in self.masks.items() if label in (None, own)):
            bits = np.unpackbits(np.frombuffer(zlib.decompress(mask), np.uint8), count=region.size)
            region |= bits.view(bool).reshape(region.shape)
        for mark in () if self.masks else self.marks:
            region[mark.place] |= label in (None, mark.label)
        return region

    def mask_of(self, label: str | None = None) -> np.ndarray:
        """As `region`, but with an empty mask where nothing is marked."""
        shape = self.viewport.size[::-1]
        region = self.region(shape, label)
        return np.zeros(shape, bool) if region is None else region

    def with_classes(self, name_of: Callable[[str], str]) -> "Sample":
        """With other names for its marks and masks. Those that get one name become one."""
        marks = tuple(sorted({Mark(box, name_of(label)) for box, label in self.marks}))
        masks = {name_of(label): mask for label, mask in self.masks.items()}
        if len(masks) < len(self.masks):
            regions: dict[str, Any] = defaultdict(bool)
            for label in self.masks:
                regions[name_of(label)] |= self.mask_of(label)
            masks = {name: pack_region(region) for name, region in regions.items()}
        return replace(self, marks=marks, masks=masks)


def show_colour(samples: Sequence[Sample]) -> bool:
    """Whether colour may carry their signal. A rare class may be the only one that has any."""
    return sum(sample.has_colour for sample in samples) >= _LEAST_COLOURED_SHARE * len(samples)


def pack_region(region: np.ndarray) -> bytes:
    return zlib.compress(np.packbits(region).tobytes(), 1)


@cached(LRUCache(_DECODED_BYTES, getsizeof=lambda pixels: pixels.nbytes), lock=Lock())
def _decoded(content: bytes | Spooled) -> np.ndarray:
    pixels = read_image(bytes(content))
    pixels.flags.writeable = False
    return pixels


def decode(samples: Sequence[Sample]) -> Iterator[np.ndarray]:
    """Each sample's pixels, decoded side by side, a few at a time."""
    with ThreadPoolExecutor(_DECODED_TOGETHER) as pool:
        for start in range(0, len(samples), 4 * _DECODED_TOGETHER):
            yield from pool.map(Sample.pixels, samples[start : start + 4 * _DECODED_TOGETHER])


class Problem(NamedTuple):
    """What was found in one file, or in the data set as a whole if it names none."""

    cause: str
    """What is wrong and how to mend it, without any file name or patient id."""
    name: str = ""
    row: int | None = None
    severity: Severity = "error"
    detail: str = ""
    """What sets this file's case apart. It may name other files."""


@dataclass(frozen=True)
class Dataset:
    samples: tuple[Sample, ...]
    """Ordered by content, so that renaming files or sorting the manifest changes no result."""
    has_patients: bool
    remarks: tuple[Problem, ...] = field(default=(), repr=False)
    """What was left out, altered or noticed while the files were read."""
    pixel_scale: Scale = PER_FILE
    """What its deep images were read on. A model that learns from them keeps it."""
    names_regions: bool = False
    """Whether its marks have classes of their own, and not just their image's label."""
    has_labels: bool = True
    """False for a manifest of images and masks alone."""
    crop: Crop | None = None
    """What its pictures were cut by. A model that learns from them keeps it."""

    @cached_property
    def key(self) -> str:
        return hash_values([(sample.key, sample.patient, sample.split, sample.site) for sample in self.samples])

    @cached_property
    def headings(self) -> list[str]:
        """Of the manifest's other columns, in its order."""
        return list(dict.fromkeys(heading for sample in self.samples for heading in sample.columns))

    def take(self, indices: Iterable[int]) -> list[Sample]:
        return [self.samples[index] for index in indices]


def by_cause(problems: Iterable[Problem]) -> list[list[Problem]]:
    alike = defaultdict(list)
    for problem in problems:
        alike[problem.severity, problem.cause].append(problem)
    return list(alike.values())


def tally(alike: Sequence[Problem]) -> str:
    """Problems of one cause, told by their count and row numbers, so that the text may go to a shared log."""
    rows = [str(problem.row) for problem in alike if problem.row]
    place = f" (row {', '.join(rows[:5])}{', ...' if len(rows) > 5 else ''})" if rows else ""
    return f"{len(alike)} x {alike[0].cause}{place}" if alike[0].name or rows else alike[0].cause


class DataError(InputError):
    """Every error of a data set. `usable` holds the files that could be read, for an audit to go on with."""

    def __init__(self, problems: Sequence[Problem], usable: Dataset | None = None) -> None:
        self.problems, self.usable = list(problems), usable
        lines = [f"  {tally(alike)}" for alike in by_cause(problems)]
        super().__init__("The data cannot be used as it is:\n" + "\n".join(lines))
