"""Fast gradients of depthwise convolutions on the CPU.

oneDNN has no tuned code for the weight gradient of kernels over 3 x 3, nor for the input gradient of a strided one in
bfloat16. Its fallbacks take more than half of a MobileNet's training step.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

_CACHED_VALUES = 2**18


def speed_up_depthwise(network: nn.Module) -> None:
    """The network's parameters, outputs and gradients stay as they are."""
    for module in network.modules():
        if (
            type(module) is nn.Conv2d
            and 1 < module.groups == module.in_channels == module.out_channels
            and (module.dilation, module.padding_mode) == ((1, 1), "zeros")
            and module.kernel_size == tuple(2 * int(pad) + 1 for pad in module.padding if not isinstance(pad, str))
            and module.stride[0] == module.stride[1]
            and (module.kernel_size[0] > 3 or module.stride[0] > 1)
        ):
            module.__class__ = _DepthwiseConv


class _DepthwiseConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if input.is_cuda or not torch.is_grad_enabled():
            return super().forward(input)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else input.dtype
        output = _Depthwise.apply(input.to(dtype), self.weight.to(dtype), self.stride[0])
        return output if self.bias is None else output + self.bias.to(dtype)[:, None, None]


def _convolve(images: Tensor, weight: Tensor, stride: int) -> Tensor:
    return torch.conv2d(images, weight, None, stride, [side // 2 for side in weight.shape[2:]], 1, len(weight))


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(images, weight)
        context.stride = stride
        return _convolve(images, weight, stride)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (images, weight), stride, (gradient,) = context.saved_tensors, context.stride, gradients
        for_images = for_weight = None
        if context.needs_input_grad[0]:
            spread = gradient
            if stride > 1:
                spread = torch.zeros_like(images)
                spread[:, :, ::stride, ::stride] = gradient
            for_images = _convolve(spread, weight.flip(2, 3), 1)
        if context.needs_input_grad[1]:
            sums = np.zeros((*weight.shape[2:], len(weight)), np.float32)
            together = max(1, _CACHED_VALUES // images[0].numel())
            parts = (tensor.detach().permute(0, 2, 3, 1).split(together) for tensor in (images, gradient))
            for pair in zip(*parts, strict=True):
                for image, slope in zip(*(part.float().contiguous().numpy() for part in pair), strict=True):
                    _accumulate(image, slope, stride, sums)
            for_weight = torch.from_numpy(sums).permute(2, 0, 1)[:, None].to(weight.dtype)
        return for_images, for_weight, None


@numba.njit(cache=True, fastmath={"contract"}, nogil=True)
def _accumulate(image: np.ndarray, slope: np.ndarray, stride: int, sums: np.ndarray) -> None:
    rows, columns, channels = sums.shape
    for y in range(slope.shape[0]):
        for row in range(rows):
            source_y = y * stride + row - rows // 2
            if not 0 <= source_y < image.shape[0]:
                continue
            for x in range(slope.shape[1]):
                for column in range(columns):
                    source_x = x * stride + column - columns // 2
                    if 0 <= source_x < image.shape[1]:
                        for channel in range(channels):
                            sums[row, column, channel] += image[source_y, source_x, channel] * slope[y, x, channel]
