"""The interface of a task."""

import gc
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import PurePath
from typing import Any, ClassVar, Generic

import numpy as np

from gbray.core.errors import InputError, suggest
from gbray.core.options import OptionsT
from gbray.data.dataset import Dataset, Sample
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.evaluation import Metrics
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.chance import Chance, chance_accuracy, chance_auc
from gbray.evaluation.charts import Chart
from gbray.tasks.contract import Classes, Fitted, Job, Origin, Predictor, Step, Verdict, Weights
from gbray.tasks.labels import (
    calibrate_labels,
    call_label,
    decide_label,
    label_confusion,
    label_reliability,
    measure_labels,
    rank_labels,
    roc_charts,
)

_POSITIVE_WORDS = {"yes", "true", "positive", "pos", "present"}
_NEGATIVE_WORDS = {"0", "0.0", "-1", "-1.0", "no", "false", "negative", "neg", "absent"}
_NEGATIVE_WORDS |= {"normal", "healthy", "control", "benign"}


class Task(ABC, Generic[OptionsT]):
    """Importing a task is quick: it imports its heavy libraries inside the methods that need them."""

    params_type: type[OptionsT]
    metric: ClassVar[str]
    """The validation metric that chooses configurations and the winner. Higher is better."""
    libraries: ClassVar[tuple[str, ...]]
    """The packages whose versions decide a stage's result."""
    heavy_modules: ClassVar[tuple[str, ...]] = ()
    default_split: ClassVar[dict[str, Any]] = {}
    trains_networks: ClassVar[bool] = True
    """Its stages are then Tune trials with a validation set. Otherwise they are Ray tasks that cross-validate."""

    def warm_up(self) -> None:
        """Import the heavy libraries, so that the first stage's compute time does not include them."""
        if missing := [module for module in self.heavy_modules if module not in sys.modules]:
            # They make a million lasting objects, which the collector would walk again and again.
            gc.disable()
            for module in missing:
                import_module(module)
            gc.freeze()
            gc.enable()

    def load(self, source: Source) -> Dataset:
        return load_dataset(source)

    def classes(self, dataset: Dataset, positive: str | None) -> Classes:
        counts = Counter(sample.label for sample in dataset.samples)
        if len(counts) < 2:
            raise InputError(f"The data has one class, '{next(iter(counts))}', and two or more are needed.")
        return Classes(names=tuple(sorted(counts)), positive=choose_positive(counts, positive))

    def classes_in(self, sample: Sample) -> set[str]:
        """The classes that a model can learn from this sample."""
        return {sample.label}

    def adapt(self, params: OptionsT, dataset: Dataset) -> OptionsT:
        """The parameters as they apply to this data. Raises InputError if they cannot."""
        return params

    @abstractmethod
    def steps(self, params: OptionsT) -> list[Step]: ...

    @abstractmethod
    def recipe(self, params: OptionsT) -> str:
        """The model and its training in words, to follow "The model is"."""

    @abstractmethod
    def origin(self, params: OptionsT) -> Origin: ...

    @abstractmethod
    def initial(self, origin: Origin) -> Weights:
        """The starting point of a chain. Runs where the study is launched, so workers need no files or network."""

    def check(self, params: OptionsT, initial: Weights) -> None:
        """Raise InputError for parameters that this network cannot train with."""

    def description(self, params: OptionsT) -> dict[str, Any] | None:
        """The parameters of what is computed once for each image, for all folds, if anything is."""
        return None

    def describe(self, description: dict[str, Any], initial: Weights, samples: Sequence[Sample]) -> list[np.ndarray]:
        """Each sample's `features`, from its pixels and region alone."""
        raise NotImplementedError

    @abstractmethod
    def fit(self, job: Job) -> Fitted: ...

    def illustrate(self, classes: Classes, weights: Weights, train: Sequence[Sample]) -> np.ndarray | None:
        """An RGB picture of a preparing stage's result. It may show patients, so it goes to `--out` alone."""
        return None

    def complete(self, weights: Weights, initial: Weights) -> Weights:
        """A last stage's weights, with whatever else a model folder needs."""
        return weights

    @abstractmethod
    def predictor(self, classes: Classes, weights: Weights) -> Predictor: ...

    def calibrate(
        self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], sensitivity: float | None
    ) -> Calibration:
        """From held-out verdicts, with the threshold for the `sensitivity` if one is asked for."""
        return calibrate_labels(classes, samples, verdicts, sensitivity)

    def decide(self, classes: Classes, calibration: Calibration, raw: Verdict) -> Verdict:
        """A predictor's verdict as a user gets it."""
        return decide_label(classes, calibration, raw)

    def pool(self, classes: Classes, calibration: Calibration, frames: Sequence[Verdict]) -> tuple[Verdict, int]:
        """A clip's verdict, and the frame that speaks most for it."""
        probabilities = np.array([[frame.probabilities[name] for name in classes.names] for frame in frames])
        verdict = call_label(classes, calibration.threshold, probabilities.mean(0).tolist())
        return verdict, int(probabilities[:, classes.names.index(verdict.label)].argmax())

    def chance(self, classes: Classes, samples: Sequence[Sample]) -> Chance:
        """Of `metric`."""
        of_metric = chance_auc if self.metric == "auc" else chance_accuracy
        return of_metric([one.patient for one in samples], [one.label for one in samples])

    def rank(self, classes: Classes, samples: Sequence[Sample], raw: Sequence[Verdict], weights: np.ndarray) -> Metrics:
        """The metrics of how one model orders its images, from its uncalibrated verdicts."""
        return rank_labels(classes, samples, raw, weights)

    def measure(
        self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], weights: np.ndarray
    ) -> Metrics:
        """The metrics of the calls and probabilities that a user gets, in which models can be pooled."""
        return measure_labels(classes, samples, verdicts, weights)

    def confusion(
        self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]
    ) -> dict[str, dict[str, dict[str, int]]]:
        """By level, true class and predicted class."""
        return label_confusion(classes, samples, verdicts)

    def charts(self, classes: Classes, samples: Sequence[Sample], raw: Sequence[Verdict]) -> dict[str, Chart]:
        """One model's ranking. The first has a line for the positive class, by which arms are set side by side."""
        return roc_charts(classes, samples, raw)

    def reliability(self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> Chart:
        return label_reliability(classes, samples, verdicts)

    def errors(self, classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> list[float]:
        """How bad each verdict is, and zero where it is right."""
        pairs = zip(samples, verdicts, strict=True)
        return [(said.label != sample.label) * (1 - said.probabilities[sample.label]) for sample, said in pairs]


def choose_positive(counts: Mapping[str, int], wanted: str | None) -> str:
    """The class that the user named, in any case, or else the rarest of those whose names do not speak against it."""
    if wanted is None:
        named = [name for name in counts if name.casefold() in _POSITIVE_WORDS]
        possible = [name for name in counts if name.casefold() not in _NEGATIVE_WORDS]
        return min(sorted(named or possible or counts), key=counts.__getitem__)
    for name in counts:
        if name.casefold() == wanted.casefold():
            return name
    raise InputError(f"positive: the data has no class '{wanted}' to learn. {suggest(wanted, counts)}")


def network_in_words(origin: Origin) -> str:
    """Without any path."""
    if origin.init:
        return "an earlier gbray model, fine-tuned"
    start = {"pretrained": "pretrained", "none": "random"}.get(origin.weights, "the user's own")
    return f"{PurePath(origin.model).name} from {start} weights"
