"""What a model that never looks at the image would score."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from gbray.evaluation.detection import match, ranking_metrics
from gbray.evaluation.segmentation import dice

_ONE_SIDED_95 = 1.645


@dataclass(frozen=True)
class Chance:
    level: float
    standard_error: float

    def is_beaten_by(self, score: float) -> bool:
        """Clearly above the level, or halfway from it to a perfect score, as a handful of patients proves nothing."""
        return score > self.level + min(_ONE_SIDED_95 * self.standard_error, (1 - self.level) / 2)


def chance_auc(patients: Sequence[str], labels: Sequence[str]) -> Chance:
    """Mann and Whitney's standard error, for the rarest class against the rest."""
    sizes = Counter(label for _, label in set(zip(patients, labels, strict=True)))
    cases = min(sizes.values())
    controls = max(sizes.total() - cases, 1)
    return Chance(0.5, math.sqrt((cases + controls + 1) / (12 * cases * controls)))


def chance_accuracy(patients: Sequence[str], labels: Sequence[str]) -> Chance:
    """Of always giving the commonest label."""
    return _share(max(Counter(labels).values()) / len(labels), patients)


def chance_map50(patients: Sequence[str], truth: Sequence[np.ndarray], classes: int) -> Chance:
    """Of drawing each class's median box on every image."""
    lesions = np.concatenate(truth)
    kinds = np.unique(lesions[:, 4])
    boxes = np.array([(*np.median(lesions[lesions[:, 4] == kind, :4], 0), 1, kind) for kind in kinds])
    matches = match([boxes] * len(truth), truth, classes)
    return _share(float(ranking_metrics(matches, np.ones((1, len(truth))))["map50"][0]), patients)


def chance_dice(patients: Sequence[str], masks: Sequence[Mapping[str, Sequence[np.ndarray]]]) -> Chance:
    """Of drawing the usual region on every image. `masks` has, for each class, each patient's masks on one grid."""
    levels = []
    for by_patient in masks:
        total, overlaps = sum(np.sum(own, 0) for own in by_patient.values()), []
        for own in by_patient.values():
            # A guess that holds the patient's own masks would fit a rare class almost perfectly.
            usual = total - np.sum(own, 0)
            guesses = [usual >= share * usual.max() for share in (0.25, 0.5, 0.75)]
            overlaps += [[dice(mask, guess) for guess in guesses] for mask in own]
        levels.append(np.mean(overlaps, 0).max())
    return _share(fmean(levels), patients)


def _share(level: float, patients: Sequence[str]) -> Chance:
    count = len(set(patients))
    smoothed = (level * count + 1) / (count + 2)
    return Chance(level, math.sqrt(smoothed * (1 - smoothed) / count))
