"""Time to a good model: a gbray study beside Ray Tune with ASHA over Ultralytics' stock trainer.

Both search the same space in eight trials of up to 50 epochs, on the same cores, split, network and initial weights.
Each clock starts with its process. Afterwards, every model that led on validation at some time is scored on the test
images by the same code. Finished runs are kept in `build/benchmarks/search`, under a hash of the code that made them.
"""

import argparse
import json
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, median, stdev

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import BUILD, CORES, ROOT, breast_study, meets
from benchmarks.detector_loop import IMAGE_SIZE, Problem
from benchmarks.search_peer import EPOCHS, SPACE, TRIALS, run_stock
from benchmarks.studies import run_study
from gbray.core.hashing import hash_values
from gbray.tracking.store import open_client

TARGET, LARGEST_LOSS = 2, 0.02
SOURCES = {
    "gbray": ("gbray/**/*.py", "benchmarks/search.py"),
    "stock": ("benchmarks/search_peer.py", "benchmarks/detector_loop*.py", "gbray/detect/network.py"),
}


def run_ours(seed, device, scratch, image_size):
    """The seconds; each model's time, validation mAP50 and name; a function from that to its weights; the work."""
    search = {name: {"loguniform": list(ends)} for name, ends in SPACE.items()}
    study = breast_study(
        params={"image_size": image_size, "colour": True, "epochs": EPOCHS}, search=search, trials=TRIALS
    )
    study |= {"seeds": [seed], "split": {"seed": seed}, "storage": str(scratch)}
    os.environ |= {"GBRAY_HOME": str(scratch), "MLFLOW_TRACKING_URI": ""}
    open_client()  # A machine makes MLflow's tables once.
    _, seconds, plan = run_study(study, device)
    curves = [chain.progress[-1].curves for chain in plan.chains]
    work = {
        "epochs": sorted(map(len, curves)),
        "epoch": median(point["epoch_seconds"] for own in curves for point in own[:2]),
    }
    models = [(seconds, 1, plan.outcome.winner.stages[-1].key)]
    return seconds, models, lambda key: plan.store.weights(key).arrays, work


def measure(side, seed, device, image_size=IMAGE_SIZE):
    sources = [file.read_text() for pattern in SOURCES[side] for file in sorted(ROOT.glob(pattern))]
    code = hash_values(sources, version("ray"), version("ultralytics"), CORES, image_size)[:12]
    file = BUILD / "search" / f"{side}-{device}-{seed}-{code}.json"
    if not file.exists():
        with tempfile.TemporaryDirectory() as scratch:
            run = {"gbray": run_ours, "stock": run_stock}[side]
            seconds, models, arrays, work = run(seed, device, Path(scratch), image_size)
            problem, curve, best = Problem(seed, 1, image_size), [(0, 0, 0)], -1
            for moment, val, model in sorted(models):
                if val > best:
                    best = val
                    curve.append((moment, problem.test_map50(arrays(model), stock=side == "stock"), val))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"seconds": seconds, "curve": curve, **work}))
    run = json.loads(file.read_text())
    score, work = run["curve"][-1][1], f"epochs {run['epochs']}, {run['epoch']:.2f} s each"
    print(f"{side}, seed {seed}: test mAP50 {score:.3f} in {run['seconds']:.0f} s; {work}", flush=True)
    return run


def scores_at(times, run):
    moments, scores, _ = np.transpose(run["curve"])
    return scores[np.searchsorted(moments, times, side="right") - 1]


def plot(times, runs, path):
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="seconds", ylabel="test mAP50 of the best on validation", xlim=(0, times[-1]))
    for own, title, colour in zip(runs.values(), ("gbray", "Tune + Ultralytics"), ("C0", "C1"), strict=True):
        for run in own:
            shown = times[times <= run["seconds"] + 1]
            axes.step(shown, scores_at(shown, run), colour, alpha=0.25, where="post", linewidth=1)
        shown = times[times <= max(run["seconds"] for run in own) + 1]
        axes.step(shown, np.mean([scores_at(shown, run) for run in own], 0), colour, where="post", label=title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=4, help="each has a split of its own")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments, runs = parser.parse_args(), {"gbray": [], "stock": []}
    for seed in range(arguments.seeds):
        for side, own in runs.items():
            own.append(measure(side, seed, arguments.device))
    plot(np.arange(max(run["seconds"] for own in runs.values() for run in own) + 2), runs, BUILD / "search/search.png")
    our_seconds, their_seconds = (fmean(run["seconds"] for run in own) for own in runs.values())
    ours, theirs = (np.array([run["curve"][-1][1] for run in own]) for own in runs.values())
    print(f"{CORES} cores, {arguments.device}. Plot: {BUILD}/search/search.png")
    print(f"mAP50: gbray {ours.mean():.3f} in {our_seconds:.0f} s, stock {theirs.mean():.3f} in {their_seconds:.0f} s")
    if len(ours) > 1:
        print(f"The difference has a standard error of {stdev(ours - theirs) / len(ours) ** 0.5:.3f}")
    met = [meets("The peer's time over gbray's", their_seconds / our_seconds, TARGET)]
    met.append(meets("mAP50 less the peer's", ours.mean() - theirs.mean(), -LARGEST_LOSS))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
