"""The loop's parameters. Importing this needs no torch, so a wrong study file is refused at once."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, field_validator

from gbray.core.options import Options

FROZEN = "all"
"""The value of `freeze` that trains only a head, on a backbone's stored features."""
DINOV2_SMALL, DINOV2_BASE = "vit_small_patch14_reg4_dinov2.lvd142m", "vit_base_patch14_reg4_dinov2.lvd142m"
HEAD_COST = 0.1
"""Of training a head on one view, where training a small network on it is 1."""

_VIEWS_IN_ALL, _MOST_VIEWS = 800, 4


def count_views(images: int, fewest: int) -> int:
    """The more images, the less each needs varying, and the more room its features take."""
    return min(max(round(_VIEWS_IN_ALL / images), fewest), _MOST_VIEWS)


def with_head_defaults(given: Any, defaults: Mapping[str, Any]) -> Any:
    """A head on a frozen backbone has other defaults than a whole network."""
    return {**defaults, **given} if isinstance(given, Mapping) and given.get("freeze") == FROZEN else given


class RegionParams(Options):
    """Of a task that grades a region of interest. The study reads them, and no stage does."""

    region: str | dict[str, Any] | None = None
    """A segmenter or detector that finds the region. `auto`, or a segmenter's parameters, trains one in each split."""
    region_classes: tuple[str, ...] = ()
    """Those of that model which make up the region."""

    @field_validator("region_classes", mode="before")
    @classmethod
    def _accept_one_class(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given


class LoopParams(Options):
    epochs: int = Field(30, ge=1, le=100_000)
    patience: int | None = Field(None, ge=1)
    """End a stage after this many epochs without a better validation score."""
    batch_size: int = Field(16, ge=1)
    optimizer: Literal["adamw", "adam", "sgd", "rmsprop"] = "adamw"
    lr: float = Field(1e-3, gt=0)
    momentum: float = Field(0.9, gt=0, lt=1)
    """Adam's first beta, or the momentum of SGD and RMSprop."""
    weight_decay: float = Field(0.05, ge=0)
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    warmup_epochs: float = Field(1, ge=0)
    keep: Literal["best", "last"] = "best"
    """The epoch whose weights are kept: the best on validation, or the last. `patience` keeps the best."""
    average_weights: bool = True
    precision: Literal["auto", "bfloat16", "float32"] = "auto"

    def optimizer_in_words(self) -> str:
        return f"{self.optimizer} at a learning rate of {self.lr:.3g} ({self.schedule}) in batches of {self.batch_size}"


class Augment(Options):
    """The largest random change of each kind. Zero turns one off."""

    flip: float = Field(0.5, ge=0, le=1)
    """The chance of a left-right mirror."""
    scale: float = Field(0.3, ge=0, lt=1)
    stretch: float = Field(0, ge=0, le=1)
    translate: float = Field(0.1, ge=0, le=0.5)
    rotate: float = Field(0, ge=0, le=180)
    """Degrees."""
    brightness: float = Field(0.3, ge=0, lt=1)
    gamma: float = Field(0, ge=0, le=3)
    """Grey levels are raised to a power between 1 / (1 + gamma) and 1 + gamma, as scanners' contrast settings do."""
    saturation: float = Field(0, ge=0, le=1)
    hue: float = Field(0, ge=0, le=0.5)
