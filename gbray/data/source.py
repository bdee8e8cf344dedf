"""The `data` block of a study, and the entries that manifests and folders are read into."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
from pydantic import Field, ValidationError, field_validator, model_validator

from gbray.core.errors import InputError
from gbray.core.options import Options
from gbray.data.dataset import Box, Problem
from gbray.data.limits import MAX_FRAMES
from gbray.data.pixels.crop import Crop
from gbray.data.pixels.depth import Levels, Scale
from gbray.data.pixels.masks import parse_mask_value

NONE = "none"
LESION, NO_LESION = "lesion", "no lesion"
"""The labels of data that names no class for what is marked, or for an image with nothing marked."""
SIDES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SIDES |= dict.fromkeys(("val", "valid", "validation"), "val")


def side_named(cell: str) -> str:
    """The side of the split that a table's cell names. A blank cell names none."""
    if cell and cell.casefold() not in SIDES:
        raise InputError("the split is not train, val or test; correct it, or set data.columns.split=none")
    return SIDES.get(cell.casefold(), "")


class Columns(Options):
    """The manifest's header for each of gbray's columns, where it differs. `none` ignores a column."""

    image: str = "image"
    label: str = "label"
    patient: str = "patient"
    mask: str = "mask"
    mask_class: str = "mask_class"
    x0: str = "x0"
    y0: str = "y0"
    x1: str = "x1"
    y1: str = "y1"
    split: str = "split"
    site: str = "site"
    frame: str = "frame"
    spacing: str = "spacing"
    bag: str = "bag"
    """Of a table of bags."""


class Source(Options):
    path: str = Field(min_length=1)
    root: str = "."
    """The folder that the manifest's paths start from, relative to the manifest."""
    columns: Columns = Columns()
    patient: str | None = None
    """`none` when there are no ids, or a regular expression whose first group finds the id in an image's path."""
    mask_classes: dict[str, str] = Field(default_factory=dict)
    """The class of each value or colour in the masks. `none` is background."""
    mask_values: tuple[str, ...] = ()
    """The values or colours in the masks that are the region. All others are background."""
    mask_outlines: Literal["fill", "keep"] = "fill"
    """Whether a thin, closed line in a mask stands for what it encloses, or is itself the region."""
    mask_folder: str | None = None
    """The name of the folders whose masks are used, where there are several sets."""
    classes_from: Literal["folders", "annotations"] = "folders"
    """What names the classes, where images in several folders have labelme, VOC or YOLO files beside them."""
    unannotated: Literal["error", "negative"] = "error"
    """What an image is that lacks its annotation file or its mask."""
    frames: int = Field(32, ge=1, le=MAX_FRAMES)
    """The most frames that a clip gives, evenly spaced."""
    crop: Crop | None = None
    """`auto` cuts each picture to its scanned area. Or four margins: left, top, right and bottom."""
    spacing_unit: Literal["mm", "cm", "um"] = "mm"
    """Of the manifest's `spacing` column."""
    pixel_scale: Scale | None = None
    """The values of black and white in deep images that declare none. By default it is found from the data."""
    needs_labels: ClassVar[bool] = True

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    @field_validator("mask_values", mode="before")
    @classmethod
    def _accept_one_value(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int) else given

    @field_validator("mask_classes", "mask_values")
    @classmethod
    def _check_mask_values(cls, values: Any) -> Any:
        for value in values:
            parse_mask_value(value)
        return values

    @model_validator(mode="after")
    def _check_masks_are_read_one_way(self) -> Self:
        if self.mask_classes and self.mask_values:
            raise ValueError("give either mask_classes or mask_values, not both.")
        return self

    @field_validator("pixel_scale", mode="wrap")
    @classmethod
    def _check_scale(cls, given: Any, validate: Callable[[Any], Scale | None]) -> Scale | None:
        advice = "give the value of black and then the larger one of white, such as [0, 4095]."
        try:
            scale = validate(given)
        except ValidationError:
            raise ValueError(advice) from None
        if isinstance(scale, Levels) and not 0 < scale.white - scale.black < math.inf:
            raise ValueError(advice)
        return scale

    @field_validator("patient")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None or pattern.lower() == NONE:
            return pattern and NONE
        try:
            groups = re.compile(pattern).groups
        except re.error:
            groups = 0
        if not groups:
            raise ValueError(
                "give 'none', or a regular expression with a group that finds the id in the image's path. "
                "To name a manifest's column, set data.columns.patient."
            )
        return pattern


class UnlabelledSource(Source):
    """Data of which any image may still lack its label or its mask. Such an image is listed with an empty label."""

    needs_labels: ClassVar[bool] = False


class PackedMask(Protocol):
    """A mask inside an annotation file. It is unpacked once its image's size is known to be within the limits."""

    def region(self, shape: tuple[int, int]) -> np.ndarray: ...


@dataclass(frozen=True)
class Entry:
    """An image, or one of its masks or boxes, before any file is opened."""

    image: str
    label: str
    """Empty where the masks decide it."""
    patient: str = ""
    folder: str = ""
    """A folder's name that stands for the patient, unless the file's tags name one."""
    masks: tuple[str, ...] = ()
    box: Box | None = None
    outlines: tuple[tuple[float, ...], ...] = ()
    """Polygons inside the box, as x, y, x, y and so on."""
    packed: PackedMask | None = None
    """Without a box, each of its parts is a lesion."""
    is_piece: bool = False
    """Whether it is a free drawing, which makes one lesion with those of its class that it overlaps."""
    may_overhang: bool = False
    """Whether the box lies around a turned box or a circle, and so may pass the image's edge."""
    in_shares: bool = False
    """Whether the box and outlines are in shares of the image's width and height."""
    size: tuple[int, int] | None = None
    """The width and height that the annotation was drawn on."""
    frame: int | None = None
    """Counted from 1."""
    split: str = ""
    site: str = ""
    spacing: float | None = None
    """A pixel's width in millimetres."""
    columns: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The heading and the cell of each of the manifest's other columns."""
    row: int | None = None
    maybe_other: bool = False
    """Whether only its content can tell if the file is an image."""
    maybe_mask: bool = False
    """Whether it is named after an image beside it."""
    names_region: bool = False
    """Whether its label is a manifest's `mask_class`."""


@dataclass(frozen=True)
class Listing:
    """What each format is read into."""

    root: str
    entries: list[Entry]
    problems: list[Problem]
    made: Mapping[str, bytes] = field(default_factory=dict)
    """Images and masks that are not files of their own, by their entries' names."""
    names_regions: bool = False
    """Whether an entry's label is the class of what it marks, and not a diagnosis of the whole image."""
    mask_classes: Mapping[str, str] = field(default_factory=dict)
    """The class of each value in the masks, where the layout itself says it."""
