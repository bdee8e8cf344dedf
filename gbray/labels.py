"""Verdicts against the true labels, for the tasks that give an image one label."""

from collections.abc import Sequence

import numpy as np

from gbray.contract import Classes, Verdict
from gbray.data.dataset import Sample
from gbray.evaluation import Metrics
from gbray.evaluation.classification import Calls, by_patient, classification_metrics


def calls_by_level(
    classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]
) -> dict[str, tuple[Calls, list[int]]]:
    """By image and by patient, the calls and the position of each one's first sample."""
    names = classes.names
    images = Calls(
        np.array([names.index(sample.label) for sample in samples]),
        np.array([names.index(verdict.label) for verdict in verdicts]),
        np.array([[verdict.probabilities[name] for name in names] for verdict in verdicts]),
    )
    patients = by_patient(images, [sample.patient for sample in samples], names.index(classes.positive))
    return {"image": (images, list(range(len(samples)))), "patient": patients}


def measure_labels(
    classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], weights: np.ndarray
) -> Metrics:
    metrics: Metrics = {}
    for level, (calls, rows) in calls_by_level(classes, samples, verdicts).items():
        measured = classification_metrics(calls, classes.names.index(classes.positive), weights[:, rows])
        metrics |= {name if level == "image" else f"patient_{name}": values for name, values in measured.items()}
    return metrics
