"""Classification metrics, by image and by patient."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gbray.evaluation import Metrics, mean_of_defined, ratio

UNANSWERED = -1
"""In place of a predicted class. It is wrong whatever the truth."""


@dataclass(frozen=True)
class Calls:
    """True and predicted class numbers, and the (n, classes) probabilities."""

    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray

    def confusion(self, names: Sequence[str], unanswered: str = "") -> dict[str, dict[str, int]]:
        called = [unanswered if kind == UNANSWERED else names[kind] for kind in self.predicted]
        return confusion(names, [names[kind] for kind in self.truth], called)


def confusion(names: Sequence[str], truth: Sequence[str], predicted: Sequence[str]) -> dict[str, dict[str, int]]:
    """Counts by true class, then by predicted class."""
    counts = Counter(zip(truth, predicted, strict=True))
    columns = dict.fromkeys([*names, *predicted])
    return {true: {called: counts[true, called] for called in columns} for true in names}


def by_any_image(calls: Calls, patients: Sequence[str], positive: int) -> tuple[Calls, list[int]]:
    """One call for each patient, and the position of their first image. There are two classes.

    A patient is positive if any of their images is, is called so if any is, and has the highest of their scores.
    """
    rows = _rows_by_patient(patients)
    answered = _answered(calls, rows)
    truth = np.array([positive if positive in calls.truth[own] else 1 - positive for own in rows])
    predicted = np.array(
        [positive if positive in calls.predicted[own] else calls.predicted[own[0]] for own in answered]
    )
    most_suspect = [own[calls.probabilities[own, positive].argmax()] for own in answered]
    return Calls(truth, predicted, calls.probabilities[most_suspect]), [own[0] for own in rows]


def by_majority(calls: Calls, patients: Sequence[str], positive: int) -> tuple[Calls, list[int]]:
    """As `by_any_image`, but the images vote, a tie going to the higher mean probability.

    A tie among true labels goes to the positive class.
    """
    rows = _rows_by_patient(patients)
    votes = np.eye(calls.probabilities.shape[1])
    answered = _answered(calls, rows)
    truth = np.array([votes[calls.truth[own]].sum(0) for own in rows])
    called = np.array([votes[calls.predicted[own]].sum(0) for own in answered])
    probabilities = np.array([calls.probabilities[own].mean(0) for own in answered])
    is_silent = calls.predicted[[own[0] for own in answered]] == UNANSWERED
    predicted = np.where(is_silent, UNANSWERED, (called + probabilities / 2).argmax(1))
    pooled = Calls((truth + votes[positive] / 2).argmax(1), predicted, probabilities)
    return pooled, [own[0] for own in rows]


def _answered(calls: Calls, rows: list[list[int]]) -> list[list[int]]:
    """A patient is called by the images that have an answer, if any has."""
    return [[row for row in own if calls.predicted[row] != UNANSWERED] or own for own in rows]


def _rows_by_patient(patients: Sequence[str]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, patient in enumerate(patients):
        rows[patient].append(row)
    return list(rows.values())


def classification_metrics(calls: Calls, positive: int, weights: np.ndarray) -> Metrics:
    """Of the positive class when there are two. With more, the mean over the classes, each against the rest."""
    classes = calls.probabilities.shape[1]
    each = [_against_the_rest(calls, kind, weights) for kind in ([positive] if classes == 2 else range(classes))]
    metrics = {"accuracy": ratio(weights @ (calls.truth == calls.predicted), weights.sum(1))}
    metrics |= {name: mean_of_defined(np.array([one[name] for one in each])) for name in each[0]}
    if classes > 2:
        metrics["positive_recall"] = each[positive]["recall"]
    return metrics | {"brier": ratio(weights @ _squared_errors(calls), weights.sum(1))}


def auc(calls: Calls, positive: int, weights: np.ndarray) -> np.ndarray:
    """Of the positive class when there are two. With more, the mean over the classes, each against the rest."""
    classes = calls.probabilities.shape[1]
    kinds = [positive] if classes == 2 else range(classes)
    each = [_auc(calls.truth == kind, calls.probabilities[:, kind], weights) for kind in kinds]
    return mean_of_defined(np.array(each))


def class_recalls(calls: Calls, weights: np.ndarray) -> list[np.ndarray]:
    return [_against_the_rest(calls, kind, weights)["recall"] for kind in range(calls.probabilities.shape[1])]


def weighted_kappa(calls: Calls, grades: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Cohen's, with quadratic weights. `grades` has each class's place. No answer is as far off as can be."""
    true = grades[calls.truth]
    called = np.where(calls.predicted == UNANSWERED, grades.max() * (2 * true < grades.max()), grades[calls.predicted])

    def mean(values: np.ndarray) -> np.ndarray:
        return ratio(weights @ values, weights.sum(1))

    by_chance = mean(true**2) + mean(called**2) - 2 * mean(true) * mean(called)
    return 1 - ratio(mean((true - called) ** 2), by_chance.round(12))


def cohen_kappa(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of two raters' labels, with every disagreement counting alike."""
    shared = np.intersect1d(first, second)
    counts = [weights @ (labels[:, None] == shared) for labels in (first, second)]
    total = weights.sum(1)
    by_chance = (counts[0] * counts[1]).sum(1)
    return 1 - ratio(total * (weights @ (first != second)), total**2 - by_chance)


def diagnostic_metrics(calls: Calls, weights: np.ndarray) -> Metrics:
    """Of class 1 against class 0."""
    own = _against_the_rest(calls, 1, weights)
    return {"sensitivity": own["recall"], "positive_specificity": own["specificity"]}


def _squared_errors(calls: Calls) -> np.ndarray:
    """Halved, which gives the usual figure for two classes and keeps any within 0 and 1."""
    return np.square(calls.probabilities - np.eye(calls.probabilities.shape[1])[calls.truth]).sum(1) / 2


def _against_the_rest(calls: Calls, kind: int, weights: np.ndarray) -> Metrics:
    actual, called = calls.truth == kind, calls.predicted == kind
    hits, positives, negatives = weights @ (actual & called), weights @ actual, weights @ ~actual
    claims = weights @ called
    return {
        "precision": np.where(positives + claims > 0, ratio(hits, claims, 0), np.nan),
        "recall": ratio(hits, positives),
        "specificity": ratio(weights @ (~actual & ~called & (calls.predicted != UNANSWERED)), negatives),
        "f1": ratio(2 * hits, positives + claims),
    }


def _auc(actual: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative, a tie counting half."""
    order = np.argsort(scores)
    starts = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
    positives, negatives = (np.add.reduceat((weights * side)[:, order], starts, axis=1) for side in (actual, ~actual))
    wins = (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
    return ratio(wins, positives.sum(1) * negatives.sum(1))
