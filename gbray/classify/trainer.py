"""The classifier's stages."""

from collections.abc import Sequence

import numpy as np

from gbray.classify.params import PAPER_CNN, ClassifyParams, FitParams
from gbray.data.dataset import DataError, Dataset, Problem, Sample
from gbray.tasks.classes import Classes
from gbray.tasks.trainer import Fitted, Job, Origin, Step, Trainer
from gbray.tasks.weights import Weights

_GAN = "gan"


class ClassifyTrainer(Trainer[ClassifyParams]):
    params_type = ClassifyParams
    libraries = ("torch", "torchvision", "timm", "scikit-image")
    heavy_modules = ("gbray.classify.fitting",)

    def adapt(self, params: ClassifyParams, dataset: Dataset) -> ClassifyParams:
        unmarked = [sample for sample in dataset.samples if not sample.marks]
        if params.crop and 0 < len(unmarked) < len(dataset.samples):
            # A network would learn that being cropped is a class.
            cause = "the image has no region of interest, though others have; mark it, or set params.crop=false"
            raise DataError([Problem(cause, sample.name) for sample in unmarked])
        return params.model_copy(update={"crop": params.crop and not unmarked})

    def steps(self, params: ClassifyParams) -> list[Step]:
        read = params.model_dump(mode="json", include=set(FitParams.model_fields))
        if params.model != PAPER_CNN and not params.init:
            del read["head"]
        cost = params.epochs * (1 + params.synthetic) * (params.image_size / 96) ** 2
        classifier = Step("classifier", read, cost, params.epochs)
        if not params.synthetic:
            return [classifier]
        gan = params.gan.model_dump() | {"crop": params.crop, "equalize": params.equalize}
        return [Step(_GAN, gan, params.gan.epochs * (params.gan.image_size / 64) ** 2, prepares=True), classifier]

    def recipe(self, params: ClassifyParams) -> str:
        is_random = params.model == PAPER_CNN and params.weights == "pretrained"
        network = Origin(params.model, "none" if is_random else params.weights, params.init).in_words()
        inputs = f"{'regions of interest' if params.crop else 'whole images'} at {params.image_size} px"
        inputs += "" if params.equalize == "none" else f" with {params.equalize} equalisation"
        synthetic = f", with {params.synthetic:g} DCGAN images for each real one" if params.synthetic else ""
        training = f"{params.optimizer_in_words()} for up to {params.epochs} epochs{synthetic}"
        return f"a classifier ({network}) of {inputs}, trained with {training}"

    def origin(self, params: ClassifyParams) -> Origin:
        return Origin(params.model, params.weights, params.init)

    def initial(self, origin: Origin) -> Weights:
        from gbray.classify.network import find_architecture, initial_arrays

        architecture = find_architecture(origin.model)
        return Weights({"architecture": architecture.model_dump()}, initial_arrays(architecture, origin.weights))

    def check(self, params: ClassifyParams, initial: Weights) -> None:
        from gbray.classify.network import Architecture, check_input_size

        check_input_size(Architecture(**initial.settings["architecture"]), params.head, params.image_size)

    def fit(self, job: Job) -> Fitted:
        from gbray.classify.fitting import fit_classifier
        from gbray.classify.synthetic import fit_gans

        return fit_gans(job) if job.step.name == _GAN else fit_classifier(job)

    def illustrate(self, classes: Classes, weights: Weights, train: Sequence[Sample]) -> np.ndarray | None:
        from gbray.classify.synthetic import sample_sheet

        return sample_sheet(weights, classes, train)
