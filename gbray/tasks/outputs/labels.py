"""One label for the whole image."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from gbray.data.dataset import Sample
from gbray.evaluation.calibration import Calibration
from gbray.tasks.classes import Classes
from gbray.tasks.outputs.base import Output, doubt
from gbray.tasks.outputs.regions import NO_REGION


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
    def uncertainty(self) -> float:
        """The positive class's nearness to the threshold, or that of the two likeliest classes to each other."""
        by_name, positive, threshold = self.probabilities, self.classes.positive, self.calibration.threshold
        doubts = []
        if threshold is not None:
            doubts.append(float(doubt(np.array(by_name.pop(positive)), threshold)))
        if self.label in by_name and len(by_name) > 1:
            second, first = sorted(by_name.values())[-2:]
            doubts.append(1 - (first - second))
        return max(doubts, default=0.0)

    @property
    def label_to_explain(self) -> str:
        return self.label

    def calibrated(self, calibration: Calibration) -> Self:
        (values,) = calibration.probabilities(self.values[None], self.classes.positive_index)
        return replace(self, values=values, calibration=calibration)

    @classmethod
    def of_clip(cls, frames: Sequence[Self]) -> tuple[Self, int]:
        graded = [frame for frame in frames if frame.probabilities]
        whole = cls.mean(graded or frames)
        return whole, int(np.argmax([frame.probabilities.get(whole.label, -1) for frame in frames]))


class Ungraded(Labels):
    """The answer where a model finds no region of interest to grade. It is ranked as if all classes were alike."""

    @classmethod
    def among(cls, classes: Classes) -> Self:
        return cls(classes, np.full(len(classes.names), 1 / len(classes.names)))

    @property
    def label(self) -> str:
        return NO_REGION

    @property
    def probabilities(self) -> dict[str, float]:
        return {}

    @property
    def uncertainty(self) -> float:
        return 1.0

    def mistake_in_words(self, sample: Sample) -> str:
        return f"is '{sample.label}', and got no grade, as no region of interest was found."

    def calibrated(self, calibration: Calibration) -> Self:
        return self
