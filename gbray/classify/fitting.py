"""Training a classifier on the shared loop."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gbray.classify.network import Classifier
from gbray.classify.params import FitParams
from gbray.classify.predictor import ClassPredictor, Settings
from gbray.classify.synthetic import synthetic_images
from gbray.data.pixels.images import resize
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.classification import Calls, auc
from gbray.tasks.labels import LabelScoring
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights
from gbray.training.augment import random_views, recolour, warp
from gbray.training.device import best_device
from gbray.training.loop import train
from gbray.training.stack import ImageStack
from gbray.training.weights import load_matching, to_arrays

Labelled = tuple[ImageStack, Tensor]
"""Images and their class numbers."""


class ClassifyObjective:
    def __init__(self, train: Labelled, val: Labelled | None, classes: int, params: FitParams) -> None:
        (self.images, self.labels), self.val, self.params = train, val, params
        self.device, self.size = self.images.device, len(self.images)
        counts = self.labels.bincount(minlength=classes).clamp(min=1)
        self.class_weights = self.size / (classes * counts) if params.class_weights == "balanced" else None

    def draw(self, indices: Tensor, generator: torch.Generator, epoch: int) -> tuple[Tensor, Tensor]:
        images, augment = self.images[indices], self.params.augment
        if any(augment.model_dump().values()):
            images = warp(images, random_views(len(indices), augment, generator), images.shape[-1])
            images = recolour(images, augment, generator)
        return images / 255, self.labels[indices]

    def loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        logits = network(inputs)
        return {"loss": self._loss(logits, targets), "accuracy": (logits.argmax(1) == targets).float().mean()}

    def validate(self, network: nn.Module) -> dict[str, float]:
        if self.val is None:
            return {}
        images, labels = self.val
        logits = torch.cat([network(batch / 255) for batch in images.batches(2 * self.params.batch_size)])
        probabilities = logits.double().softmax(1).cpu().numpy()
        calls = Calls(labels.cpu().numpy(), probabilities.argmax(1), probabilities)
        area, loss = float(auc(calls, 1, np.ones((1, len(labels))))[0]), float(self._loss(logits, labels))
        accuracy = float(np.mean(calls.truth == calls.predicted))
        # The loss settles ties, which are common when a small validation set is ranked perfectly.
        return {"loss": loss, "accuracy": accuracy, "auc": area, "fitness": area - loss * 1e-3}

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        # A plain mean over rows, unlike torch's weighted one, so that workers' shares add up to the batch's loss.
        return functional.cross_entropy(logits, labels, self.class_weights, reduction="none").mean()


def fit_classifier(job: Job) -> Fitted:
    params, names, device = FitParams(**job.step.params), job.classes.names, best_device()
    chosen = params.model_dump(include=set(Settings.model_fields))
    settings = Settings(architecture=job.initial.settings["architecture"], **chosen)
    images, labels = settings.apply_to(job.train), [names.index(sample.label) for sample in job.train]
    figures = {}
    if job.parent:
        synthetic = synthetic_images(job.parent, job.classes, job.train, params.synthetic, job.seed)
        images = chain(images, (resize(image, params.image_size, params.image_size) for image, _ in synthetic))
        labels += [kind for _, kind in synthetic]
        figures["gan/images_used"] = float(len(synthetic))

    def on_device(pictures: Iterable[np.ndarray], kinds: list[int]) -> Labelled:
        return ImageStack(pictures, device), torch.tensor(kinds, device=device)

    val = on_device(settings.apply_to(job.val), [names.index(one.label) for one in job.val]) if job.val else None
    torch.manual_seed(job.seed)
    network = Classifier(settings.architecture, len(names), settings.head, settings.image_size)
    load_matching(network, job.initial.arrays)
    objective = ClassifyObjective(on_device(images, labels), val, len(names), params)
    history = train(network, objective, params, job.seed, job.monitor, round(job.settled.get("epochs", 0)))
    weights = Weights(settings.model_dump(), to_arrays(network.state_dict()))
    if not job.val:
        return Fitted(weights, curves=history.curves)
    raw: list[Any] = ClassPredictor(job.classes, weights).predict_samples(job.val)
    figures |= LabelScoring(job.classes).validate(job.val, raw, Calibration())
    return Fitted(weights, figures["auc"], figures, history.curves, {"epochs": history.best_epoch}, held_out=raw)
