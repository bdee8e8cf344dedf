"""The parameters of multiple-instance learning."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from gbray.core.errors import InputError, suggest
from gbray.core.options import Options
from gbray.training.params import RegionParams

PAPER = "paper"
TABLE = "table"
PIXELS = "pixels"
_FRAME_SIZE = 160

Bag = Literal["image", "clip", "patient"]
Value = Annotated[int | float | str, Field(union_mode="left_to_right")]


class Instances(Options):
    """How an image becomes a bag of instances."""

    features: str = "mobilenetv3_large_100"
    """`paper` for its 707, or a timm name for that network's embeddings."""
    patch_size: int = Field(64, ge=16, le=512, multiple_of=8)
    overlap: float = Field(0.5, ge=0, le=0.9)
    instance: Literal["patch", "frame"] = "patch"
    """A `frame` is the whole region of interest, scaled to `patch_size`."""


class MilParams(Instances, RegionParams):
    weights: str = "pretrained"
    variance: float | None = Field(0.95, gt=0, le=1)
    """The share that PCA keeps. None only scales."""
    groups: Literal["weighted", "equal"] = "weighted"
    """Of the paper's features: whether each group counts by how well it alone tells the classes apart."""
    bag: Bag = "image"
    method: str = "mean-logistic"
    kernel: Literal["linear", "rbf"] | None = None
    grid: dict[str, Annotated[list[Value], Field(min_length=1)]] = Field(default_factory=dict)
    """Values to try for the method's own parameters, in place of its default ones."""
    inner_folds: int = Field(3, ge=2, le=100)

    @model_validator(mode="before")
    @classmethod
    def _take_frame_defaults(cls, given: Any) -> Any:
        """A clip is a bag of frames, which need more pixels than a patch."""
        if isinstance(given, dict) and given.get("instance", "frame" if given.get("bag") == "clip" else "") == "frame":
            return {"instance": "frame", "patch_size": _FRAME_SIZE} | given
        return given

    @field_validator("grid", mode="before")
    @classmethod
    def _accept_single_values(cls, grid: Any) -> Any:
        if not isinstance(grid, dict):
            return grid
        return {name: values if isinstance(values, list | tuple) else [values] for name, values in grid.items()}

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        from gbray.mil.methods import METHODS, make_method

        if self.method not in METHODS:
            raise InputError(f"there is no method '{self.method}'. {suggest(self.method, METHODS)}")
        for name, values in (self.grid | ({"kernel": [self.kernel]} if self.kernel else {})).items():
            for value in values:
                make_method(self.method, **{name: value})
        return self
