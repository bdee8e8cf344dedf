"""What one busy process costs on two cores: a stage of `gbray run`, and `gbray predict`, alone and beside it.

The stage's time is the one in its record. Prediction is timed from its first answer to its last, so neither counts
imports. Run it on a machine that is otherwise idle.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

from benchmarks.common import BIN, meets, parse_arguments, plain_environment
from benchmarks.studies import run_study
from gbray.data.phantoms import write_phantoms

MOST_SLOWDOWN = 2.5


@contextmanager
def busy_process():
    process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def train(manifest, store, epochs):
    store.mkdir()
    params = {"model": "resnet18", "weights": "none", "image_size": 160, "epochs": epochs, "batch_size": 8}
    study = {"name": "busy", "task": "detect", "data": str(manifest), "params": params, "storage": str(store)}
    *_, plan = run_study(study | {"resources": {"cpus": 2, "gpus": 0}}, "cpu")
    return plan.outcome.winner.seconds


def predict(images):
    command = [BIN / "gbray", "predict", "busy@candidate", *images]
    with subprocess.Popen(command, env=plain_environment("cpu"), stdout=subprocess.PIPE) as process:
        answered = [time.perf_counter() for _ in process.stdout]
    if process.returncode:
        sys.exit("gbray predict failed.")
    return answered[-1] - answered[0]


def main():
    epochs, repeats = (4, 2) if parse_arguments(__doc__).short else (20, 10)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for name in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "OMP_NUM_THREADS", "RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GBRAY_HOME"] = scratch
        manifest = write_phantoms(Path(scratch, "phantoms"), 30)
        images = sorted(manifest.parent.glob("phantom-???.png")) * repeats
        stage, prediction = [], []
        for name, load in (("alone", nullcontext), ("beside", busy_process)):
            with load():
                stage.append(train(manifest, Path(scratch, name), epochs))
                prediction.append(predict(images))
    met = []
    for what, (alone, beside) in (("A stage", stage), (f"Predicting {len(images)} images", prediction)):
        print(f"{what} takes {alone:.1f} s alone and {beside:.1f} s beside a busy process: {beside / alone:.2f} times")
        met.append(meets(f"{MOST_SLOWDOWN} times alone, over beside", MOST_SLOWDOWN * alone / beside, 1))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
