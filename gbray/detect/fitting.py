"""Training one curriculum stage."""

from typing import Any

import torch

from gbray.detect.network import Architecture, build_network, freeze
from gbray.detect.objective import DetectObjective, ScaledFrames
from gbray.detect.params import StepParams
from gbray.detect.predictor import Detector, Settings
from gbray.detect.scoring import BoxScoring
from gbray.detect.views import frames
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights
from gbray.training.device import best_device
from gbray.training.loop import train
from gbray.training.weights import load_matching, to_arrays


def fit_stage(job: Job) -> Fitted:
    """The epoch is chosen on the stage's own view. The scores that compare arms use full frames."""
    params, start, names = StepParams(**job.step.params), job.parent or job.initial, job.classes.names
    torch.manual_seed(job.seed)
    network = build_network(Architecture(**start.settings["architecture"]), len(names))
    load_matching(network, start.arrays)
    freeze(network, params.freeze if job.initial.arrays else 0)

    device = best_device()
    zoom = params.view, job.seed, params.jitter, params.replay
    train_frames = ScaledFrames.of(lambda: frames(job.train, names, *zoom), params, device)
    val_frames = ScaledFrames.of(lambda: frames(job.val, names, params.view, 0), params, device) if job.val else None
    objective = DetectObjective(train_frames, val_frames, len(names), params)
    history = train(network, objective, params, job.seed, job.monitor, round(job.settled.get("epochs", 0)))
    settings = params.model_dump(include=set(Settings.model_fields)) | {"architecture": start.settings["architecture"]}
    weights = Weights(settings, to_arrays(network.state_dict()))
    if not job.val:
        return Fitted(weights, curves=history.curves)

    raw: list[Any] = Detector(job.classes, weights).predict_samples(job.val)
    scoring = BoxScoring(job.classes)
    val = scoring.validate(job.val, raw, scoring.calibrate(job.val, raw, None))
    score = val["map50"]
    if job.step.diagnostic:
        score = val[job.step.diagnostic] = history.curves[history.best_epoch - 1]["val_map50"]
    return Fitted(weights, score, val, history.curves, {"epochs": history.best_epoch}, held_out=raw)
