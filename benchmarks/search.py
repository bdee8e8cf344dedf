"""Time to a good model: a gbray study beside Ray Tune with ASHA over Ultralytics' stock trainer.

Both search the same space in eight trials, on the same cores, split, network and initial weights. Each clock starts
with its process. Afterwards, every model that led on validation at some time is scored on the test images by the same
code. Each finished run is kept in `build/benchmarks/search`, so an interrupted benchmark goes on from there.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import fmean, median

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import BUILD, CORES, breast_study, meets, parse_arguments
from benchmarks.detector_loop import IMAGE_SIZE, Problem
from benchmarks.search_peer import AT_ONCE, SPACE, TRIALS, run_stock
from benchmarks.studies import run_study
from gbray.tracking.store import open_client

SEEDS = range(6)
# A whole chain has the peer's 50 epochs.
STAGES = [
    # It sets all that is searched, so every trial shares it.
    {"view": "full", "epochs": 38, "lr": 0.0015, "weight_decay": 0.05},
    {"view": "full", "epochs": 2},
    {"view": "full", "epochs": 3},
    {"view": "full", "epochs": 7},
]
TARGET, TARGET_AN_EPOCH = 5, {"cpu": 2, "cuda": 3}


def run_ours(seed, device, scratch):
    """The seconds; each model's time, validation mAP50 and name; a function from that to its weights; the work."""
    search = {name: {"loguniform": list(ends)} for name, ends in SPACE.items()}
    params = {"image_size": IMAGE_SIZE, "curriculum": STAGES}
    study = breast_study(params=params, search=search, trials=TRIALS)
    study |= {"seeds": [seed], "split": {"seed": seed}, "storage": str(scratch)}
    study["resources"] = {"cpus": CORES / AT_ONCE, "gpus": (device == "cuda") / AT_ONCE}
    os.environ |= {"GBRAY_HOME": str(scratch), "MLFLOW_TRACKING_URI": ""}
    open_client()  # A machine makes MLflow's tables once.
    started, seconds, plan = run_study(study, device)
    records = {stage.key: one for chain in plan.chains for stage, one in zip(chain.stages, chain.records, strict=False)}
    models = [(one.started + one.seconds - started, one.val["map50"], key) for key, one in records.items()]
    # The study registers the best of the trials that finished, whatever an earlier stage scored.
    models.append((seconds, np.inf, plan.outcome.winner.stages[-1].key))
    work = {
        "compute": sum(one.seconds for one in records.values()),
        "unshared": sum(chain.seconds for chain in plan.chains),
        "unstopped": TRIALS * plan.outcome.winner.seconds,
        "epoch": median(point["epoch_seconds"] for point in plan.outcome.winner.records[-1].curves),
    }
    return seconds, models, lambda key: plan.store.weights(key).arrays, work


def measure(side, seed, device):
    file = BUILD / "search" / f"{side}-{device}-{seed}.json"
    if not file.exists():
        with tempfile.TemporaryDirectory() as scratch:
            seconds, models, arrays, work = {"gbray": run_ours, "stock": run_stock}[side](seed, device, Path(scratch))
            problem, curve, best = Problem(seed, 1), [(0, 0, 0)], -1
            for moment, val, model in sorted(models):
                if val > best:
                    best = val
                    curve.append((moment, problem.test_map50(arrays(model)), min(val, 1)))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"seconds": seconds, "curve": curve, **work}))
    run = json.loads(file.read_text())
    print(f"{side}, seed {seed}: test mAP50 {run['curve'][-1][1]:.3f} in {run['seconds']:.0f} s", flush=True)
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


def explain_ratio(our, their):
    """Factors whose product is the ratio of the two sides' compute."""
    loop, sharing = their["epoch"] / our["epoch"], our["unshared"] / our["compute"]
    ours_stopped, theirs_stopped = (one["unstopped"] / one["unshared"] for one in (our, their))
    shorter = their["unstopped"] / our["unstopped"] / loop
    print(f"Compute: {their['compute'] / our['compute']:.2f} times less. The loop gives {loop:.2f}, shared stages")
    print(f"{sharing:.2f}, the rest of the winner's chain {shorter:.2f}, and early stopping")
    print(f"{ours_stopped / theirs_stopped:.2f}: ours saves a factor of {ours_stopped:.2f}, ASHA {theirs_stopped:.2f}.")
    return loop


def main():
    arguments = parse_arguments(__doc__, device=True)
    seeds, device = SEEDS[:1] if arguments.short else SEEDS, arguments.device
    runs = {side: [measure(side, seed, device) for seed in seeds] for side in ("gbray", "stock")}
    figures = ("seconds", "compute", "unshared", "unstopped", "epoch")
    our, their = ({name: fmean(run[name] for run in own) for name in figures} for own in runs.values())
    times = np.arange(max(run["seconds"] for own in runs.values() for run in own) + 2)
    ours, theirs = (np.mean([scores_at(times, run) for run in own], 0) for own in runs.values())
    plot(times, runs, BUILD / "search/search.png")
    print(f"{CORES} cores, {device}. Final test mAP50: gbray {ours[-1]:.3f} in {our['seconds']:.0f} s, ", end="")
    print(f"stock {theirs[-1]:.3f} in {their['seconds']:.0f} s. Plot: {BUILD}/search/search.png")
    # The time from which the mean curve stays at the peer's final score or above.
    reached, settled = (np.flatnonzero(curve < theirs[-1]).max() + 1 for curve in (ours, theirs))
    reached = reached if ours[-1] >= theirs[-1] else np.inf
    print(f"gbray holds the peer's final score from {reached} s, and the peer itself from {settled} s.")
    first = (min(times[curve >= theirs[-1]], default=np.inf) for curve in (ours, theirs))
    print("They first reach it at {:.0f} s and {:.0f} s.".format(*first))
    met = [meets("Speed an epoch", explain_ratio(our, their), TARGET_AN_EPOCH[device])]
    met.append(meets("The peer's time over gbray's time to its final score", their["seconds"] / reached, TARGET))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
