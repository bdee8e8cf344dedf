"""A detector's verdicts against the true lesions."""

from collections.abc import Sequence

import numpy as np

from gbray.contract import Classes, Verdict
from gbray.data.dataset import Sample
from gbray.detect.views import lesion_boxes
from gbray.evaluation import Metrics
from gbray.evaluation.detection import Matches, match, ranking_metrics, threshold_metrics


def candidates(verdict: Verdict) -> np.ndarray:
    return np.array(verdict.candidates).reshape(-1, 6)


def match_lesions(classes: Classes, samples: Sequence[Sample], found: Sequence[np.ndarray]) -> Matches:
    return match(found, [lesion_boxes(sample, classes.names) for sample in samples], len(classes.names))


def measure(classes: Classes, samples: Sequence[Sample], verdicts: Sequence[Verdict], weights: np.ndarray) -> Metrics:
    """mAP from all the boxes, and the rest from those that a user is shown."""
    shown = [
        np.array([(*one.box, one.score, classes.names.index(one.label)) for one in verdict.detections or ()])
        for verdict in verdicts
    ]
    ranked = match_lesions(classes, samples, [candidates(verdict) for verdict in verdicts])
    thresholded = match_lesions(classes, samples, [boxes.reshape(-1, 6) for boxes in shown])
    return ranking_metrics(ranked, weights) | threshold_metrics(thresholded, weights)
