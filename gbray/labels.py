"""Verdicts against the true labels, for the tasks that give an image one label."""

from collections.abc import Sequence

import numpy as np

from gbray.contract import Classes, Verdict
from gbray.data.dataset import Sample
from gbray.evaluation import Metrics
from gbray.evaluation.calibration import Calibration, fit_calibration, threshold_for
from gbray.evaluation.charts import Chart, reliability_chart, roc_line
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


def calibrate_labels(
    classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], sensitivity: float | None
) -> Calibration:
    calls, positive = calls_by_level(classes, samples, verdicts)["image"][0], classes.names.index(classes.positive)
    calibration = fit_calibration(calls.probabilities, calls.truth, positive)
    if sensitivity is None:
        return calibration
    positives = calibration.probabilities(calls.probabilities[calls.truth == positive], positive)[:, positive]
    return calibration.at(threshold_for(sensitivity, positives))


def decide_label(classes: Classes, calibration: Calibration, raw: Verdict) -> Verdict:
    given = np.array([[raw.probabilities[name] for name in classes.names]])
    probabilities = calibration.probabilities(given, classes.names.index(classes.positive))
    return call_label(classes, calibration.threshold, probabilities[0].tolist())


def call_label(classes: Classes, threshold: float | None, probabilities: Sequence[float]) -> Verdict:
    """The positive class from the threshold upwards, else the likeliest of the others."""
    verdict = Verdict.most_likely(classes, probabilities)
    if threshold is None:
        return verdict
    by_name, others = verdict.probabilities, (name for name in classes.names if name != classes.positive)
    is_positive = by_name[classes.positive] >= threshold
    return Verdict(classes.positive if is_positive else max(others, key=by_name.__getitem__), by_name)


def label_confusion(
    classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]
) -> dict[str, dict[str, dict[str, int]]]:
    return {
        level: calls.confusion(classes.names)
        for level, (calls, _) in calls_by_level(classes, samples, verdicts).items()
    }


def label_charts(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> dict[str, Chart]:
    """Of the positive class when there are two. With more, of each against the rest."""
    shown = {
        name: kind for kind, name in enumerate(classes.names) if len(classes.names) > 2 or name == classes.positive
    }
    events = {
        level: {name: (calls.probabilities[:, kind], calls.truth == kind) for name, kind in shown.items()}
        for level, (calls, _) in calls_by_level(classes, samples, verdicts).items()
    }
    charts = {}
    for level, own in events.items():
        lines = {name: roc_line(actual, scores) for name, (scores, actual) in own.items()}
        charts[level] = Chart(f"ROC by {level}", "1 - specificity", "recall", lines, "roc")
    return charts | {"reliability": reliability_chart(events["image"])}
