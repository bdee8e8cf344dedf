"""The views of a picture whose features are stored: itself, its mirror image, and then random ones.

Each follows from its number and the sample's content alone, so training can place boxes and masks without its pixels.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from gbray.core.hashing import hash_values
from gbray.training.augment import random_views, recolour, warp
from gbray.training.device import stack_images
from gbray.training.params import Augment


def geometry(digest: str, number: int, augment: Augment) -> Tensor:
    """(1, 2, 3), as `random_views` gives."""
    if number < _plain_count(augment):
        return torch.tensor([[[-1.0 if number else 1.0, 0, 0], [0, 1, 0]]])
    return random_views(1, augment, _generator(digest, number, "geometry"))


def draw_view(picture: np.ndarray, digest: str, number: int, augment: Augment) -> Tensor:
    """(1, 3, side, side) values of 0 to 255."""
    image = stack_images([picture], torch.device("cpu")).float()
    if number >= _plain_count(augment):
        image = warp(image, geometry(digest, number, augment), len(picture))
        image = recolour(image, augment, _generator(digest, number, "colour"))
    elif number:
        image = image.flip(3)
    return image.expand(-1, 3, -1, -1)


def stack_features(features: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """(n, channels, cells, cells), as a head takes them."""
    return torch.from_numpy(np.stack(features)).to(device).permute(0, 3, 1, 2)


def feature_batches(features: Sequence[np.ndarray], size: int, device: torch.device) -> Iterator[Tensor]:
    return (stack_features(features[start : start + size], device) for start in range(0, len(features), size))


def _plain_count(augment: Augment) -> int:
    return 2 if augment.flip else 1


def _generator(digest: str, number: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(int(hash_values(digest, number, purpose)[:8], 16))
