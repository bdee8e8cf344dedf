"""A trained classifier."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from gbray.classify.network import Architecture, Classifier
from gbray.classify.paper_cnn import MAP_START, MAP_STRIDE, PaperCNN
from gbray.classify.preprocess import Preprocessing
from gbray.core.options import parse
from gbray.explain import ExplainOptions, Explanation
from gbray.explain.gradcam import class_maps, last_feature_map, tapped
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Labels
from gbray.tasks.predictor import Predictor
from gbray.tasks.weights import Weights
from gbray.training.device import best_device, place, stack_images
from gbray.training.weights import to_tensors


class Settings(Preprocessing):
    architecture: Architecture
    head: Literal["pool", "flatten"]


class ClassPredictor(Predictor):
    def __init__(self, classes: Classes, weights: Weights) -> None:
        self.classes, self.device = classes, best_device()
        settings = self.settings = parse(Settings, weights.settings, "settings")
        self.network = Classifier(settings.architecture, len(classes.names), settings.head, settings.image_size).eval()
        self.network.load_state_dict(to_tensors(weights.arrays))
        place(self.network.requires_grad_(False), self.device)
        self.needs_region = self.reads_regions = settings.crop
        self.input_key = settings.crop, settings.equalize, settings.image_size

    def preprocess(self, image: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        return self.settings.apply(image, region)

    def forward(self, embedded: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(self._logits(list(embedded)).double().softmax(1).cpu().numpy())

    def postprocess(self, result: np.ndarray, image: np.ndarray) -> Labels:
        return Labels(self.classes, result)

    def explain(
        self, image: np.ndarray, region: np.ndarray | None, output: Labels, options: ExplainOptions
    ) -> list[Explanation]:
        from gbray.explain.regions import Subject, explain

        label, picture = options.label or output.label, self.settings.apply(image, region)
        kind, positive = (self.classes.names.index(name) for name in (label, self.classes.positive))

        def log_odds(pictures: list[np.ndarray]) -> np.ndarray:
            logits = output.calibration.logits(self._logits(pictures).double().cpu().numpy(), positive)
            return logits[:, kind] - np.logaddexp.reduce(np.delete(logits, kind, 1), 1)

        window = self.settings.window(image, region)
        return [explain(Subject(label, picture, window, log_odds, lambda: self.grad_cam(picture, kind)), options)]

    def grad_cam(self, picture: np.ndarray, kind: int) -> np.ndarray:
        """Of a preprocessed picture, at its size."""
        with tapped(self.feature_layer) as features:
            logits = self._logits([picture])[0]
            # Two classes share one output, whose sign says which is meant.
            (cells,) = class_maps(logits[kind] - (logits[1 - kind] if len(logits) == 2 else 0), features)
        size = picture.shape[:2]
        if not isinstance(self.network.body, PaperCNN):
            return cv2.resize(cells, size)
        placing = np.array([[MAP_STRIDE, 0, MAP_START], [0, MAP_STRIDE, MAP_START]])
        return cv2.warpAffine(cells, placing, size, borderMode=cv2.BORDER_REPLICATE)

    @cached_property
    def feature_layer(self) -> nn.Module:
        if isinstance(self.network.body, PaperCNN):
            return self.network.body.features[-2]
        side = self.settings.image_size
        example = torch.linspace(0, 1, 3 * side**2, device=self.device).view(1, 3, side, side)
        return last_feature_map(self.network, example)

    def _logits(self, pictures: list[np.ndarray]) -> Tensor:
        return self.network(stack_images(pictures, self.device) / 255)
