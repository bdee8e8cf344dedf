"""A detector's boxes as verdicts, and those against the true lesions."""

from collections.abc import Sequence

import numpy as np

from gbray.contract import Classes, Detection, Verdict
from gbray.data.dataset import Sample
from gbray.detect.views import lesion_boxes
from gbray.evaluation import Metrics, ratio
from gbray.evaluation.calibration import Calibration, fit_calibration, threshold_for
from gbray.evaluation.charts import Chart, precision_line, reliability_chart
from gbray.evaluation.detection import (
    FROC_RATES,
    Matches,
    best_boxes,
    best_threshold,
    froc_curve,
    froc_metrics,
    match,
    one_box_a_lesion,
    ranking_metrics,
    threshold_metrics,
)


def candidates(verdict: Verdict) -> np.ndarray:
    return np.array(verdict.candidates).reshape(-1, 6)


def judge(found: np.ndarray, classes: Classes, threshold: float | None = None) -> Verdict:
    """An image takes the class of its best box above the threshold, and each class the score of its best box."""
    shown = one_box_a_lesion(found[found[:, 4] >= (0.5 if threshold is None else threshold)])
    detections = [Detection.of_row(row, classes) for row in shown.tolist()]
    best = {name: float(found[found[:, 5] == kind, 4].max(initial=0)) for kind, name in enumerate(classes.names)}
    return Verdict(detections[0].label if detections else str(classes.negative), best, detections, found.tolist())


def decide(classes: Classes, calibration: Calibration, raw: Verdict) -> Verdict:
    found = candidates(raw)
    found[:, 4] = calibration.scores(found[:, 4])
    return judge(found, classes, calibration.threshold)


def calibrate(
    classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], sensitivity: float | None
) -> Calibration:
    """A calibrated score is the chance that the box is a hit. The threshold has the best F1, or else that recall."""
    scores, hits = (values.ravel() for values in best_boxes(match_lesions(classes, samples, verdicts)))
    scores, hits = scores[scores > 0], hits[scores > 0]
    calibration = fit_calibration(np.column_stack([1 - scores, scores]), hits.astype(int), 1)
    shown = match_lesions(classes, samples, verdicts, one_a_lesion=True)
    threshold, found = best_threshold(shown), shown.score[shown.hit[:, 0]]
    if sensitivity and len(found):
        # A lesion that no box hits is missed at any threshold.
        lowest = np.full(shown.lesions.sum() - len(found), found.min())
        threshold = threshold_for(sensitivity, np.append(found, lowest))
    return calibration.at(float(calibration.scores(np.array([threshold]))[0]))


def match_lesions(
    classes: Classes,
    samples: Sequence[Sample],
    verdicts: Sequence[Verdict],
    one_a_lesion: bool = False,
    any_class: bool = False,
) -> Matches:
    found, truth = [candidates(one) for one in verdicts], [lesion_boxes(one, classes.names) for one in samples]
    found = [one_box_a_lesion(boxes) for boxes in found] if one_a_lesion else found
    for boxes in (*found, *truth) if any_class else ():
        boxes[:, -1] = 0
    return match(found, truth, len(classes.names))


def measure(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], weights: np.ndarray) -> Metrics:
    """mAP, FROC and the Brier score from all the boxes, and the rest from those that a user is shown."""
    ranked = match_lesions(classes, samples, verdicts)
    scores, hits = best_boxes(ranked)
    return (
        ranking_metrics(ranked, weights)
        | threshold_metrics(_match_shown(classes, samples, verdicts), weights)
        | froc_metrics(match_lesions(classes, samples, verdicts, one_a_lesion=True, any_class=True), weights)
        | {"brier": ratio(weights @ np.square(scores - hits).mean(1), weights.sum(1))}
    )


def charts(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> dict[str, Chart]:
    ranked = match_lesions(classes, samples, verdicts)
    precision = {
        name: precision_line(ranked.hit[ranked.kind == kind, 0], ranked.lesions[:, kind].sum())
        for kind, name in enumerate(classes.names)
    }
    lesions = match_lesions(classes, samples, verdicts, one_a_lesion=True, any_class=True)
    false, recall = (np.append(0, values) for values in froc_curve(lesions, np.ones((1, len(samples)))))
    froc = np.append(false, max(false[-1], FROC_RATES[-1])), np.append(recall, recall[-1])
    scores, hits = best_boxes(ranked)
    return {
        "precision": Chart("Precision and recall", "recall", "precision", precision, "precision"),
        "froc": Chart("FROC", "false positives an image", "lesions found", {"any class": froc}, "froc"),
        "reliability": reliability_chart({"each class's best box": (scores.ravel(), hits.ravel())}),
    }


def errors(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> list[float]:
    """Each missed lesion counts one, and each false box its score."""
    shown = _match_shown(classes, samples, verdicts)
    costs = np.bincount(shown.image, np.where(shown.hit[:, 0], -1, shown.score), len(samples))
    return (shown.lesions.sum(1) + costs).tolist()


def _match_shown(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> Matches:
    shown = [
        np.reshape([(*one.box, one.score, classes.names.index(one.label)) for one in verdict.detections or ()], (-1, 6))
        for verdict in verdicts
    ]
    return match(shown, [lesion_boxes(sample, classes.names) for sample in samples], len(classes.names))
