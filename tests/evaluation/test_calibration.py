import numpy as np
import pytest
from scipy.special import expit, softmax

from gbray.data.dataset import Sample
from gbray.evaluation.calibration import Calibration, fit_calibration, threshold_for
from gbray.tasks.classes import Classes
from gbray.tasks.labels import LabelScoring
from gbray.tasks.outputs import Labels


def test_a_known_distortion_is_undone():
    random = np.random.default_rng(0)
    log_odds = random.normal(0, 2, 20_000)
    raw = expit(3 * log_odds + 1.5)
    fitted = fit_calibration(np.column_stack([1 - raw, raw]), (random.random(20_000) < expit(log_odds)) * 1, 1)
    assert (fitted.slope, fitted.intercept) == pytest.approx((1 / 3, -0.5), abs=0.03)


def test_with_three_classes_it_finds_the_temperature():
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (10_000, 3))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_calibration(softmax(2 * logits, 1), truth, 0).slope == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("truth", [[0, 0, 1, 1], [1, 1, 0, 0]])
def test_a_tiny_set_gives_neither_certainty_nor_a_reversed_ranking(truth):
    raw = np.array([0.0, 0.2, 0.8, 1.0])
    calibrated = fit_calibration(np.column_stack([1 - raw, raw]), np.array(truth), 1).scores(raw)
    assert (np.diff(calibrated) > 0).all()
    assert calibrated[0] > 0.05 and calibrated[-1] < 0.95


@pytest.mark.parametrize(("target", "count"), [(0.9, 30), (0.95, 19), (0.8, 12)])
def test_new_positives_reach_the_threshold_at_the_rate_that_was_asked_for(target, count):
    random = np.random.default_rng(0)
    reached = np.mean([1 - threshold_for(target, random.random(count)) for _ in range(3000)])
    assert target - 0.003 <= reached < target + 1 / count


def test_the_threshold_decides_the_positive_class_alone():
    raw = Labels(Classes(names=("a", "b", "c"), positive="c"), np.array([0.3, 0.5, 0.2]))
    called = [raw.calibrated(Calibration(threshold=threshold)).label for threshold in (None, 0.19, 0.21)]
    assert called == ["b", "c", "b"]


def test_a_few_patients_change_little_however_many_images_they_have():
    random, slopes = np.random.default_rng(0), []
    patients = np.repeat(np.arange(9), 30)
    for _ in range(40):
        log_odds = random.normal(0, 1.5, 9)
        truth, raw = (random.random(9) < expit(log_odds)) * 1, expit(log_odds)[patients]
        slopes.append(fit_calibration(np.column_stack([1 - raw, raw]), truth[patients], 1, patients).slope)
    assert min(slopes) > 0.2 and np.mean(np.equal(slopes, 1)) > 0.8


def test_calibration_silences_no_class():
    random, classes = np.random.default_rng(0), Classes(names=("a", "b"), positive="b")
    samples = [Sample(str(row), str(row), "ab"[row % 5 == 0], "", b"") for row in range(300)]
    raw = [Labels(classes, np.array([1 - share, share])) for share in random.random(300)]
    calibration = LabelScoring(classes).calibrate(samples, raw, None)
    assert calibration.slope < 0.5
    assert {one.calibrated(calibration).label for one in raw} == {"a", "b"}
