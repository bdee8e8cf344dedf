"""The classifier's parameters."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from gbray.core.options import Options
from gbray.training.params import DINOV2_SMALL, FROZEN, Augment, LoopParams, RegionParams, with_head_defaults

PAPER_CNN = "paper-cnn"

Equalize = Literal["histogram", "clahe", "none"]


class ClassifyAugment(Augment):
    scale: float = Field(0.1, ge=0, lt=1)
    translate: float = Field(0.06, ge=0, le=0.5)
    rotate: float = Field(10, ge=0, le=180)
    brightness: float = Field(0.2, ge=0, lt=1)


class GanParams(Options):
    epochs: int = Field(100, ge=1, le=100_000)
    image_size: int = 64
    batch_size: int = Field(32, ge=2)
    optimizer: Literal["adam", "sgd"] = "adam"
    lr: float = Field(1e-3, gt=0)
    width: int = Field(32, ge=4, le=512)
    """The channels next to the image, which double with each halving of size."""

    @field_validator("image_size")
    @classmethod
    def _check_size(cls, size: int) -> int:
        if size not in (16, 32, 64, 128, 256):
            raise ValueError(f"choose 16, 32, 64, 128 or 256, not {size}.")
        return size


class GanStepParams(GanParams):
    """What the GAN's stage reads. Trials that agree on these share it."""

    crop: bool
    equalize: Equalize
    colour: bool = True


class FitParams(LoopParams):
    """What the classifier's stage reads."""

    crop: bool = True
    """Crop to the region of interest, where the data marks one."""
    equalize: Equalize = "histogram"
    colour: bool | None = None
    """Whether the network sees colour. None follows the training images."""
    freeze: Literal["none", "all"] = "none"
    views: int | None = Field(None, ge=1, le=64)
    """Of each image, on a frozen backbone. None follows the number of training images."""
    image_size: int = Field(128, ge=16, le=2048)
    head: Literal["pool", "flatten"] = "pool"
    class_weights: Literal["balanced", "none"] = "balanced"
    synthetic: float = Field(0, ge=0, le=20)
    """Synthetic training images for each real one."""
    augment: ClassifyAugment = ClassifyAugment()
    epochs: int = Field(8, ge=1, le=100_000)
    lr: float = Field(4e-4, gt=0)
    batch_size: int = Field(32, ge=1)


class ClassifyParams(FitParams, RegionParams):
    model: str = "convnext_atto"
    weights: str = "pretrained"
    init: str | None = None
    gan: GanParams = GanParams()

    @model_validator(mode="before")
    @classmethod
    def _take_head_defaults(cls, given: Any) -> Any:
        return with_head_defaults(given, {"model": DINOV2_SMALL, "epochs": 8, "lr": 3e-3, "keep": "last"})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.freeze == FROZEN and self.synthetic:
            raise ValueError("a frozen backbone's features are stored for real images alone, so synthetic must be 0.")
        if self.region is not None and not self.crop:
            raise ValueError("with crop off the classifier sees whole images, so it has no use for a region.")
        return self
