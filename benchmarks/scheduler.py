"""What the scheduler itself costs: a whole search whose stages take no time, through Ray Tune, the store and MLflow.

The driver hands out stages one by one, so its own time for each sets how many GPUs it can keep busy. A second
search, of short stages with a cut after each, gives the time from one stage's end to the next one's start.
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import numpy as np
from rich.console import Console

from benchmarks.common import CORES, meets, parse_arguments
from gbray.classify.trainer import ClassifyTrainer
from gbray.data.phantoms import write_phantoms
from gbray.models.tasks import TASKS
from gbray.runtime import cluster
from gbray.study import runner
from gbray.study.clock import Clock
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.tracker import Tracker
from gbray.tasks.labels import LabelScoring
from gbray.tasks.outputs import Labels
from gbray.tasks.task import Task
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights

AT_ONCE = 4
EPOCHS = 30
STAGE_SECONDS = 60
TARGET_GPUS = 100
SHORT_STAGES = 4
SHORT_STAGE_SECONDS = 0.5
MOST_SECONDS_BETWEEN_STAGES = 0.5


class InstantTrainer(ClassifyTrainer):
    """Defined in the main module, so Ray sends it to the workers by value."""

    heavy_modules = ()

    def fit(self, job: Job) -> Fitted:
        score = 1 - abs(job.step.params["lr"] - 0.003)
        curves = [{"train_loss": 1 / epoch, "val_auc": score} for epoch in range(1, EPOCHS + 1)]
        job.monitor.report(1, curves[-1])
        return Fitted(Weights({}), score, {"auc": score}, curves)

    def steps(self, params):
        return [replace(step, epochs=0) for step in super().steps(params)]


class InstantTask(Task):
    def predictor(self, classes, weights):
        return SimpleNamespace(predict_samples=lambda samples: [Labels(classes, np.ones(2) / 2)] * len(samples))


class ShortStagesTrainer(InstantTrainer):
    def steps(self, params):
        (step,) = super().steps(params)
        return [replace(step, name=f"part {number}") for number in range(SHORT_STAGES)]

    def fit(self, job: Job) -> Fitted:
        time.sleep(SHORT_STAGE_SECONDS)
        return super().fit(job)


class TimedTracker(Tracker):
    """Notes the clocks whenever a stage has ended."""

    def __init__(self, inputs):
        super().__init__(inputs)
        self.ends = {}

    def update(self, schedule):
        super().update(schedule)
        if ended := len(schedule.plan.records):
            self.ends.setdefault(ended, (time.perf_counter(), time.thread_time(), time.process_time()))


def run_search(trainer, manifest: Path, trials: int, cohort: int):
    TASKS["classify"] = InstantTask(trainer, "", LabelScoring)
    name = f"{type(trainer).__name__}-{trials}"
    settings = {"name": name, "task": "classify", "data": manifest, "trials": trials, "cohort": cohort}
    settings |= {"params": {"model": "paper-cnn", "crop": False}, "search": {"lr": {"loguniform": [1e-4, 1e-1]}}}
    settings |= {"resources": {"cpus": CORES / AT_ONCE, "gpus": 0}, "storage": manifest.with_name(name)}
    inputs = gather_inputs(parse_study(read_document(None, [], settings)))
    with TimedTracker(inputs) as tracker, ExitStack() as ray:
        out = str(manifest.with_name("out"))
        schedule, _ = runner._run_plans(inputs, tracker, out, Console(quiet=True), Clock(None, None), ray)
        tracker.flush()
    return schedule.plan, schedule.counts, list(tracker.ends.values())


def hand_overs(manifest: Path) -> list[float]:
    """Seconds from the last end before each cut to the start of each stage that it sets free and that has a place."""
    plan, *_ = run_search(ShortStagesTrainer(), manifest, trials=4 * AT_ONCE, cohort=4 * AT_ONCE)
    gaps = []
    for depth in range(1, max(len(chain.records) for chain in plan.chains)):
        before = [chain.records[depth - 1] for chain in plan.chains if len(chain.records) >= depth]
        cut = max(record.started + record.seconds for record in before)
        starts = sorted(chain.records[depth].started for chain in plan.chains if len(chain.records) > depth)
        gaps += [start - cut for start in starts[:AT_ONCE]]
    return gaps


def search(manifest: Path, trials: int, cohort: int) -> dict[str, float]:
    """Seconds for each trial, from the first stage's end, when the workers have done their imports, to the last's."""
    _, counts, ends = run_search(InstantTrainer(), manifest, trials, cohort)
    driver = time.process_time() - ends[0][2]
    if counts != {"run": trials, "reused": 0, "failed": 0}:
        sys.exit(f"The search did not run as planned: {counts}")
    seconds = {"wall": ends[-1][0] - ends[0][0], "scheduler": ends[-1][1] - ends[0][1], "driver": driver}
    return {name: total / trials for name, total in seconds.items()}


def main() -> int:
    sizes = (100,) if parse_arguments(__doc__).short else (100, 1000)
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
            os.environ.pop(name, None)
        os.environ["GBRAY_HOME"] = scratch
        manifest, met = write_phantoms(Path(scratch, "phantoms"), 100), []
        with cluster.connected():
            for trials in sizes:
                # A cohort is what can run side by side, so a large search needs large ones.
                cost = search(manifest, trials, cohort=100)
                print(
                    f"{trials} trials, for each: {cost['wall'] * 1000:.0f} ms on the clock; CPU time of "
                    f"{cost['scheduler'] * 1000:.0f} ms in the scheduler and {cost['driver'] * 1000:.0f} ms in the "
                    "whole driver, with MLflow's SQLite store"
                )
                busy = STAGE_SECONDS / max(cost["wall"], cost["driver"])
                met.append(meets(f"GPUs kept busy by stages of {STAGE_SECONDS} s", busy, TARGET_GPUS))
            gaps = hand_overs(manifest)
    print(f"From a cut to the next stages' start: median {median(gaps):.2f} s, longest {max(gaps):.2f} s")
    met.append(meets(f"{MOST_SECONDS_BETWEEN_STAGES} s over the median", MOST_SECONDS_BETWEEN_STAGES / median(gaps), 1))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
