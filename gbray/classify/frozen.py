"""An attention head on the stored features of a frozen backbone: its network, its training and its predictor."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from gbray.classify.fitting import LabelObjective, class_numbers, fit
from gbray.classify.params import FitParams
from gbray.classify.predictor import ClassPredictor
from gbray.classify.preprocess import Preprocessing
from gbray.data.dataset import Sample
from gbray.tasks.frozen import FrozenPredictor, features_of, open_backbone
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights
from gbray.training.frozen.neck import WIDTH, Neck
from gbray.training.frozen.views import StoredViews, draw_view, geometries, stack_features
from gbray.training.masks import mask_loss, masks_in_views
from gbray.training.weights import load_matching


class AttentionHead(nn.Module):
    """Each cell votes for the classes, and counts by its attention. So the votes are an exact map of the answer."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.neck = Neck(channels)
        self.attention, self.votes = nn.Conv2d(WIDTH, 1, 1), nn.Conv2d(WIDTH, classes, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.cells(features)[0].sum((2, 3))

    def cells(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """What each cell adds to each class's logit, and its logit of attention."""
        cells = self.neck(features)
        attention = self.attention(cells).float()
        return self.votes(cells).float() * attention.flatten(2).softmax(2).view_as(attention), attention


class HeadObjective(StoredViews, LabelObjective):
    """On whole images, any masks teach the attention where to look."""

    def __init__(self, job: Job, params: FitParams) -> None:
        views = len(job.train[0].view_features)
        StoredViews.__init__(self, job.train, job.val)
        LabelObjective.__init__(self, job, np.repeat(class_numbers(job, job.train), views).tolist(), params)
        self.masks = None
        if not params.crop and any(sample.marks for sample in job.train):
            self.masks = torch.cat([self._masks_of(sample) for sample in job.train]).to(self.device)

    def loss(self, network: Any, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        votes, attention = network.cells(inputs)
        figures = self.figures(votes.sum((2, 3)), self.labels[targets])
        if self.masks is not None:
            figures["loss"] = figures["loss"] + mask_loss(attention, self.masks[targets])
        return figures

    def validate(self, network: nn.Module) -> dict[str, float]:
        return self.validate_on(network, self.val_batches(2 * self.params.batch_size))

    def _masks_of(self, sample: Sample) -> Tensor:
        region, views = sample.region(sample.pixels().shape), geometries(sample, self.params.augment)
        mask = None if region is None else region.view(np.uint8) * np.uint8(255)
        return masks_in_views([mask] * len(views), views, self.cells)


class FrozenClassPredictor(FrozenPredictor, ClassPredictor):
    def grad_cam(self, picture: np.ndarray, kind: int) -> np.ndarray:
        """Grad-CAM of the attended cells, which comes to each one's vote for the class over its mean vote."""
        (votes,), _ = self.network.cells(stack_features([picture], self.device))
        return cv2.resize((votes[kind] - votes.mean(0)).relu().cpu().numpy(), (self.image_size,) * 2)

    def _build(self, weights: Weights) -> Any:
        shape = self.read_from(weights, self.settings.feature_map, self.settings.image_size)
        return AttentionHead(shape.channels, len(self.classes.names))

    def _logits(self, embedded: Sequence[np.ndarray]) -> Tensor:
        return self.network(stack_features(embedded, self.device))


def extract_features(
    params: FitParams, backbone: Weights | None, views: Sequence[tuple[Sample, int]]
) -> list[np.ndarray]:
    @lru_cache(maxsize=1)
    def picture(sample: Sample) -> np.ndarray:
        return next(Preprocessing.of(params).apply_to([sample]))

    drawn = (draw_view(picture(sample), sample.digest, number, params.augment) for sample, number in views)
    return features_of(open_backbone(backbone, params.image_size), drawn)


def fit_head(job: Job) -> Fitted:
    objective = HeadObjective(job, FitParams(**job.step.params))
    torch.manual_seed(job.seed)
    network = AttentionHead(objective.feature_map["channels"], len(job.classes.names))
    load_matching(network, job.initial.arrays)
    return fit(job, network, objective, FrozenClassPredictor, {"feature_map": objective.feature_map})
