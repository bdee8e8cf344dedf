"""A detector's boxes as verdicts, and those against the true lesions."""

from collections.abc import Sequence

import numpy as np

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
    merge_classes,
    ranking_metrics,
    threshold_metrics,
)
from gbray.tasks.contract import Classes, Detection, Verdict


def candidates(verdict: Verdict) -> np.ndarray:
    return np.array(verdict.candidates).reshape(-1, 6)


def judge(found: np.ndarray, classes: Classes, threshold: float | None = None) -> Verdict:
    """The threshold decides whether there is a lesion, of whatever class. The image takes the likeliest one's class."""
    lesions = merge_classes(found)
    shown = lesions[lesions[:, 4] >= (0.5 if threshold is None else threshold)]
    detections = [Detection.of_row(row, classes) for row in shown[:, [0, 1, 2, 3, 6, 5]].tolist()]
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
    scores, hits = best_boxes(match_boxes(classes, samples, verdicts))
    images, _ = present = np.nonzero(scores)
    patients = [samples[image].patient for image in images]
    chances = np.column_stack([1 - scores[present], scores[present]])
    calibration = fit_calibration(chances, hits[present].astype(int), 1, patients)
    calibrated = [decide(classes, calibration, verdict) for verdict in verdicts]
    named = match_lesions(classes, samples, calibrated, any_class=False)
    found = named.score[named.hit[:, 0]]
    if sensitivity and len(found):
        # A lesion that no box hits is missed at any threshold.
        lowest = np.full(named.lesions.sum() - len(found), found.min())
        return calibration.at(threshold_for(sensitivity, np.append(found, lowest)))
    return calibration.at(best_threshold(match_lesions(classes, samples, calibrated)))


def match_boxes(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> Matches:
    """Every box of every class."""
    truth = [lesion_boxes(sample, classes.names) for sample in samples]
    return match([candidates(verdict) for verdict in verdicts], truth, len(classes.names))


def match_lesions(
    classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], any_class: bool = True
) -> Matches:
    """One box a lesion, scored by the chance that it is one."""
    found = [merge_classes(candidates(verdict))[:, :6] for verdict in verdicts]
    truth = [lesion_boxes(sample, classes.names) for sample in samples]
    for boxes in (*found, *truth) if any_class else ():
        boxes[:, -1] = 0
    return match(found, truth, len(classes.names))


def rank(classes: Classes, samples: Sequence[Sample], raw: Sequence[Verdict], weights: np.ndarray) -> Metrics:
    by_class = ranking_metrics(match_boxes(classes, samples, raw), weights)
    return by_class | froc_metrics(match_lesions(classes, samples, raw), weights)


def measure(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], weights: np.ndarray) -> Metrics:
    """The Brier score from each class's best box, and the rest from the boxes that a user is shown."""
    scores, hits = best_boxes(match_boxes(classes, samples, verdicts))
    brier = ratio(weights @ np.square(scores - hits).mean(1), weights.sum(1))
    return threshold_metrics(_match_shown(classes, samples, verdicts), weights) | {"brier": brier}


def charts(classes: Classes, samples: Sequence[Sample], raw: Sequence[Verdict]) -> dict[str, Chart]:
    ranked, lesions = match_boxes(classes, samples, raw), match_lesions(classes, samples, raw)
    precision = {
        name: precision_line(ranked.hit[ranked.kind == kind, 0], count)
        for kind, (name, count) in enumerate(zip(classes.names, ranked.lesions.sum(0), strict=True))
        if count
    }
    false, recall = (np.append(0, values) for values in froc_curve(lesions, np.ones((1, len(samples)))))
    froc = {"any class": (np.append(false, max(false[-1], FROC_RATES[-1])), np.append(recall, recall[-1]))}
    return {
        "precision": Chart("Precision and recall", "recall", "precision", precision, "precision"),
        "froc": Chart("FROC", "false positives an image", "lesions found", froc if precision else {}, "froc"),
    }


def reliability(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> Chart:
    scores, hits = best_boxes(match_boxes(classes, samples, verdicts))
    return reliability_chart({"each class's best box": (scores.ravel(), hits.ravel())})


def errors(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> list[float]:
    """Each missed lesion counts one, and each false box its score."""
    shown = _match_shown(classes, samples, verdicts)
    costs = np.bincount(shown.image, np.where(shown.hit[:, 0], -1, shown.score), len(samples))
    return (shown.lesions.sum(1) + costs).tolist()


def _match_shown(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> Matches:
    shown = [merge_classes(candidates(verdict))[: len(verdict.detections or ()), :6] for verdict in verdicts]
    return match(shown, [lesion_boxes(sample, classes.names) for sample in samples], len(classes.names))
