"""What Ray and MLflow add to a study's stages.

Two chains of detector stages run side by side as a study, and then as two bare processes.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import torch

import gbray
from benchmarks.common import breast_study, in_fresh_process, meets, parse_arguments
from gbray.contract import Job
from gbray.study.chains import make_chain
from gbray.study.inputs import gather_inputs
from gbray.study.spec import parse_study
from gbray.study.stages import StageStore

SEEDS = (0, 1)


def settings(storage):
    return breast_study(
        params={"image_size": 128, "epochs": 10, "curriculum": ["full", "full"]}, seeds=SEEDS, storage=storage
    )


def bare(storage, seed):
    torch.set_num_threads(1)
    inputs, parent = gather_inputs(parse_study(settings(storage))), None
    (split,), (initial,), task = inputs.splits, inputs.initial.values(), inputs.study.method
    task.warm_up()
    started = time.time()
    for step in task.steps(inputs.params_of("default", {})):
        sides = inputs.dataset.take(split.train), inputs.dataset.take(split.val)
        parent = task.fit(Job(step, seed, inputs.classes, *sides, initial, parent)).weights
    return time.time() - started


def main():
    parse_arguments(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"GBRAY_HOME": scratch, "MLFLOW_TRACKING_URI": ""}
        gbray.run(**settings(scratch))
        inputs, store = gather_inputs(parse_study(settings(scratch))), StageStore(scratch)
        chains = [make_chain(inputs, "default", inputs.splits[0], 0, seed, {}) for seed in SEEDS]
        records = [[store.record(stage.key) for stage in chain.stages] for chain in chains]
        inside = sum(last.started + last.seconds - first.started for first, last in records)
        with ThreadPoolExecutor() as pool:
            alone = sum(
                pool.map(lambda seed: in_fresh_process(__spec__.name, "bare", True, storage=scratch, seed=seed), SEEDS)
            )
    print(f"A stage takes {inside / 4:.1f} s in a study, with the wait for the next, and {alone / 4:.1f} s alone.")
    sys.exit(not meets("Alone over in a study", alone / inside, 1 / 1.1))


if __name__ == "__main__":
    main()
