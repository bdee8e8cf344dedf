"""Linear layers through oneDNN. For float32 torch takes MKL, which runs at half the speed on AMD's processors."""

import torch
from torch import Tensor, nn


def speed_up_linear(network: nn.Module) -> None:
    """For a frozen network in float32 on the CPU. Its parameters stay as they are, and its outputs but for rounding."""
    if torch.backends.mkldnn.is_available():
        for module in network.modules():
            if type(module) is nn.Linear:
                module.__class__ = _OneDnnLinear


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        # The operator has no gradient, and no form in ONNX.
        if torch.is_grad_enabled() or torch.jit.is_tracing() or torch.compiler.is_compiling():
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
