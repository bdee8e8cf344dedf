"""A trained detector."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import Field

from gbray.core.options import Options, parse
from gbray.detect.network import Architecture, best_boxes, build_network, score_both_ways, score_cells
from gbray.detect.views import Placement
from gbray.explain import ExplainOptions, Explanation
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Boxes
from gbray.tasks.predictor import Predictor
from gbray.tasks.weights import Weights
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
        self.input_key = self.settings.image_size, self.settings.resize

    def preprocess(self, image: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        return self._placement(image).draw(image)

    @torch.no_grad()
    def forward(self, embedded: Sequence[np.ndarray]) -> list[torch.Tensor]:
        """Images at their native scale may differ in size, and each size is a batch."""
        by_side = defaultdict(list)
        for index, picture in enumerate(embedded):
            by_side[len(picture)].append(index)
        score, cells = score_both_ways if self.settings.refine else score_cells, dict[int, torch.Tensor]()
        for indices in by_side.values():
            batch = stack_images([embedded[index] for index in indices], self.device)
            cells.update(zip(indices, score(self.network, as_input(batch)), strict=True))
        return [cells[index] for index in range(len(embedded))]

    def postprocess(self, result: torch.Tensor, image: np.ndarray) -> Boxes:
        boxes = best_boxes(self.network, result, vote=self.settings.refine)
        return Boxes(self.classes, self._placement(image).to_source(boxes.cpu().double().numpy()))

    def explain(
        self, image: np.ndarray, region: np.ndarray | None, output: Boxes, options: ExplainOptions
    ) -> list[Explanation]:
        from gbray.detect.explaining import explain_detections

        return explain_detections(self.network, self._placement(image), image, output, options)

    def _placement(self, image: np.ndarray) -> Placement:
        return Placement.of(image, self.settings.image_size, self.settings.resize)
