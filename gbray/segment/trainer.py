"""The segmenter's one stage."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gbray.data.dataset import Dataset, Sample, show_colour
from gbray.segment.params import FitParams, SegmentParams
from gbray.segment.recipes import RECIPES
from gbray.tasks.trainer import Features, Fitted, Job, Origin, Step, Trainer
from gbray.tasks.weights import Weights
from gbray.training.params import FROZEN, HEAD_COST, count_views

_DECIDING_VIEWS = ("image_size", "augment", "colour")
_SIDED = re.compile(r"left|right|(^|[\W_])[lr]($|[\W_])", re.IGNORECASE)


class SegmentTrainer(Trainer[SegmentParams]):
    params_type = SegmentParams
    libraries = ("torch", "timm")
    heavy_modules = ("gbray.segment.fitting", "timm")
    recipes = RECIPES
    input_params = frozenset({"colour"})

    def adapt(self, params: SegmentParams, dataset: Dataset) -> SegmentParams:
        """A mirror image would teach that the left kidney lies on the right."""
        names = {label for sample in dataset.samples for _, label in sample.marks}
        if len(names) > 1 and any(map(_SIDED.search, names)) and "flip" not in params.augment.model_fields_set:
            return params.model_copy(update={"augment": params.augment.model_copy(update={"flip": 0})})
        return params

    def settle(self, params: SegmentParams, train: Sequence[Sample]) -> SegmentParams:
        colour = show_colour(train) if params.colour is None else params.colour
        views = params.views or count_views(len(train), fewest=2)
        return params.model_copy(update={"colour": colour, "views": views if params.freeze == FROZEN else None})

    def steps(self, params: SegmentParams) -> list[Step]:
        read = params.model_dump(mode="json", include=set(FitParams.model_fields))
        cost = params.epochs * (params.image_size / 256) ** 2
        if params.freeze == FROZEN:
            cost *= HEAD_COST * (params.views or 1)
        else:
            del read["views"]
        return [Step("segmenter", read, cost, params.epochs)]

    def recipe(self, params: SegmentParams) -> str:
        network = self.origin(params).in_words(params.views) + (", in grey" if params.colour is False else "")
        training = f"{params.optimizer_in_words()} for up to {params.epochs} epochs at {params.image_size} px"
        return f"a segmenter ({network}), trained with {training}"

    def origin(self, params: SegmentParams) -> Origin:
        return Origin(params.model, params.weights, params.init, params.freeze == FROZEN)

    def initial(self, origin: Origin) -> Weights:
        from gbray.segment.network import initial_encoder
        from gbray.tasks.frozen import initial_backbone

        return initial_backbone(origin) if origin.frozen else initial_encoder(origin)

    def check(self, params: SegmentParams, initial: Weights) -> None:
        from gbray.tasks.frozen import check_freeze

        check_freeze(initial, params.freeze == FROZEN)

    def features(self, step: Step) -> Features | None:
        return Features.of_head(step, _DECIDING_VIEWS)

    def extract(
        self, params: dict[str, Any], backbone: Weights | None, views: Sequence[tuple[Sample, int]]
    ) -> list[np.ndarray]:
        from gbray.segment.fitting import extract_features

        return extract_features(FitParams(**params), backbone, views)

    def fit(self, job: Job) -> Fitted:
        from gbray.segment.fitting import fit_head, fit_network

        return fit_head(job) if job.initial.backbone else fit_network(job)
