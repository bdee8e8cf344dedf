"""Where, and in which number format, a network trains."""

import numpy as np
import torch
from torch import Tensor, nn


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def computes_in_bfloat16(device: torch.device) -> bool:
    """Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device, precision: str) -> torch.autocast:
    enabled = computes_in_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def place(network: nn.Module, device: torch.device) -> None:
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def stack_images(images: list[np.ndarray], device: torch.device) -> Tensor:
    """uint8 (n, channels, height, width) from images of one size, with one channel when all are grey."""
    channels = 3 if any(image.ndim == 3 for image in images) else 1
    stacked = np.stack([np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], channels)) for image in images])
    return torch.from_numpy(stacked).to(device).permute(0, 3, 1, 2)


def as_input(images: Tensor, channels: int = 3) -> Tensor:
    """Values of 0 to 255 as the floats of 0 to 1 that a network takes."""
    return (images / 255).expand(-1, channels, -1, -1).contiguous(memory_format=torch.channels_last)
