"""Ultralytics' stock trainer on gbray's frozen backbone and head, which tells the network's gain from the system's.

It has both cores, gbray's learning rate for heads, and the backbone in bfloat16. It stores no features, so every epoch
passes through the backbone, and it cannot learn from masks.
"""

import tempfile
import time
from pathlib import Path

import torch

from benchmarks.common import CORES
from benchmarks.detector_loop import GreyPaddedDetector, Problem
from benchmarks.detector_loop_peer import stock_trainer, write_yolo_tree
from benchmarks.search_peer import EPOCHS
from gbray.detect.frozen.network import FeatureDetector
from gbray.detect.frozen.predictor import FrozenDetector
from gbray.detect.params import DetectParams
from gbray.detect.task import DETECT
from gbray.tasks.frozen import open_backbone
from gbray.tasks.weights import Weights
from gbray.training.weights import to_arrays

PARAMS = DetectParams(freeze="all")


class OnImages(FeatureDetector):
    backbone = None

    def predict(self, images, *args, **kwargs):
        return self.model(OnImages.backbone.features(images).permute(0, 3, 1, 2))


class GreyPaddedHead(FrozenDetector):
    preprocess = GreyPaddedDetector.preprocess


def run(seed, epochs=EPOCHS):
    side, problem = PARAMS.image_size, Problem(seed, epochs)
    initial = DETECT.trainer.initial(DETECT.trainer.origin(PARAMS))
    OnImages.backbone = open_backbone(initial.backbone, side)
    _, cells, _, channels = OnImages.backbone(torch.zeros(1, 3, side, side)).shape
    network, best = OnImages(channels, cells, side, len(problem.classes.names)), (-1, {})

    def keep_best(trainer):
        nonlocal best
        if trainer.metrics["metrics/mAP50(B)"] > best[0]:
            best = trainer.metrics["metrics/mAP50(B)"], to_arrays(trainer.ema.ema.state_dict())

    with tempfile.TemporaryDirectory() as scratch:
        write_yolo_tree(problem, Path(scratch))
        settings = {"epochs": epochs, "seed": seed, "device": "cpu", "imgsz": side, "amp": False}
        settings |= {"optimizer": "AdamW", "lr0": PARAMS.lr, "momentum": 0.9, "warmup_bias_lr": 0}
        started = time.perf_counter()
        trainer = stock_trainer(network, Path(scratch), CORES, **settings)
        # Validation would take rectangles, and this backbone is built for one square.
        trainer.build_dataset = lambda path, mode, batch: _square_dataset(trainer, path, mode, batch)
        trainer.save_model = lambda: None
        trainer.add_callback("on_fit_epoch_end", keep_best)
        trainer.train()
    seconds, shape = time.perf_counter() - started, {"channels": channels, "cells": cells}
    settings = {"feature_map": shape, "image_size": side, "resize": "letterbox", "refine": True}
    head = GreyPaddedHead(problem.classes, Weights(settings, best[1], initial.backbone))
    return {"seconds": seconds, "test": problem.score(head)}


def _square_dataset(trainer, path, mode, batch):
    from ultralytics.data import build_yolo_dataset

    return build_yolo_dataset(trainer.args, path, batch, trainer.data, mode=mode, rect=False)
