"""The detector by default and under time limits, beside Ray Tune with ASHA over Ultralytics' stock trainer.

The peer is that of `search`, at 224 px. gbray gets a tenth of the peer's time, then no limit, then ten minutes, each on
three splits of breast-lesions-usg and with an empty store. Its models are also tested on busi. All of it takes an hour
and a half. Finished runs are kept in `build/benchmarks`: delete `time-limit` there after changing gbray.
"""

import argparse
import json
import math
import subprocess
import sys
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import BIN, BUILD, CORES, ROOT, data_folder, in_fresh_process, meets
from benchmarks.search import measure, scores_at
from benchmarks.studies import run_command

SPLITS, IMAGE_SIZE = (0, 1, 2), 224
TARGETS = {"default": (0.80, 0.58), "10m": (0.83, 0.62)}
"""The mean mAP50 on the test sets, and on busi."""


def run_ours(title, split, limit):
    name, data = f"time-limit/{title}-{split}", data_folder("breast-lesions-usg")
    study = [ROOT / "jobs/breast-lesions-usg.yaml", f"data={data}", f"split.seed={split}"]
    summary, elsewhere = run_command(name, *study, *[f"time_limit={limit}"] * bool(limit)), BUILD / f"{name}-busi"
    if title in TARGETS and not (elsewhere / "summary.json").exists():
        evaluate = ["evaluate", BUILD / name / "model", data_folder("busi"), "data.patient=none", "--out", elsewhere]
        subprocess.run([BIN / "gbray", *evaluate], check=True)
    run = {"seconds": summary["seconds"], "test": summary["test"]["map50"]["value"]}
    if title in TARGETS:
        run["busi"] = json.loads((elsewhere / "summary.json").read_text())["test"]["map50"]["value"]
    print(f"{title}, split {split}: {run}", flush=True)
    return run


def stock_on_frozen_backbone(split):
    file = BUILD / f"time-limit/stock-frozen-{split}.json"
    if not file.exists():
        file.write_text(json.dumps(in_fresh_process("benchmarks.frozen_peer", "run", False, seed=split)))
    return json.loads(file.read_text())


def plot(peer, ours, frozen, path):
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="seconds", ylabel="test mAP50", ylim=(0, 1))
    times = np.arange(max(run["seconds"] for run in peer) + 2)
    for run in peer:
        axes.step(times, scores_at(times, run), "C1", alpha=0.25, where="post", linewidth=1)
    mean = np.mean([scores_at(times, run) for run in peer], 0)
    axes.step(times, mean, "C1", where="post", label="Tune + Ultralytics, its best on validation so far")
    points = [[(run["seconds"], run["test"]) for run in runs] for runs in ours.values()]
    axes.plot(*np.concatenate(points).T, "C0.", alpha=0.35)
    axes.plot(*np.mean(points, 1).T, "C0o", label="gbray, whole commands")
    for title, point in zip(ours, np.mean(points, 1), strict=True):
        axes.annotate(title, point, (0, 16), textcoords="offset points", ha="center", color="C0")
    axes.plot(frozen["seconds"], frozen["test"], "C2s", label="Ultralytics on our frozen backbone, one trial and split")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    peer = [measure("stock", split, "cpu", IMAGE_SIZE) for split in SPLITS]
    their_seconds, their_score = fmean(run["seconds"] for run in peer), fmean(run["curve"][-1][1] for run in peer)
    limits = {"tenth": math.floor(their_seconds / 10), "default": None, "10m": 600}
    ours = {title: [run_ours(title, split, limit) for split in SPLITS] for title, limit in limits.items()}
    frozen = stock_on_frozen_backbone(SPLITS[0])
    plot(peer, ours, frozen, BUILD / "time-limit/time-limit.png")
    print(
        f"{CORES} cores. The peer: mAP50 {their_score:.3f} in {their_seconds:.0f} s. On our frozen backbone: {frozen}"
    )
    means = {title: {name: fmean(run[name] for run in runs) for name in runs[0]} for title, runs in ours.items()}
    met = [meets(f"In {limits['tenth']} s, test mAP50", means["tenth"]["test"], round(their_score, 3))]
    for title, targets in TARGETS.items():
        print(f"{title}: {means[title]['seconds']:.0f} s")
        met += [
            meets(f"  {on} mAP50", means[title][on], one) for on, one in zip(("test", "busi"), targets, strict=True)
        ]
    spare = min(limit - run["seconds"] for title, limit in limits.items() if limit for run in ours[title])
    sys.exit(not all([*met, meets("The fewest seconds to spare", spare, 0)]))


if __name__ == "__main__":
    main()
