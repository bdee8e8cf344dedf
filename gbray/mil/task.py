"""`task: mil`."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, ClassVar

import numpy as np

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.dataset import Dataset, Sample
from gbray.data.files import read_source
from gbray.data.source import Source
from gbray.mil.params import PAPER, PIXELS, TABLE, Instances, MilParams
from gbray.tasks.contract import Classes, Fitted, Job, Origin, Predictor, Step, Weights
from gbray.tasks.task import Task, network_in_words

_REDUCTION = "reduction"
_NO_NETWORK = (PAPER, PIXELS, TABLE)


class MilTask(Task[MilParams]):
    params_type = MilParams
    metric = "accuracy"
    libraries = ("scikit-learn", "scipy", "numba", "torch", "timm")
    heavy_modules = ("gbray.mil.fitting",)
    default_split: ClassVar[dict[str, Any]] = {"folds": 5, "resplit": True}
    trains_networks = False

    def load(self, source: Source) -> Dataset:
        from gbray.mil.tables import TEXT_SUFFIXES, bag_dataset, holds_images

        suffix = PurePosixPath(source.path).suffix.lower()
        if suffix not in (".mat", *TEXT_SUFFIXES):
            return super().load(source)
        content = read_source(storage.resolve(source.path))
        if holds_images(content, suffix, source.columns.image):
            return super().load(source)
        return bag_dataset(content, suffix, source)

    def classes(self, dataset: Dataset, positive: str | None) -> Classes:
        """The negative class comes first."""
        labels = {sample.label for sample in dataset.samples}
        if len(labels) > 2:
            raise InputError(f"Multiple-instance learning needs two classes, and the data has {len(labels)}.")
        chosen = super().classes(dataset, positive).positive
        return Classes(names=(*(labels - {chosen}), chosen), positive=chosen)

    def adapt(self, params: MilParams, dataset: Dataset) -> MilParams:
        is_table = dataset.samples[0].features is not None
        if is_table and _instances(params)["features"] == PIXELS:
            raise InputError(
                f"params.method: {params.method} needs images, and the data is a table of feature vectors."
            )
        if not is_table and params.features == TABLE:
            raise InputError("params.features: the data is images, so choose 'paper' or a timm network.")
        return params.model_copy(update={"features": TABLE}) if is_table else params

    def steps(self, params: MilParams) -> list[Step]:
        instances = _instances(params)
        is_pixels = instances["features"] == PIXELS
        shared = instances | {"variance": None if is_pixels else params.variance}
        own = params.model_dump(include={"bag", "method", "kernel", "grid", "inner_folds"})
        method = Step(params.method, shared | own)
        return [method] if is_pixels else [Step(_REDUCTION, shared, 0.3, prepares=True), method]

    def recipe(self, params: MilParams) -> str:
        kind = _instances(params)["features"]
        known = {PAPER: "707 colour, texture and statistical features", PIXELS: "pixels", TABLE: "given features"}
        features = known.get(kind) or f"embeddings ({network_in_words(self.origin(params))})"
        patches = "" if kind == TABLE else f" of {params.patch_size} px patches at {params.overlap:.0%} overlap"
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
        from gbray.mil.instances import EMBEDDER, prefixed

        return Weights({}, prefixed(embedder_arrays(origin.model, origin.weights), EMBEDDER))

    def check(self, params: MilParams, initial: Weights) -> None:
        if initial.arrays:
            from gbray.mil.embeddings import check_patch_size
            from gbray.mil.instances import EMBEDDER, part

            check_patch_size(params.features, params.patch_size, part(initial.arrays, EMBEDDER))

    def description(self, params: MilParams) -> dict[str, Any] | None:
        instances = _instances(params)
        return None if instances["features"] in (PIXELS, TABLE) else instances

    def describe(self, description: dict[str, Any], initial: Weights, samples: Sequence[Sample]) -> list[np.ndarray]:
        from gbray.mil.instances import BagMaker

        maker = BagMaker(Instances(**description), initial.arrays)
        return [maker.fold_free(maker.patches_of(sample)) for sample in samples]

    def fit(self, job: Job) -> Fitted:
        from gbray.mil.fitting import fit_method, fit_reduction

        return fit_reduction(job) if job.step.name == _REDUCTION else fit_method(job)

    def complete(self, weights: Weights, initial: Weights) -> Weights:
        return Weights(weights.settings, {**weights.arrays, **initial.arrays})

    def predictor(self, classes: Classes, weights: Weights) -> Predictor:
        from gbray.mil.predictor import BagPredictor

        return BagPredictor(classes, weights)


def _instances(params: MilParams) -> dict[str, Any]:
    from gbray.mil.methods import METHODS

    instances = params.model_dump(include=set(Instances.model_fields))
    return instances | ({"features": PIXELS} if METHODS[params.method].takes_pixels else {})
