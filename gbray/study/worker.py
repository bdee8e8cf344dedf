"""Running one stage, on whichever machine it lands."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from gbray.contract import Classes, Job, Monitor, Weights
from gbray.data.dataset import Dataset, Sample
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
    features: Mapping[str, Sequence[np.ndarray]] = field(default_factory=dict)
    """By description, an array for each sample."""

    def take(self, stage: Stage, indices: Sequence[int]) -> list[Sample]:
        if stage.description is None:
            return self.dataset.take(indices)
        features = self.features[stage.description.key]
        return [replace(self.dataset.samples[index], features=features[index]) for index in indices]


class _StageMonitor(Monitor):
    def __init__(self, store: StageStore, key: str, report: Report, leads: bool) -> None:
        self.store, self.key, self.send, self.leads = store, key, report, leads
        self.started, self.saved = time.time(), time.monotonic()
        self.earlier_seconds = 0.0

    @property
    def seconds(self) -> float:
        """With those of the attempts whose checkpoint this one continues."""
        return self.earlier_seconds + time.time() - self.started

    def report(self, progress: float, figures: dict[str, float]) -> None:
        self.send({"progress": progress, **figures})

    def wants_checkpoint(self) -> bool:
        return self.leads and time.monotonic() - self.saved > _CHECKPOINT_SECONDS

    def save_checkpoint(self, content: bytes) -> None:
        self.store.save_checkpoint(self.key, f"{self.seconds}\n".encode() + content)
        self.saved = time.monotonic()

    def load_checkpoint(self) -> bytes | None:
        seconds, _, content = (self.store.load_checkpoint(self.key) or b"0").partition(b"\n")
        self.earlier_seconds = float(seconds)
        return content or None


def run_stage(stage: Stage, bench: Workbench, report: Report, leads: bool = True) -> None:
    """Compute the stage and commit it. Of data-parallel workers, only the one that `leads` stores anything."""
    task = TASKS[bench.task]
    parent = bench.store.weights(stage.parent) if stage.parent else None
    task.warm_up()
    monitor = _StageMonitor(bench.store, stage.key, report, leads)
    found: dict[str, Any]
    if parent and stage.test:
        verdicts = task.predictor(bench.classes, parent).predict_samples(bench.take(stage, stage.test))
        weights, found = Weights({}), {"verdicts": [asdict(verdict) for verdict in verdicts]}
    else:
        sides, initial = (bench.take(stage, stage.train), bench.take(stage, stage.val)), bench.initial[stage.initial]
        fitted = task.fit(Job(stage.step, stage.seed, bench.classes, *sides, initial, parent, stage.settled, monitor))
        weights, found = fitted.weights, {name: value for name, value in vars(fitted).items() if name != "weights"}
    if leads:
        bench.store.commit(stage.key, Record(monitor.started, monitor.seconds, weights.settings, **found), weights)
