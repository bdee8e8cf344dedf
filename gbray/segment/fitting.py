"""Training a segmenter on the shared loop."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gbray.data.dataset import Sample
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.metrics import describe
from gbray.segment.network import EncoderDecoder, MaskHead
from gbray.segment.params import FitParams
from gbray.segment.predictor import FrozenSegmenter, Segmenter
from gbray.segment.scoring import MaskScoring
from gbray.tasks.frozen import features_of, open_backbone
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights
from gbray.training.device import as_input
from gbray.training.frozen.backbone import BackboneSettings
from gbray.training.frozen.views import StoredViews, draw_view, geometries
from gbray.training.loop import Objective, train
from gbray.training.masks import (
    MaskedImages,
    MaskObjective,
    mask_loss,
    masks_in_views,
    placed_mask,
    placed_picture,
    validate_masks,
)
from gbray.training.weights import load_matching, to_arrays

_MASK_CELLS_A_CELL = 4


class NetworkObjective(MaskObjective):
    def __init__(self, job: Job, params: FitParams) -> None:
        seeing = job.classes.names, params.image_size, params.colour is not False
        super().__init__(MaskedImages(job.train, *seeing), params.augment)
        self.val, self.batch_size = MaskedImages(job.val, *seeing) if job.val else None, 2 * params.batch_size

    def validate(self, network: nn.Module) -> dict[str, float]:
        if not (val := self.val):
            return {}
        batches = torch.arange(len(val.images)).split(self.batch_size)
        return validate_masks((network(as_input(val.images[rows])), val.masks(rows)) for rows in batches)


class HeadObjective(StoredViews):
    def __init__(self, job: Job, params: FitParams) -> None:
        super().__init__(job.train, job.val)
        self.params, self.names = params, job.classes.names
        self.masks = torch.cat([self._masks_of(sample) for sample in job.train])
        self.val_masks = torch.cat([self._masks_of(sample)[:1] for sample in job.val]) if job.val else None

    def loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"loss": mask_loss(network(inputs), self.masks[targets] / 255)}

    def validate(self, network: nn.Module) -> dict[str, float]:
        if self.val_masks is None:
            return {}
        size = 2 * self.params.batch_size
        batches = zip(self.val_batches(size), self.val_masks.split(size), strict=True)
        return validate_masks((network(features), masks / 255) for features, masks in batches)

    def _masks_of(self, sample: Sample) -> Tensor:
        """uint8 (views, classes, side, side)."""
        views, side = geometries(sample, self.params.augment), _MASK_CELLS_A_CELL * self.cells
        placed = (placed_mask(sample, name, self.params.image_size) for name in self.names)
        covered = torch.cat([masks_in_views([mask] * len(views), views, side) for mask in placed], 1)
        return (covered * 255).round().to(self.device, torch.uint8)


def extract_features(
    params: FitParams, backbone: Weights | None, views: Sequence[tuple[Sample, int]]
) -> list[np.ndarray]:
    @lru_cache(maxsize=1)
    def picture(sample: Sample) -> np.ndarray:
        return placed_picture(sample.pixels(), params.image_size, params.colour is not False)

    drawn = (draw_view(picture(sample), sample.digest, number, params.augment) for sample, number in views)
    return features_of(open_backbone(backbone, params.image_size), drawn)


def fit_network(job: Job) -> Fitted:
    params, encoder = FitParams(**job.step.params), job.initial.settings["encoder"]
    torch.manual_seed(job.seed)
    network = EncoderDecoder(BackboneSettings(**encoder), params.image_size, len(job.classes.names))
    # A network that never saw a mirror image may tell its classes by their side.
    settings = {"encoder": encoder, "mirrors": params.augment.flip > 0}
    return _fit(job, network, NetworkObjective(job, params), Segmenter, settings)


def fit_head(job: Job) -> Fitted:
    objective = HeadObjective(job, FitParams(**job.step.params))
    torch.manual_seed(job.seed)
    network = MaskHead(objective.feature_map["channels"], len(job.classes.names))
    return _fit(job, network, objective, FrozenSegmenter, {"feature_map": objective.feature_map})


def _fit(
    job: Job, network: nn.Module, objective: Objective, predictor: type[Segmenter], settings: dict[str, Any]
) -> Fitted:
    params = FitParams(**job.step.params)
    load_matching(network, job.initial.arrays)
    history = train(network, objective, params, job.seed, job.monitor, round(job.settled.get("epochs", 0)))
    seeing = {"image_size": params.image_size, "colour": params.colour is not False}
    weights = Weights(settings | seeing, to_arrays(network.state_dict()))
    if not job.val:
        return Fitted(weights, curves=history.curves)
    raw: list[Any] = predictor(job.classes, replace(weights, backbone=job.initial.backbone)).predict_samples(job.val)
    figures = MaskScoring(job.classes).validate(job.val, raw, Calibration())
    # A stage is reused when only the spacing changes, so it stores nothing that rests on it.
    val = {name: value for name, value in figures.items() if not describe(name).depends_on_spacing}
    return Fitted(weights, val["dice"], val, history.curves, {"epochs": history.best_epoch}, held_out=raw)
