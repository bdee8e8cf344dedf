"""How close pictures are to the training images, and to each other. All take uint8 (n, channels, side, side)."""

from dataclasses import dataclass

import numpy as np
import torch
from skimage.metrics import structural_similarity
from torch import Tensor

COPY_PSNR = 35.0
COPY_SSIM = 0.95
COLLAPSE_DIVERSITY = 1 / 3
_HIGHEST_PSNR = 100.0


@dataclass(frozen=True)
class NearestImages:
    """Each picture against its nearest training image."""

    nearest: np.ndarray
    psnr: np.ndarray
    ssim: np.ndarray

    @property
    def is_copy(self) -> np.ndarray:
        return (self.psnr >= COPY_PSNR) | (self.ssim >= COPY_SSIM)


def nearest_images(pictures: Tensor, training: Tensor) -> NearestImages:
    """The nearest image is the one with the least squared error."""
    nearest = _distances(pictures, training).argmin(1)
    pairs = pictures.numpy(), training[nearest].numpy()
    errors = np.square(pairs[0].astype(np.float64) - pairs[1]).mean((1, 2, 3))
    psnr = np.minimum(10 * np.log10(255**2 / np.maximum(errors, 1e-12)), _HIGHEST_PSNR)
    ssim = [structural_similarity(one, other, channel_axis=0) for one, other in zip(*pairs, strict=True)]
    return NearestImages(nearest.numpy(), psnr, np.array(ssim))


def diversity(pictures: Tensor, training: Tensor) -> float:
    """The median distance to the nearest fellow, over that among as many real images. Near 0 in a collapse."""
    count = min(len(pictures), len(training))
    if count < 2:
        return 0.0
    spreads = [
        float(_distances(some, some).fill_diagonal_(torch.inf).amin(1).median())
        for some in (pictures[:count], training[:count])
    ]
    return spreads[0] / max(spreads[1], 1.0)


def _distances(first: Tensor, second: Tensor) -> Tensor:
    return torch.cdist(first.flatten(1).float() - 128, second.flatten(1).float() - 128)
