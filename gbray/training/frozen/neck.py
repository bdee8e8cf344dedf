"""The first layers of every head on a frozen backbone."""

import torch
from pydantic import Field
from torch import Tensor, nn

from gbray.core.options import Options

WIDTH = 64
# A few hundred images are soon learned by heart from so many channels.
_FEATURE_DROPOUT, _CHANNEL_DROPOUT = 0.6, 0.15


class FeatureMap(Options):
    channels: int = Field(ge=1, le=2**16)
    cells: int = Field(ge=2, le=1024)
    """Along each side."""


class Neck(nn.Module):
    """Narrows stored features to `WIDTH` channels, and lets each cell see its surroundings."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(
            nn.Dropout2d(_FEATURE_DROPOUT), block(channels, WIDTH, 1), nn.Dropout2d(_CHANNEL_DROPOUT)
        )
        self.near, self.far = block(WIDTH, WIDTH, 3), block(WIDTH, WIDTH, 3, dilation=2)

    def forward(self, features: Tensor) -> Tensor:
        kind = features.device.type
        cells = self.narrow(
            features.to(torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32)
        )
        cells = cells + self.near(cells)
        return cells + self.far(cells)


def block(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())
