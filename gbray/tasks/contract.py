"""What passes between a task and the runner. Nothing here knows Ray, MLflow or torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gbray.core.errors import InputError
from gbray.core.hashing import hash_bytes, hash_values
from gbray.core.options import Options
from gbray.data.dataset import Sample, decode
from gbray.data.pixels.depth import PER_FILE, Scale
from gbray.data.pixels.images import as_pixels
from gbray.data.pixels.scans import Scan, read_scan
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.familiarity import appearance
from gbray.explain import ExplainOptions, Explanation

PatientRule = Literal["any", "majority"]


class Classes(Options):
    names: tuple[str, ...]
    """The classes that the model tells apart, in the order of its outputs."""
    positive: str
    negative: str | None = None
    """A detector's label for an image in which it finds nothing."""
    patient_rule: PatientRule = "any"
    """Whether a patient is positive with any positive image, or has the label of most of their images."""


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
    prepares: bool = False
    """It makes material for the next stage, as a GAN does: it has no score and reads no initial weights."""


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
    settled: Mapping[str, Any] = field(default_factory=dict)
    """For the refit on all the data, which has no validation: what the folds chose on theirs."""
    monitor: Monitor = field(default_factory=Monitor)


@dataclass(frozen=True)
class Fitted:
    weights: Weights
    score: float | None = None
    """What a cohort is halved by after this stage."""
    val: dict[str, float] = field(default_factory=dict)
    curves: list[dict[str, float]] = field(default_factory=list)
    settled: dict[str, Any] = field(default_factory=dict)
    """Choices made on validation, such as the epoch."""
    notes: list[str] = field(default_factory=list)
    """What the user must be told."""
    verdicts: list["Verdict"] = field(default_factory=list)
    """Held-out ones to calibrate on: of the validation images, or else of the training images in inner folds."""


@dataclass(frozen=True)
class Detection:
    box: list[float]
    label: str
    score: float

    @classmethod
    def of_row(cls, row: Sequence[float], classes: Classes) -> "Detection":
        """From x0, y0, x1, y1, score and class number."""
        return cls([round(corner, 2) for corner in row[:4]], classes.names[int(row[5])], row[4])


@dataclass(frozen=True)
class Verdict:
    """What a model says of one image."""

    label: str
    probabilities: dict[str, float]
    detections: list[Detection] | None = None
    candidates: list[list[float]] = field(default_factory=list)
    """A detector's boxes at any score, for mAP: x0, y0, x1, y1, score, class number."""

    @classmethod
    def most_likely(cls, classes: Classes, probabilities: Sequence[float]) -> "Verdict":
        by_name = dict(zip(classes.names, probabilities, strict=True))
        return cls(max(by_name, key=by_name.__getitem__), by_name)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Verdict":
        found = fields["detections"]
        return cls(**{**fields, "detections": found and [Detection(**detection) for detection in found]})


class Predictor(ABC):
    """Its verdicts are uncalibrated. See `Task.decide`."""

    reads_regions: bool = True
    needs_region: bool = False
    takes_images: bool = True

    def read(self, given: bytes | np.ndarray, scale: Scale = PER_FILE) -> Scan:
        """A file's content or a caller's array, with frames in the form that `predict` takes."""
        return read_scan(given, scale) if isinstance(given, bytes) else Scan.of(as_pixels(given, scale))

    def check_region(self, region: np.ndarray | None) -> None:
        if self.needs_region and region is None:
            raise InputError("this model was trained on regions of interest, so it needs one: give a mask")

    def appearance(self, image: np.ndarray) -> np.ndarray:
        """The numbers by which an unfamiliar input is told."""
        return appearance(image)

    def appearances(self, samples: Sequence[Sample]) -> np.ndarray:
        return np.array([self.appearance(image) for image in decode(samples)])

    @abstractmethod
    def explain(
        self,
        image: np.ndarray,
        region: np.ndarray | None,
        verdict: Verdict,
        calibration: Calibration,
        options: ExplainOptions,
    ) -> list[Explanation]:
        """Of the calibrated `verdict` on this image."""

    @abstractmethod
    def predict(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> list[Verdict]:
        """Images as `read` gives them, each with its region of interest, if any, as booleans."""

    def predict_samples(self, samples: Sequence[Sample]) -> list[Verdict]:
        verdicts = []
        for start in range(0, len(samples), 32):
            chunk = samples[start : start + 32]
            images = list(decode(chunk))
            pairs = zip(chunk, images, strict=True)
            regions = [sample.region(image.shape) if self.reads_regions else None for sample, image in pairs]
            verdicts += self.predict(images, regions)
        return verdicts
