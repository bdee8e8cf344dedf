"""Ultralytics' stock trainer, set up as its documentation advises for a small data set on a CPU.

It keeps its default optimiser and augmentation. It gets all the cores, its images cached in memory and an update for
every batch, and is spared its plots, its integrations and its closing validation.
"""

import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import torch
import yaml

from benchmarks.common import CORES
from benchmarks.detector_loop import IMAGE_SIZE, Problem
from gbray.data.pixels.images import as_rgb
from gbray.detect import vendor
from gbray.detect.views import lesion_boxes
from gbray.training.weights import to_arrays


def write_yolo_tree(problem: Problem, folder: Path) -> None:
    for side, samples in (("train", problem.train), ("val", problem.val)):
        for kind in ("images", "labels"):
            (folder / kind / side).mkdir(parents=True)
        for number, sample in enumerate(samples):
            pixels, boxes = as_rgb(sample.pixels()), lesion_boxes(sample, problem.classes.names)
            cv2.imwrite(str(folder / "images" / side / f"{number}.png"), pixels[..., ::-1])
            shares = vendor.xyxy2xywh(boxes[:, :4]) / (pixels.shape[1::-1] * 2)
            lines = [f"{kind:.0f} {' '.join(map(str, box))}" for kind, box in zip(boxes[:, 4], shares, strict=True)]
            (folder / "labels" / side / f"{number}.txt").write_text("\n".join(lines))
    description = {"train": "images/train", "val": "images/val", "names": [*problem.classes.names]}
    (folder / "data.yaml").write_text(yaml.safe_dump(description))


def stock_trainer(network: Any, folder: Path, threads: int, **settings: Any) -> Any:
    from ultralytics.models.yolo.detect import DetectionTrainer
    from ultralytics.utils import SETTINGS, USER_CONFIG_DIR

    SETTINGS.update({name: False for name, value in SETTINGS.items() if value is True})
    (USER_CONFIG_DIR / "Arial.ttf").touch()  # Or it would download the font for the plots that are off.

    class Trainer(DetectionTrainer):
        def get_model(self, *args: Any, **kwargs: Any) -> Any:
            return network

        def final_eval(self) -> None:
            pass

    shared = {"model": "yolo11n.yaml", "data": str(folder / "data.yaml"), "project": str(folder), "imgsz": IMAGE_SIZE}
    trainer = Trainer(overrides=shared | {"batch": 16, "nbs": 16, "cache": "ram", "plots": False} | settings)
    trainer.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(threads))
    return trainer


def run_stock(seed: int, epochs: int) -> dict[str, float]:
    problem = Problem(seed, epochs)
    marks: list[float] = []
    with tempfile.TemporaryDirectory() as scratch:
        write_yolo_tree(problem, Path(scratch))
        # A timing run of a few epochs keeps the mosaic that all but the last ten of a long run have.
        settings = {"epochs": epochs, "seed": seed, "device": "cpu", "close_mosaic": 10 if epochs > 10 else 0}
        started = time.perf_counter()
        trainer = stock_trainer(problem.network, Path(scratch), CORES, **settings)
        trainer.add_callback("on_train_epoch_start", lambda _: marks.append(time.perf_counter()))
        trainer.train()
        marks.append(time.perf_counter())
        best = torch.load(trainer.best, weights_only=False)["ema"]
    epoch = median(end - start for start, end in pairwise(marks))
    map50 = problem.test_map50(to_arrays(best.state_dict()), stock=True)
    return {"seconds": marks[-1] - started, "epoch": epoch, "map50": map50}
