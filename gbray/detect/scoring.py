"""A detector's boxes against the true lesions."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import DataError, Dataset, Problem, Sample
from gbray.detect.diagnosis import diagnoses
from gbray.detect.readings import box_readings, diagnostic_readings
from gbray.detect.views import lesion_boxes
from gbray.evaluation import Metrics, ratio, weighted_mean
from gbray.evaluation.calibration import Calibration, fit_calibration, threshold_for
from gbray.evaluation.chance import Chance, chance_map50
from gbray.evaluation.charts import Chart, precision_line, reliability_chart
from gbray.evaluation.classification import auc, diagnostic_metrics
from gbray.evaluation.detection import (
    FROC_RATES,
    Matches,
    best_boxes,
    best_threshold,
    class_precisions,
    froc_curve,
    froc_metrics,
    match,
    of_class,
    ranking_metrics,
    threshold_metrics,
)
from gbray.evaluation.metrics import PREFIXES
from gbray.evaluation.segmentation import dice
from gbray.tasks.classes import Classes, choose_positive
from gbray.tasks.outputs import Boxes
from gbray.tasks.outputs.regions import union
from gbray.tasks.readings import Reading, clip_readings
from gbray.tasks.scoring import MISSED, Scoring

_CONTRADICTION = "the label and the marks disagree; a lesion needs a mask or a box, and a negative image has none"


class BoxScoring(Scoring[Boxes]):
    output = Boxes
    metric = "map50"
    default_threshold = "The threshold for a lesion of any class is the one with the best F2 on held-out images."

    @classmethod
    def find_classes(cls, dataset: Dataset, positive: str | None) -> Classes:
        counts = Counter(mark.label for sample in dataset.samples for mark in sample.marks)
        if not counts:
            raise InputError(
                "No image has a lesion to learn from. Give a manifest with a 'mask' column or 'x0,y0,x1,y1' columns "
                "(data.columns.mask=... names yours), or put NAME_mask.png beside each NAME.png."
            )
        unmarked = [sample for sample in dataset.samples if not sample.marks]
        cause = "an image labelled '{}' has no lesion marked, though others have; mark it, or relabel it as negative"
        if missing := [Problem(cause.format(one.label), one.name) for one in unmarked if one.label in counts]:
            raise DataError(missing)
        negatives = sorted({sample.label for sample in unmarked})
        if len(negatives) > 1:
            raise InputError(f"The labels {', '.join(negatives)} have no masks or boxes, and only one can be negative.")
        negative = negatives[0] if negatives else "no lesion"
        return Classes(names=tuple(sorted(counts)), positive=choose_positive(counts, positive), negative=negative)

    @classmethod
    def classes_in(cls, sample: Sample) -> set[str]:
        return {mark.label for mark in sample.marks}

    def contradictions(self, samples: Sequence[Sample]) -> list[Problem]:
        negative = self.classes.negative
        wrong = [one for one in samples if negative in self.classes_in(one) or not (one.marks or one.label == negative)]
        return [Problem(_CONTRADICTION, sample.name) for sample in wrong]

    def calibrate(self, samples: Sequence[Sample], raw: Sequence[Boxes], sensitivity: float | None) -> Calibration:
        """A calibrated score is the chance that the box is a hit. The threshold has the best F2, or that recall."""
        scores, hits = best_boxes(self._match(samples, (one.values for one in raw)))
        images, _ = present = np.nonzero(scores)
        patients = [samples[image].patient for image in images.tolist()]
        chances = np.column_stack([1 - scores[present], scores[present]])
        calibration = fit_calibration(chances, hits[present].astype(int), 1, patients)
        lesions = [one.calibrated(calibration).lesions for one in raw]
        named = self._match(samples, lesions)
        found = named.score[named.hit[:, 0]]
        if sensitivity and len(found):
            # A lesion that no box hits is missed at any threshold.
            lowest = np.full(named.lesions.sum() - len(found), found.min())
            return calibration.at(threshold_for(sensitivity, np.append(found, lowest)))
        return calibration.at(best_threshold(self._match(samples, lesions, any_class=True)))

    def chance(self, samples: Sequence[Sample]) -> Chance:
        truth = [lesion_boxes(sample, self.classes.names) for sample in samples]
        return chance_map50([sample.patient for sample in samples], truth, len(self.classes.names))

    def rank(self, samples: Sequence[Sample], raw: Sequence[Boxes], weights: np.ndarray) -> Metrics:
        by_class = self._match(samples, (one.values for one in raw))
        lesions = self._match(samples, (one.lesions for one in raw), any_class=True)
        metrics = ranking_metrics(by_class, weights) | froc_metrics(lesions, weights)
        for level, (calls, rows) in diagnoses(samples, raw, self.classes, self.by_clip).items():
            metrics[f"{PREFIXES[level]}auc"] = auc(calls, 1, weights[:, rows])
        if len(names := self.classes.names) > 1:
            metrics |= zip((f"map50/{name}" for name in names), class_precisions(by_class, weights), strict=True)
        return metrics

    def score(self, samples: Sequence[Sample], raw: Sequence[Boxes]) -> float:
        return float(
            ranking_metrics(self._match(samples, (one.values for one in raw)), np.ones((1, len(raw))))["map50"][0]
        )

    def measure(self, samples: Sequence[Sample], outputs: Sequence[Boxes], weights: np.ndarray) -> Metrics:
        """The Brier score from each class's best box, and the rest from the boxes that a user is shown."""
        scores, hits = best_boxes(self._match(samples, (one.values for one in outputs)))
        brier = ratio(weights @ np.square(scores - hits).mean(1), weights.sum(1))
        shown = self._match(samples, (one.shown for one in outputs))
        metrics = threshold_metrics(shown, weights) | {"brier": brier}
        for level, (calls, rows) in diagnoses(samples, outputs, self.classes, self.by_clip).items():
            diagnostic = diagnostic_metrics(calls, weights[:, rows])
            metrics |= {PREFIXES[level] + name: values for name, values in diagnostic.items()}
        for kind, name in enumerate(self.classes.names) if len(self.classes.names) > 1 else ():
            own = threshold_metrics(of_class(shown, kind), weights)
            metrics |= {f"{metric}/{name}": own[metric] for metric in ("recall", "precision")}
        if all(one.has_outlines for one in outputs):
            overlaps = np.array(list(map(_outline_dice, samples, outputs)))
            metrics["outline_dice"] = weighted_mean(overlaps, weights)
        return metrics | self.clip_metrics(samples, outputs, weights)

    def charts(self, samples: Sequence[Sample], raw: Sequence[Boxes]) -> dict[str, Chart]:
        ranked = self._match(samples, (one.values for one in raw))
        precision = {
            name: precision_line(ranked.hit[ranked.kind == kind, 0], count)
            for kind, (name, count) in enumerate(zip(self.classes.names, ranked.lesions.sum(0), strict=True))
            if count
        }
        lesions = self._match(samples, (one.lesions for one in raw), any_class=True)
        false, recall = (np.append(0, values) for values in froc_curve(lesions, np.ones((1, len(samples)))))
        froc = {"any class": (np.append(false, max(false[-1], FROC_RATES[-1])), np.append(recall, recall[-1]))}
        return {
            "precision": Chart("Precision and recall", "recall", "precision", precision, "precision"),
            "froc": Chart("FROC", "false positives an image", "lesions found", froc if precision else {}, "froc"),
        }

    def pooled_charts(self, samples: Sequence[Sample], outputs: Sequence[Boxes]) -> list[Chart]:
        scores, hits = best_boxes(self._match(samples, (one.values for one in outputs)))
        return [reliability_chart({"each class's best box": (scores.ravel(), hits.ravel())})]

    def errors(self, samples: Sequence[Sample], outputs: Sequence[Boxes]) -> list[float]:
        """Each missed lesion counts one, and each false box its score. A positive without any box is the worst."""
        shown = self._match(samples, (one.shown for one in outputs))
        costs = np.bincount(shown.image, np.where(shown.hit[:, 0], -1, shown.score), len(samples)).astype(float)
        positive = self.classes.positive
        for row, (sample, output) in enumerate(zip(samples, outputs, strict=True)):
            if positive in self.classes_in(sample) and positive not in output.called:
                costs[row] += MISSED * (2 if output.label == self.classes.negative else 1)
        return (shown.lesions.sum(1) + costs).tolist()

    def readings(self, samples: Sequence[Sample], outputs: Sequence[Boxes]) -> dict[str, Reading]:
        shown, outlined = self._match(samples, (one.shown for one in outputs)), sum(bool(one.masks) for one in samples)
        clips = self.confusion(samples, outputs).get("clip")
        readings = diagnostic_readings(diagnoses(samples, outputs, self.classes, self.by_clip), self.classes.positive)
        readings |= clip_readings(clips, str(self.classes.negative)) if clips else {}
        return readings | box_readings(shown, self.classes.names, outlined)

    def threshold_cases(self, samples: Sequence[Sample]) -> tuple[int, str]:
        return sum(len(sample.marks) for sample in samples), "lesion"

    def _match(self, samples: Sequence[Sample], found: Iterable[np.ndarray], any_class: bool = False) -> Matches:
        rows = [boxes[:, :6].copy() for boxes in found]
        truth = [lesion_boxes(sample, self.classes.names) for sample in samples]
        for boxes in (*rows, *truth) if any_class else ():
            boxes[:, -1] = 0
        return match(rows, truth, len(self.classes.names))


def _outline_dice(sample: Sample, output: Boxes) -> float:
    """Of all classes together. Undefined without a true mask."""
    return dice(sample.mask_of(), union(output.parts, output.viewport.frame[::-1])) if sample.masks else np.nan
