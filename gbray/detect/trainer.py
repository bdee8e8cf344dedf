"""The detector's stages."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Sample, show_colour
from gbray.detect.params import FULL, DetectParams, FitParams, StepParams, ZoomParams
from gbray.detect.recipes import RECIPES
from gbray.tasks.trainer import Features, Fitted, Job, Origin, Step, Trainer
from gbray.tasks.weights import Weights
from gbray.training.params import FROZEN, HEAD_COST, count_views

_DECIDING_VIEWS = ("view", "image_size", "augment", "colour", "jitter", "replay")


class DetectTrainer(Trainer[DetectParams]):
    params_type = DetectParams
    libraries = ("torch", "torchvision", "timm", "ultralytics")
    heavy_modules = ("gbray.detect.fitting", "gbray.detect.frozen.fitting")
    recipes = RECIPES
    input_params = frozenset({"colour"})

    def settle(self, params: DetectParams, train: Sequence[Sample]) -> DetectParams:
        colour = show_colour(train) if params.colour is None else params.colour
        views = params.views or count_views(len(train), fewest=2)
        return params.model_copy(update={"colour": colour, "views": views if params.freeze == FROZEN else None})

    def steps(self, params: DetectParams) -> list[Step]:
        unread: Any = {"augment": {"mosaic", "close_mosaic"}} if params.freeze == FROZEN else {"views"}
        shared = params.model_dump(mode="json", include=set(FitParams.model_fields), exclude=unread)
        zoomed = shared | params.model_dump(include=set(ZoomParams.model_fields))
        zoomed["image_size"] = 32 * math.ceil(params.image_size * params.zoom_scale / 32)
        stages = [
            (shared if one.view == FULL else zoomed) | one.model_dump(exclude_none=True) for one in params.curriculum
        ]
        return [_step(stage) for stage in stages]

    def recipe(self, params: DetectParams) -> str:
        stages = ", then ".join(
            f"{step.params['epochs']} epochs on {'full frames' if step.name == FULL else f'{step.name} crops'} "
            f"at {step.params['image_size']} px"
            for step in self.steps(params)
        )
        network = self.origin(params).in_words(params.views) + (", in grey" if params.colour is False else "")
        return f"a detector ({network}), trained with {params.optimizer_in_words()} for up to {stages}"

    def origin(self, params: DetectParams) -> Origin:
        return Origin(params.model, params.weights, params.init, params.freeze == FROZEN)

    def initial(self, origin: Origin) -> Weights:
        from gbray.detect.initial import initial_weights
        from gbray.tasks.frozen import initial_backbone

        return initial_backbone(origin) if origin.frozen else initial_weights(origin.model, origin.weights)

    def check(self, params: DetectParams, initial: Weights) -> None:
        from gbray.detect.network import Architecture, build_network
        from gbray.tasks.frozen import check_freeze

        check_freeze(initial, params.freeze == FROZEN)
        if initial.backbone:
            return
        stride = int(build_network(Architecture(**initial.settings["architecture"]), 1).stride.max())
        if any(step.params["image_size"] % stride for step in self.steps(params)):
            raise InputError(f"params.image_size: this network needs a multiple of {stride}, in zoom stages too.")

    def features(self, step: Step) -> Features | None:
        return Features.of_head(step, _DECIDING_VIEWS, shows_image=step.name == FULL)

    def extract(
        self, params: dict[str, Any], backbone: Weights | None, views: Sequence[tuple[Sample, int]]
    ) -> list[np.ndarray]:
        from gbray.detect.frozen.views import extract_features

        return extract_features(StepParams(**params), backbone, views)

    def fit(self, job: Job) -> Fitted:
        from gbray.detect.fitting import fit_network
        from gbray.detect.frozen.fitting import fit_head

        return fit_head(job) if job.initial.backbone else fit_network(job)


def _step(params: dict[str, Any]) -> Step:
    view, epochs = params["view"], params["epochs"]
    cost = epochs * (params["image_size"] / 256) ** 2
    if params["freeze"] == FROZEN:
        cost *= HEAD_COST * (params["views"] or 1)
    return Step(view, params, cost, epochs, diagnostic=None if view == FULL else "diagnostic_zoom_map50")
