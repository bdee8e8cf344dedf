"""Predicting a folder of 256 ultrasound PNGs, beside a DataLoader script and beside Ultralytics' `predict`.

Each side runs in a fresh process. Its clock starts once the model's files are read and the libraries are imported, and
covers building the networks, listing, decoding and predicting. gbray's also covers ranking and writing its tables.

MODEL is the folder of a detector, a segmenter or a classifier that needs no mask. By default a detector is trained.
"""

import argparse
import csv
import sys
import tempfile
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import gbray
from benchmarks.common import CORES, data_folder, in_fresh_process, meets
from benchmarks.models import model_folder

TARGET = 2
ROUNDING = "DataLoader, backbone in bfloat16"


def run_gbray(model: str, folder: str) -> dict[str, Any]:
    loaded = gbray.load(model)
    for name in ("timm", "gbray.detect.vendor", "gbray.inference.command", "gbray.study.config.document"):
        import_module(name)
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        gbray.predict(loaded, folder, out=out)
        seconds = time.perf_counter() - started
        rows = csv.DictReader(Path(out, "predictions.csv").read_text().splitlines())
        return {"seconds": seconds, "labels": [row["prediction"] for row in rows]}


def link_images(folder: Path, count: int) -> None:
    """Without their masks, which the peers would take for images."""
    for file in sorted(data_folder("breast-lesions-usg").glob("*/case???.png"))[:count]:
        (folder / file.name).symlink_to(file)


def save_plain_detector(model: str, folder: str) -> bool:
    """A whole network of the model, without mirror averaging or outlines. Ultralytics can run nothing more."""
    loaded = gbray.load(model)
    whole = [member for member in loaded.members if loaded.card.task == "detect" and not member.backbone]
    if whole:
        arrays = {name: array for name, array in whole[0].arrays.items() if not name.startswith("masks.")}
        plain = replace(whole[0], settings=whole[0].settings | {"refine": False, "outlines": False}, arrays=arrays)
        replace(loaded, members=(plain,)).with_card(shares=None).save(folder)
    return bool(whole)


def compare(model: str, folder: str, peers: dict[str, tuple[str, dict[str, Any]]], repeats: int) -> dict[str, float]:
    """How many times as fast as each peer gbray is. The sides take turns, and each one's best time counts."""
    sides = {"gbray": ("benchmarks.folder", "run_gbray", {})}
    sides |= {title: ("benchmarks.folder_peer", *peer) for title, peer in peers.items()}
    runs: dict[str, list[dict[str, Any]]] = {title: [] for title in sides}
    for _ in range(repeats):
        for title, (module, function, options) in sides.items():
            runs[title].append(in_fresh_process(module, function, False, model=model, folder=folder, **options))
    best = {title: min(run["seconds"] for run in own) for title, own in runs.items()}
    ours = runs["gbray"][0]["labels"]
    for title, own in runs.items():
        same = sum(one == other for one, other in zip(ours, own[0]["labels"], strict=True))
        print(f"  {title}: {len(ours) / best[title]:.1f} images/s, gbray's label on {same} of {len(ours)}", flush=True)
    return {title: best[title] / best["gbray"] for title in peers}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", metavar="MODEL")
    parser.add_argument("--short", action="store_true", help="half of the images")
    arguments = parser.parse_args()
    model = str(Path(arguments.model or model_folder("detector")).resolve())
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as plain:
        link_images(Path(folder), 128 if arguments.short else 256)
        print(f"{gbray.load(model)}:")
        peers = {f"DataLoader, {count} workers": ("run_loader", {"workers": count}) for count in (0, CORES)}
        peers[ROUNDING] = "run_loader", {"workers": CORES, "autocast": True}
        ratios = compare(model, folder, peers, repeats=1)
        print(f"Times as fast as the script in bfloat16, whose probabilities differ: {ratios.pop(ROUNDING):.3f}")
        results = [
            meets("Times as fast as the faster script that gives the same answers", min(ratios.values()), TARGET)
        ]
        if save_plain_detector(model, plain):
            print("Its whole network alone:")
            peers = {f"Ultralytics, batch={size}": ("run_ultralytics", {"batch": size}) for size in (1, 16)}
            ratios = compare(plain, folder, peers, repeats=1)
            results.append(meets("Times as fast as Ultralytics at its best", min(ratios.values()), TARGET))
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
