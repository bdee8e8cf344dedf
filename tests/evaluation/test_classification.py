import numpy as np
import pytest
from sklearn import metrics as reference

from gbray.evaluation import plain
from gbray.evaluation.classification import Calls, auc, by_any_image, by_majority, classification_metrics


@pytest.mark.parametrize("classes", [2, 3])
def test_weighted_metrics_equal_scikit_learn(classes):
    random = np.random.default_rng(classes)
    truth, weights = random.integers(classes, size=200), random.integers(3, size=200)
    votes = random.integers(1, 5, (200, classes)) + 2 * np.eye(classes)[truth]  # Coarse, so that scores tie.
    calls = Calls(truth, votes.argmax(1), votes / votes.sum(1, keepdims=True))
    pair, weighted = (truth, calls.predicted), {"sample_weight": weights}
    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        *pair, average="binary" if classes == 2 else "macro", **weighted
    )
    rest = reference.multilabel_confusion_matrix(*pair, **weighted)[1 if classes == 2 else 0 :, 0]
    scores = calls.probabilities[:, 1] if classes == 2 else calls.probabilities
    expected = {"precision": precision, "recall": recall, "f1": f1, "specificity": (rest[:, 0] / rest.sum(1)).mean()}
    expected["accuracy"] = reference.accuracy_score(*pair, **weighted)
    area = reference.roc_auc_score(truth, scores, multi_class="ovr", **weighted)
    assert auc(calls, 1, weights[None]) == pytest.approx([area])
    if classes > 2:
        expected["positive_recall"] = reference.recall_score(*pair, average=None, **weighted)[1]
    expected["brier"] = reference.brier_score_loss(truth, calls.probabilities, scale_by_half=True, **weighted)
    assert plain(classification_metrics(calls, 1, weights[None])) == pytest.approx(expected)
    counts = [list(row.values()) for row in calls.confusion("abc"[:classes]).values()]
    assert counts == reference.confusion_matrix(*pair).tolist()


def test_a_patients_images_vote_and_a_tie_goes_to_the_higher_probability():
    positive = np.array([0.6, 0.6, 0.0, 0.45, 0.9])
    calls = Calls(np.array([0, 0, 1, 0, 1]), (positive > 0.5).astype(int), np.column_stack([1 - positive, positive]))
    pooled, first = by_majority(calls, list("aaabb"), 1)
    assert (pooled.predicted.tolist(), pooled.truth.tolist(), first) == ([1, 1], [0, 1], [0, 3])
    assert pooled.probabilities[:, 1] == pytest.approx([0.4, 0.675])


def test_one_missed_positive_image_among_negative_ones_makes_a_missed_patient():
    positive = np.array([0.1, 0.2, 0.3, 0.1, 0.9, 0.1, 0.2])
    calls = Calls(np.array([0, 0, 1, 0, 1, 0, 0]), (positive > 0.5) * 1, np.column_stack([1 - positive, positive]))
    pooled, _ = by_any_image(calls, list("aaabbbc"), 1)
    assert (pooled.truth.tolist(), pooled.predicted.tolist()) == ([1, 1, 0], [0, 1, 0])
    assert pooled.probabilities[:, 1].tolist() == [0.3, 0.9, 0.2]
