"""Learning masks: a segmenter's, and those that other networks learn beside their own task."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gbray.data.dataset import Sample
from gbray.data.pixels.images import as_grey, resize
from gbray.training.augment import random_views, recolour, warp
from gbray.training.device import as_input, best_device
from gbray.training.params import Augment
from gbray.training.placement import PIXELS_A_MAP_CELL, Placement
from gbray.training.stack import ImageStack


class MaskedImages:
    """Samples on a network's square, with a mask for each of the `labels`. None stands for all classes together."""

    def __init__(
        self, samples: Sequence[Sample], labels: Sequence[str | None], side: int, colour: bool, mode: str = "letterbox"
    ) -> None:
        device = best_device()
        self.images = ImageStack((placed_picture(one.pixels(), side, colour, mode) for one in samples), device)
        self._masks = [ImageStack((placed_mask(one, label, side, mode) for one in samples), device) for label in labels]

    def masks(self, indices: Tensor) -> Tensor:
        """(n, labels, side, side) values of 0 to 1."""
        return torch.cat([stack[indices] for stack in self._masks], 1) / 255


class MaskObjective:
    """Random views of images, against their masks. It has no validation."""

    def __init__(self, train: MaskedImages, augment: Augment) -> None:
        self.train, self.augment = train, augment
        self.device, self.size, self.side = train.images.device, len(train.images), train.images.side

    def draw(self, indices: Tensor, generator: torch.Generator, epoch: int) -> tuple[Tensor, Tensor]:
        views = random_views(len(indices), self.augment, generator)
        images = recolour(warp(self.train.images[indices], views, self.side), self.augment, generator)
        return as_input(images), warp(self.train.masks(indices), views, self.side // PIXELS_A_MAP_CELL)

    def loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"loss": mask_loss(network(inputs), targets)}

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {}


def placed_picture(pixels: np.ndarray, side: int, colour: bool, mode: str = "letterbox") -> np.ndarray:
    return Placement.of(pixels, side, mode).draw(pixels if colour else as_grey(pixels))


def placed_mask(sample: Sample, label: str | None, side: int, mode: str = "letterbox") -> np.ndarray:
    """Values of 0 to 255."""
    region = sample.mask_of(label)
    return Placement.of(region, side, mode).draw(region.view(np.uint8) * np.uint8(255))


def masks_in_views(masks: Sequence[np.ndarray | None], views: Tensor, side: int) -> Tensor:
    """(n, 1, side, side): how much of each cell a square mask of 0 to 255 covers, and -1 where there is no mask."""
    small = np.array([np.zeros((side, side)) if mask is None else resize(mask, side, side) for mask in masks])
    covered = warp(torch.from_numpy(small[:, None] / 255), views, side)
    return torch.where(torch.tensor([mask is None for mask in masks]).view(-1, 1, 1, 1), -1, covered)


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy plus Dice's loss, as a mean over the rows and classes. Those without a mask count as zero."""
    logits, masks = _at_size_of(logits, masks).flatten(2), masks.flatten(2)
    is_known, masks = masks[..., 0] >= 0, masks.clamp(min=0)
    entropy = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none").mean(2)
    shares = logits.sigmoid()
    dice = (2 * (shares * masks).sum(2) + 1) / (shares.sum(2) + masks.sum(2) + 1)
    return ((entropy + 1 - dice) * is_known).mean()


def validate_masks(batches: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
    """From logits and their masks. It is close to the report's `dice`, which is taken on the images' pixels."""
    each = []
    for logits, masks in batches:
        found, true = (_at_size_of(logits, masks) > 0).flatten(2), (masks >= 0.5).flatten(2)
        dice = 2 * (found & true).sum(2) / (found.sum(2) + true.sum(2))
        each.append(torch.where(true.any(2), dice, torch.nan))
    if not each:
        return {}
    mean = float(torch.cat(each).nanmean(0).nanmean().nan_to_num())
    return {"dice": mean, "fitness": mean}


def _at_size_of(logits: Tensor, masks: Tensor) -> Tensor:
    if logits.shape[2:] == masks.shape[2:]:
        return logits.float()
    return functional.interpolate(logits.float(), masks.shape[2:], mode="bilinear")
