"""Trained models for the benchmarks that use one. Each is trained on first use and kept in `build/benchmarks`."""

import csv
import subprocess
import sys
from pathlib import Path

from benchmarks.common import BIN, BUILD, ROOT, data_folder
from gbray.data.tables import to_csv

_PAPER_CNN = ["params.model=paper-cnn", "params.image_size=224", "params.epochs=6", "params.lr=0.001"]
_DETECTOR = [ROOT / "jobs/breast-lesions-usg.yaml"]
_BREAST = "breast-lesions-usg", "BrEaST-Lesions_USG-images_and_masks"
_RECIPES = {
    "paper-cnn": ("gallbladder-ultrasound", ".", ["task=classify", *_PAPER_CNN]),
    "convnext": ("gallbladder-ultrasound", ".", ["task=classify", "params.image_size=128"]),
    "classifier": ("gallbladder-ultrasound", ".", ["task=classify"]),
    "busi-classifier": ("busi", ".", ["task=classify", "data.patient=none", "params.crop=false"]),
    "busi-unmasked": ("busi", ".", ["task=classify", "data.patient=none"]),
    "detector": (*_BREAST, _DETECTOR),
    "mil": ("gallbladder-vascularity", ".", ["task=mil"]),
    "outliner": (*_BREAST, [ROOT / "jobs/breast-lesions-outlines.yaml"]),
}


def model_folder(name: str) -> Path:
    (data, _, arguments), out = _RECIPES[name], BUILD / name
    if not (out / "summary.json").exists():
        source = _without_masks(data_folder(data)) if name.endswith("unmasked") else [f"data={data_folder(data)}"]
        study = [*arguments, *source, f"name=benchmark-{name}", "--out", out]
        subprocess.run([BIN / "gbray", "run", *study], check=True, stdout=sys.stderr)
    return out / "model"


def _without_masks(folder: Path) -> list[str]:
    rows = [(file.relative_to(folder), file.parent.name) for file in folder.glob("*/*.png") if "_mask" not in file.name]
    manifest = BUILD / "unmasked/manifest.csv"
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_bytes(to_csv(["image", "label"], rows))
    return [f"data={manifest}", f"data.root={folder}"]


def images_of(name: str, count: int | None = None, side: str = "test") -> list[Path]:
    """Evenly spread over one side of the model's first split."""
    data, root, _ = _RECIPES[name]
    rows = list(csv.DictReader((model_folder(name).parent / "split.csv").read_text().splitlines()))
    paths = [
        data_folder(data) / root / row["image"]
        for row in rows
        if (row["split"], row["fold"]) == (side, rows[0]["fold"])
    ]
    return paths[:: max(1, len(paths) // count)][:count] if count else paths
