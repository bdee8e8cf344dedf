"""A trained detector."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import Field

from gbray.contract import Classes, Detection, Predictor, Verdict, Weights
from gbray.detect.network import Architecture, build_network, find_boxes
from gbray.detect.views import Placement
from gbray.evaluation.detection import one_box_a_lesion
from gbray.options import Options, parse
from gbray.training.device import as_input, best_device, place, stack_images
from gbray.training.weights import to_tensors


class Settings(Options):
    architecture: Architecture
    image_size: int = Field(ge=32, le=4096)
    resize: Literal["letterbox", "native"]
    refine: bool
    threshold: float = Field(ge=0, le=1)


class Detector(Predictor):
    reads_regions = False

    def __init__(self, classes: Classes, weights: Weights) -> None:
        self.classes, self.settings = classes, parse(Settings, weights.settings, "settings")
        self.device = best_device()
        self.network = build_network(self.settings.architecture, len(classes.names)).eval()
        self.network.load_state_dict(to_tensors(weights.arrays))
        place(self.network, self.device)

    def predict(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> list[Verdict]:
        placements = [Placement.of(image, self.settings.image_size, self.settings.resize) for image in images]
        by_side = defaultdict(list)
        for index, placement in enumerate(placements):
            by_side[placement.side].append(index)
        found = {}
        for indices in by_side.values():
            batch = stack_images([placements[index].draw(images[index]) for index in indices], self.device)
            with torch.inference_mode():
                outputs = find_boxes(self.network, as_input(batch), self.settings.refine)
            for index, boxes in zip(indices, outputs, strict=True):
                found[index] = placements[index].to_source(boxes.cpu().double().numpy())
        return [judge(found[index], self.classes, self.settings.threshold) for index in range(len(images))]


def judge(found: np.ndarray, classes: Classes, threshold: float) -> Verdict:
    """An image takes the class of its best box above the threshold, and each class the score of its best box."""
    detections = [
        Detection([round(corner, 2) for corner in box], classes.names[int(kind)], score)
        for *box, score, kind in one_box_a_lesion(found[found[:, 4] >= threshold]).tolist()
    ]
    best = {name: float(found[found[:, 5] == kind, 4].max(initial=0)) for kind, name in enumerate(classes.names)}
    return Verdict(detections[0].label if detections else str(classes.negative), best, detections, found.tolist())
