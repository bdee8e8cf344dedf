"""What Ray and MLflow add: a detector's chain of stages inside `gbray run`, and the same chain in a bare process.

Each clock runs from the first stage's start to the last one's end, so it counts checkpoints, reports and the hand-over
between stages, but no imports.
"""

import os
import sys
import tempfile
import time

from benchmarks.common import CORES, breast_study, in_fresh_process, meets, parse_arguments
from benchmarks.studies import run_study
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.tasks.trainer import Job

EPOCHS = 12
MOST_ADDED = 0.1


def run_within(study):
    *_, plan = run_study(study, "cpu")
    first, *_, last = plan.outcome.winner.records
    return last.started + last.seconds - first.started


def run_bare(study):
    inputs = gather_inputs(parse_study(study))
    task, (split,), (arm,), (initial,) = inputs.study.trainer, inputs.splits, inputs.study.arms, inputs.initial.values()
    train, val, parent = inputs.dataset.take(split.train), inputs.dataset.take(split.val), None
    task.warm_up()
    started = time.time()
    for step in task.steps(inputs.params_of(arm, {}, inputs.splits[0])):
        parent = task.fit(Job(step, split.seeds[0], inputs.classes, train, val, initial, parent)).weights
    return time.time() - started


def main():
    stages = 2 if parse_arguments(__doc__).short else 4
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"GBRAY_HOME": scratch, "MLFLOW_TRACKING_URI": "", "CUDA_VISIBLE_DEVICES": ""}
        study = breast_study(params={"curriculum": ["full"] * stages, "epochs": EPOCHS})
        study |= {"storage": scratch, "resources": {"cpus": CORES, "gpus": 0}}
        within, bare = run_within(study), in_fresh_process("benchmarks.overhead", "run_bare", True, study=study)
    print(f"A stage takes {within / stages:.1f} s in a study and {bare / stages:.1f} s bare: {within / bare - 1:+.1%}")
    sys.exit(not meets(f"Bare, with {MOST_ADDED:.0%} added, over the study", bare * (1 + MOST_ADDED) / within, 1))


if __name__ == "__main__":
    main()
