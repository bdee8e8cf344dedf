"""The views of a picture whose features are stored: itself, and then random ones.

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


def feature_batches(features: Sequence[np.ndarray], size: int, device: torch.device) -> Iterator[Tensor]:
    return (stack_features(features[start : start + size], device) for start in range(0, len(features), size))


def _generator(digest: str, number: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(int(hash_values(digest, number, purpose)[:8], 16))
