"""Training one curriculum stage of a whole network."""

from dataclasses import replace
from typing import Any

import torch

from gbray.data.dataset import Sample
from gbray.detect import vendor
from gbray.detect.network import Architecture, build_network, freeze
from gbray.detect.objective import DetectObjective, ScaledFrames
from gbray.detect.outlines import fit_branch, outline_epochs
from gbray.detect.params import FULL, StepParams
from gbray.detect.predictor import Detector
from gbray.detect.scoring import BoxScoring
from gbray.detect.views import frames
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights
from gbray.training.device import best_device
from gbray.training.loop import History, Objective, train
from gbray.training.weights import load_matching, to_arrays


def fit_network(job: Job) -> Fitted:
    params, start, names = StepParams(**job.step.params), job.parent or job.initial, job.classes.names
    torch.manual_seed(job.seed)
    network = build_network(Architecture(**start.settings["architecture"]), len(names))
    load_matching(network, start.arrays)
    freeze(network, int(params.freeze) if job.initial.arrays else 0)

    device = best_device()
    zoom = params.view, job.seed, params.jitter, params.replay
    train_frames = ScaledFrames.of(lambda: frames(job.train, names, *zoom), params, device)
    val_frames = ScaledFrames.of(lambda: frames(job.val, names, params.view, 0), params, device) if job.val else None
    objective = DetectObjective(train_frames, val_frames, params)
    outlined = _outlined(job, network) if params.view == FULL else []
    # Training the branch takes only the forward half of a step.
    job.monitor.images_to_predict += outline_epochs(params.epochs) * len(outlined) // 2
    history = train_stage(job, network, objective)
    if outlined:
        network.masks = fit_branch(network, outlined, params, train_frames.images.side, len(history.curves))
    settings = {"architecture": start.settings["architecture"], "outlines": bool(outlined)}
    return as_fitted(job, network, history, Detector, settings)


def _outlined(job: Job, network: Any) -> list[Sample]:
    """The samples that can teach outlines. A transformer has no feature map to draw them from."""
    if isinstance(network, vendor.RTDETRDetectionModel) or not any(sample.masks for sample in job.train):
        return []
    return [sample for sample in job.train if sample.masks or not sample.marks]


def train_stage(job: Job, network: Any, objective: Objective) -> History:
    params = StepParams(**job.step.params)
    return train(network, objective, params, job.seed, job.monitor, round(job.settled.get("epochs", 0)))


def as_fitted(job: Job, network: Any, history: History, predictor: type[Detector], settings: dict[str, Any]) -> Fitted:
    """The epoch is chosen on the stage's own view. The scores that compare arms use full frames."""
    params = StepParams(**job.step.params)
    seeing = {"image_size": params.image_size, "resize": params.resize, "colour": params.colour is not False}
    weights = Weights(settings | seeing | {"refine": params.refine}, to_arrays(network.state_dict()))
    if not job.val:
        return Fitted(weights, curves=history.curves)

    samples = job.val if params.view == FULL else [replace(sample, view_features=()) for sample in job.val]
    raw: list[Any] = predictor(job.classes, replace(weights, backbone=job.initial.backbone)).predict_samples(samples)
    scoring = BoxScoring(job.classes)
    val = scoring.validate(job.val, raw, scoring.calibrate(job.val, raw, None))
    score = val["map50"]
    if job.step.diagnostic:
        score = val[job.step.diagnostic] = history.curves[history.best_epoch - 1]["val_map50"]
    return Fitted(weights, score, val, history.curves, {"epochs": history.best_epoch}, held_out=raw)
