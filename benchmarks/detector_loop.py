"""gbray's loop beside Ultralytics' stock trainer, on breast-lesions-usg.

    GBRAY_TEST_DATA=FOLDER python -m benchmarks.detector_loop [--short]

Both train every layer of the default network from the same initial weights, at the same input size, on the same
split and cores, and validate each epoch. Each one's best-on-validation weights are scored on the test images by the
same code. The short form compares the time an epoch alone.
"""

import sys
import time
from statistics import fmean, median
from typing import Any

import numpy as np
import torch

from benchmarks.common import CORES, breast_study, in_fresh_process, meets, parse_arguments
from gbray.data.splits import SplitOptions, Splitter
from gbray.detect.network import Architecture, build_network
from gbray.detect.params import DetectParams
from gbray.detect.predictor import Detector, Settings
from gbray.detect.task import DETECT
from gbray.study.config.spec import parse_study
from gbray.tasks.trainer import Job
from gbray.tasks.weights import Weights
from gbray.training.weights import load_matching, to_arrays

IMAGE_SIZE = 128
STOCK_EPOCHS, OUR_EPOCHS, TIMING_EPOCHS = 50, 24, 4
SEEDS = (0, 1, 2)


class GreyPaddedDetector(Detector):
    """The stock trainer pads with grey, so its networks are tested so too."""

    def preprocess(self, image, region):
        placement = self._placement(image)
        canvas = np.full_like(placement.draw(image), 114)
        placement.unpad(canvas)[:] = placement.scale(image)
        return canvas


class Problem:
    """A seed's split and initial weights."""

    def __init__(self, seed: int, epochs: int, image_size: int = IMAGE_SIZE) -> None:
        study = parse_study(breast_study())
        self.task, self.params = DETECT, DetectParams(image_size=image_size, epochs=epochs, freeze=0)
        dataset = self.task.load(study.data)
        split = Splitter(dataset, SplitOptions(seed=seed), {}).draw([seed])[0]
        self.train, self.val, self.test = (dataset.take(side) for side in (split.train, split.val, split.test))
        self.classes = self.task.scoring.find_classes(dataset, None)
        pretrained = self.task.trainer.initial(self.task.trainer.origin(self.params))
        torch.manual_seed(seed)
        self.network = build_network(Architecture(**pretrained.settings["architecture"]), len(self.classes.names))
        load_matching(self.network, pretrained.arrays)
        self.initial = Weights(pretrained.settings, to_arrays(self.network.state_dict()))

    def test_map50(self, arrays: Any, stock: bool = False) -> float:
        settings = self.initial.settings | self.params.model_dump(include=set(Settings.model_fields) - {"colour"})
        return self.score((GreyPaddedDetector if stock else Detector)(self.classes, Weights(settings, arrays)))

    def score(self, detector: Detector) -> float:
        found, once = detector.predict_samples(self.test), np.ones((1, len(self.test)))
        return float(self.task.scoring(self.classes).rank(self.test, found, once)["map50"][0])


def run_ours(seed: int, epochs: int) -> dict[str, float]:
    problem = Problem(seed, epochs)
    problem.task.trainer.warm_up()
    step = problem.task.trainer.steps(problem.params)[0]
    started = time.perf_counter()
    fitted = problem.task.trainer.fit(Job(step, seed, problem.classes, problem.train, problem.val, problem.initial))
    seconds = time.perf_counter() - started
    epoch = median(point["epoch_seconds"] for point in fitted.curves)
    return {"seconds": seconds, "epoch": epoch, "map50": problem.test_map50(fitted.weights.arrays)}


def main() -> None:
    short = parse_arguments(__doc__).short
    peer = "benchmarks.detector_loop_peer", "run_stock"
    ours, stock = [], []
    for seed in SEEDS[:1] if short else SEEDS:
        epochs = (TIMING_EPOCHS, TIMING_EPOCHS) if short else (OUR_EPOCHS, STOCK_EPOCHS)
        ours.append(in_fresh_process("benchmarks.detector_loop", "run_ours", True, seed=seed, epochs=epochs[0]))
        stock.append(in_fresh_process(*peer, False, seed=seed, epochs=epochs[1]))
        print(f"seed {seed}\n  gbray {ours[-1]}\n  stock {stock[-1]}", flush=True)
    tuned = in_fresh_process(*peer, True, seed=SEEDS[0], epochs=TIMING_EPOCHS)
    our, their = ({name: fmean(run[name] for run in runs) for name in tuned} for runs in (ours, stock))
    print(f"{IMAGE_SIZE} px, {CORES} cores. Seconds an epoch: gbray {our['epoch']:.2f}, stock {their['epoch']:.2f}")
    print(f"Speed an epoch, with gbray's allocator settings on the peer: {tuned['epoch'] / our['epoch']:.3f}")
    results = [meets("Speed an epoch", their["epoch"] / our["epoch"], 2)]
    if not short:
        print(f"Test mAP50: gbray {our['map50']:.3f} in {our['seconds']:.0f} s, ", end="")
        print(f"stock {their['map50']:.3f} in {their['seconds']:.0f} s")
        results.append(meets("Speed to the end of training", their["seconds"] / our["seconds"], 4))
        results.append(meets("mAP50 less the stock trainer's", our["map50"] - their["map50"], -0.03))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
