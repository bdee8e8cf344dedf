"""1 x 1 convolutions as matrix products, which spares the CPU a reordering of the weights in every step."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def speed_up_pointwise(network: nn.Module) -> None:
    """The network's parameters, outputs and gradients stay as they are."""
    for module in network.modules():
        if type(module) is nn.Conv2d and is_pointwise(module):
            module.__class__ = _PointwiseConv


def is_pointwise(layer: nn.Conv2d) -> bool:
    return (layer.kernel_size, layer.stride, layer.padding, layer.groups) == ((1, 1), (1, 1), (0, 0), 1)


class _PointwiseConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        is_plain = not input.is_cuda and not torch.is_autocast_enabled("cpu")
        if not (is_plain and input.is_contiguous(memory_format=torch.channels_last)):
            return super().forward(input)
        return functional.linear(input.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)
