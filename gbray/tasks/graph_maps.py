"""`Placement` and `mean_maps` in tensor operations, for a `Graph`.

A traced tensor has one size for all images. So a map fills the top left of a square, and is cut to its size last.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gbray.tasks.graph import Preparation, weighted_mean
from gbray.tasks.outputs.maps import LEVELS
from gbray.training.placement import PIXELS_A_MAP_CELL


class Placed(NamedTuple):
    """Where an image lies on a square picture. Both tensors hold x and y, in the picture's pixels."""

    side: int
    offset: Tensor
    scaled: Tensor

    @classmethod
    def of(cls, size: Tensor, preparation: Preparation) -> "Placed":
        side, scaled = preparation.image_size, size.double()
        if preparation.method == "letterbox":
            scaled = (scaled * side / scaled.max()).round()
        scaled = scaled.float().clamp(min=1)
        return cls(side, ((side - scaled) / 2).floor(), scaled)

    @property
    def map_size(self) -> Tensor:
        return (self.scaled / PIXELS_A_MAP_CELL).ceil()

    @property
    def map_side(self) -> int:
        return math.ceil(self.side / PIXELS_A_MAP_CELL)


def mean_on_image(maps: Sequence[Tensor], places: Sequence[Placed], shares: Sequence[float]) -> Tensor:
    """From each member's (n, cells, cells) maps of its picture to (n, height, width) maps of the image alone."""
    size = torch.stack([place.map_size for place in places]).amax(0)
    side = max(place.map_side for place in places)
    alike = []
    for own, place in zip(maps, places, strict=True):
        cells = own.shape[-1]
        cell = place.side / cells
        steps = place.scaled / place.map_size / cell
        unpadded = _resampled(own, torch.full_like(size, cells), place.offset / cell, steps, place.map_side)
        rounded = (unpadded * LEVELS).round() / LEVELS
        alike.append(_resampled(rounded, place.map_size, torch.zeros_like(size), place.map_size / size, side))
    width, height = (torch.arange(side, device=size.device) < size[:, None]).unbind()
    return weighted_mean(alike, shares)[:, height][:, :, width]


def _resampled(maps: Tensor, size: Tensor, start: Tensor, steps: Tensor, side: int) -> Tensor:
    """`side` bilinear samples each way, `steps` apart, from the edge `start` on. The maps end at `size`."""
    centres = start[:, None] + steps[:, None] * (torch.arange(side, device=maps.device) + 0.5) - 0.5
    centres = torch.minimum(centres.clamp(min=0), size[:, None] - 1)
    distances = (centres[..., None] - torch.arange(maps.shape[-1], device=maps.device)).abs()
    across, down = (1 - distances).clamp(min=0).unbind()
    return down @ maps @ across.T
