"""The classifier's stages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from gbray.classify.params import PAPER_CNN, ClassifyParams, FitParams
from gbray.classify.recipes import RECIPES
from gbray.data.audit.shortcuts import SIZE
from gbray.data.dataset import DataError, Dataset, Problem, Sample, show_colour
from gbray.tasks.classes import Classes
from gbray.tasks.trainer import Features, Fitted, Job, Origin, Step, Trainer
from gbray.tasks.weights import Weights
from gbray.training.params import FROZEN, HEAD_COST, RegionParams, count_views

_GAN = "gan"
_DECIDING_VIEWS = ("crop", "equalize", "colour", "image_size", "augment")
# The input for small pictures and for others. Enlarging small ones further costs much and gains nothing.
_SIDES_FROZEN, _SIDES_WHOLE = (112, 224), (64, 128)


class ClassifyTrainer(Trainer[ClassifyParams]):
    params_type = ClassifyParams
    libraries = ("torch", "torchvision", "timm", "scikit-image")
    heavy_modules = ("gbray.classify.frozen",)
    recipes = RECIPES
    input_params = frozenset({"crop", "equalize", "colour", "class_weights", *RegionParams.model_fields})

    def adapt(self, params: ClassifyParams, dataset: Dataset) -> ClassifyParams:
        if params.region is not None:
            return params
        unmarked = [sample for sample in dataset.samples if not sample.marks]
        if params.crop and 0 < len(unmarked) < len(dataset.samples):
            # A network would learn that being cropped is a class.
            cause = "the image has no region of interest, though others have; mark it, or set params.crop=false"
            raise DataError([Problem(cause, sample.name) for sample in unmarked])
        return params.model_copy(update={"crop": params.crop and not unmarked})

    def settle(self, params: ClassifyParams, train: Sequence[Sample]) -> ClassifyParams:
        settled: dict[str, Any] = {"colour": show_colour(train) if params.colour is None else params.colour}
        settled["views"] = (params.views or count_views(len(train), fewest=1)) if params.freeze == FROZEN else None
        is_default_network = params.freeze == FROZEN or "model" not in params.model_fields_set
        if is_default_network and "image_size" not in params.model_fields_set:
            small, large = _SIDES_FROZEN if params.freeze == FROZEN else _SIDES_WHOLE
            is_small = median(_longest_side(sample, params.crop) for sample in train) <= small
            settled["image_size"] = small if is_small else large
        return params.model_copy(update=settled)

    def steps(self, params: ClassifyParams) -> list[Step]:
        read = params.model_dump(mode="json", include=set(FitParams.model_fields))
        if params.model != PAPER_CNN and not params.init:
            del read["head"]
        cost = params.epochs * (1 + params.synthetic) * (params.image_size / 96) ** 2
        if params.freeze == FROZEN:
            cost *= HEAD_COST * (params.views or 1)
        else:
            del read["views"]
        classifier = Step("classifier", read, cost, params.epochs)
        if not params.synthetic:
            return [classifier]
        gan = params.gan.model_dump() | {
            "crop": params.crop,
            "equalize": params.equalize,
            "colour": params.colour is not False,
        }
        return [Step(_GAN, gan, params.gan.epochs * (params.gan.image_size / 64) ** 2, prepares=True), classifier]

    def recipe(self, params: ClassifyParams) -> str:
        is_random = params.model == PAPER_CNN and params.weights == "pretrained"
        network = replace(self.origin(params), weights="none" if is_random else params.weights).in_words(params.views)
        inputs = f"{'regions of interest' if params.crop else 'whole images'} at {params.image_size} px"
        inputs += " in grey" if params.colour is False else ""
        inputs += "" if params.equalize == "none" else f" with {params.equalize} equalisation"
        training = f"{params.optimizer_in_words()} for up to {params.epochs} epochs"
        return f"a classifier ({network}) of {inputs}, trained with {training}"

    def events(self, figures: Mapping[str, float]) -> list[str]:
        used = figures.get("gan/images_used")
        if used is None:
            return []
        if used:
            return [f"Its training also used {used:,.0f} synthetic images from a DCGAN."]
        return ["A GAN was trained, but it collapsed or only copied real images, so no synthetic image was used."]

    def origin(self, params: ClassifyParams) -> Origin:
        return Origin(params.model, params.weights, params.init, params.freeze == FROZEN)

    def initial(self, origin: Origin) -> Weights:
        from gbray.classify.network import find_architecture, initial_arrays
        from gbray.tasks.frozen import initial_backbone

        if origin.frozen:
            return initial_backbone(origin)
        architecture = find_architecture(origin.model)
        return Weights({"architecture": architecture.model_dump()}, initial_arrays(architecture, origin.weights))

    def check(self, params: ClassifyParams, initial: Weights) -> None:
        from gbray.classify.network import Architecture, check_input_size
        from gbray.tasks.frozen import check_freeze

        check_freeze(initial, params.freeze == FROZEN)
        if not initial.backbone:
            check_input_size(Architecture(**initial.settings["architecture"]), params.head, params.image_size)

    def features(self, step: Step) -> Features | None:
        return Features.of_head(step, _DECIDING_VIEWS)

    def extract(
        self, params: dict[str, Any], backbone: Weights | None, views: Sequence[tuple[Sample, int]]
    ) -> list[np.ndarray]:
        from gbray.classify.frozen import extract_features

        return extract_features(FitParams(**params), backbone, views)

    def fit(self, job: Job) -> Fitted:
        from gbray.classify.fitting import fit_classifier
        from gbray.classify.frozen import fit_head
        from gbray.classify.synthetic import fit_gans

        if job.initial.backbone:
            return fit_head(job)
        return fit_gans(job) if job.step.name == _GAN else fit_classifier(job)

    def illustrate(self, classes: Classes, weights: Weights, train: Sequence[Sample]) -> np.ndarray | None:
        from gbray.classify.synthetic import sample_sheet

        return sample_sheet(weights, classes, train)


def _longest_side(sample: Sample, crop: bool) -> float:
    """Of what the classifier is shown."""
    if not (crop and sample.marks):
        return max(sample.traits[SIZE][:2])
    boxes = np.array([box for box, _ in sample.marks])
    return (boxes[:, 2:].max(0) - boxes[:, :2].min(0)).max()
