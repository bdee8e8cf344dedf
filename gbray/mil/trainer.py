"""A MIL fold's stages."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Dataset, Sample
from gbray.mil.params import PAPER, PIXELS, TABLE, Instances, MilParams
from gbray.tasks.trainer import Features, Fitted, Job, Origin, Recipe, Step, Trainer
from gbray.tasks.weights import Weights
from gbray.training.params import DINOV2_SMALL

_REDUCTION = "reduction"
_NO_NETWORK = (PAPER, PIXELS, TABLE)


class MilTrainer(Trainer[MilParams]):
    params_type = MilParams
    libraries = ("scikit-image", "scikit-learn", "scipy", "numba", "torch", "timm")
    heavy_modules = ("gbray.mil.fitting",)
    default_split: ClassVar[dict[str, Any]] = {"folds": 5, "resplit": True}
    validation = "inner folds of the training set"
    runs_as = "tasks"
    recipes = (
        Recipe("mobilenet", {}),
        Recipe("paper", {"features": PAPER, "grid": {"C": [0.001, 0.01]}}),
        Recipe("convnext", {"features": "convnext_atto"}),
        Recipe("mobilenet-attention", {"method": "attention"}),
        Recipe("dinov2", {"features": DINOV2_SMALL}, least_seconds=120),
        Recipe("mobilenet-mi-graph", {"method": "mi-graph"}),
    )
    network_params = frozenset({"features", "weights", "method", "kernel", "grid"})

    def adapt(self, params: MilParams, dataset: Dataset) -> MilParams:
        is_table = dataset.samples[0].features is not None
        if is_table and _instances(params)["features"] == PIXELS:
            raise InputError(
                f"params.method: {params.method} needs images, and the data is a table of feature vectors."
            )
        if is_table and params.region is not None:
            raise InputError("params.region: the data is a table of feature vectors, which has no regions to find.")
        if not is_table and params.features == TABLE:
            raise InputError("params.features: the data is images, so choose 'paper' or a timm network.")
        return params.model_copy(update={"features": TABLE}) if is_table else params

    def steps(self, params: MilParams) -> list[Step]:
        instances = _instances(params)
        is_pixels = instances["features"] == PIXELS
        shared = instances | {"variance": None if is_pixels else params.variance}
        shared |= {"groups": params.groups} if instances["features"] == PAPER else {}
        own = params.model_dump(include={"bag", "method", "kernel", "grid", "inner_folds"})
        method = Step(params.method, shared | own)
        return [method] if is_pixels else [Step(_REDUCTION, shared, 0.3, prepares=True), method]

    def recipe(self, params: MilParams) -> str:
        kind = _instances(params)["features"]
        known = {PAPER: "707 colour, texture and statistical features", PIXELS: "pixels", TABLE: "given features"}
        features = known.get(kind) or f"embeddings ({self.origin(params).in_words()})"
        patches = "" if kind == TABLE else f" of {params.patch_size} px patches at {params.overlap:.0%} overlap"
        patches = f" of whole frames at {params.patch_size} px" if params.instance == "frame" else patches
        patches += "" if params.bag == "image" else f", with a bag for each {params.bag}"
        patches += ", in groups weighted by inner folds" if kind == PAPER and params.groups == "weighted" else ""
        reduced = (
            f", reduced by PCA to {params.variance:.0%} of their variance" if params.variance and kind != PIXELS else ""
        )
        return f"the multiple-instance method {params.method} on {features}{patches}{reduced}"

    def origin(self, params: MilParams) -> Origin:
        features = _instances(params)["features"]
        return Origin(features, "none" if features in _NO_NETWORK else params.weights)

    def initial(self, origin: Origin) -> Weights:
        if origin.model in _NO_NETWORK:
            return Weights({})
        from gbray.mil.embeddings import embedder_arrays

        return Weights({}, backbone=Weights({}, embedder_arrays(origin.model, origin.weights)))

    def check(self, params: MilParams, initial: Weights) -> None:
        if initial.backbone:
            from gbray.mil.embeddings import check_patch_size

            check_patch_size(params.features, params.patch_size, initial.backbone.arrays)

    def features(self, step: Step) -> Features | None:
        instances = {name: step.params[name] for name in Instances.model_fields}
        return None if instances["features"] in (PIXELS, TABLE) else Features(instances)

    def extract(
        self, params: dict[str, Any], backbone: Weights | None, views: Sequence[tuple[Sample, int]]
    ) -> list[np.ndarray]:
        from gbray.mil.instances import BagMaker

        maker = BagMaker(Instances(**params), {}, backbone)
        return [maker.fold_free(maker.patches_of(sample)) for sample, _ in views]

    def fit(self, job: Job) -> Fitted:
        from gbray.mil.fitting import fit_method, fit_reduction

        return fit_reduction(job) if job.step.name == _REDUCTION else fit_method(job)


def _instances(params: MilParams) -> dict[str, Any]:
    from gbray.mil.methods import METHODS

    instances = params.model_dump(include=set(Instances.model_fields))
    return instances | ({"features": PIXELS} if METHODS[params.method].takes_pixels else {})
