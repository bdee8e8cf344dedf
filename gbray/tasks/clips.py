"""A clip as a level of the figures, between image and patient. Its call is made as in a prediction."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from gbray.data.dataset import Sample
from gbray.evaluation import Metrics, weighted_mean
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Output

OutputT = TypeVar("OutputT", bound=Output)


@dataclass(frozen=True)
class Clips(Generic[OutputT]):
    """A still counts as a clip of one frame."""

    samples: list[Sample]
    """Each one's first frame, with the clip's label."""
    outputs: list[OutputT]
    rows: list[int]
    """Where that frame stood."""

    @classmethod
    def of(cls, samples: Sequence[Sample], outputs: Sequence[OutputT], classes: Classes) -> "Clips[OutputT]":
        frames = defaultdict(list)
        for row, sample in enumerate(samples):
            frames[sample.patient, sample.clip or row].append(row)
        clips = list(frames.values())
        return cls(
            [replace(samples[rows[0]], label=_label([samples[row].label for row in rows], classes)) for rows in clips],
            [outputs[0].of_clip([outputs[row] for row in rows])[0] for rows in clips],
            [rows[0] for rows in clips],
        )

    def finding_metrics(self, negative: str | None, weights: np.ndarray) -> Metrics:
        """For a task that finds things: whether each clip's label is right."""
        is_right = np.array([one.label == said.label for one, said in zip(self.samples, self.outputs, strict=True)])
        is_empty = np.array([sample.label == negative for sample in self.samples])
        counted = {"accuracy": np.ones_like(is_empty), "recall": ~is_empty, "specificity": is_empty}
        return {
            f"clip_{name}": weighted_mean(np.where(among, is_right, np.nan), weights[:, self.rows])
            for name, among in counted.items()
        }


def _label(labels: list[str], classes: Classes) -> str:
    """A finding shows in only some of a sweep's frames."""
    if classes.positive in labels and classes.patient_rule == "any":
        return classes.positive
    counts = Counter(label for label in sorted(labels) if label != classes.negative) or Counter(labels)
    return max(counts, key=lambda label: (counts[label], label == classes.positive))
