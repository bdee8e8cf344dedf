"""What every type of output can do."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from gbray.data.dataset import Sample
from gbray.data.pixels.viewport import Viewport
from gbray.evaluation.calibration import Calibration
from gbray.tasks.classes import Classes
from gbray.tasks.outputs.regions import Colour, Part

UNCALIBRATED = Calibration()
NO_VIEWPORT = Viewport.whole((0, 0))


@dataclass(frozen=True)
class Target:
    """One score of an output, to be explained."""

    label: str
    log_odds: float
    box: list[float] | None = None
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Output(ABC):
    classes: Classes
    values: np.ndarray
    calibration: Calibration = UNCALIBRATED
    """What has been applied to the values, with the threshold."""
    viewport: Viewport = NO_VIEWPORT

    details: ClassVar[tuple[str, ...]] = ()
    """The attributes that a prediction has beside `label` and `probabilities`."""

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def probabilities(self) -> dict[str, float]: ...

    @property
    @abstractmethod
    def uncertainty(self) -> float:
        """How near it is to being another answer: 0 when it is sure, and 1 when the least change would tip it."""

    @property
    def called(self) -> set[str]:
        """Every class that it names."""
        return {self.label}

    @property
    def parts(self) -> list[Part]:
        """The pixels of each of its findings."""
        return []

    @property
    def has_outlines(self) -> bool:
        return False

    @property
    def label_to_explain(self) -> str | None:
        """None where each finding is explained as its own class."""
        return None

    def targets(self, label: str | None) -> list[Target]:
        """What to explain: its own findings, or else the class `label` in their place."""
        return [Target(label or self.label, self.log_odds(label or self.label))]

    def log_odds(self, label: str, box: Sequence[float] | None = None) -> float:
        """Of a class, in the whole image or at a box."""
        others = sum(value for name, value in self.probabilities.items() if name != label)
        return as_log_odds(self.probabilities[label], others)

    def mistake_in_words(self, sample: Sample) -> str:
        """To follow the image's name."""
        scores = ", ".join(f"{name} {value:.0%}" for name, value in self.probabilities.items())
        right_label = " The error is in the boxes." if sample.label == self.label else ""
        return f"is '{sample.label}', and was called '{self.label}' ({scores}).{right_label}"

    def to_json(self) -> Any:
        return self.values.tolist()

    @classmethod
    def from_json(cls, classes: Classes, stored: Any) -> Self:
        return cls(classes, np.array(stored))

    @abstractmethod
    def calibrated(self, calibration: Calibration) -> Self:
        """A predictor's output as a user gets it."""

    @classmethod
    def mean(cls, outputs: Sequence[Self], shares: Sequence[float] | None = None) -> Self:
        """Of several members on one image."""
        return replace(outputs[0], values=np.average([output.values for output in outputs], 0, shares))

    @classmethod
    def of_clip(cls, frames: Sequence[Self]) -> tuple[Self, int]:
        """A clip's output, and the frame that speaks most for it. A finding shows in only some of a sweep's frames."""
        best = int(np.argmax([frame._strength for frame in frames]))
        return frames[best], best

    def placed(self, viewport: Viewport) -> Self:
        """With its findings in the pixels of the source that the image was cut from."""
        return replace(self, viewport=viewport)

    def draw(self, picture: np.ndarray, scale: float, colour: Colour) -> None:  # noqa: B027
        """Mark its findings on an RGB picture, which is `scale` times the image's size."""

    @property
    def _strength(self) -> float:
        return max(self.probabilities.values())


def doubt(scores: np.ndarray, threshold: float = 0.5) -> np.ndarray:
    """1 for a score at the threshold, falling evenly to 0 at a score of 0 and at a score of 1."""
    return np.interp(scores, [0, threshold, 1], [0, 1, 0])


def as_log_odds(speaking_for: float, against: float) -> float:
    return math.log(max(speaking_for, 1e-300)) - math.log(max(against, 1e-300))
