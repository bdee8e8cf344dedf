"""The segmenter's parameters."""

from typing import Any, Literal

from pydantic import Field, model_validator

from gbray.training.params import DINOV2_SMALL, Augment, LoopParams, with_head_defaults


class SegmentAugment(Augment):
    scale: float = Field(0.4, ge=0, lt=1)
    stretch: float = Field(0.15, ge=0, le=1)
    rotate: float = Field(12, ge=0, le=180)
    brightness: float = Field(0.4, ge=0, lt=1)
    gamma: float = Field(0.3, ge=0, le=3)
    saturation: float = Field(0.3, ge=0, le=1)


class FitParams(LoopParams):
    """What the segmenter's stage reads."""

    image_size: int = Field(224, ge=32, le=2048, multiple_of=32)
    augment: SegmentAugment = SegmentAugment()
    colour: bool | None = None
    """Whether the network sees colour. None follows the training images."""
    freeze: Literal["none", "all"] = "none"
    views: int | None = Field(None, ge=1, le=64)
    """Of each image, on a frozen backbone. None follows the number of training images."""
    epochs: int = Field(40, ge=1, le=100_000)
    lr: float = Field(2e-3, gt=0)


class SegmentParams(FitParams):
    model: str = "mobilenetv3_large_100"
    weights: str = "pretrained"
    init: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_head_defaults(cls, given: Any) -> Any:
        return with_head_defaults(given, {"model": DINOV2_SMALL, "epochs": 14, "lr": 6e-3, "keep": "last"})
