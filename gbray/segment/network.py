"""The segmenter's networks: a decoder on any timm network, and a head on a frozen backbone's features."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gbray.core.errors import InputError
from gbray.tasks.trainer import Origin
from gbray.tasks.weights import Weights, prefixed
from gbray.training.frozen.backbone import BackboneSettings, load_backbone
from gbray.training.frozen.neck import WIDTH, Neck, block
from gbray.training.weights import make_timm

_DECODER_WIDTH = 32
_FINEST_STRIDE = 4
_FIRST_LOGIT = -2.0
"""Most pixels are background, which a short run should not have to learn."""


class EncoderDecoder(nn.Module):
    """Takes (n, 3, side, side) values of 0 to 1, and gives each class's logits at half that size."""

    def __init__(self, encoder: BackboneSettings, side: int, classes: int) -> None:
        super().__init__()
        network: Any = make_timm(encoder.name, 0, side)
        self.encoder, self.levels = network, list(encoder.levels)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(network.pretrained_cfg[statistic]).view(1, 3, 1, 1))
        channels = [network.feature_info[level]["num_chs"] for level in self.levels]
        self.narrow = nn.ModuleList(block(count, _DECODER_WIDTH, 1) for count in channels)
        self.blend = nn.ModuleList(block(_DECODER_WIDTH, _DECODER_WIDTH, 3) for _ in channels)
        self.logits = _doubling_logits(_DECODER_WIDTH, classes)
        # Its classifier would get no gradient, which data-parallel training refuses.
        network.prune_intermediate_layers(self.levels, prune_norm=True)

    def forward(self, images: Tensor) -> Tensor:
        inputs = (images - self.get_buffer("mean")) / self.get_buffer("std")
        levels = self.encoder.forward_intermediates(inputs, indices=self.levels, intermediates_only=True)
        merged = None
        for level, narrow, blend in zip(levels[::-1], self.narrow[::-1], self.blend[::-1], strict=True):
            own = narrow(level)
            merged = blend(own if merged is None else own + functional.interpolate(merged, own.shape[2:]))
        return self.logits(merged)


class MaskHead(nn.Module):
    """Takes (n, channels, cells, cells) features, and gives each class's logits at four times as many cells."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.neck = Neck(channels)
        self.enlarge = nn.Sequential(block(WIDTH, 4 * _DECODER_WIDTH, 1), nn.PixelShuffle(2))
        self.logits = _doubling_logits(_DECODER_WIDTH, classes)

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(self.enlarge(self.neck(features)))


def initial_encoder(origin: Origin) -> Weights:
    name = origin.model.removeprefix("timm/")
    settings, arrays = load_backbone(name, origin.weights)
    network = make_timm(name, 0, 224)
    if not hasattr(network, "prune_intermediate_layers"):
        raise InputError(f"params.model: timm gives no feature maps of {name}. Choose another network.")
    strides = [level["reduction"] for level in network.feature_info]
    if len(set(strides)) > 1:
        settings["levels"] = [level for level, stride in enumerate(strides) if stride >= _FINEST_STRIDE]
    return Weights({"encoder": settings}, prefixed(arrays, "encoder."))


def _doubling_logits(channels: int, classes: int) -> nn.Module:
    convolution = nn.Conv2d(channels, 4 * classes, 3, padding=1)
    nn.init.constant_(convolution.get_parameter("bias"), _FIRST_LOGIT)
    return nn.Sequential(convolution, nn.PixelShuffle(2))
