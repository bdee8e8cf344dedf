"""`gbray demo`: a curriculum study on generated phantoms, from random weights and with no network."""

import csv
import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gbray import storage
from gbray.data.images import as_rgb, encode_png, read_image
from gbray.data.phantoms import write_phantoms
from gbray.model import Model

_SUBJECTS = 60
_COLUMNS, _ROWS, _ENLARGE = 4, 2, 2
_COLOURS = {"cyst": (90, 200, 255), "mass": (255, 170, 60)}


def phantom_folder() -> Path:
    return storage.home() / "phantoms"


def demo_study() -> dict[str, Any]:
    zooms = [{"view": f"zoom{factor}", "epochs": 10} for factor in (2, 3, 4)]
    params = {
        "model": "yolov5n",
        "weights": "none",
        "image_size": 96,
        "epochs": 12,
        "lr": 0.004,
        "batch_size": 8,
    }
    return {
        "name": "phantoms",
        "task": "detect",
        "data": str(write_phantoms(phantom_folder(), _SUBJECTS)),
        "params": params | {"augment": {"mosaic": 0, "scale": 0.3}},
        "arms": {"curriculum": {"curriculum": [*zooms, "full"]}, "plain": {"epochs": 42}},
    }


def draw_detections(out: str) -> str:
    """Write the winner's boxes on the first test phantoms to `out`, and give the picture's path."""
    rows = csv.DictReader(io.StringIO(storage.read(f"{out}/split.csv").decode()))
    names = [row["image"] for row in rows if row["split"] == "test"][::2][: _COLUMNS * _ROWS]
    images = [read_image((phantom_folder() / name).read_bytes()) for name in names]
    tiles = []
    for image, prediction in zip(images, Model.load(f"{out}/model").predict_many(images), strict=True):
        tile = cv2.resize(as_rgb(image), None, fx=_ENLARGE, fy=_ENLARGE)
        for found in prediction.detections or ():
            x0, y0, x1, y1 = (round(corner * _ENLARGE) for corner in found.box)
            cv2.rectangle(tile, (x0, y0), (x1, y1), _COLOURS[found.label], 2)
            caption = f"{found.label} {found.score:.2f}"
            cv2.putText(tile, caption, (x0, y0 - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.55, _COLOURS[found.label], 2)
        tiles.append(np.pad(tile, ((2, 2), (2, 2), (0, 0))))
    sheet = np.vstack([np.hstack(tiles[start : start + _COLUMNS]) for start in range(0, len(tiles), _COLUMNS)])
    storage.write(f"{out}/phantoms.png", encode_png(sheet))
    return f"{out}/phantoms.png"
