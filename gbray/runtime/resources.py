"""How much of the cluster each trial gets."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from gbray.core.errors import InputError
from gbray.runtime import ray_private
from gbray.study.config.spec import Resources
from gbray.tasks.task import Task

_MOST_CPUS = 16
_MOST_CPUS_BESIDE_A_GPU = 4
_MOST_AUTOSCALED_NODES = 1000
_WAITING_SHARE = 0.01


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float = 0


@dataclass(frozen=True)
class Share:
    """What each of a trial's workers gets, and how many trials fit."""

    allotted_cpus: float
    gpus: float
    workers: int
    at_once: int

    @property
    def cpus(self) -> float:
        """Data-parallel workers leave some of theirs for the trial that waits for them."""
        return self.allotted_cpus if self.workers == 1 else round(self.allotted_cpus * (1 - 10 * _WAITING_SHARE), 4)

    @property
    def threads(self) -> int:
        return math.ceil(self.cpus)

    def threads_of(self, trials: int) -> int:
        return max(self.threads, min(_MOST_CPUS, math.floor(trials * self.cpus)))

    @property
    def of_trial(self) -> dict[str, float]:
        """A data-parallel trial only waits for its workers, but Tune does not let it reserve nothing."""
        return {"cpu": self.cpus, "gpu": self.gpus} if self.workers == 1 else {"cpu": self.cpus * _WAITING_SHARE}

    def places(self, nodes: Sequence[Node]) -> int:
        """How many trials fit on these nodes."""
        return _places(nodes, self.allotted_cpus, self.gpus) // self.workers


@contextmanager
def own_share(task: Task[Any], threads: int) -> Iterator[None]:
    """Keeps a worker to its threads and its GPUs."""
    if not ray.get_gpu_ids():
        # Ray leaves every card visible to a worker that asked for none.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["OMP_NUM_THREADS"] = str(threads)
    if task.trains_networks:
        task.warm_up()
        import torch

        torch.set_num_threads(threads)
        yield
    else:
        with threadpool_limits(threads):
            yield


def possible_nodes() -> list[Node]:
    """The nodes that are up, or all that the autoscaler may start."""
    shapes = [
        resources
        for resources, most in ray_private.autoscaler_groups()
        for _ in range(_MOST_AUTOSCALED_NODES if most < 0 else most)
    ]
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    choices = [[Node(shape.get("CPU", 0), shape.get("GPU", 0)) for shape in group] for group in (alive, shapes)]
    return max(choices, key=lambda nodes: sum(node.cpus for node in nodes))


def fit_share(asked: Resources, nodes: Sequence[Node], width: int, uses_gpus: bool = True) -> Share:
    """Spread `width` trials that can run side by side over the cluster. Refuses what it can never give."""
    if not any(node.cpus for node in nodes):
        raise InputError("The cluster has no worker with a CPU. Start one, or wait for the workers to join the head.")
    total_gpus = sum(node.gpus for node in nodes if node.cpus) if uses_gpus else 0
    gpus, workers = asked.gpus, asked.workers
    if gpus is None:
        # Fractions do not cap memory, so no more than two trials share a card unless the study says so.
        gpus = 0.0 if not total_gpus else 1.0 if width <= total_gpus or workers > 1 else 0.5
    usable = [node for node in nodes if node.cpus and (node.gpus or not gpus)]
    cpus = asked.cpus or _fit_cpus(usable, gpus, width * workers)
    places = _places(usable, cpus, gpus)
    if places < workers:
        raise InputError(
            f"resources: a trial needs {workers} x ({cpus:g} CPUs and {gpus:g} GPUs on one node), and the cluster, "
            f"with {sum(node.cpus for node in nodes):g} CPUs and {sum(node.gpus for node in nodes):g} GPUs in all, "
            f"can never give more than {places}."
        )
    return Share(cpus, gpus, workers, places // workers)


def _places(nodes: Sequence[Node], cpus: float, gpus: float) -> int:
    return sum(int(min(node.cpus / cpus, _on_cards(node, gpus)) + 1e-9) for node in nodes)


def _on_cards(node: Node, gpus: float) -> float:
    return node.gpus * int(1 / gpus + 1e-9) if gpus else math.inf


def _fit_cpus(nodes: Sequence[Node], gpus: float, width: int) -> float:
    if not nodes:
        return 1
    if gpus:
        each = min(_MOST_CPUS_BESIDE_A_GPU, *(node.cpus / _on_cards(node, gpus) for node in nodes))
        return math.floor(each) or math.floor(each * 100) / 100
    return max(1, min(_MOST_CPUS, sum(node.cpus for node in nodes) // width, *(node.cpus for node in nodes)))
