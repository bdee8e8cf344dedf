"""Training one curriculum stage of a head on stored features."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gbray.detect.fitting import as_fitted, train_stage
from gbray.detect.frozen.network import FeatureDetector
from gbray.detect.frozen.predictor import FrozenDetector
from gbray.detect.frozen.views import placed_frames
from gbray.detect.network import yolo_loss
from gbray.detect.objective import as_targets, follow, validate_boxes
from gbray.detect.outlines import MASK_CELLS_A_CELL
from gbray.detect.params import StepParams
from gbray.tasks.trainer import Fitted, Job
from gbray.training.frozen.views import StoredViews, geometries
from gbray.training.masks import mask_loss, masks_in_views
from gbray.training.weights import load_matching

_MASK_GAIN = 5


class HeadObjective(StoredViews):
    def __init__(self, job: Job, params: StepParams) -> None:
        super().__init__(job.train, job.val)
        self.params, names = params, job.classes.names
        has_masks, boxes, views, masks = any(sample.masks for sample in job.train), [], [], []
        for sample in job.train:
            placed, numbers = placed_frames(sample, names, params), range(len(sample.view_features))
            frames = [placed[number % len(placed)] for number in numbers]
            boxes += [frame.boxes for frame in frames]
            views.append(geometries(sample, params.augment))
            own = [frame.mask if sample.marks else np.zeros((1, 1), np.uint8) for frame in frames]
            masks += [masks_in_views(own, views[-1], MASK_CELLS_A_CELL * self.cells)] if has_masks else []
        self.targets = follow(as_targets(boxes, params.image_size), torch.cat(views), params.image_size)
        self.masks = torch.cat(masks).to(self.device) if masks else None
        self.val_boxes = [placed_frames(sample, names, params)[0].boxes for sample in job.val]

    def loss(self, network: Any, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        outputs = network(inputs)
        loss = yolo_loss(network, outputs, inputs, self.targets[targets])
        if self.masks is not None:
            loss = loss + _MASK_GAIN * mask_loss(network.masks(outputs["feats"][0]), self.masks[targets])
        return {"loss": loss * self.params.batch_size}

    def validate(self, network: Any) -> dict[str, float]:
        batches = self.val_batches(2 * self.params.batch_size)
        return validate_boxes(network, batches, self.val_boxes) if self.val_boxes else {}


def fit_head(job: Job) -> Fitted:
    params = StepParams(**job.step.params)
    objective = HeadObjective(job, params)
    torch.manual_seed(job.seed)
    network = FeatureDetector(**objective.feature_map, side=params.image_size, classes=len(job.classes.names))
    load_matching(network, (job.parent or job.initial).arrays)
    history = train_stage(job, network, objective)
    settings = {"feature_map": objective.feature_map, "outlines": objective.masks is not None}
    return as_fitted(job, network, history, FrozenDetector, settings)
