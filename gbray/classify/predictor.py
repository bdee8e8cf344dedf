"""A trained classifier."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch

from gbray.classify.network import Architecture, Classifier
from gbray.classify.preprocess import Preprocessing
from gbray.contract import Classes, Predictor, Verdict, Weights
from gbray.options import parse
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
        place(self.network, self.device)

    def predict(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> list[Verdict]:
        prepared = [self.settings.apply(image, region) for image, region in zip(images, regions, strict=True)]
        with torch.inference_mode():
            logits = self.network(stack_images(prepared, self.device) / 255)
        return [Verdict.most_likely(self.classes, row) for row in logits.double().softmax(1).tolist()]
