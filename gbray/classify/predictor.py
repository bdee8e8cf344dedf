"""A trained classifier."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from gbray.classify.network import Architecture, Classifier
from gbray.classify.paper_cnn import MAP_START, MAP_STRIDE, PaperCNN
from gbray.classify.preprocess import Preprocessing
from gbray.core.errors import InputError
from gbray.core.options import parse
from gbray.explain.gradcam import class_maps, last_feature_map, tapped
from gbray.tasks.classes import Classes
from gbray.tasks.networks import NetworkPredictor, Sight
from gbray.tasks.outputs import Labels, Target
from gbray.tasks.weights import Weights
from gbray.training.device import best_device, stack_images
from gbray.training.frozen.neck import FeatureMap
from gbray.training.weights import for_predicting


class Settings(Preprocessing):
    architecture: Architecture | None = None
    """Of a whole network."""
    head: Literal["pool", "flatten"] = "pool"
    feature_map: FeatureMap | None = None
    """Of a head on a frozen backbone."""


class ClassPredictor(NetworkPredictor):
    def __init__(self, classes: Classes, weights: Weights) -> None:
        self.classes, self.device = classes, best_device()
        settings = self.settings = parse(Settings, weights.settings, "settings")
        self.network = for_predicting(self._build(weights), weights.arrays, self.device)
        self.needs_region = self.reads_regions = settings.crop
        self.input_key = settings.crop, settings.equalize, settings.image_size, settings.colour, weights.source

    def sight(self, image: np.ndarray, region: np.ndarray | None) -> Sight:
        return Sight(self.settings.apply(image, region), self.settings.window(image, region))

    def forward(self, embedded: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(self._logits(embedded).double().softmax(1).cpu().numpy())

    def postprocess(self, result: np.ndarray, image: np.ndarray) -> Labels:
        return Labels(self.classes, result)

    def support(self, embedded: Sequence[np.ndarray], image: np.ndarray, target: Target) -> np.ndarray:
        logits, kind = self._logits(embedded).double().cpu().numpy(), self.classes.names.index(target.label)
        return logits[:, kind] - np.logaddexp.reduce(np.delete(logits, kind, 1), 1)

    def map_of(self, sight: Sight, embedded: np.ndarray, image: np.ndarray, target: Target) -> np.ndarray:
        return self.grad_cam(embedded, self.classes.names.index(target.label))

    def grad_cam(self, picture: np.ndarray, kind: int) -> np.ndarray:
        """Of a preprocessed picture or its features, at the picture's size."""
        with tapped(self.feature_layer) as features:
            logits = self._logits([picture])[0]
            # Two classes share one output, whose sign says which is meant.
            (cells,) = class_maps(logits[kind] - (logits[1 - kind] if len(logits) == 2 else 0), features)
        size = (self.settings.image_size,) * 2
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

    def _build(self, weights: Weights) -> Any:
        settings = self.settings
        if settings.architecture is None:
            raise InputError("this model lacks its backbone")
        return Classifier(settings.architecture, len(self.classes.names), settings.head, settings.image_size)

    def _logits(self, embedded: Sequence[np.ndarray]) -> Tensor:
        return self.network(stack_images(list(embedded), self.device) / 255)
