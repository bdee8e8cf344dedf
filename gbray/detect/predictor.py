"""A trained detector."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import Field

from gbray.core.options import Options, parse
from gbray.detect.network import Architecture, build_network, find_boxes
from gbray.detect.scoring import judge
from gbray.detect.views import Placement
from gbray.evaluation.calibration import Calibration
from gbray.explain import ExplainOptions, Explanation
from gbray.tasks.contract import Classes, Predictor, Verdict, Weights
from gbray.training.device import as_input, best_device, place, stack_images
from gbray.training.weights import to_tensors


class Settings(Options):
    architecture: Architecture
    image_size: int = Field(ge=32, le=4096)
    resize: Literal["letterbox", "native"]
    refine: bool


class Detector(Predictor):
    reads_regions = False

    def __init__(self, classes: Classes, weights: Weights) -> None:
        self.classes, self.settings = classes, parse(Settings, weights.settings, "settings")
        self.device = best_device()
        self.network = build_network(self.settings.architecture, len(classes.names)).eval()
        self.network.load_state_dict(to_tensors(weights.arrays))
        place(self.network.requires_grad_(False), self.device)

    def predict(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> list[Verdict]:
        placements = [Placement.of(image, self.settings.image_size, self.settings.resize) for image in images]
        by_side = defaultdict(list)
        for index, placement in enumerate(placements):
            by_side[placement.side].append(index)
        found = {}
        for indices in by_side.values():
            batch = stack_images([placements[index].draw(images[index]) for index in indices], self.device)
            with torch.no_grad():
                outputs = find_boxes(self.network, as_input(batch), self.settings.refine)
            for index, boxes in zip(indices, outputs, strict=True):
                found[index] = placements[index].to_source(boxes.cpu().double().numpy())
        return [judge(found[index], self.classes) for index in range(len(images))]

    def explain(
        self,
        image: np.ndarray,
        region: np.ndarray | None,
        verdict: Verdict,
        calibration: Calibration,
        options: ExplainOptions,
    ) -> list[Explanation]:
        from gbray.detect.explaining import explain_detections

        placement = Placement.of(image, self.settings.image_size, self.settings.resize)
        return explain_detections(self.network, placement, image, verdict, self.classes, calibration, options)
