"""Running one stage, on whichever machine it lands."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass

from gbray.contract import Classes, Job, Monitor, Weights
from gbray.data.dataset import Dataset
from gbray.study.stages import Record, Stage, StageStore
from gbray.tasks import TASKS

_CHECKPOINT_SECONDS = 30

Report = Callable[[dict[str, float]], None]


@dataclass(frozen=True)
class Workbench:
    """What all of a study's stages share. It reaches the workers through Ray's object store."""

    task: str
    dataset: Dataset
    classes: Classes
    initial: Mapping[str, Weights]
    store: StageStore


class _StageMonitor(Monitor):
    def __init__(self, store: StageStore, key: str, report: Report) -> None:
        self.store, self.key, self.send = store, key, report
        self.started, self.saved = time.time(), time.monotonic()
        self.earlier_seconds = 0.0

    @property
    def seconds(self) -> float:
        """With those of the attempts whose checkpoint this one continues."""
        return self.earlier_seconds + time.time() - self.started

    def report(self, progress: float, figures: dict[str, float]) -> None:
        self.send({"progress": progress, **figures})

    def wants_checkpoint(self) -> bool:
        return time.monotonic() - self.saved > _CHECKPOINT_SECONDS

    def save_checkpoint(self, content: bytes) -> None:
        self.store.save_checkpoint(self.key, f"{self.seconds}\n".encode() + content)
        self.saved = time.monotonic()

    def load_checkpoint(self) -> bytes | None:
        seconds, _, content = (self.store.load_checkpoint(self.key) or b"0").partition(b"\n")
        self.earlier_seconds = float(seconds)
        return content or None


def run_stage(stage: Stage, bench: Workbench, report: Report) -> None:
    """Compute the stage and commit it, unless another study has done so since it was queued."""
    if bench.store.record(stage.key):
        return
    task, take = TASKS[bench.task], bench.dataset.take
    parent = bench.store.weights(stage.parent) if stage.parent else None
    task.warm_up()
    monitor = _StageMonitor(bench.store, stage.key, report)
    if parent and stage.test:
        verdicts = task.predictor(bench.classes, parent).predict_samples(take(stage.test))
        record = Record(monitor.started, monitor.seconds, verdicts=[asdict(verdict) for verdict in verdicts])
        bench.store.commit(stage.key, record, Weights({}))
        return
    sides = take(stage.train), take(stage.val)
    job = Job(
        stage.step, stage.seed, bench.classes, *sides, bench.initial[stage.initial], parent, stage.settled, monitor
    )
    fitted = task.fit(job)
    record = Record(
        monitor.started,
        monitor.seconds,
        fitted.weights.settings,
        fitted.score,
        fitted.val,
        fitted.curves,
        fitted.settled,
    )
    bench.store.commit(stage.key, record, fitted.weights)
