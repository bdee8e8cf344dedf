"""How much of the cluster each trial gets. Importing this needs no Ray."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from gbray.core.errors import InputError
from gbray.core.options import Options

_MOST_CPUS = 16
_MOST_CPUS_BESIDE_A_GPU = 4
_WAITING_SHARE = 0.01


class Resources(Options):
    """For each trial. What is left out is fitted to the cluster."""

    cpus: float | None = Field(None, gt=0)
    gpus: float | None = Field(None, ge=0, le=1)
    workers: int = Field(1, ge=1)
    """Train each model data-parallel on this many workers, each with the CPUs and GPUs above."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.workers > 1 and self.gpus and self.gpus < 1:
            raise ValueError("data-parallel workers cannot share a GPU; give each a whole one.")
        return self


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
    may_borrow: bool = False
    """Whether it may use idle cores beyond its own, as it does unless the study sets `resources.cpus`."""
    gpus_on_request: float = 0
    """For the work that wants a GPU, where the rest has none."""

    @property
    def cpus(self) -> float:
        """Data-parallel workers leave some of theirs for the trial that waits for them."""
        return self.allotted_cpus if self.workers == 1 else round(self.allotted_cpus * (1 - 10 * _WAITING_SHARE), 4)

    @property
    def threads(self) -> int:
        return math.ceil(self.cpus)

    def threads_of(self, trials: float) -> int:
        return max(self.threads, min(_MOST_CPUS, math.floor(trials * self.cpus)))

    @property
    def of_trial(self) -> dict[str, float]:
        """A data-parallel trial only waits for its workers, but Tune does not let it reserve nothing."""
        return {"cpu": self.cpus, "gpu": self.gpus} if self.workers == 1 else {"cpu": self.cpus * _WAITING_SHARE}

    def places(self, nodes: Sequence[Node]) -> int:
        """How many trials fit on these nodes."""
        return _places(nodes, self.allotted_cpus, self.gpus) // self.workers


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
    on_request = 0.5 if asked.gpus is None and any(node.gpus and node.cpus >= cpus for node in nodes) else 0
    return Share(cpus, gpus, workers, places // workers, asked.cpus is None and workers == 1, on_request)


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
