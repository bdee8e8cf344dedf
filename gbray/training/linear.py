"""Linear layers and 1 x 1 convolutions through oneDNN. In float32 torch often takes MKL, which is slower on AMD."""

import torch
from torch import Tensor, nn

from gbray.training.pointwise import is_pointwise


def speed_up_linear(network: nn.Module) -> None:
    """For a frozen network in float32 on the CPU. Its parameters stay as they are, and its outputs but for rounding."""
    if torch.backends.mkldnn.is_available():
        for module in network.modules():
            if type(module) is nn.Linear:
                module.__class__ = _OneDnnLinear
            elif type(module) is nn.Conv2d and is_pointwise(module):
                module.__class__ = _OneDnnConv


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _linear(input, self.weight, self.bias) if _only_computes(input) else super().forward(input)


class _OneDnnConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if not (_only_computes(input) and input.is_contiguous(memory_format=torch.channels_last)):
            return super().forward(input)
        return _linear(input.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


def _only_computes(input: Tensor) -> bool:
    """The operator has no gradient, and no form in ONNX."""
    return not (input.requires_grad or torch.jit.is_tracing() or torch.compiler.is_compiling())


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
