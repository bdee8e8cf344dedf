"""How a task's outputs are set against the truth."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic

import numpy as np

from gbray.data.dataset import Dataset, Problem, Sample
from gbray.data.pixels.viewport import Unit
from gbray.evaluation import Metrics, plain
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.chance import Chance
from gbray.evaluation.charts import Chart, Line
from gbray.evaluation.classification import confusion
from gbray.evaluation.intervals import Resampling
from gbray.tasks.classes import Classes
from gbray.tasks.clips import Clips, OutputT
from gbray.tasks.readings import Reading

Confusion = dict[str, dict[str, dict[str, int]]]
"""By level (`image`, `clip`, `patient`), true class and predicted class."""
MISSED = 1000.0
"""What a missed positive adds to an error."""


class Scoring(ABC, Generic[OutputT]):
    """`raw` outputs are uncalibrated and come from one model. `outputs` are as a user gets them, from any."""

    output: type[OutputT]
    metric: ClassVar[str]
    """The validation metric that chooses configurations and the winner. Higher is better."""
    default_threshold: ClassVar[str]
    """A sentence on the threshold when no sensitivity is asked for."""
    calibrates: ClassVar[bool] = True
    """Whether its scores and their threshold are fitted to held-out images."""

    def __init__(self, classes: Classes, by_clip: bool = False) -> None:
        """With `by_clip`, its figures have that level too."""
        self.classes, self.by_clip = classes, by_clip

    @classmethod
    @abstractmethod
    def find_classes(cls, dataset: Dataset, positive: str | None) -> Classes: ...

    @classmethod
    @abstractmethod
    def classes_in(cls, sample: Sample) -> set[str]:
        """The classes that a model can learn from this sample."""

    @abstractmethod
    def calibrate(self, samples: Sequence[Sample], raw: Sequence[OutputT], sensitivity: float | None) -> Calibration:
        """From held-out samples, with the threshold for the `sensitivity` if one is asked for."""

    @abstractmethod
    def chance(self, samples: Sequence[Sample]) -> Chance:
        """Of `metric`."""

    @abstractmethod
    def rank(self, samples: Sequence[Sample], raw: Sequence[OutputT], weights: np.ndarray) -> Metrics:
        """The metrics of how one model orders its images."""

    @abstractmethod
    def measure(self, samples: Sequence[Sample], outputs: Sequence[OutputT], weights: np.ndarray) -> Metrics:
        """The metrics of calls and probabilities, in which models can be pooled."""

    def confusion(self, samples: Sequence[Sample], outputs: Sequence[OutputT]) -> Confusion:
        """For a task that finds things, and so has a negative class."""
        levels = {"image": (samples, outputs)}
        if self.by_clip:
            clips = Clips.of(samples, outputs, self.classes)
            levels["clip"] = clips.samples, clips.outputs
        names = [*self.classes.names, str(self.classes.negative)]
        return {
            level: confusion(names, [one.label for one in truth], [one.label for one in said])
            for level, (truth, said) in levels.items()
        }

    def clip_metrics(self, samples: Sequence[Sample], outputs: Sequence[OutputT], weights: np.ndarray) -> Metrics:
        """Of such a task."""
        if not self.by_clip:
            return {}
        return Clips.of(samples, outputs, self.classes).finding_metrics(self.classes.negative, weights)

    @abstractmethod
    def charts(self, samples: Sequence[Sample], raw: Sequence[OutputT]) -> dict[str, Chart]:
        """The first has a line for the positive class, by which arms are set side by side."""

    @abstractmethod
    def pooled_charts(self, samples: Sequence[Sample], outputs: Sequence[OutputT]) -> list[Chart]:
        """Those in which models can be pooled, such as the reliability of their probabilities."""

    @abstractmethod
    def errors(self, samples: Sequence[Sample], outputs: Sequence[OutputT]) -> list[float]:
        """How bad each output is, and zero where it is right. A missed positive is worse than any other error."""

    @abstractmethod
    def readings(self, samples: Sequence[Sample], outputs: Sequence[OutputT]) -> dict[str, Reading]:
        """Its metrics in plain words, in the order to show them."""

    def threshold_cases(self, samples: Sequence[Sample]) -> tuple[int, str]:
        """How many of what a threshold for a sensitivity rests on."""
        return sum(sample.label == self.classes.positive for sample in samples), f"'{self.classes.positive}' image"

    def contradictions(self, samples: Sequence[Sample]) -> list[Problem]:
        """The samples whose truth cannot be scored."""
        return []

    def why_not_by_patient(self, samples: Sequence[Sample]) -> str | None:
        """Why figures by patient, which this scoring usually gives, would mislead on these samples."""
        return None

    def unit(self, samples: Sequence[Sample]) -> Unit | None:
        """Of its metrics that are lengths, if it has any."""
        return None

    def sizes(self, samples: Sequence[Sample], outputs: Sequence[OutputT]) -> dict[str, dict[str, Line]]:
        """If it measures: by kind of size and by class, the true and the measured ones."""
        return {}

    def resampling(self, samples: Sequence[Sample]) -> Resampling:
        patients, labels = [one.patient for one in samples], [one.label for one in samples]
        present = {name: [name in self.classes_in(one) for one in samples] for name in self.classes.names}
        return Resampling(patients, labels, self.classes.positive, self.classes.negative, present=present)

    def score(self, samples: Sequence[Sample], raw: Sequence[OutputT]) -> float:
        """`metric` alone, of uncalibrated outputs."""
        return self.validate(samples, raw, Calibration())[self.metric]

    def validate(self, samples: Sequence[Sample], raw: Sequence[OutputT], calibration: Calibration) -> dict[str, float]:
        """One model's metrics, without intervals or those of single classes."""
        once, outputs = np.ones((1, len(raw))), [output.calibrated(calibration) for output in raw]
        metrics = plain(self.rank(samples, raw, once) | self.measure(samples, outputs, once))
        return {name: value for name, value in metrics.items() if "/" not in name}
