"""What a task gives the runner, and what it gets from it. Nothing here knows Ray, MLflow or torch."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Generic

import numpy as np

from gbray.data.dataset import Dataset, Sample
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.errors import InputError, suggest
from gbray.evaluation import Metrics
from gbray.hashing import hash_bytes, hash_values
from gbray.options import Options, OptionsT


class Classes(Options):
    names: tuple[str, ...]
    """The classes that the model tells apart, in the order of its outputs."""
    positive: str
    negative: str | None = None
    """A detector's label for an image in which it finds nothing."""


@dataclass(frozen=True)
class Weights:
    """A network or a fitted method: JSON that says how to build it, and the arrays to fill it with."""

    settings: dict[str, Any]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        return hash_values(self.settings, {name: hash_bytes(array.tobytes()) for name, array in self.arrays.items()})


@dataclass(frozen=True)
class Step:
    """One stage of a configuration's chain."""

    name: str
    params: dict[str, Any]
    """All the parameters that the stage reads and no others, so that trials can share it."""
    cost: float = 1.0
    """Work relative to the task's other steps, for the estimate of the time left."""
    ranks: bool = True
    """Whether its score tells good configurations from weak ones."""


@dataclass(frozen=True)
class Origin:
    """The parameters that say where a chain's initial weights come from."""

    model: str
    weights: str
    init: str | None = None
    """A gbray model to fine-tune, which takes the place of the other two."""


class Monitor:
    """A stage's line to whoever runs it. This one, for notebooks and tests, keeps nothing."""

    def report(self, progress: float, figures: dict[str, float]) -> None:
        """Called after each epoch, with a progress of 0 to 1."""

    def wants_checkpoint(self) -> bool:
        return False

    def save_checkpoint(self, content: bytes) -> None:
        """Keep `content` for a later attempt at the same stage."""

    def load_checkpoint(self) -> bytes | None:
        return None


@dataclass(frozen=True)
class Job:
    """All that a stage may read. It never holds a test patient."""

    step: Step
    seed: int
    classes: Classes
    train: Sequence[Sample]
    val: Sequence[Sample]
    initial: Weights
    parent: Weights | None = None
    settled: Mapping[str, float] = field(default_factory=dict)
    """For the refit on all the data, which has no validation: what the folds chose on theirs."""
    monitor: Monitor = field(default_factory=Monitor)


@dataclass(frozen=True)
class Fitted:
    weights: Weights
    score: float | None = None
    """What a cohort is halved by after this stage."""
    val: dict[str, float] = field(default_factory=dict)
    curves: list[dict[str, float]] = field(default_factory=list)
    settled: dict[str, float] = field(default_factory=dict)
    """Choices made on validation, such as the epoch and the threshold."""


@dataclass(frozen=True)
class Detection:
    box: list[float]
    label: str
    score: float


@dataclass(frozen=True)
class Verdict:
    """What a model says of one image."""

    label: str
    probabilities: dict[str, float]
    detections: list[Detection] | None = None
    candidates: list[list[float]] = field(default_factory=list)
    """A detector's boxes at any score, for mAP: x0, y0, x1, y1, score, class number."""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Verdict":
        found = fields["detections"]
        return cls(**{**fields, "detections": found and [Detection(**detection) for detection in found]})


class Predictor(ABC):
    @abstractmethod
    def predict(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> list[Verdict]:
        """Images as `read_image` gives them, each with its region of interest, if any, as booleans."""

    def predict_samples(self, samples: Sequence[Sample]) -> list[Verdict]:
        verdicts = []
        for start in range(0, len(samples), 32):
            chunk = samples[start : start + 32]
            images = [sample.pixels() for sample in chunk]
            regions = [sample.region(image.shape) for sample, image in zip(chunk, images, strict=True)]
            verdicts += self.predict(images, regions)
        return verdicts


class Task(ABC, Generic[OptionsT]):
    """Importing a task is quick: it imports its heavy libraries inside the methods that need them."""

    params_type: type[OptionsT]
    metric: ClassVar[str]
    """The validation metric that chooses configurations and the winner. Higher is better."""
    libraries: ClassVar[tuple[str, ...]]
    """The packages whose versions decide a stage's result."""
    heavy_modules: ClassVar[tuple[str, ...]] = ()

    def warm_up(self) -> None:
        """Import the heavy libraries, so that the first stage's compute time does not include them."""
        for module in self.heavy_modules:
            import_module(module)

    def load(self, source: Source) -> Dataset:
        return load_dataset(source)

    def classes(self, dataset: Dataset, positive: str | None) -> Classes:
        counts = Counter(sample.label for sample in dataset.samples)
        if len(counts) < 2:
            raise InputError(f"The data has one class, '{next(iter(counts))}', and two or more are needed.")
        return Classes(names=tuple(sorted(counts)), positive=choose_positive(counts, positive))

    def classes_in(self, sample: Sample) -> set[str]:
        """The classes that a model can learn from this sample."""
        return {sample.label}

    @abstractmethod
    def steps(self, params: OptionsT) -> list[Step]: ...

    @abstractmethod
    def origin(self, params: OptionsT) -> Origin: ...

    @abstractmethod
    def initial(self, origin: Origin) -> Weights:
        """The starting point of a chain. Runs where the study is launched, so workers need no files or network."""

    @abstractmethod
    def fit(self, job: Job) -> Fitted: ...

    @abstractmethod
    def predictor(self, classes: Classes, weights: Weights) -> Predictor: ...

    @abstractmethod
    def measure(
        self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], weights: np.ndarray
    ) -> Metrics: ...


def choose_positive(counts: Mapping[str, int], wanted: str | None) -> str:
    """The class that the user named, in any case, or else the rarest."""
    if wanted is None:
        return min(sorted(counts), key=counts.__getitem__)
    for name in counts:
        if name.casefold() == wanted.casefold():
            return name
    raise InputError(f"positive: the data has no class '{wanted}' to learn. {suggest(wanted, counts)}")
