"""Data-parallel training. With no process group, each of these does nothing."""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, distributed

T = TypeVar("T")


def own_share(batch: Sequence[Tensor]) -> tuple[list[Tensor], float]:
    """This worker's rows of a batch that all workers drew alike, and their weight in the batch's mean."""
    if not distributed.is_initialized():
        return list(batch), 1.0
    rank, workers = distributed.get_rank(), distributed.get_world_size()
    if len(batch[0]) < 2 * workers:
        # Batch norm needs two rows, so every worker takes all of a small batch.
        return list(batch), 1 / workers
    rows = [tensor[rank::workers] for tensor in batch]
    return rows, len(rows[0]) / len(batch[0])


def add_up(tensors: Sequence[Tensor], mean: bool = False) -> None:
    """Replace each tensor by its sum, or mean, over the workers."""
    if not distributed.is_initialized() or not tensors:
        return
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    distributed.all_reduce(flat)
    if mean:
        flat /= distributed.get_world_size()
    for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(part.view(tensor.shape))


def leaders(value: T) -> T:
    """The first worker's value, so that neither rounding nor timing can make workers part ways."""
    shared = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(shared)
    return shared[0]
