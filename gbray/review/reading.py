"""A reading: what one reader says of one prediction."""

import unicodedata
from datetime import datetime
from typing import Annotated, Any, Self

import cv2
import numpy as np
from pydantic import AfterValidator, BaseModel, Field, StringConstraints, field_serializer, model_validator

from gbray.core.options import Options
from gbray.data.dataset import Box
from gbray.data.limits import MAX_FRAMES
from gbray.data.tables import folded

_MOST_MARKS, _MOST_CORNERS = 200, 20_000
_LONGEST_NAME = 100


class Shape(Options):
    """One of a reading's marks, in the source image's pixels."""

    label: str
    box: Box | None = None
    outline: list[tuple[float, float]] | None = Field(None, min_length=3, max_length=_MOST_CORNERS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.box is None) == (self.outline is None):
            raise ValueError("give either a box or an outline.")
        x0, y0, x1, y1 = self.bounds
        if min(x1 - x0, y1 - y0) < 1:
            raise ValueError("it must be at least a pixel wide and high. A box is [x0, y0, x1, y1], from the top left.")
        if self.outline and cv2.contourArea(cv2.convexHull(np.array(self.outline, np.float32))) < 1:
            raise ValueError("the outline is a straight line, which encloses nothing.")
        return self

    @property
    def bounds(self) -> Box:
        if self.box:
            return self.box
        xs, ys = zip(*self.outline or (), strict=True)
        return min(xs), min(ys), max(xs), max(ys)


def _plain_name(name: str) -> str:
    name = " ".join(name.split())
    if len(name) > _LONGEST_NAME or any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError(f"give a name of up to {_LONGEST_NAME} characters, without control characters.")
    return name


Marks = Annotated[list[Shape], Field(max_length=_MOST_MARKS)]
Reader = Annotated[str, AfterValidator(_plain_name)]
Sha256 = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern="^[0-9a-fA-F]{64}$")]
Frame = Annotated[int, Field(ge=0, lt=MAX_FRAMES)]


class Extent(Options):
    """Of an image or a clip."""

    width: int
    height: int
    frames: int


class Reading(BaseModel, frozen=True):
    time: datetime
    model: str
    version: int
    image_sha256: Sha256
    agree: bool
    prediction: str
    label: str
    note: str
    reader: Reader = ""
    frame: Frame | None = None
    """From 0. None for a still or a whole clip."""
    marks: Marks | None = None
    """None if the reader did not correct them, and empty if there should be none."""

    @field_serializer("marks")
    def _without_unused_keys(self, marks: list[Shape] | None) -> list[dict[str, Any]] | None:
        return None if marks is None else [mark.model_dump(mode="json", exclude_none=True) for mark in marks]

    @property
    def reader_key(self) -> str:
        """The same for names that differ only in case or spacing."""
        return folded(self.reader)

    @property
    def named_label(self) -> str:
        """The label that the reader gave or agreed with, if any."""
        return self.label or (self.prediction if self.agree else "")

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(include=set(Reading.model_fields)) | {"time": self.time.isoformat(timespec="seconds")}
