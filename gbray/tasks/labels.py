"""Verdicts against the true labels, for the tasks that give an image one label."""

from collections.abc import Sequence

import numpy as np

from gbray.data.dataset import Sample
from gbray.evaluation import Metrics
from gbray.evaluation.calibration import Calibration, fit_calibration, threshold_for
from gbray.evaluation.charts import Chart, reliability_chart, roc_line
from gbray.evaluation.classification import Calls, auc, by_any_image, by_majority, classification_metrics
from gbray.tasks.contract import Classes, Verdict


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
    levels = {"image": (images, list(range(len(samples))))}
    if has_patient_labels(classes, samples):
        rule = by_any_image if len(names) == 2 and classes.patient_rule == "any" else by_majority
        levels["patient"] = rule(images, [sample.patient for sample in samples], names.index(classes.positive))
    return levels


def has_patient_labels(classes: Classes, samples: Sequence[Sample]) -> bool:
    """Among three classes or more, nothing says which of a patient's differing labels is the patient's own."""
    if len(classes.names) == 2 or classes.patient_rule == "majority":
        return True
    return len({(one.patient, one.label) for one in samples}) == len({one.patient for one in samples})


def rank_labels(classes: Classes, samples: Sequence[Sample], raw: Sequence[Verdict], weights: np.ndarray) -> Metrics:
    positive = classes.names.index(classes.positive)
    return {
        "auc" if level == "image" else "patient_auc": auc(calls, positive, weights[:, rows])
        for level, (calls, rows) in calls_by_level(classes, samples, raw).items()
    }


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
    calibration = fit_calibration(calls.probabilities, calls.truth, positive, [one.patient for one in samples])
    if sensitivity is None:
        called = calibration.probabilities(calls.probabilities, positive).argmax(1)
        # A slope alone changes no call, so it cannot silence a class.
        return calibration if set(called) >= set(calls.predicted) else Calibration(slope=calibration.slope)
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


def roc_charts(classes: Classes, samples: Sequence[Sample], raw: Sequence[Verdict]) -> dict[str, Chart]:
    charts = {}
    for level, (calls, _) in calls_by_level(classes, samples, raw).items():
        events = _events(classes, calls).items()
        lines = {name: roc_line(actual, scores) for name, (scores, actual) in events if 0 < actual.mean() < 1}
        charts[level] = Chart(f"ROC by {level}", "1 - specificity", "recall", lines, "roc")
    return charts


def label_reliability(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> Chart:
    return reliability_chart(_events(classes, calls_by_level(classes, samples, verdicts)["image"][0]))


def _events(classes: Classes, calls: Calls) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Scores and truth of the positive class when there are two. With more, of each against the rest."""
    return {
        name: (calls.probabilities[:, kind], calls.truth == kind)
        for kind, name in enumerate(classes.names)
        if len(classes.names) > 2 or name == classes.positive
    }
