"""Running one stage, on whichever machine it lands."""

import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from gbray.core.cores import ThreadGovernor
from gbray.core.errors import DamagedStageError, SetupError
from gbray.core.storage.outages import OutageError, waiting
from gbray.data.dataset import Dataset, Sample
from gbray.data.pixels.spool import Spool
from gbray.runtime.work import Report
from gbray.study.store.code import code_key
from gbray.study.store.stages import Checkpoint, FeatureSet, Record, Stage, StageStore
from gbray.tasks.classes import Classes
from gbray.tasks.task import Task
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights
from gbray.training.monitor import Monitor, PausedError

_MOST_TIME_SPENT_SAVING = 0.1
_MOST_MAPPED_STAGES = 256


@dataclass(frozen=True)
class StageWorker:
    """The runtime's `Worker`, with all that a study's stages share. Ray brings it to each node once."""

    task_name: str
    task: Task
    code: str
    """The driver's `code_key`, which is part of every stage's key."""
    dataset: Dataset
    classes: Classes
    initial: Mapping[str, Weights]
    store: StageStore
    checkpoint_seconds: float

    @property
    def metric(self) -> str:
        return f"val_{self.task.scoring.metric}"

    def warm_up(self) -> None:
        self.task.trainer.warm_up()

    def is_finished(self, key: str) -> bool:
        with _storing():
            return self.store.record(key) is not None

    def score(self, key: str) -> float | None:
        # The driver reads the same record, and deals with a store that is away.
        with suppress(OSError):
            if record := self.store.record(key):
                return record.score
        return None

    def run(self, stage: Stage, report: Report, leads: bool = True) -> None:
        """Compute the stage and commit it."""
        if code_key(self.task_name) != self.code:
            raise SetupError(f"{socket.gethostname()} has another version of gbray or its libraries than the driver.")
        monitor = _StageMonitor(self, stage, report, leads)
        fitted = self._compute(stage, monitor)
        if not leads:
            return
        record = Record(
            started=time.time() - monitor.seconds,
            seconds=monitor.seconds,
            settings=fitted.weights.settings,
            score=fitted.score,
            val=fitted.val,
            curves=fitted.curves,
            settled=fitted.settled,
            notes=fitted.notes,
            verdicts=[output.to_json() for output in fitted.held_out],
            node=socket.gethostname(),
            resumed=monitor.was_interrupted,
            hurried=monitor.is_hurried,
        )
        with _storing():
            self.store.commit(
                stage.hurried_key if stage.hurried_key and record.hurried else stage.key, record, fitted.weights
            )

    def _compute(self, stage: Stage, monitor: Monitor) -> Fitted:
        if stage.features and stage.extracts:
            return self._extract(stage, stage.features)
        with _storing():
            parent = self.store.weights(stage.parent) if stage.parent else None
            whole = self.store.record(stage.rung_of) if stage.rung_of else None
        if whole:
            return self._rung(stage, whole.curves)
        if parent and stage.test:
            predictor = self.task.predictor(
                self.classes, replace(parent, backbone=self.initial[stage.initial].backbone)
            )
            outputs = predictor.predict_samples(self._take(stage, stage.test))
            return Fitted(Weights({}), held_out=outputs)
        train, val, initial = self._take(stage, stage.train), self._take(stage, stage.val), self.initial[stage.initial]
        job = Job(stage.step, stage.seed, self.classes, train, val, initial, parent, stage.settled, monitor)
        try:
            return self.task.trainer.fit(job)
        except PausedError as paused:
            return self._rung(stage, paused.curves)

    def _rung(self, stage: Stage, curves: list[dict[str, float]]) -> Fitted:
        """The curves may go further, where another arm or study has trained on."""
        own = curves[: stage.pause_after]
        score = own[-1][self.metric]
        return Fitted(Weights({}), score, {stage.step.diagnostic or self.task.scoring.metric: score}, own)

    def _extract(self, stage: Stage, features: FeatureSet) -> Fitted:
        views = [(self.dataset.samples[index], view) for index, view in stage.extracts]
        arrays = self.task.trainer.extract(features.params, self.initial[stage.initial].backbone, views)
        keys = [features.key_of(sample, view) for sample, view in views]
        with _storing():
            self.store.list_features(features.key, stage.key, keys)
        return Fitted(Weights({}, dict(zip(keys, arrays, strict=True))))

    def _take(self, stage: Stage, indices: Sequence[int]) -> list[Sample]:
        samples, features = self.dataset.take(indices), stage.features
        if features is None:
            return samples
        with _storing():
            stored = {name: array for key in stage.feature_stages for name, array in _mapped(self.store, key).items()}
        views = range(features.test_views if stage.test else features.views)
        return [
            replace(sample, view_features=tuple(stored[features.key_of(sample, view)] for view in views))
            for sample in samples
        ]


@lru_cache(maxsize=_MOST_MAPPED_STAGES)
def _mapped(store: StageStore, key: str) -> dict[str, np.ndarray]:
    """A stage's features, which a worker keeps for its later stages: on its disk, as they can exceed its memory."""
    arrays, spool = store.weights(key).arrays, Spool()
    starts = [spool.add(array.data.cast("B")).start for array in arrays.values()]
    content = spool.mapped()
    return {
        name: np.ndarray(array.shape, array.dtype, content, start)
        for (name, array), start in zip(arrays.items(), starts, strict=True)
    }


class _OvertakenError(Exception):
    """Another study has finished this stage. The schedule finds it in the store, and counts no failure."""


class _StageMonitor(Monitor):
    """A stage's rungs and attempts all go on from its one checkpoint."""

    def __init__(self, worker: StageWorker, stage: Stage, report: Report, leads: bool) -> None:
        self.store, self.send, self.leads = worker.store, report, leads
        self.key, self.pause_after = stage.rung_of or stage.key, stage.pause_after
        self.deadline, self.images_to_predict = stage.deadline, len(stage.val) + stage.images_to_test
        self.interval = worker.checkpoint_seconds
        self.started, self.due = time.time(), time.monotonic() + self.interval
        self.checkpoints, self.earlier_seconds, self.was_interrupted = 0, 0.0, False
        self.governor = ThreadGovernor()
        self.planned_epochs = stage.step.epochs
        self.epochs_done: int | None = 0
        """None after a checkpoint, whose content only the trainer reads."""

    @property
    def seconds(self) -> float:
        """With those of the rungs and attempts that this one continues."""
        return self.earlier_seconds + time.time() - self.started

    def report(self, progress: float, figures: dict[str, float]) -> None:
        if self.epochs_done is not None:
            self.epochs_done += 1
        elif self.planned_epochs:
            # No epoch is skipped before a checkpoint, so the progress tells the count.
            self.epochs_done = round(progress * self.planned_epochs)
        place = {"epoch": self.epochs_done} if self.epochs_done else {}
        self.send({"progress": progress, **place, **figures})

    def step(self) -> None:
        self.governor.adjust()

    def wants_checkpoint(self) -> bool:
        return time.monotonic() > self.due

    def save_checkpoint(self, content: bytes, ends_rung: bool) -> None:
        """While the store is away, training goes on without. A rung's end waits for it."""
        began = time.monotonic()
        with _storing(), waiting(ends_rung), suppress(OutageError):
            if self.leads and not self.store.record(self.key):
                self.store.save_checkpoint(self.key, Checkpoint(self.checkpoints, self.seconds, content, ends_rung))
                self.checkpoints += 1
            elif self.leads and not self.pause_after:
                self.store.drop_checkpoints(self.key)
                raise _OvertakenError
        self.due = time.monotonic() + max(self.interval, (time.monotonic() - began) / _MOST_TIME_SPENT_SAVING)

    def load_checkpoint(self) -> bytes | None:
        with _storing():
            checkpoint = self.store.load_checkpoint(self.key) if self.leads else None
        if checkpoint is None:
            return None
        self.checkpoints, self.earlier_seconds = checkpoint.number + 1, checkpoint.seconds
        self.was_interrupted, self.epochs_done = not checkpoint.ends_rung, None
        return checkpoint.content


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
