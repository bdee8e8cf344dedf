"""Training a small torch network from a seed, and keeping its state as one array."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seed torch's generator, and give the caller's random state back afterwards."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(int(np.random.default_rng(seed).integers(2**31)))
        yield


def train(
    network: nn.Module, next_loss: Callable[[], torch.Tensor], steps: int, learning_rate: float, weight_decay: float
) -> np.ndarray:
    """Take AdamW steps at a rate that falls linearly to zero, and return the weights and buffers as one array."""
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=weight_decay, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = learning_rate * (1 - step / steps)
        optimiser.zero_grad()
        next_loss().backward()
        optimiser.step()
    return torch.cat([tensor.flatten().float() for tensor in network.state_dict().values()]).numpy()


def restore(build: Callable[[], nn.Module], weights: np.ndarray) -> nn.Module:
    """The network that `train` gave these weights for, ready to predict."""
    with seeded(0):
        network = build()
    tensors = list(network.state_dict().values())
    parts = torch.tensor(weights).split([tensor.numel() for tensor in tensors])
    for tensor, values in zip(tensors, parts, strict=True):
        tensor.copy_(values.reshape(tensor.shape))
    return network.eval().requires_grad_(False)
