import numpy as np
import pytest
from scipy import stats

from gbray.evaluation.comparisons import compare
from gbray.evaluation.intervals import Resampling

PATIENTS = 200
RESAMPLING = Resampling([f"p{number}" for number in range(PATIENTS)], ["ill", "well"] * (PATIENTS // 2), "ill")


def right_on(count):
    return RESAMPLING.weights @ (np.arange(PATIENTS) < count) / PATIENTS


def arm(*counts):
    return dict(enumerate(map(right_on, counts)))


def versus(new, old, metric="accuracy", training_share=None):
    (found,) = compare(RESAMPLING, metric, {"old": old, "new": new}, reference="old", training_share=training_share)
    return found


def test_seeds_that_agree_give_the_paired_t_test_over_patients():
    found, gains = versus(arm(150, 150), arm(140, 140)), np.arange(PATIENTS) < 10
    expected = stats.ttest_1samp(gains.astype(float), 0)
    assert (found.arm, found.reference, found.seeds, found.outcome) == ("new", "old", 2, "better")
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.002)


def test_patients_that_agree_give_the_paired_t_test_over_seeds():
    gains = [0.01, 0.08, 0.03, 0.12, -0.01]
    found = versus({seed: right_on(100) + gain for seed, gain in enumerate(gains)}, arm(*[100] * 5))
    expected = stats.ttest_1samp(gains, 0)
    assert (found.low, found.high, found.p) == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    assert found.outcome == "no clear difference"


def test_the_direction_follows_the_metric():
    high, low = arm(150, 150), arm(100, 100)
    assert versus(low, high).outcome == "worse"
    assert [versus(low, high, name).outcome for name in ("brier", "patient_brier", "fp_per_image")] == ["better"] * 3


def test_one_seed_speaks_only_of_its_models():
    found = versus(arm(180), arm(100))
    assert (found.outcome, found.these_models, found.seeds) == ("no clear difference", "better", 1)


def test_equal_scores_do_not_prove_equal_arms():
    found = versus(arm(200, 200), arm(200, 200))
    assert found.low < 0 < found.high
    assert (found.difference, found.p, found.outcome) == (0, 1, "no clear difference")


def test_four_patients_prove_nothing():
    few = Resampling(list("abcd"), list("xxyy"), "x")
    arms = {name: dict.fromkeys(range(5), np.full(1001, value)) for name, value in (("old", 0.0), ("new", 1.0))}
    assert compare(few, "accuracy", arms, reference="old", training_share=None)[0].outcome == "no clear difference"


def test_overlapping_splits_get_nadeau_and_bengios_factor():
    single, folds = (versus(arm(150, 150), arm(130, 130), training_share=share) for share in (None, 0.8))
    assert ((folds.high - folds.low) / (single.high - single.low)) ** 2 == pytest.approx((1 / 5 + 1 / 4) / (1 / 5))


@pytest.mark.parametrize(("reference", "pairs"), [("arm 0", 18), (None, 171)])
def test_more_arms_widen_every_interval(reference, pairs):
    arms = {f"arm {number}": arm(*[100 + 4 * number] * 2) for number in range(19)}
    found = compare(RESAMPLING, "accuracy", arms, reference=reference, training_share=None)
    alone = versus(arms["arm 3"], arms["arm 0"])
    assert len(found) == pairs and found[2].p == pytest.approx(alone.p * pairs) and found[2].low < alone.low
    assert {one.outcome for one in found} == {"better", "no clear difference"}
    assert all((one.p < 0.05) == (one.low > 0) == (one.outcome == "better") for one in found)


def test_only_seeds_with_both_values_are_paired():
    gappy = right_on(150)
    gappy[1::3] = np.nan
    new = {0: right_on(150), 1: gappy, 2: np.full(1001, np.nan), 7: right_on(0)}
    arms = {"old": arm(100, 100, 100, 100), "new": new, "failed": {}}
    (found,) = compare(RESAMPLING, "accuracy", arms, reference="old", training_share=None)
    assert (found.seeds, found.difference, found.outcome) == (2, pytest.approx(0.25), "better")
