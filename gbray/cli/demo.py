"""`gbray demo`: a study of each task on generated phantoms, from random weights and with no network."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gbray.core import storage
from gbray.data.phantoms import LABELS, LESIONS, phantom, write_phantoms
from gbray.data.pixels.images import as_rgb, encode_png, resize
from gbray.models.model import Model
from gbray.report.folder import add_to_result
from gbray.segment.loading import FOREGROUND
from gbray.tasks.outputs import draw_box
from gbray.tasks.outputs.regions import draw_outline

_SUBJECTS = 60
_FINDING = ("detect", "segment")
_SHOWN, _ENLARGE = 4, 1.5
_COLOURS = {"cyst": (90, 200, 255), "mass": (255, 170, 60), FOREGROUND: (127, 227, 161)}
_ZOOMS = [{"view": f"zoom{factor}", "epochs": 10} for factor in (2, 3, 4)]
_LOOP = {"weights": "none", "image_size": 96, "epochs": 12, "batch_size": 8}
_STUDIES: dict[str, dict[str, Any]] = {
    "detect": {
        "params": _LOOP | {"model": "yolov5n", "lr": 0.004, "augment": {"mosaic": 0, "scale": 0.3}},
        "arms": {"curriculum": {"curriculum": [*_ZOOMS, "full"]}, "plain": {"epochs": 42}},
    },
    "segment": {"params": _LOOP | {"model": "resnet10t", "epochs": 30, "lr": 0.004}},
    "classify": {
        "params": _LOOP | {"model": "paper-cnn", "equalize": "none"},
        "search": {"lr": {"loguniform": [5e-4, 5e-3]}},
        "trials": 4,
    },
    "mil": {
        "params": {"features": "paper", "patch_size": 16},
        "arms": {"mi-vbgmm": {"method": "mi-vbgmm", "grid": {"components": 4}}, "mean": {"method": "mean-logistic"}},
        "split": {"folds": 3},
    },
}


def phantom_folder(task: str) -> Path:
    return storage.home() / "phantoms" / task


def demo_study(task: str) -> dict[str, Any]:
    """Only the tasks that find lesions have a use for phantoms without one."""
    manifest = write_phantoms(phantom_folder(task), _SUBJECTS, labels=LABELS if task in _FINDING else LESIONS)
    return {"name": f"phantoms-{task}", "task": task, "data": str(manifest), **_STUDIES[task]}


def draw_answers(out: str) -> str:
    """Write the winner's answers on new phantoms, above their explanations, to `out`. Gives the picture's path."""
    model, random, columns = Model.load(f"{out}/model"), np.random.default_rng(1), []
    for number in range(_SHOWN):
        pixels, mask = phantom(LESIONS[number % len(LESIONS)], random)
        explained = model.explain(pixels, mask if model.predictor.needs_region else None, alpha=0.55)
        size = round(pixels.shape[1] * _ENLARGE), round(pixels.shape[0] * _ENLARGE)
        said, plain = explained.prediction, resize(as_rgb(pixels), *size)
        for found in said.detections or ():
            draw_box(plain, found.box, _ENLARGE, _COLOURS[found.label])
        for region in said.regions or ():
            draw_outline(plain, region.outline, _ENLARGE, _COLOURS[region.label])
        if said.label in _COLOURS:
            plain[:24] //= 4
            caption = f"{said.label} {said.probabilities[said.label]:.2f}"
            caption = f"{said.regions[0].diameter:.0f} {said.regions[0].unit} across" if said.regions else caption
            cv2.putText(plain, caption, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.55, _COLOURS[said.label])
        tiles = [np.pad(tile, ((1, 1), (1, 1), (0, 0))) for tile in (plain, resize(explained.overlay, *size))]
        columns.append(np.vstack(tiles))
    add_to_result(out, "phantoms.png", encode_png(np.hstack(columns)))
    return f"{out}/phantoms.png"
