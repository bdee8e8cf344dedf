"""Boxes about lesions, with their outlines if the detector learned from masks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np

from gbray.data.dataset import Sample
from gbray.data.pixels.viewport import Viewport
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.detection import SAME_LESION_IOU, box_iou, fuse_boxes, merge_classes
from gbray.tasks.classes import Classes
from gbray.tasks.outputs.base import Output, Target, as_log_odds, doubt
from gbray.tasks.outputs.maps import maps_from_json, maps_to_json, mean_maps
from gbray.tasks.outputs.regions import Colour, Outline, Part, draw_outline, find_parts

_MOST_EXPLAINED = 10
_BELOW_THRESHOLD = "The model made no detection here. The map is of the place that came closest, and shows no finding."


@dataclass(frozen=True)
class Detection:
    box: list[float]
    label: str
    score: float
    outline: Outline | None = None


@dataclass(frozen=True, eq=False)
class Boxes(Output):
    """`values` holds the boxes at any score, best first, as rows of x0, y0, x1, y1, score and class number."""

    lesion_map: np.ndarray | None = None
    """A probability map of lesions of any class."""

    details = ("detections",)

    @cached_property
    def lesions(self) -> np.ndarray:
        """See `merge_classes`."""
        return merge_classes(self.values)

    @property
    def shown(self) -> np.ndarray:
        """The threshold decides whether there is a lesion, of whatever class."""
        return self.lesions[self.lesions[:, 4] >= self._threshold]

    @property
    def detections(self) -> list[Detection]:
        if not self.has_outlines:
            return self._boxed
        return [replace(found, outline=part.outline) for found, part in zip(self._boxed, self.parts, strict=True)]

    @cached_property
    def parts(self) -> list[Part]:
        """One in each box. Without outlines it fills the box."""
        if not self._boxed:
            return []
        likely = self.viewport.paste(np.ones((1, 1)) if self.lesion_map is None else self.lesion_map[0])
        return [_part_in(found, likely) for found in self._boxed]

    @property
    def has_outlines(self) -> bool:
        return self.lesion_map is not None

    @property
    def label(self) -> str:
        return self._boxed[0].label if self._boxed else str(self.classes.negative)

    @property
    def probabilities(self) -> dict[str, float]:
        scores, kinds = self.values[:, 4], self.values[:, 5]
        return {name: float(scores[kinds == kind].max(initial=0)) for kind, name in enumerate(self.classes.names)}

    @property
    def uncertainty(self) -> float:
        """The greatest doubt about any lesion: whether it is there, or which class it has."""
        of_presence = doubt(self.lesions[:, 4], self._threshold)
        own_share = self.shown[:, 6] / self.shown[:, 4].clip(1e-12)
        of_class = doubt(own_share.clip(min=0.5))
        return float(np.concatenate([of_presence, of_class]).max(initial=0))

    @property
    def called(self) -> set[str]:
        return {self.label, *(detection.label for detection in self._boxed)}

    def mistake_in_words(self, sample: Sample) -> str:
        sentence, scores = super().mistake_in_words(sample), self.probabilities
        if self._boxed and scores[self.label] < max(scores.values()):
            sentence += " The call is that of the likeliest lesion, and the higher score belongs to another."
        return sentence

    def targets(self, label: str | None) -> list[Target]:
        shown, below = self._boxed[:_MOST_EXPLAINED], self.as_detections(self.values)
        remarks = () if shown else (_BELOW_THRESHOLD,)
        targets = []
        for found in shown or ([one for one in below if one.label == label] or below)[:1]:
            if label and label != found.label:
                targets.append(Target(label, self.log_odds(label, found.box), found.box, remarks))
            else:
                targets.append(Target(found.label, as_log_odds(found.score, 1 - found.score), found.box, remarks))
        return targets

    def log_odds(self, label: str, box: Sequence[float] | None = None) -> float:
        rows = self.values[self.values[:, 5] == self.classes.names.index(label)]
        if box is not None:
            rows = rows[box_iou(rows, np.array([box]))[:, 0] > SAME_LESION_IOU]
        score = rows[:, 4].max(initial=0)
        return as_log_odds(score, 1 - score)

    def as_detections(self, rows: np.ndarray) -> list[Detection]:
        boxes = self.viewport.to_source(rows[:, :4]).round(2).tolist()
        return [
            Detection(box, self.classes.names[int(kind)], score)
            for box, (score, kind) in zip(boxes, rows[:, 4:].tolist(), strict=True)
        ]

    def to_json(self) -> Any:
        lesion_map = None if self.lesion_map is None else maps_to_json(self.lesion_map)
        return {"boxes": self.values.tolist(), "size": self.viewport.size, "map": lesion_map}

    @classmethod
    def from_json(cls, classes: Classes, stored: Any) -> Self:
        viewport, lesion_map = Viewport.whole(stored["size"][::-1]), stored["map"] and maps_from_json(stored["map"])
        return cls(classes, np.reshape(stored["boxes"], (-1, 6)), viewport=viewport, lesion_map=lesion_map)

    def calibrated(self, calibration: Calibration) -> Self:
        values = self.values.copy()
        values[:, 4] = calibration.scores(values[:, 4])
        return replace(self, values=values, calibration=calibration)

    @classmethod
    def mean(cls, outputs: Sequence[Self], shares: Sequence[float] | None = None) -> Self:
        if len(outputs) == 1:
            return outputs[0]
        values = fuse_boxes([output.values for output in outputs], shares)
        pairs = zip(outputs, shares or [1] * len(outputs), strict=True)
        outlining = [(output.lesion_map, share) for output, share in pairs if output.lesion_map is not None]
        lesion_map = mean_maps(*zip(*outlining, strict=True)) if outlining else None
        return replace(outputs[0], values=values, lesion_map=lesion_map)

    def draw(self, picture: np.ndarray, scale: float, colour: Colour) -> None:
        for detection in self.detections:
            draw_box(picture, detection.box, scale, colour)
            if detection.outline:
                draw_outline(picture, detection.outline, scale, colour)

    @cached_property
    def _boxed(self) -> list[Detection]:
        return self.as_detections(self.shown[:, [0, 1, 2, 3, 6, 5]])

    @property
    def _threshold(self) -> float:
        return 0.5 if self.calibration.threshold is None else self.calibration.threshold

    @property
    def _strength(self) -> float:
        return self.lesions[:, 4].max(initial=0)


def _part_in(found: Detection, likely: np.ndarray) -> Part:
    """The box says that a lesion is here, so a faint map counts from half of its own peak."""
    height, width = likely.shape
    left, top = min(int(found.box[0]), width - 1), min(int(found.box[1]), height - 1)
    inside = likely[top : max(math.ceil(found.box[3]), top + 1), left : max(math.ceil(found.box[2]), left + 1)]
    largest, *_ = find_parts(found.label, inside >= inside.max() / 2, inside, left, top)
    return replace(largest, score=found.score)


def draw_box(picture: np.ndarray, box: Sequence[float], scale: float, colour: Colour) -> None:
    x0, y0, x1, y1 = (round(corner * scale) for corner in box)
    cv2.rectangle(picture, (x0, y0), (x1, y1), colour, 2)
