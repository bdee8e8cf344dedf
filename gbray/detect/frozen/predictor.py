"""A trained head on a frozen backbone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gbray.detect.frozen.network import FeatureDetector
from gbray.detect.network import mirror_average, score_cells
from gbray.detect.predictor import Detector
from gbray.tasks.frozen import FrozenPredictor
from gbray.tasks.weights import Weights
from gbray.training.frozen.views import stack_features


class FrozenDetector(FrozenPredictor, Detector):
    @torch.no_grad()
    def forward(self, embedded: Sequence[np.ndarray]) -> list[Tensor]:
        cells = score_cells(self.network, self._as_batch([view for views in embedded for view in views]))
        if self.settings.refine:
            cells = mirror_average(self.network, cells[::2], cells[1::2], self.image_size)
        return list(cells)

    def _build(self, weights: Weights) -> Any:
        shape = self.read_from(weights, self.settings.feature_map, self.settings.image_size, self.settings.refine)
        return FeatureDetector(shape.channels, shape.cells, self.image_size, len(self.classes.names))

    def _as_batch(self, embedded: Sequence[np.ndarray]) -> Tensor:
        return stack_features(embedded, self.device)
