"""The views of a picture whose features are stored: itself, and then random ones.

Each follows from its number and the sample's content alone, so training can place boxes and masks without its pixels.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from gbray.core.hashing import hash_values
from gbray.data.dataset import Sample
from gbray.training.augment import random_views, recolour, warp
from gbray.training.device import best_device, stack_images
from gbray.training.params import Augment


class StoredViews:
    """What every head's objective does: an epoch goes through each stored view of each training image."""

    def __init__(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        self.features = [features for sample in train for features in sample.view_features]
        self.val_features = [sample.view_features[0] for sample in val]
        self.device, self.size = best_device(), len(self.features)
        self.cells, _, channels = self.features[0].shape
        self.feature_map = {"channels": channels, "cells": self.cells}

    def draw(self, indices: Tensor, generator: torch.Generator, epoch: int) -> tuple[Tensor, Tensor]:
        """The targets are the views' numbers."""
        return stack_features([self.features[index] for index in indices.tolist()], self.device), indices

    def val_batches(self, size: int) -> Iterator[Tensor]:
        starts = range(0, len(self.val_features), size)
        return (stack_features(self.val_features[start : start + size], self.device) for start in starts)


def geometries(sample: Sample, augment: Augment) -> Tensor:
    """(views, 2, 3), of its stored views."""
    return torch.cat([geometry(sample.digest, number, augment) for number in range(len(sample.view_features))])


def geometry(digest: str, number: int, augment: Augment) -> Tensor:
    """(1, 2, 3), as `random_views` gives."""
    return random_views(1, augment, _generator(digest, number, "geometry")) if number else torch.eye(2, 3)[None]


def draw_view(picture: np.ndarray, digest: str, number: int, augment: Augment) -> Tensor:
    """(1, 3, side, side) values of 0 to 255."""
    image = stack_images([picture], torch.device("cpu")).float()
    if number:
        image = warp(image, geometry(digest, number, augment), len(picture))
        image = recolour(image, augment, _generator(digest, number, "colour"))
    return image.expand(-1, 3, -1, -1)


def stack_features(features: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """(n, channels, cells, cells), as a head takes them."""
    return torch.from_numpy(np.stack(features)).to(device).permute(0, 3, 1, 2)


def _generator(digest: str, number: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(int(hash_values(digest, number, purpose)[:8], 16))
