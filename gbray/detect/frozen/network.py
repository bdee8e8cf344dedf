"""Ultralytics' head on a backbone's feature map, with a branch that learns the lesions' masks."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gbray.detect import vendor
from gbray.detect.network import LOSS_GAINS, Head
from gbray.detect.outlines import mask_branch
from gbray.training.frozen.neck import WIDTH, Neck, block


class _Levels(nn.Module):
    """The feature map, and one of half its size for large lesions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.neck, self.coarse = Neck(channels), block(WIDTH, WIDTH, 3)

    def forward(self, features: Tensor) -> list[Tensor]:
        fine = self.neck(features)
        return [fine, self.coarse(functional.avg_pool2d(fine, 2))]


class FeatureDetector(vendor.DetectionModel):
    """Takes (n, channels, cells, cells) features of pictures that are `side` pixels wide."""

    def __init__(self, channels: int, cells: int, side: int, classes: int) -> None:
        nn.Module.__init__(self)
        head = Head(classes, ch=(WIDTH, WIDTH))
        head.stride = self.stride = torch.tensor([side / cells, 2 * side / cells])
        head.bias_init()
        self.model = nn.Sequential(_Levels(channels), head)
        self.masks = mask_branch(WIDTH)
        self.yaml, self.nc, self.args = {"nc": classes, "channels": 3}, classes, LOSS_GAINS

    def predict(self, features: Tensor, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        return self.model(features)
