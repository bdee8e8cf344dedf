"""Grad-CAM (Selvaraju et al., 2017) on any network."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gbray.core.errors import InputError


@contextmanager
def tapped(layer: nn.Module, inputs: bool = False) -> Iterator[list[Tensor]]:
    """The layer's output, or its list of inputs, as tensors at which gradients end. Other threads pass untouched."""
    taken: list[Tensor] = []
    thread = threading.get_ident()

    def take(tensors: Sequence[Tensor]) -> list[Tensor]:
        taken[:] = [tensor.detach().requires_grad_() for tensor in tensors]
        # Copies, as the next layer may work in place.
        return [tensor.clone() for tensor in taken]

    def before(_: nn.Module, given: tuple[Any, ...]) -> tuple[Any, ...] | None:
        return (take(given[0]), *given[1:]) if threading.get_ident() == thread else None

    def after(_: nn.Module, given: object, output: Tensor) -> Tensor | None:
        return take([output])[0] if threading.get_ident() == thread else None

    with layer.register_forward_pre_hook(before) if inputs else layer.register_forward_hook(after), torch.enable_grad():
        yield taken


def class_maps(score: Tensor, features: Sequence[Tensor], pooled: bool = True) -> list[np.ndarray]:
    """For each feature map of one image, its channels summed with the score's mean gradient as their weights.

    Unpooled, each cell is weighted by its own gradient, which tells one lesion from another of its class.
    """
    maps = []
    for tensor, slope in zip(features, torch.autograd.grad(score, features, materialize_grads=True), strict=True):
        weights = _as_grid(slope).mean((1, 2), keepdim=True) if pooled else _as_grid(slope)
        maps.append((weights * _as_grid(tensor.detach())).sum(0).relu().cpu().numpy())
    return maps


def last_feature_map(network: nn.Module, example: Tensor) -> nn.Module:
    """The last layer whose output is laid out like the image and still moves the result.

    For a CNN that is its last block. For a ViT it is the normalisation before the last attention, after which only
    the class token counts.
    """
    outputs: list[tuple[nn.Module, Tensor]] = []
    thread = threading.get_ident()

    def record(module: nn.Module, given: object, output: object) -> None:
        if threading.get_ident() == thread and isinstance(output, Tensor) and _is_spatial(module, output):
            outputs.append((module, output))

    with ExitStack() as hooks, torch.enable_grad():
        for name, module in network.named_modules():
            if "attn" not in name and "attention" not in name:
                hooks.enter_context(module.register_forward_hook(record))
        score = network(example.clone().requires_grad_())[0, -1]
    for module, output in reversed(outputs):
        if output.ndim == 4 or _as_grid(torch.autograd.grad(score, output, retain_graph=True)[0]).any():
            return module
    raise InputError("this network has no feature map that Grad-CAM can read; use the method 'lime'")


def _is_spatial(module: nn.Module, output: Tensor) -> bool:
    if not output.requires_grad or len(output) != 1:
        return False
    if output.ndim == 3:
        return isinstance(module, nn.LayerNorm) and output.shape[1] >= 4
    return output.ndim == 4 and output.shape[2] > 1 and output.shape[2] in (output.shape[1], output.shape[3])


def _as_grid(tensor: Tensor) -> Tensor:
    """(channels, height, width) from a CNN's maps, a Swin's, which have their channels last, or a ViT's tokens."""
    first = tensor[0].float()
    if first.ndim == 2:
        side = math.isqrt(len(first))
        return first[-(side**2) :].T.unflatten(1, (side, side))
    return first if first.shape[1] == first.shape[2] else first.permute(2, 0, 1)
