"""One curriculum stage, as the training loop sees it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gbray.data.pixels.images import as_grey
from gbray.detect.network import detection_loss, find_boxes
from gbray.detect.params import StepParams
from gbray.detect.views import Frame
from gbray.evaluation import plain
from gbray.evaluation.detection import match, ranking_metrics
from gbray.training.augment import random_views, recolour, uniform, warp
from gbray.training.device import as_input
from gbray.training.placement import Placement
from gbray.training.stack import ImageStack

_LEAST_VISIBLE_SHARE = 0.2
_LEAST_BOX_PIXELS = 2


@dataclass(frozen=True)
class ScaledFrames:
    """Frames, scaled once."""

    images: ImageStack
    boxes: list[np.ndarray]
    """For each image, rows of x0, y0, x1, y1 in input pixels and class number."""

    @classmethod
    def of(cls, frames: Callable[[], Iterable[Frame]], params: StepParams, device: torch.device) -> "ScaledFrames":
        """`frames` gives the same ones each time. They are never all in memory."""
        side, boxes = params.image_size, []
        if params.resize == "native":
            side = max(Placement.of(frame.pixels, side, params.resize).side for frame in frames())

        def draw(frame: Frame) -> np.ndarray:
            placement = Placement.of(frame.pixels, side, params.resize)
            boxes.append(placement.to_input(frame.boxes))
            return placement.draw(as_grey(frame.pixels) if params.colour is False else frame.pixels)

        return cls(ImageStack(map(draw, frames()), device), boxes)


class DetectObjective:
    def __init__(self, train: ScaledFrames, val: ScaledFrames | None, params: StepParams) -> None:
        self.images, self.val, self.params = train.images, val, params
        self.device, self.size, self.side = train.images.device, len(train.images), train.images.side
        self.targets = as_targets(train.boxes, self.side)

    def draw(self, indices: Tensor, generator: torch.Generator, epoch: int) -> tuple[Tensor, Tensor]:
        augment = self.params.augment
        views = random_views(len(indices), augment, generator)
        if torch.rand((), generator=generator) < augment.mosaic and epoch < self.params.epochs - augment.close_mosaic:
            images, targets = self._mosaics(indices, generator)
            # The canvas is twice as wide, and its seam may fall anywhere in the picture.
            views[:, :, :2] *= 2
            views[:, :, 2] += uniform(generator, len(indices), 2) * 0.8
        else:
            images, targets = self.images[indices], self.targets[indices]
        images = recolour(warp(images, views, self.side), augment, generator)
        return as_input(images), follow(targets, views, self.side)

    def loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        # Ultralytics sums its loss over a batch, and its learning rates for SGD expect that scale.
        return {"loss": detection_loss(network, inputs, targets) * self.params.batch_size}

    def validate(self, network: nn.Module) -> dict[str, float]:
        if self.val is None:
            return {}
        return validate_boxes(
            network, map(as_input, self.val.images.batches(2 * self.params.batch_size)), self.val.boxes
        )

    def _mosaics(self, indices: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        count, side = len(indices), self.side
        tiles = torch.cat([indices[:, None], torch.randint(self.size, (count, 3), generator=generator)], 1)
        images = self.images[tiles.flatten()].view(count, 2, 2, -1, side, side).permute(0, 3, 1, 4, 2, 5)
        targets = self.targets[tiles]
        corners = torch.tensor([[-1, -1], [1, -1], [-1, 1], [1, 1]]).repeat(1, 2)
        targets[..., :4] = (targets[..., :4] + corners[:, None]) / 2
        return images.reshape(count, -1, 2 * side, 2 * side), targets.flatten(1, 2)


def as_targets(boxes: Sequence[np.ndarray], side: int) -> Tensor:
    """(n, most boxes, 5) with corners of -1 to 1, and class -1 in unused rows."""
    targets = torch.full((len(boxes), max(map(len, boxes)), 5), -1.0)
    for row, own in zip(targets, boxes, strict=True):
        row[: len(own)] = torch.from_numpy(own)
    targets[..., :4] = targets[..., :4] * 2 / side - 1
    return targets


def follow(targets: Tensor, views: Tensor, side: int) -> Tensor:
    """Boxes as the views show them, in shares of the side. One that is mostly out of sight gets class -1."""
    centre = (targets[..., :2] + targets[..., 2:4]) / 2 @ views[:, :, :2].mT + views[:, None, :, 2]
    # Lesions are round, so a turned box is that of the ellipse inside it.
    reach = (((targets[..., 2:4] - targets[..., :2]) / 2).square() @ views[:, :, :2].square().mT).sqrt()
    boxes = (torch.cat([centre - reach, centre + reach], 2).clamp(-1, 1) + 1) / 2
    sides = boxes[..., 2:] - boxes[..., :2]
    visible = sides.prod(2) >= _LEAST_VISIBLE_SHARE * reach.prod(2)
    visible &= sides.amin(2) * side >= _LEAST_BOX_PIXELS
    return torch.cat([boxes, torch.where(visible, targets[..., 4], -1)[..., None]], 2)


def validate_boxes(network: Any, batches: Iterable[Tensor], truth: Sequence[np.ndarray]) -> dict[str, float]:
    found = [boxes.cpu().numpy() for inputs in batches for boxes in find_boxes(network, inputs)]
    scores = plain(ranking_metrics(match(found, truth, network.nc), np.ones((1, len(found)))))
    # On a few dozen images mAP50 alone jumps about too much to choose an epoch by.
    return scores | {"fitness": scores["map50"] + scores["map50_95"]}
