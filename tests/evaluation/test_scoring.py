"""Test figures from made-up verdicts, whose right values are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from gbray.data.dataset import Dataset, Sample
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.chance import chance_auc
from gbray.report.testing import Case, Scorer
from gbray.study.reporting.flaws import find_flaws
from gbray.tasks.classes import Classes, choose_positive
from gbray.tasks.labels import LabelScoring
from gbray.tasks.outputs import Labels


def data(labels, patients):
    samples = (
        Sample(str(row), str(patient), label, "", b"")
        for row, (label, patient) in enumerate(zip(labels, patients, strict=True))
    )
    return Dataset(tuple(samples), has_patients=True)


def test_ranking_depends_neither_on_calibration_nor_on_how_folds_compare():
    classes, rows = Classes(names=("a", "b"), positive="b"), np.arange(90)
    truth, fold = rows % 2, rows // 30
    scores = expit(np.random.default_rng(0).normal(1.5 * truth + 3 * fold - 4))
    calibrations = [Calibration(slope=0.04, intercept=1), Calibration(), Calibration(slope=3, intercept=-9)]
    cases = []
    for row in rows:
        raw = Labels(classes, np.array([1 - scores[row], scores[row]]))
        cases.append(Case(row, raw, raw.calibrated(calibrations[fold[row]]), None, 0, str(fold[row])))
    scorer = Scorer(LabelScoring(classes), data(np.array(["a", "b"])[truth], rows), rows)
    each = [roc_auc_score(truth[fold == one], scores[fold == one]) for one in range(3)]
    assert [one.test["auc"]["value"] for one in scorer.by_fold(cases)] == pytest.approx(each)
    assert [scorer.figures(cases)[name]["value"] for name in ("auc", "patient_auc")] == pytest.approx(
        [np.mean(each)] * 2
    )
    false, true = scorer.charts(cases)[0].lines["b"]
    assert np.trapezoid(true, false) == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("names", "rule", "labels", "expected"),
    [
        ("ab", "any", "aabaaa", {"a": 1, "b": 1}),
        ("ab", "majority", "aabaaa", {"a": 2, "b": 0}),
        ("abc", "any", "aabccc", None),
        ("abc", "any", "bbbccc", {"a": 0, "b": 1, "c": 1}),
        ("abc", "majority", "aabccc", {"a": 1, "b": 0, "c": 1}),
    ],
)
def test_a_patients_label_follows_the_rule_or_there_are_no_figures_by_patient(names, rule, labels, expected):
    classes = Classes(names=tuple(names), positive="b", patient_rule=rule)
    raw = Labels(classes, np.eye(len(names))[0])
    scorer, cases = (
        Scorer(LabelScoring(classes), data(labels, "pppqqq"), range(6)),
        [Case(row, raw, raw, None) for row in range(6)],
    )
    confusion = scorer.confusion(cases).get("patient")
    assert (confusion and {label: called["a"] for label, called in confusion.items()}) == expected
    assert ("patient_accuracy" in scorer.figures(cases)) == (not scorer.remarks) == bool(expected)


@pytest.mark.parametrize(
    ("counts", "positive"),
    [
        ({"0": 1, "1": 9}, "1"),
        ({"-1": 1, "1": 9}, "1"),
        ({"No": 1, "Yes": 9}, "Yes"),
        ({"FALSE": 1, "TRUE": 9}, "TRUE"),
        ({"negative": 1, "positive": 9, "unsure": 2}, "positive"),
        ({"benign": 4, "malignant": 2, "normal": 1}, "malignant"),
        ({"cyst": 9, "mass": 1}, "mass"),
    ],
)
def test_a_class_is_not_positive_merely_for_being_rare(counts, positive):
    assert choose_positive(counts, None) == positive


def test_chance_takes_more_to_beat_with_few_patients():
    few, many = (chance_auc([str(row) for row in range(count)], ["a", "b"] * (count // 2)) for count in (4, 400))
    assert [few.is_beaten_by(score) for score in (0.5, 0.6, 1)] == [False, False, True]
    assert [many.is_beaten_by(score) for score in (0.52, 0.6)] == [False, True]


def test_a_model_that_never_calls_a_class_is_flawed_even_if_its_folds_did(trained, phantoms):
    model, samples = trained("classify"), [sample for sample in phantoms.samples if sample.marks]
    verdicts = model.predictor.predict_samples(samples)
    assert find_flaws(model, 0.95, samples, verdicts, samples) == []
    shy = model.with_card(calibration=Calibration(slope=0.001, intercept=-1))
    assert find_flaws(shy, 0.95, samples, verdicts, samples) == ["It never calls 'mass' on its held-out data."]
    last = max(name for name in model.members[0].arrays if name.startswith("body.dense") and name.endswith("bias"))
    stuck = replace(model.members[0], arrays={**model.members[0].arrays, last: np.float32([-1e4])})
    flaws = find_flaws(replace(model, members=(stuck,)), 0.95, samples, verdicts, samples)
    assert flaws == ["It never calls 'mass' on its training data."]
