"""The branch that gives a detector's boxes their outlines."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gbray.data.dataset import Sample
from gbray.detect.network import read_cells
from gbray.detect.params import StepParams
from gbray.training.frozen.neck import block
from gbray.training.loop import train
from gbray.training.masks import MaskedImages, MaskObjective, mask_loss
from gbray.training.monitor import Monitor
from gbray.training.params import LoopParams

MASK_CELLS_A_CELL = 2
_MASK_WIDTH = 16
_SHARE_OF_EPOCHS, _MOST_EPOCHS = 0.1, 20


def mask_branch(channels: int) -> nn.Module:
    """From the finest feature map that the head reads to the logits of any lesion."""
    return nn.Sequential(
        block(channels, _MASK_WIDTH * MASK_CELLS_A_CELL**2, 1),
        nn.PixelShuffle(MASK_CELLS_A_CELL),
        nn.Conv2d(_MASK_WIDTH, 1, 3, padding=1),
    )


def branch_for(network: Any) -> nn.Module:
    """Of a whole network with a YOLO head."""
    return mask_branch(network.model[-1].cv2[0][0].conv.in_channels)


def outline_epochs(epochs: int) -> int:
    return min(math.ceil(_SHARE_OF_EPOCHS * epochs), _MOST_EPOCHS)


def fit_branch(network: Any, samples: Sequence[Sample], params: StepParams, side: int, epochs: int) -> nn.Module:
    """On a trained network that stays as it is, so that its boxes are those of plain training."""
    images = MaskedImages(samples, [None], side, params.colour is not False, params.resize)
    loop = LoopParams(epochs=outline_epochs(epochs), batch_size=8, lr=2e-2, precision=params.precision)
    branch = branch_for(network)
    train(branch, _BranchObjective(network, images, params), loop, 0, Monitor())
    return branch


class _BranchObjective(MaskObjective):
    def __init__(self, detector: Any, images: MaskedImages, params: StepParams) -> None:
        super().__init__(images, params.augment)
        self.detector = detector

    def loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            _, features = read_cells(self.detector, inputs)
        return {"loss": mask_loss(network(features), targets)}
