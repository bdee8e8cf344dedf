"""What the runtime asks of a study: a queue of work, and a worker that does it. Importing this needs no Ray."""

from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Any, Protocol

from gbray.runtime.faults import Failure

Report = Callable[[dict[str, float]], None]


def as_result(reports: list[dict[str, float]]) -> dict[str, Any]:
    """For Ray, which shows the last one's figures. The queue gets them all."""
    return {**reports[-1], "reports": reports}


@dataclass(frozen=True)
class Work:
    key: str
    payload: Any
    """What the worker gets."""
    config: dict[str, Any]
    """What Ray is told of it, with its `name` and `key`, and nothing about any patient."""
    crowd: int
    """How many pieces of work may run beside it, itself included. It may use the cores that they leave."""
    is_data_parallel: bool
    """Whether several workers can share it."""
    wants_gpu: bool
    """Even in a study whose other work needs none."""


class Queue(Protocol):
    @property
    def running(self) -> Sized: ...

    @property
    def wanted(self) -> Sized:
        """The work that runs or could run now. With none, the queue is over."""

    def take(self) -> Work | None: ...

    def report(self, key: str, figures: dict[str, float]) -> None: ...

    def finish(self, key: str, failure: Failure | None) -> None: ...

    def tick(self) -> None:
        """Called about once a second."""


class Worker(Protocol):
    @property
    def metric(self) -> str:
        """The name of the score that it reports, in which higher is better."""

    def warm_up(self) -> None:
        """Import the heavy libraries."""

    def is_finished(self, key: str) -> bool:
        """Another study may have finished it while it was queued."""

    def score(self, key: str) -> float | None: ...

    def run(self, payload: Any, report: Report, leads: bool = True) -> None:
        """Of data-parallel workers, only the one that `leads` stores anything."""
