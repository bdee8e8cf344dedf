"""What a user would write instead of a study: Ray Tune, with Optuna and ASHA, over Ultralytics' stock trainer.

Two trials run at once on reused actors, with AdamW, as `optimizer=auto` would ignore the searched learning rate. They
freeze the layers that gbray freezes. The clock does not count writing the data in Ultralytics' layout.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch

from benchmarks.common import CORES, ROOT, plain_environment
from benchmarks.detector_loop import Problem
from benchmarks.detector_loop_peer import stock_trainer, write_yolo_tree
from gbray.training.weights import to_arrays

EPOCHS, GRACE_EPOCHS, REDUCTION = 50, 5, 3
TRIALS, AT_ONCE = 8, 2
SPACE = {"lr": (3e-4, 5e-3), "weight_decay": (5e-4, 0.1)}
FROZEN = [f"0.backbone.{name}" for name in ("conv_stem", "bn1", "blocks.0", "blocks.1")]


def run_stock(seed, device, scratch, image_size):
    problem = Problem(seed, 1, image_size)
    write_yolo_tree(problem, scratch / "data")
    torch.save(problem.network, scratch / "initial.pt")
    given, started = json.dumps([str(scratch), seed, device, image_size]), time.time()
    subprocess.run([sys.executable, "-m", __name__, given], env=plain_environment(device), cwd=ROOT, check=True)
    seconds = time.time() - started
    trials = [[json.loads(line) for line in file.read_text().splitlines()] for file in scratch.glob("*.jsonl")]
    models = [(one["time"] - started, one["map50"], one["file"]) for own in trials for one in own if one["file"]]
    work = {"epochs": sorted(map(len, trials)), "epoch": median(one["seconds"] for own in trials for one in own)}
    return seconds, models, lambda file: to_arrays(torch.load(file, "cpu")), work


def trial(config, scratch, seed, device, image_size):
    from ray import tune

    name, best, last = f"{scratch}/{tune.get_context().get_trial_id()}", -1, time.time()

    def report(trainer):
        nonlocal best, last
        score, file = float(trainer.metrics["metrics/mAP50(B)"]), None
        if score > best:
            best, file = score, f"{name}-{trainer.epoch}.pt"
            torch.save(trainer.ema.ema.state_dict(), file)
        with Path(f"{name}.jsonl").open("a") as log:
            print(
                json.dumps({"time": time.time(), "seconds": time.time() - last, "map50": score, "file": file}), file=log
            )
        last = time.time()
        tune.report({"map50": best})

    with tempfile.TemporaryDirectory() as own:
        # Trials would race on the labels' cache file.
        shutil.copytree(f"{scratch}/data", f"{own}/data", copy_function=os.link)
        settings = {"epochs": EPOCHS, "seed": seed, "device": 0 if device == "cuda" else "cpu", "freeze": FROZEN}
        settings |= {"optimizer": "AdamW", "lr0": config["lr"], "weight_decay": config["weight_decay"]}
        settings |= {
            "imgsz": image_size,
            "momentum": 0.9,
            "warmup_bias_lr": 0,
            "amp": "bf16" if device == "cuda" else False,
        }
        network = torch.load(f"{scratch}/initial.pt", weights_only=False)
        trainer = stock_trainer(network, Path(own, "data"), max(1, CORES // AT_ONCE), **settings)
        trainer.save_model = lambda: None
        trainer.add_callback("on_fit_epoch_end", report)
        trainer.train()


def search(scratch, seed, device, image_size):
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    from gbray.runtime.cluster import connected

    resources = {"cpu": CORES / AT_ONCE, "gpu": (device == "cuda") / AT_ONCE}
    with connected():  # On loopback, and with gbray's allocator settings for its workers too.
        found = tune.Tuner(
            tune.with_resources(lambda config: trial(config, scratch, seed, device, image_size), resources),
            param_space={name: tune.loguniform(*ends) for name, ends in SPACE.items()},
            tune_config=tune.TuneConfig(
                metric="map50",
                mode="max",
                search_alg=OptunaSearch(seed=seed),
                scheduler=ASHAScheduler(max_t=EPOCHS, grace_period=GRACE_EPOCHS, reduction_factor=REDUCTION),
                num_samples=TRIALS,
                max_concurrent_trials=AT_ONCE,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=f"{scratch}/tune", verbose=0),
        ).fit()
    for error in found.errors:
        raise error


if __name__ == "__main__":
    search(*json.loads(sys.argv[1]))
