"""`task: detect`."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import DataError, Dataset, Problem, Sample
from gbray.detect import scoring
from gbray.detect.params import FULL, DetectParams, FitParams, ZoomParams
from gbray.detect.views import lesion_boxes
from gbray.evaluation import Metrics
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.chance import Chance, chance_map50
from gbray.evaluation.charts import Chart
from gbray.evaluation.classification import confusion
from gbray.evaluation.detection import merge_classes
from gbray.tasks.contract import Classes, Fitted, Job, Origin, Predictor, Step, Verdict, Weights
from gbray.tasks.task import Task, choose_positive, network_in_words


class DetectTask(Task[DetectParams]):
    params_type = DetectParams
    metric = "map50"
    libraries = ("torch", "torchvision", "timm", "ultralytics")
    heavy_modules = ("gbray.detect.fitting", "timm")

    def classes(self, dataset: Dataset, positive: str | None) -> Classes:
        counts = Counter(mark.label for sample in dataset.samples for mark in sample.marks)
        if not counts:
            raise InputError(
                "No image has a lesion to learn from. Give a manifest with a 'mask' column or 'x0,y0,x1,y1' columns "
                "(data.columns.mask=... names yours), or put NAME_mask.png beside each NAME.png."
            )
        unmarked = [sample for sample in dataset.samples if not sample.marks]
        cause = "an image labelled '{}' has no lesion marked, though others have; mark it, or relabel it as negative"
        if missing := [Problem(cause.format(one.label), one.name) for one in unmarked if one.label in counts]:
            raise DataError(missing)
        negatives = sorted({sample.label for sample in unmarked})
        if len(negatives) > 1:
            raise InputError(f"The labels {', '.join(negatives)} have no masks or boxes, and only one can be negative.")
        negative = negatives[0] if negatives else "no lesion"
        return Classes(names=tuple(sorted(counts)), positive=choose_positive(counts, positive), negative=negative)

    def classes_in(self, sample: Sample) -> set[str]:
        return {mark.label for mark in sample.marks}

    def steps(self, params: DetectParams) -> list[Step]:
        shared = params.model_dump(mode="json", include=set(FitParams.model_fields))
        zoomed = shared | params.model_dump(include=set(ZoomParams.model_fields))
        zoomed["image_size"] = 32 * math.ceil(params.image_size * params.zoom_scale / 32)
        stages = [
            (shared if one.view == FULL else zoomed) | one.model_dump(exclude_none=True) for one in params.curriculum
        ]
        return [Step(stage["view"], stage, stage["epochs"] * (stage["image_size"] / 256) ** 2) for stage in stages]

    def recipe(self, params: DetectParams) -> str:
        stages = ", then ".join(
            f"{step.params['epochs']} epochs on {'full frames' if step.name == FULL else f'{step.name} crops'} "
            f"at {step.params['image_size']} px"
            for step in self.steps(params)
        )
        network = network_in_words(self.origin(params))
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

    def predictor(self, classes: Classes, weights: Weights) -> Predictor:
        from gbray.detect.predictor import Detector

        return Detector(classes, weights)

    def calibrate(
        self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], sensitivity: float | None
    ) -> Calibration:
        return scoring.calibrate(classes, samples, verdicts, sensitivity)

    def decide(self, classes: Classes, calibration: Calibration, raw: Verdict) -> Verdict:
        return scoring.decide(classes, calibration, raw)

    def pool(self, classes: Classes, calibration: Calibration, frames: Sequence[Verdict]) -> tuple[Verdict, int]:
        """A lesion shows in only some of a sweep's frames, so the one with the likeliest speaks for the clip."""
        best = int(np.argmax([merge_classes(scoring.candidates(frame))[:, 4].max(initial=0) for frame in frames]))
        return frames[best], best

    def chance(self, classes: Classes, samples: Sequence[Sample]) -> Chance:
        truth = [lesion_boxes(sample, classes.names) for sample in samples]
        return chance_map50([sample.patient for sample in samples], truth, len(classes.names))

    def rank(self, classes: Classes, samples: Sequence[Sample], raw: Sequence[Verdict], weights: np.ndarray) -> Metrics:
        return scoring.rank(classes, samples, raw, weights)

    def reliability(self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> Chart:
        return scoring.reliability(classes, samples, verdicts)

    def measure(
        self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], weights: np.ndarray
    ) -> Metrics:
        return scoring.measure(classes, samples, verdicts, weights)

    def confusion(
        self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]
    ) -> dict[str, dict[str, dict[str, int]]]:
        names = [*classes.names, str(classes.negative)]
        return {"image": confusion(names, [one.label for one in samples], [one.label for one in verdicts])}

    def charts(self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> dict[str, Chart]:
        return scoring.charts(classes, samples, verdicts)

    def errors(self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> list[float]:
        return scoring.errors(classes, samples, verdicts)
