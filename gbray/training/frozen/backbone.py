"""Any timm ViT or CNN as a frozen source of feature maps."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from gbray.core.errors import InputError
from gbray.core.options import Options
from gbray.training.device import as_input, best_device, computes_in_bfloat16, place
from gbray.training.linear import speed_up_linear
from gbray.training.weights import check_timm_name, load_matching, make_timm, whole_timm_weights

_VIT_LEVELS, _CNN_LEVELS, _CNN_STRIDE = 4, 3, 16
# Normalised features have a spread of 1, so a byte holds them with an error of about 4% of that.
_STEPS_A_UNIT = 8
_MOST_CELLS_UNFUSED = 32
_PIXELS_A_BATCH = 8 * 224**2


class BackboneSettings(Options):
    name: str = Field(pattern=r"^[\w.-]+$")
    levels: tuple[int, ...]
    """The blocks or stages whose outputs are stacked."""
    stride: int = Field(ge=1)
    """The pixels to a cell of the feature map."""


def load_backbone(name: str, weights: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its settings, and its arrays. Matrices are kept in half precision, which halves the model's size."""
    check_timm_name(name)
    network, arrays = whole_timm_weights(name, weights)
    if not hasattr(network, "forward_intermediates"):
        raise InputError(f"params.model: timm gives no feature maps of {name}, so it cannot be frozen.")
    strides = [level["reduction"] for level in network.feature_info]
    if len(set(strides)) == 1:
        levels = sorted({math.ceil(len(strides) * part / _VIT_LEVELS) - 1 for part in range(1, _VIT_LEVELS + 1)})
        settings = BackboneSettings(name=name, levels=tuple(levels), stride=strides[0])
    else:
        settings = BackboneSettings(name=name, levels=tuple(range(len(strides)))[-_CNN_LEVELS:], stride=_CNN_STRIDE)
    halved = {key: array.astype(np.float16) if array.ndim > 1 else array for key, array in arrays.items()}
    return settings.model_dump(mode="json"), halved


class Backbone:
    def __init__(
        self, settings: BackboneSettings, arrays: Mapping[str, np.ndarray], image_size: int, exact: bool = False
    ) -> None:
        """If `exact`, it computes in float32 even where bfloat16 is quicker."""
        self.levels, self.device = list(settings.levels), best_device()
        # A detector's head halves the number of cells.
        self.cells = 2 * max(1, round(image_size / settings.stride / 2))
        self.side = self.cells * settings.stride
        self.network = make_timm(settings.name, 0, self.side).eval().requires_grad_(False)
        load_matching(self.network, arrays)
        self.dtype = torch.bfloat16 if computes_in_bfloat16(self.device) and not exact else torch.float32
        place(self.network.to(self.dtype), self.device)
        if self.device.type == "cpu" and self.dtype == torch.bfloat16 and self.cells <= _MOST_CELLS_UNFUSED:
            # For so few tokens, plain products in bfloat16 take half the time of torch's fused attention.
            for module in (module for module in self.network.modules() if hasattr(module, "fused_attn")):
                module.fused_attn = False
        if self.device.type == "cpu" and self.dtype == torch.float32:
            speed_up_linear(self.network)
        config = self.network.pretrained_cfg
        self.mean, self.std = (torch.tensor(config[key], device=self.device).view(3, 1, 1) for key in ("mean", "std"))

    def __call__(self, pictures: Tensor) -> np.ndarray:
        """int8 (n, cells, cells, channels), from square (n, 1 or 3, side, side) values of 0 to 255."""
        batches = pictures.to(self.device).split(max(1, _PIXELS_A_BATCH // self.side**2))
        return torch.cat([self.features(as_input(batch)) for batch in batches]).cpu().numpy()

    @torch.no_grad()
    def features(self, images: Tensor) -> Tensor:
        """The same from a network's input, on the device."""
        inputs = ((_resized(images, self.side) - self.mean) / self.std).to(self.dtype)
        maps = self.network.forward_intermediates(inputs, indices=self.levels, norm=True, intermediates_only=True)
        levels = [_resized(level.float(), self.cells).permute(0, 2, 3, 1) for level in maps]
        stacked = torch.cat([functional.layer_norm(level, level.shape[-1:]) for level in levels], -1)
        return (stacked * _STEPS_A_UNIT).round_().clamp_(-127, 127).to(torch.int8)


def _resized(maps: Tensor, side: int) -> Tensor:
    return maps if maps.shape[-1] == side else functional.interpolate(maps, side, mode="bilinear", antialias=True)
