"""What an explanation is, and what can be asked of one. Importing this needs no torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import Field

from gbray.core.options import Options
from gbray.data.pixels.images import as_rgb
from gbray.data.pixels.viewport import Viewport, Window

RANDOM_DRAWS = 19
_MOST_RANDOM_RIVALS = 1
_LEAST_TELLING_DROP = 0.1
_EMPTY = "The map is empty: this method finds no area that speaks for '{label}'."
_NO_FALL = "Hiding the marked areas does not lower the score, so do not rely on the map."
_LIKE_RANDOM = "Hiding random areas can lower the score as much as hiding the marked ones, so do not rely on the map."
_SLIGHT = (
    "Hiding the marked areas lowers the score little more than hiding random ones, "
    "so the map does not show what the score rests on."
)


class ExplainOptions(Options):
    method: Literal["hybrid", "gradcam", "lime"] = Field("hybrid", description="How a network's map is made.")
    label: str | None = Field(None, description="The class to explain. By default the one that was predicted.")
    regions: int = Field(5, ge=1, le=20, description="How many to name.")
    alpha: float = Field(0.5, ge=0, le=1, description="The map's share of the overlay.")
    frame: int | None = Field(None, ge=0, description="Of a clip. By default the one that speaks most for the verdict.")


@dataclass(frozen=True)
class Region:
    box: list[float]
    weight: float
    """The log-odds that the region adds, or for Grad-CAM the map's mean in it."""


@dataclass(frozen=True)
class Faithfulness:
    score: float
    """The probability that is explained."""
    drop: float
    """How far it falls without the regions."""
    random_drop: float
    """The mean fall without random regions of the same area."""
    area: float
    """The regions' share of what the model sees."""
    better_than_random: bool
    matters: bool
    """Whether it is better than random, and by enough to say that the answer rests on the regions."""

    @classmethod
    def of(cls, log_odds: np.ndarray, area: float) -> "Faithfulness":
        """From the scores of the whole, of the whole without the regions, and then without each random draw."""
        whole, removed, *random = (1 + np.tanh(log_odds / 2)) / 2
        # Ranks of log-odds still differ where probabilities have saturated.
        rivals = np.count_nonzero(log_odds[2:] <= log_odds[1])
        is_better = log_odds[1] < log_odds[0] and rivals <= _MOST_RANDOM_RIVALS and removed < np.mean(random)
        matters = is_better and np.mean(random) - removed >= _LEAST_TELLING_DROP
        figures = whole, whole - removed, whole - np.mean(random), area
        score, drop, random_drop, area = (round(float(figure), 4) for figure in figures)
        return cls(score, drop, random_drop, area, bool(is_better), bool(matters))


@dataclass(frozen=True)
class Explanation:
    label: str
    method: str
    regions: list[Region]
    """The most important first."""
    faithfulness: Faithfulness | None
    """None where the map makes no claim of what the answer rests on."""
    strength: np.ndarray = field(repr=False, compare=False)
    """The map at the model's own resolution, from 0 to 1."""
    window: Window
    """Where that lies on the source image."""
    box: list[float] | None = None
    """The detection that is explained."""
    remarks: tuple[str, ...] = ()

    @property
    def empty(self) -> bool:
        return not self.strength.any()

    @property
    def notes(self) -> list[str]:
        if self.faithfulness is None:
            return list(self.remarks)
        if self.empty:
            return [*self.remarks, _EMPTY.format(label=self.label)]
        if self.faithfulness.matters:
            return list(self.remarks)
        if self.faithfulness.better_than_random:
            return [*self.remarks, _SLIGHT]
        return [*self.remarks, _LIKE_RANDOM if self.faithfulness.drop > 0 else _NO_FALL]

    def heat(self, shape: tuple[int, ...]) -> np.ndarray:
        """float32 of the source image's (height, width)."""
        x0, y0, x1, y1 = self.window
        heat = np.zeros(shape[:2], np.float32)
        heat[y0:y1, x0:x1] = cv2.resize(self.strength.astype(np.float32), (x1 - x0, y1 - y0))
        return heat

    def placed(self, viewport: Viewport) -> "Explanation":
        """In the pixels of the source that the image was cut from."""

        def place(box: Sequence[float]) -> list[float]:
            return viewport.to_source(np.array(box)).round(2).tolist()

        x0, y0, x1, y1 = map(round, place(self.window))
        regions = [replace(region, box=place(region.box)) for region in self.regions]
        window = x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)
        return replace(self, regions=regions, window=window, box=self.box and place(self.box))

    def to_dict(self) -> dict[str, Any]:
        said = {"label": self.label, "method": self.method} | ({"box": self.box} if self.box else {})
        faithfulness = self.faithfulness and asdict(self.faithfulness)
        found = {"regions": list(map(asdict, self.regions)), "faithfulness": faithfulness}
        return said | found | {"empty": self.empty, "notes": self.notes}


def normalised(values: np.ndarray) -> np.ndarray:
    """The positive part, with its peak at 1."""
    positive = np.nan_to_num(values, posinf=0).clip(0)
    return positive / (positive.max() or 1)


def overlay(pixels: np.ndarray, heat: np.ndarray, alpha: float) -> np.ndarray:
    """The gallstone paper's `alpha * map + (1 - alpha) * image`, with the map in colours that start at black."""
    coloured = cv2.applyColorMap(cv2.convertScaleAbs(heat, alpha=255), cv2.COLORMAP_INFERNO)
    coloured[heat == 0] = 0
    return cv2.addWeighted(cv2.cvtColor(coloured, cv2.COLOR_BGR2RGB), alpha, as_rgb(pixels), 1 - alpha, 0)
