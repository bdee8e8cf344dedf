"""The scoring of tasks that give an image one label."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Dataset, Sample
from gbray.evaluation import Metrics
from gbray.evaluation.calibration import Calibration, fit_calibration, threshold_for
from gbray.evaluation.chance import Chance, chance_auc
from gbray.evaluation.charts import Chart, reliability_chart, roc_line
from gbray.evaluation.classification import (
    UNANSWERED,
    Calls,
    auc,
    by_any_image,
    by_majority,
    class_recalls,
    classification_metrics,
    weighted_kappa,
)
from gbray.evaluation.metrics import PREFIXES
from gbray.tasks.classes import Classes, choose_positive
from gbray.tasks.clips import Clips
from gbray.tasks.outputs import NO_REGION, Labels
from gbray.tasks.readings import Reading, label_readings
from gbray.tasks.scoring import MISSED, Confusion, Scoring


class LabelScoring(Scoring[Labels]):
    output = Labels
    metric = "auc"
    default_threshold = "The likeliest class is called."

    @classmethod
    def find_classes(cls, dataset: Dataset, positive: str | None) -> Classes:
        if not dataset.has_labels:
            raise InputError(
                "The manifest has no column 'label'. Name yours with data.columns.label=..., or set task=segment to "
                "learn the masks alone."
            )
        counts = Counter(sample.label for sample in dataset.samples)
        if len(counts) < 2:
            raise InputError(f"The data has one class, '{next(iter(counts))}', and two or more are needed.")
        return Classes(names=tuple(sorted(counts)), positive=choose_positive(counts, positive))

    @classmethod
    def classes_in(cls, sample: Sample) -> set[str]:
        return {sample.label}

    def calibrate(self, samples: Sequence[Sample], raw: Sequence[Labels], sensitivity: float | None) -> Calibration:
        calls, positive = self._calls(samples, raw), self.classes.positive_index
        calibration = fit_calibration(calls.probabilities, calls.truth, positive, [one.patient for one in samples])
        calibrated = calibration.probabilities(calls.probabilities, positive)
        if sensitivity is not None:
            return calibration.at(threshold_for(sensitivity, calibrated[calls.truth == positive, positive]))
        # A slope alone changes no call, so it cannot silence a class.
        is_silencing = set(calls.predicted) - set(calibrated.argmax(1))
        return Calibration(slope=calibration.slope) if is_silencing else calibration

    def chance(self, samples: Sequence[Sample]) -> Chance:
        return chance_auc([one.patient for one in samples], [one.label for one in samples])

    def rank(self, samples: Sequence[Sample], raw: Sequence[Labels], weights: np.ndarray) -> Metrics:
        return {
            f"{PREFIXES[level]}auc": auc(calls, self.classes.positive_index, weights[:, rows])
            for level, (calls, rows) in self._by_level(samples, raw).items()
        }

    def measure(self, samples: Sequence[Sample], outputs: Sequence[Labels], weights: np.ndarray) -> Metrics:
        metrics: Metrics = {}
        for level, (calls, rows) in self._by_level(samples, outputs).items():
            measured = classification_metrics(calls, self.classes.positive_index, weights[:, rows])
            if len(names := self.classes.names) > 2:
                measured |= zip(
                    (f"recall/{name}" for name in names), class_recalls(calls, weights[:, rows]), strict=True
                )
            if order := self.classes.order:
                measured["kappa"] = weighted_kappa(calls, np.array(list(map(order.index, names))), weights[:, rows])
            metrics |= {PREFIXES[level] + name: values for name, values in measured.items()}
        return metrics

    def confusion(self, samples: Sequence[Sample], outputs: Sequence[Labels]) -> Confusion:
        levels = self._by_level(samples, outputs)
        return {level: calls.confusion(self.classes.names, NO_REGION) for level, (calls, _) in levels.items()}

    def charts(self, samples: Sequence[Sample], raw: Sequence[Labels]) -> dict[str, Chart]:
        charts = {}
        for level, (calls, _) in self._by_level(samples, raw).items():
            events = self._events(calls).items()
            lines = {name: roc_line(actual, scores) for name, (scores, actual) in events if 0 < actual.mean() < 1}
            charts[level] = Chart(f"ROC by {level}", "1 - specificity", "recall", lines, "roc")
        return charts

    def pooled_charts(self, samples: Sequence[Sample], outputs: Sequence[Labels]) -> list[Chart]:
        calls = self._calls(samples, outputs)
        given = calls.predicted != UNANSWERED
        events = {name: (scores[given], actual[given]) for name, (scores, actual) in self._events(calls).items()}
        return [reliability_chart(events)] if given.any() else []

    def errors(self, samples: Sequence[Sample], outputs: Sequence[Labels]) -> list[float]:
        costs = []
        for sample, said in zip(samples, outputs, strict=True):
            cost = 1 - said.probabilities.get(sample.label, 0) + MISSED * (sample.label == self.classes.positive)
            costs.append(0 if said.label == sample.label else cost)
        return costs

    def readings(self, samples: Sequence[Sample], outputs: Sequence[Labels]) -> dict[str, Reading]:
        readings: dict[str, Reading] = {}
        for level, matrix in self.confusion(samples, outputs).items():
            noun = "bag" if level == "image" and samples[0].features is not None else level
            readings |= label_readings(matrix, level, noun, self.classes)
        return readings

    def why_not_by_patient(self, samples: Sequence[Sample]) -> str | None:
        has_rule = len(self.classes.names) == 2 or self.classes.patient_rule == "majority"
        if has_rule or len({(one.patient, one.label) for one in samples}) == len({one.patient for one in samples}):
            return None
        return (
            "There are no figures by patient: some patients' images have different labels, and with more than two "
            "classes nothing says which is the patient's. A study with patient_rule=majority takes the commonest."
        )

    def _calls(self, samples: Sequence[Sample], outputs: Sequence[Labels]) -> Calls:
        return Calls(
            np.array([self.classes.names.index(sample.label) for sample in samples]),
            np.array([self.classes.names.index(one.label) if one.probabilities else UNANSWERED for one in outputs]),
            np.array([output.values for output in outputs]),
        )

    def _by_level(self, samples: Sequence[Sample], outputs: Sequence[Labels]) -> dict[str, tuple[Calls, list[int]]]:
        """By level, the calls and the position of each one's first sample. A patient is called by their clips."""
        calls, rows = self._calls(samples, outputs), list(range(len(samples)))
        levels, has_patient_rule = {"image": (calls, rows)}, not self.why_not_by_patient(samples)
        if self.by_clip:
            clips = Clips.of(samples, outputs, self.classes)
            calls, rows = levels["clip"] = self._calls(clips.samples, clips.outputs), clips.rows
        if has_patient_rule:
            rule = by_any_image if len(self.classes.names) == 2 and self.classes.patient_rule == "any" else by_majority
            pooled, first = rule(calls, [samples[row].patient for row in rows], self.classes.positive_index)
            levels["patient"] = pooled, [rows[place] for place in first]
        return levels

    def _events(self, calls: Calls) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Scores and truth of the positive class when there are two. With more, of each against the rest."""
        return {
            name: (calls.probabilities[:, kind], calls.truth == kind)
            for kind, name in enumerate(self.classes.names)
            if len(self.classes.names) > 2 or name == self.classes.positive
        }
