"""A function over many items, as a Ray Data pipeline."""

import pickle
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, TypeVar

import ray
import ray.data
from ray.data import ActorPoolStrategy, DataContext, Dataset, TaskPoolStrategy

from gbray.runtime import cluster
from gbray.runtime.cluster import Broadcast
from gbray.runtime.resources import Resources, fit_share

Item = TypeVar("Item")
Result = TypeVar("Result")
Row = dict[str, Any]

# An actor takes seconds to start, which fewer items do not repay.
_LEAST_ITEMS_AN_ACTOR = 2
_LOADERS = 2


def map_items(
    function: Callable[[Item], Result], items: Sequence[Item], load: Callable[[Item], Item] | None
) -> Generator[Result, None, None]:
    """The results in order. Each actor unpacks `function` once. `load` first runs on the driver's node."""
    with cluster.connected():
        wanted = max(1, len(items) // _LEAST_ITEMS_AN_ACTOR)
        share = fit_share(Resources(), cluster.possible_nodes(), wanted)
        packed = [{"value": pickle.dumps(item)} for item in items]
        rows: Dataset = ray.data.from_items(packed, override_num_blocks=len(items))
        _configure(rows.context)
        if load:
            here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
            # A cluster's head offers no CPUs.
            loading = partial(_apply, function=load)
            rows = rows.map(loading, compute=TaskPoolStrategy(size=_LOADERS), num_cpus=0, label_selector=here)
        rows = rows.map(
            _Actor,
            fn_constructor_args=[Broadcast(function), share.threads],
            compute=ActorPoolStrategy(min_size=1, max_size=min(wanted, share.at_once)),
            num_cpus=share.cpus,
            num_gpus=share.gpus,
        )
        for batch in rows.iter_batches(batch_size=None):
            yield from map(pickle.loads, batch["value"])


class _Actor:
    def __init__(self, function: Broadcast[Callable[[Any], Any]], threads: int) -> None:
        self.function, self.threads = function, threads

    def __call__(self, row: Row) -> Row:
        with cluster.own_share(self.function.open, self.threads):
            return _apply(row, self.function.open())


def _apply(row: Row, function: Callable[[Any], Any]) -> Row:
    return {"value": pickle.dumps(function(pickle.loads(row["value"])))}


def _configure(context: DataContext) -> None:
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    context.print_on_execution_start = False
