"""Masks as a second thing for a head to learn."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gbray.data.pixels.images import resize
from gbray.training.augment import warp


def masks_in_views(masks: Sequence[np.ndarray | None], views: Tensor, side: int) -> Tensor:
    """(n, 1, side, side): how much of each cell a square mask of 0 to 255 covers, and -1 where there is no mask."""
    small = np.array([np.zeros((side, side)) if mask is None else resize(mask, side, side) for mask in masks])
    covered = warp(torch.from_numpy(small[:, None] / 255), views, side)
    return torch.where(torch.tensor([mask is None for mask in masks]).view(-1, 1, 1, 1), -1, covered)


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy plus Dice's loss, as a mean over the rows. Those without a mask count as zero."""
    logits, is_known, masks = logits.float().flatten(1), masks.flatten(1)[:, 0] >= 0, masks.flatten(1).clamp(min=0)
    entropy = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none").mean(1)
    shares = logits.sigmoid()
    dice = (2 * (shares * masks).sum(1) + 1) / (shares.sum(1) + masks.sum(1) + 1)
    return ((entropy + 1 - dice) * is_known).mean()
