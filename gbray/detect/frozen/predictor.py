"""A trained head on a frozen backbone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from gbray.detect.frozen.network import FeatureDetector
from gbray.detect.predictor import Detector
from gbray.tasks.frozen import FrozenPredictor
from gbray.tasks.weights import Weights
from gbray.training.frozen.views import stack_features


class FrozenDetector(FrozenPredictor, Detector):
    def _build(self, weights: Weights) -> Any:
        shape = self.read_from(weights, self.settings.feature_map, self.settings.image_size)
        return FeatureDetector(shape.channels, shape.cells, self.image_size, len(self.classes.names))

    def _as_batch(self, embedded: Sequence[np.ndarray]) -> Tensor:
        return stack_features(embedded, self.device)
