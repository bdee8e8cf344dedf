"""The detector's stages."""

import math
from typing import Any

from gbray.core.errors import InputError
from gbray.detect.params import FULL, DetectParams, FitParams, ZoomParams
from gbray.tasks.trainer import Fitted, Job, Origin, Step, Trainer
from gbray.tasks.weights import Weights


class DetectTrainer(Trainer[DetectParams]):
    params_type = DetectParams
    libraries = ("torch", "torchvision", "timm", "ultralytics")
    heavy_modules = ("gbray.detect.fitting", "timm")

    def steps(self, params: DetectParams) -> list[Step]:
        shared = params.model_dump(mode="json", include=set(FitParams.model_fields))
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
        network = self.origin(params).in_words()
        return f"a detector ({network}), trained with {params.optimizer_in_words()} for up to {stages}"

    def origin(self, params: DetectParams) -> Origin:
        return Origin(params.model, params.weights, params.init)

    def initial(self, origin: Origin) -> Weights:
        from gbray.detect.initial import initial_weights

        return initial_weights(origin.model, origin.weights)

    def check(self, params: DetectParams, initial: Weights) -> None:
        from gbray.detect.network import Architecture, build_network

        stride = int(build_network(Architecture(**initial.settings["architecture"]), 1).stride.max())
        if any(step.params["image_size"] % stride for step in self.steps(params)):
            raise InputError(f"params.image_size: this network needs a multiple of {stride}, in zoom stages too.")

    def fit(self, job: Job) -> Fitted:
        from gbray.detect.fitting import fit_stage

        return fit_stage(job)


def _step(params: dict[str, Any]) -> Step:
    view, epochs = params["view"], params["epochs"]
    cost = epochs * (params["image_size"] / 256) ** 2
    return Step(view, params, cost, epochs, diagnostic=None if view == FULL else "diagnostic_zoom_map50")
