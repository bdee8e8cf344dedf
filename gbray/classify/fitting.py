"""Training a classifier on the shared loop."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gbray.classify.network import Architecture, Classifier
from gbray.classify.params import FitParams
from gbray.classify.predictor import ClassPredictor
from gbray.classify.preprocess import Preprocessing
from gbray.classify.synthetic import synthetic_images
from gbray.data.dataset import Sample
from gbray.data.pixels.images import resize
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.classification import Calls, auc
from gbray.tasks.labels import LabelScoring
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights
from gbray.training.augment import random_views, recolour, warp
from gbray.training.device import best_device
from gbray.training.loop import Objective, train
from gbray.training.stack import ImageStack
from gbray.training.weights import load_matching, to_arrays


class LabelObjective:
    """The loss and the validation of any classifier."""

    def __init__(self, job: Job, labels: Sequence[int], params: FitParams) -> None:
        self.params, self.device, self.size = params, best_device(), len(labels)
        self.labels = torch.tensor(labels, device=self.device)
        self.val_labels = torch.tensor(class_numbers(job, job.val), device=self.device)
        counts = self.labels.bincount(minlength=len(job.classes.names)).clamp(min=1)
        self.class_weights = self.size / (len(counts) * counts) if params.class_weights == "balanced" else None

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        # A plain mean over rows, unlike torch's weighted one, so that workers' shares add up to the batch's loss.
        return functional.cross_entropy(logits, labels, self.class_weights, reduction="none").mean()

    def figures(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss": self.cross_entropy(logits, labels), "accuracy": (logits.argmax(1) == labels).float().mean()}

    def validate_on(self, network: nn.Module, batches: Iterable[Tensor]) -> dict[str, float]:
        if not len(self.val_labels):
            return {}
        logits, labels = torch.cat([network(batch) for batch in batches]), self.val_labels
        probabilities = logits.double().softmax(1).cpu().numpy()
        calls = Calls(labels.cpu().numpy(), probabilities.argmax(1), probabilities)
        area, loss = float(auc(calls, 1, np.ones((1, len(labels))))[0]), float(self.cross_entropy(logits, labels))
        accuracy = float(np.mean(calls.truth == calls.predicted))
        # The loss settles ties, which are common when a small validation set is ranked perfectly.
        return {"loss": loss, "accuracy": accuracy, "auc": area, "fitness": area - loss * 1e-3}


class ClassifyObjective(LabelObjective):
    def __init__(self, job: Job, images: Iterable[np.ndarray], labels: Sequence[int], params: FitParams) -> None:
        super().__init__(job, labels, params)
        self.val = ImageStack(Preprocessing.of(params).apply_to(job.val), self.device) if job.val else None
        self.images = ImageStack(images, self.device)

    def draw(self, indices: Tensor, generator: torch.Generator, epoch: int) -> tuple[Tensor, Tensor]:
        images, augment = self.images[indices], self.params.augment
        if any(augment.model_dump().values()):
            images = warp(images, random_views(len(indices), augment, generator), images.shape[-1])
            images = recolour(images, augment, generator)
        return images / 255, self.labels[indices]

    def loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return self.figures(network(inputs), targets)

    def validate(self, network: nn.Module) -> dict[str, float]:
        batches = self.val.batches(2 * self.params.batch_size) if self.val else ()
        return self.validate_on(network, (batch / 255 for batch in batches))


def class_numbers(job: Job, samples: Sequence[Sample]) -> list[int]:
    return [job.classes.names.index(sample.label) for sample in samples]


def fit_classifier(job: Job) -> Fitted:
    params, architecture = FitParams(**job.step.params), job.initial.settings["architecture"]
    images, labels, figures = Preprocessing.of(params).apply_to(job.train), class_numbers(job, job.train), {}
    if job.parent:
        synthetic = synthetic_images(job.parent, job.classes, job.train, params.synthetic, job.seed)
        images = chain(images, (resize(image, params.image_size, params.image_size) for image, _ in synthetic))
        labels += [kind for _, kind in synthetic]
        figures["gan/images_used"] = float(len(synthetic))
    torch.manual_seed(job.seed)
    network = Classifier(Architecture(**architecture), len(job.classes.names), params.head, params.image_size)
    load_matching(network, job.initial.arrays)
    objective = ClassifyObjective(job, images, labels, params)
    fitted = fit(job, network, objective, ClassPredictor, {"architecture": architecture, "head": params.head})
    return replace(fitted, val=figures | fitted.val)


def fit(
    job: Job, network: nn.Module, objective: Objective, predictor: type[ClassPredictor], settings: dict[str, Any]
) -> Fitted:
    params = FitParams(**job.step.params)
    history = train(network, objective, params, job.seed, job.monitor, round(job.settled.get("epochs", 0)))
    weights = Weights(Preprocessing.of(params).model_dump() | settings, to_arrays(network.state_dict()))
    if not job.val:
        return Fitted(weights, curves=history.curves)
    raw: list[Any] = predictor(job.classes, replace(weights, backbone=job.initial.backbone)).predict_samples(job.val)
    figures = LabelScoring(job.classes).validate(job.val, raw, Calibration())
    return Fitted(weights, figures["auc"], figures, history.curves, {"epochs": history.best_epoch}, held_out=raw)
