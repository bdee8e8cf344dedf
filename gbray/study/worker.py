"""Running one stage, on whichever machine it lands."""

import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from gbray.core.storage.outages import OutageError, waiting
from gbray.data.dataset import Dataset, Sample
from gbray.runtime.faults import SetupError
from gbray.study.store.stages import Checkpoint, DamagedStageError, Record, Stage, StageStore, code_key
from gbray.tasks.contract import Classes, Job, Monitor, Weights
from gbray.tasks.task import Task

_MOST_TIME_SPENT_SAVING = 0.1

Report = Callable[[dict[str, float]], None]


@dataclass(frozen=True)
class StageWorker:
    """What all of a study's stages share. Ray's object store brings it to each node once."""

    task_name: str
    task: Task[Any]
    code: str
    """The driver's `code_key`, which is part of every stage's key."""
    dataset: Dataset
    classes: Classes
    initial: Mapping[str, Weights]
    store: StageStore
    checkpoint_seconds: float


class _OvertakenError(Exception):
    """Another study has finished this stage. The schedule finds it in the store, and counts no failure."""


class _StageMonitor(Monitor):
    def __init__(self, worker: StageWorker, key: str, report: Report, leads: bool) -> None:
        self.store, self.key, self.send, self.leads = worker.store, key, report, leads
        self.interval = worker.checkpoint_seconds
        self.started, self.due = time.time(), time.monotonic() + self.interval
        self.checkpoints, self.earlier_seconds = 0, 0.0

    @property
    def seconds(self) -> float:
        """With those of the attempts whose checkpoint this one continues."""
        return self.earlier_seconds + time.time() - self.started

    def report(self, progress: float, figures: dict[str, float]) -> None:
        self.send({"progress": progress, **figures})

    def wants_checkpoint(self) -> bool:
        return self.leads and time.monotonic() > self.due

    def save_checkpoint(self, content: bytes) -> None:
        """While the store is away, training goes on without."""
        began = time.monotonic()
        with _storing(), waiting(False), suppress(OutageError):
            if self.store.record(self.key):
                self.store.drop_checkpoints(self.key)
                raise _OvertakenError
            self.store.save_checkpoint(self.key, Checkpoint(self.checkpoints, self.seconds, content))
            self.checkpoints += 1
        self.due = time.monotonic() + max(self.interval, (time.monotonic() - began) / _MOST_TIME_SPENT_SAVING)

    def load_checkpoint(self) -> bytes | None:
        with _storing():
            checkpoint = self.store.load_checkpoint(self.key) if self.leads else None
        if checkpoint is None:
            return None
        self.checkpoints, self.earlier_seconds = checkpoint.number + 1, checkpoint.seconds
        return checkpoint.content


def is_finished(stage: Stage, worker: StageWorker) -> bool:
    """Another study may have finished it while it was queued."""
    with _storing():
        return worker.store.record(stage.key) is not None


def run_stage(
    stage: Stage, worker: StageWorker, report: Report, leads: bool = True, features: Sequence[np.ndarray] = ()
) -> None:
    """Compute the stage and commit it. Of data-parallel workers, only the one that `leads` stores anything.

    `features` holds an array for each sample, if the stage has a description.
    """
    if code_key(worker.task_name) != worker.code:
        raise SetupError(f"{socket.gethostname()} has another version of gbray or its libraries than the driver.")

    def take(indices: Sequence[int]) -> list[Sample]:
        if stage.description is None:
            return worker.dataset.take(indices)
        return [replace(worker.dataset.samples[index], features=features[index]) for index in indices]

    with _storing():
        parent = worker.store.weights(stage.parent) if stage.parent else None
    worker.task.warm_up()
    monitor = _StageMonitor(worker, stage.key, report, leads)
    found: dict[str, Any]
    if parent and stage.test:
        verdicts = worker.task.predictor(worker.classes, parent).predict_samples(take(stage.test))
        weights, found = Weights({}), {"verdicts": [asdict(verdict) for verdict in verdicts]}
    else:
        given = take(stage.train), take(stage.val), worker.initial[stage.initial], parent, stage.settled
        fitted = worker.task.fit(Job(stage.step, stage.seed, worker.classes, *given, monitor))
        weights, found = fitted.weights, {name: value for name, value in vars(fitted).items() if name != "weights"}
    if leads:
        found |= {"node": socket.gethostname(), "resumed": monitor.earlier_seconds > 0}
        with _storing():
            worker.store.commit(stage.key, Record(monitor.started, monitor.seconds, weights.settings, **found), weights)


@contextmanager
def _storing() -> Iterator[None]:
    """Waits for a store that is away, and keeps its failures from being blamed on the trial."""
    try:
        with waiting():
            yield
    except DamagedStageError:
        raise
    except OSError as error:
        raise SetupError(f"{socket.gethostname()} cannot use the study's storage. {SetupError.of(error)}") from error
