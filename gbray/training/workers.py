"""Data-parallel training. With no process group, each of these does nothing."""

from collections.abc import Sequence
from typing import TypeVar

from torch import Tensor, distributed, nn

T = TypeVar("T")


def own_share(batch: Sequence[Tensor]) -> tuple[list[Tensor], float]:
    """This worker's rows of a batch that all workers drew alike, and their weight in the mean over workers."""
    if not distributed.is_initialized():
        return list(batch), 1.0
    rank, workers = distributed.get_rank(), distributed.get_world_size()
    if len(batch[0]) < 2 * workers:
        # Batch norm needs two rows, so every worker takes all of a small batch.
        return list(batch), 1.0
    rows = [tensor[rank::workers] for tensor in batch]
    return rows, workers * len(rows[0]) / len(batch[0])


def in_parallel(module: nn.Module) -> nn.Module:
    """With its gradients averaged over the workers, and the first worker's batch-norm statistics."""
    if not distributed.is_initialized():
        return module
    return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


def mean(values: Tensor) -> float:
    """Over the values of all workers."""
    own = values.mean()
    if not distributed.is_initialized():
        return float(own)
    distributed.all_reduce(own)
    return float(own) / distributed.get_world_size()


def leaders(value: T) -> T:
    """The first worker's value, so that neither rounding nor timing can make workers part ways."""
    shared = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(shared)
    return shared[0]
