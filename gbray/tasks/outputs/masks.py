"""The regions of each class."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gbray.data.dataset import Sample
from gbray.data.pixels.viewport import Viewport
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.segmentation import dice
from gbray.tasks.classes import Classes
from gbray.tasks.outputs.base import Output, doubt
from gbray.tasks.outputs.maps import maps_from_json, maps_to_json, mean_maps
from gbray.tasks.outputs.regions import Colour, Part, Region, draw_outline, find_parts, union

_LIKELY, _POSSIBLE = 0.5, 0.05


class Masks(Output):
    """`values` holds a probability map for each class. Classes may overlap, as a lesion lies within its organ."""

    details = ("regions",)

    @cached_property
    def parts(self) -> list[Part]:
        """The largest first. A pixel that is likely of some class, though of none alone, goes to the likeliest."""
        maps = np.array([self.viewport.paste(one) for one in self.values])
        regions = maps >= _LIKELY
        if len(maps) > 1:
            regions |= (maps.sum(0) >= _LIKELY) & (maps == maps.max(0))
        each = map(find_parts, self.classes.names, regions, maps)
        return sorted((part for own in each for part in own), key=lambda part: -part.pixels)

    @property
    def has_outlines(self) -> bool:
        return True

    @property
    def regions(self) -> list[Region]:
        return [part.measured(self.viewport) for part in self.parts]

    @property
    def label(self) -> str:
        """The class of the largest region."""
        return self.parts[0].label if self.parts else str(self.classes.negative)

    @property
    def probabilities(self) -> dict[str, float]:
        """Of each class, the score of its best region, or else that of its likeliest pixel."""
        return {
            name: max((part.score for part in self.parts if part.label == name), default=round(float(own.max()), 4))
            for name, own in zip(self.classes.names, self.values, strict=True)
        }

    @property
    def uncertainty(self) -> float:
        """The mean doubt about the pixels that may belong to a region. The plain background would drown it."""
        likeliest = self.values.max(0)
        possible = likeliest[likeliest >= _POSSIBLE]
        return float(doubt(possible, _LIKELY).mean()) if possible.size else 0.0

    @property
    def called(self) -> set[str]:
        return {self.label, *(part.label for part in self.parts)}

    def mistake_in_words(self, sample: Sample) -> str:
        faults = []
        for name in self.classes.names:
            mask = sample.mask_of(name)
            found = union((part for part in self.parts if part.label == name), mask.shape)
            if mask.any():
                faults.append(f"a Dice of {dice(mask, found):.2f} for '{name}'")
            elif found.any():
                faults.append(f"a false region of '{name}'")
        return f"has {' and '.join(faults)}."

    def to_json(self) -> Any:
        return maps_to_json(self.values) | {"size": self.viewport.size}

    @classmethod
    def from_json(cls, classes: Classes, stored: Any) -> Self:
        return cls(classes, maps_from_json(stored), viewport=Viewport.whole(stored["size"][::-1]))

    def calibrated(self, calibration: Calibration) -> Self:
        """A segmenter's scores stay as they are."""
        return self

    @classmethod
    def mean(cls, outputs: Sequence[Self], shares: Sequence[float] | None = None) -> Self:
        if len(outputs) == 1:
            return outputs[0]
        return replace(outputs[0], values=mean_maps([output.values for output in outputs], shares))

    def draw(self, picture: np.ndarray, scale: float, colour: Colour) -> None:
        for part in self.parts:
            draw_outline(picture, part.outline, scale, colour)

    @property
    def _strength(self) -> float:
        """A sweep shows a region best where that is largest."""
        return sum(part.pixels * part.score for part in self.parts) or float(self.values.max()) - 1
