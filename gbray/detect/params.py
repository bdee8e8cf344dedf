"""The detector's parameters."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from gbray.core.errors import suggest
from gbray.core.options import Options
from gbray.training.params import DINOV2_SMALL, FROZEN, Augment, LoopParams, with_head_defaults

FULL = "full"


class DetectAugment(Augment):
    scale: float = Field(0.5, ge=0, lt=1)
    stretch: float = Field(0.15, ge=0, le=1)
    rotate: float = Field(12, ge=0, le=180)
    brightness: float = Field(0.4, ge=0, lt=1)
    gamma: float = Field(0.3, ge=0, le=3)
    saturation: float = Field(0.7, ge=0, le=1)
    mosaic: float = Field(0.5, ge=0, le=1)
    """The chance that a batch is made of four images a picture."""
    close_mosaic: int = Field(5, ge=0)
    """A stage's last epochs, which have no mosaic."""


class CurriculumStep(Options):
    """A curriculum stage. What it leaves out comes from the parameters around it."""

    view: str
    image_size: int | None = Field(None, ge=32, le=4096, multiple_of=32)
    epochs: int | None = Field(None, ge=1, le=100_000)
    lr: float | None = Field(None, gt=0)
    weight_decay: float | None = Field(None, ge=0)
    patience: int | None = Field(None, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_view(cls, given: Any) -> Any:
        return {"view": given} if isinstance(given, str) else given

    @field_validator("view")
    @classmethod
    def _check_view(cls, view: str) -> str:
        if view != FULL and not re.fullmatch(r"zoom[1-9]\d?(\.\d+)?", view):
            hint = suggest(view, ["zoom2", "zoom3", "zoom4", FULL])
            raise ValueError(f"'{view}' is neither 'full' nor 'zoom' with a factor of 1 or more. {hint}")
        return view


class FitParams(LoopParams):
    image_size: int = Field(224, ge=32, le=4096, multiple_of=32)
    resize: Literal["letterbox", "native"] = "letterbox"
    augment: DetectAugment = DetectAugment()
    colour: bool | None = None
    """Whether the network sees colour. None follows the training images."""
    freeze: Annotated[int, Field(ge=0)] | Literal["all"] = 2
    """How many of the network's first blocks keep their initial weights. Random ones never do, unless it is all."""
    views: int | None = Field(None, ge=1, le=64)
    """Of each image, on a frozen backbone. None follows the number of training images."""
    refine: bool = True
    """Average the boxes that agree. A whole network also predicts from the mirror image."""
    epochs: int = Field(70, ge=1, le=100_000)
    lr: float = Field(1.5e-3, gt=0)


class ZoomParams(Options):
    """What only zoom stages read."""

    jitter: float = Field(0, ge=0, le=1)
    """How far a crop may move off its lesion's centre. At 1, the lesion may touch the crop's edge."""
    replay: float = Field(0, ge=0, le=1)
    """The share of the training images that a zoom stage sees whole."""


class StepParams(FitParams, ZoomParams):
    """What one stage reads."""

    view: str


class DetectParams(FitParams, ZoomParams):
    model: str = "mobilenetv3_large_100"
    weights: str = "pretrained"
    init: str | None = None
    curriculum: tuple[CurriculumStep, ...] = Field((CurriculumStep(view=FULL),), min_length=1)
    zoom_scale: float = Field(0.75, gt=0, le=1)
    """A zoom stage's input, as a share of `image_size`, unless it sets its own."""

    @model_validator(mode="before")
    @classmethod
    def _take_head_defaults(cls, given: Any) -> Any:
        return with_head_defaults(given, {"model": DINOV2_SMALL, "epochs": 8, "lr": 6e-3, "keep": "last"})

    @model_validator(mode="after")
    def _check_resize(self) -> Self:
        if self.freeze == FROZEN and self.resize == "native":
            raise ValueError("a frozen backbone takes pictures of one size, so resize must be letterbox.")
        return self
