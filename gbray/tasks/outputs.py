"""What a model says of one image: labels, boxes or masks. Each type can store, calibrate, average and draw itself."""

import base64
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import cv2
import numpy as np

from gbray.evaluation.calibration import Calibration
from gbray.evaluation.detection import SAME_LESION_IOU, box_iou, fuse_boxes, merge_classes
from gbray.tasks.classes import Classes

UNCALIBRATED = Calibration()
Colour = tuple[int, int, int]
_MOST_EXPLAINED = 10
_BELOW_THRESHOLD = "This box is the best one below the threshold, so it is no detection."


@dataclass(frozen=True)
class Detection:
    box: list[float]
    label: str
    score: float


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

    details: ClassVar[tuple[str, ...]] = ()
    """The attributes that a prediction has beside `label` and `probabilities`."""

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def probabilities(self) -> dict[str, float]: ...

    @property
    def called(self) -> set[str]:
        """Every class that it names."""
        return {self.label}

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
        return _log_odds(self.probabilities[label], others)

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

    def moved(self, x: int, y: int) -> Self:
        """On a larger image, in which this one's top left corner lies at (x, y)."""
        return self

    def draw(self, picture: np.ndarray, scale: float, colour: Colour) -> None:  # noqa: B027
        """Mark its findings on an RGB picture, which is `scale` times the image's size."""

    @property
    def _strength(self) -> float:
        return max(self.probabilities.values())

    @property
    def _least_score(self) -> float:
        return 0.5 if self.calibration.threshold is None else self.calibration.threshold


class Labels(Output):
    """`values` holds each class's probability."""

    @property
    def label(self) -> str:
        """The positive class from the threshold upwards, else the likeliest of the others."""
        by_name, positive = self.probabilities, self.classes.positive
        if self.calibration.threshold is not None and by_name.pop(positive) >= self.calibration.threshold:
            return positive
        return max(by_name, key=by_name.__getitem__)

    @property
    def probabilities(self) -> dict[str, float]:
        return dict(zip(self.classes.names, self.values.tolist(), strict=True))

    @property
    def label_to_explain(self) -> str:
        return self.label

    def calibrated(self, calibration: Calibration) -> Self:
        (values,) = calibration.probabilities(self.values[None], self.classes.positive_index)
        return replace(self, values=values, calibration=calibration)

    @classmethod
    def of_clip(cls, frames: Sequence[Self]) -> tuple[Self, int]:
        whole = cls.mean(frames)
        return whole, int(np.argmax([frame.probabilities[whole.label] for frame in frames]))


class Boxes(Output):
    """`values` holds the boxes at any score, best first, as rows of x0, y0, x1, y1, score and class number."""

    details = ("detections",)

    @cached_property
    def lesions(self) -> np.ndarray:
        """See `merge_classes`."""
        return merge_classes(self.values)

    @property
    def shown(self) -> np.ndarray:
        """The threshold decides whether there is a lesion, of whatever class."""
        return self.lesions[self.lesions[:, 4] >= self._least_score]

    @property
    def detections(self) -> list[Detection]:
        return self.as_detections(self.shown[:, [0, 1, 2, 3, 6, 5]])

    @property
    def label(self) -> str:
        return self.detections[0].label if len(self.shown) else str(self.classes.negative)

    @property
    def probabilities(self) -> dict[str, float]:
        scores, kinds = self.values[:, 4], self.values[:, 5]
        return {name: float(scores[kinds == kind].max(initial=0)) for kind, name in enumerate(self.classes.names)}

    @property
    def called(self) -> set[str]:
        return {self.label, *(detection.label for detection in self.detections)}

    def targets(self, label: str | None) -> list[Target]:
        shown, below = self.detections[:_MOST_EXPLAINED], self.as_detections(self.values)
        remarks = () if shown else (_BELOW_THRESHOLD,)
        targets = []
        for found in shown or ([one for one in below if one.label == label] or below)[:1]:
            if label and label != found.label:
                targets.append(Target(label, self.log_odds(label, found.box), found.box, remarks))
            else:
                targets.append(Target(found.label, _log_odds(found.score, 1 - found.score), found.box, remarks))
        return targets

    def log_odds(self, label: str, box: Sequence[float] | None = None) -> float:
        rows = self.values[self.values[:, 5] == self.classes.names.index(label)]
        if box is not None:
            rows = rows[box_iou(rows, np.array([box]))[:, 0] > SAME_LESION_IOU]
        score = rows[:, 4].max(initial=0)
        return _log_odds(score, 1 - score)

    def as_detections(self, rows: np.ndarray) -> list[Detection]:
        return [
            Detection([round(corner, 2) for corner in box], self.classes.names[int(kind)], score)
            for *box, score, kind in rows.tolist()
        ]

    @classmethod
    def from_json(cls, classes: Classes, stored: Any) -> Self:
        return cls(classes, np.reshape(stored, (-1, 6)))

    def calibrated(self, calibration: Calibration) -> Self:
        values = self.values.copy()
        values[:, 4] = calibration.scores(values[:, 4])
        return replace(self, values=values, calibration=calibration)

    @classmethod
    def mean(cls, outputs: Sequence[Self], shares: Sequence[float] | None = None) -> Self:
        if len(outputs) == 1:
            return outputs[0]
        return replace(outputs[0], values=fuse_boxes([output.values for output in outputs], shares))

    def moved(self, x: int, y: int) -> Self:
        return replace(self, values=self.values + np.array([x, y, x, y, 0, 0])) if x or y else self

    def draw(self, picture: np.ndarray, scale: float, colour: Colour) -> None:
        for detection in self.detections:
            draw_box(picture, detection.box, scale, colour)

    @property
    def _strength(self) -> float:
        return self.lesions[:, 4].max(initial=0)


class Masks(Output):
    """`values` is (classes, height, width): each pixel's probability of belonging to each class."""

    @property
    def regions(self) -> np.ndarray:
        """(classes, height, width) booleans. A pixel has at most one class."""
        return (self.values >= self._least_score) & (self.values == self.values.max(0))

    @property
    def label(self) -> str:
        """The class of the largest area."""
        areas = self.regions.sum((1, 2))
        return self.classes.names[areas.argmax()] if areas.any() else str(self.classes.negative)

    @property
    def probabilities(self) -> dict[str, float]:
        return dict(zip(self.classes.names, self.values.max((1, 2)).tolist(), strict=True))

    def to_json(self) -> Any:
        """In steps of 1/255."""
        levels = np.rint(self.values * 255).astype(np.uint8)
        return {"shape": levels.shape, "levels": base64.b64encode(zlib.compress(levels.tobytes())).decode()}

    @classmethod
    def from_json(cls, classes: Classes, stored: Any) -> Self:
        levels = np.frombuffer(zlib.decompress(base64.b64decode(stored["levels"])), np.uint8)
        return cls(classes, levels.reshape(stored["shape"]) / 255)

    def calibrated(self, calibration: Calibration) -> Self:
        values = calibration.scores(self.values.ravel()).reshape(self.values.shape)
        return replace(self, values=values, calibration=calibration)

    def moved(self, x: int, y: int) -> Self:
        return replace(self, values=np.pad(self.values, ((0, 0), (y, 0), (x, 0))))

    def draw(self, picture: np.ndarray, scale: float, colour: Colour) -> None:
        for region in self.regions:
            outlines, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.polylines(picture, [np.rint(outline * scale).astype(np.int32) for outline in outlines], True, colour, 2)


def _log_odds(speaking_for: float, against: float) -> float:
    return math.log(max(speaking_for, 1e-300)) - math.log(max(against, 1e-300))


def draw_box(picture: np.ndarray, box: Sequence[float], scale: float, colour: Colour) -> None:
    x0, y0, x1, y1 = (round(corner * scale) for corner in box)
    cv2.rectangle(picture, (x0, y0), (x1, y1), colour, 2)
