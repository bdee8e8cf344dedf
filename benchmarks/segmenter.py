"""The segmenter on breast-lesions-usg and busi, beside nnU-Net 2D and the default detector.

    python -m venv build/nnunet && build/nnunet/bin/pip install nnunetv2
    python -m benchmarks.segmenter build/nnunet/bin/python

The peer trains for half an hour on all but the first split's test patients. Its pictures are shrunk to 256 px, which
gives it four times as many steps. Finished runs are kept in `build/benchmarks/segmenter`.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.common import BIN, BUILD, ROOT, breast_study, data_folder, meets, plain_environment
from benchmarks.studies import run_command
from gbray.data.loading import load_dataset
from gbray.data.pixels.images import as_grey, encode_png, read_image, resize
from gbray.data.source import Source
from gbray.data.splits import SplitOptions, Splitter

SPLITS, PEER_SECONDS, PEER_SIDE = (0, 1, 2), 1800, 256
STUDIES = {"segment": "breast-lesions-outlines.yaml", "detect": "breast-lesions-usg.yaml"}
FOLDER = BUILD / "segmenter"


def shrunk(pixels):
    scale = PEER_SIDE / max(pixels.shape[:2])
    return resize(pixels, round(pixels.shape[1] * scale), round(pixels.shape[0] * scale))


def write_for_peer(folder, train, test):
    raw = folder / "raw/Dataset001_Lesions"
    for place in (raw / "imagesTr", raw / "labelsTr", folder / "test"):
        place.mkdir(parents=True, exist_ok=True)
    for place, samples in ((raw / "imagesTr", train), (folder / "test", test)):
        for number, sample in enumerate(samples):
            (place / f"case{number}_0000.png").write_bytes(encode_png(shrunk(as_grey(sample.pixels()))))
    for number, sample in enumerate(train):
        mask = shrunk(sample.mask_of().astype(np.float32)) >= 0.5
        (raw / f"labelsTr/case{number}.png").write_bytes(encode_png(mask.view(np.uint8)))
    about = {"channel_names": {"0": "grey"}, "labels": {"background": 0, "lesion": 1}, "file_ending": ".png"}
    (raw / "dataset.json").write_text(json.dumps(about | {"numTraining": len(train)}))


def peer_dice(folder, samples):
    """As gbray's `dice`: on the source's pixels, over the images that have a lesion."""
    each = []
    for number, sample in enumerate(samples):
        if sample.marks:
            true, small = sample.mask_of(), read_image((folder / f"found/case{number}.png").read_bytes())
            found = resize(small.astype(np.float32), *true.shape[::-1]) >= 0.5
            each.append(2 * (true & found).sum() / (true.sum() + found.sum()))
    return fmean(each)


def run_peer(python):
    folder = FOLDER / "nnunet"
    if not (folder / "result.json").exists():
        dataset = load_dataset(Source(**breast_study()["data"]))
        (split,) = Splitter(dataset, SplitOptions(), {}).draw([0])
        write_for_peer(folder, dataset.take(split.train + split.val), dataset.take(split.test))
        started, command = time.time(), [python, ROOT / "benchmarks/segmenter_peer.py", str(PEER_SECONDS)]
        subprocess.run(command, cwd=folder, env=plain_environment(), check=True)
        result = {"seconds": float((folder / "trained").read_text()) - started, "steps": (folder / "steps").read_text()}
        result |= {"test": peer_dice(folder, dataset.take(split.test))}
        (folder / "result.json").write_text(json.dumps(result))
    return json.loads((folder / "result.json").read_text())


def run_ours(task, split, *overrides):
    study = [ROOT / "jobs" / STUDIES[task], f"data={data_folder('breast-lesions-usg')}", f"split.seed={split}"]
    return run_command("-".join([f"segmenter/{task}", str(split), *overrides]), *study, *overrides)


def on_busi(split):
    out = FOLDER / f"busi-{split}"
    if not (out / "summary.json").exists():
        model = FOLDER / f"segment-{split}/model"
        subprocess.run([BIN / "gbray", "evaluate", model, data_folder("busi"), "data.patient=none", "--out", out])
    return json.loads((out / "summary.json").read_text())["test"]["dice"]["value"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="of a virtual environment that has nnunetv2")
    peer = run_peer(Path(parser.parse_args().python).absolute())
    print(f"nnU-Net: {peer}", flush=True)
    ours = [run_ours("segment", split) for split in SPLITS]
    dice, busi = [run["test"]["dice"]["value"] for run in ours], [on_busi(split) for split in SPLITS]
    seconds, detector = [run["seconds"] for run in ours], run_ours("detect", SPLITS[0])["seconds"]
    print(f"gbray by split: test Dice {dice}, on busi {busi}, seconds {seconds}. The detector: {detector:.0f} s.")
    hurried = run_ours("segment", SPLITS[0], f"time_limit={PEER_SECONDS // 10}")
    met = [
        meets("Mean test Dice", fmean(dice), 0.78),
        meets("Mean Dice on busi", fmean(busi), 0.67),
        meets("The detector's time over the segmenter's", detector / fmean(seconds), 1),
        meets(
            "With a time limit, the test Dice on nnU-Net's split",
            hurried["test"]["dice"]["value"],
            round(peer["test"], 3),
        ),
        meets("  nnU-Net's time over gbray's", peer["seconds"] / hurried["seconds"], 10),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
