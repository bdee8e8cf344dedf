import numpy as np
import pytest
from scipy import stats

from gbray.evaluation.classification import Calls, auc, classification_metrics
from gbray.evaluation.intervals import Noise, Resampling, number_patients


def one_image_each(ill, well):
    return Resampling([f"p{number}" for number in range(ill + well)], ["ill"] * ill + ["well"] * well, "ill")


def share(weights, marked):
    return weights @ marked / weights.sum(1)


def ends(figure):
    return figure["low"], figure["high"]


def test_patients_are_numbered_by_first_appearance():
    assert number_patients("cacb") == [0, 1, 0, 2]


def test_a_patients_images_are_drawn_together():
    weights = Resampling(list("abab"), list("xyxy"), "x").weights
    assert (weights[0] == 1).all() and (weights.sum(1) == 4).all()
    assert np.array_equal(weights[:, :2], weights[:, 2:])


@pytest.mark.parametrize("right", [0, 1, 25, 45, 49, 50])
def test_a_share_of_patients_gets_wilsons_interval(right):
    resampling = one_image_each(15, 35)
    figure = resampling.summarise([{"accuracy": share(resampling.weights, np.arange(50) < right)}])["accuracy"]
    assert ends(figure) == pytest.approx(tuple(stats.binomtest(right, 50).proportion_ci(method="wilson")), abs=0.01)


def test_an_interval_is_as_wide_as_the_patients_not_the_images_make_it():
    resampling = Resampling([f"p{number // 10}" for number in range(1000)], ["ill"] * 1000, "ill")
    figure = resampling.summarise([{"accuracy": share(resampling.weights, np.arange(1000) < 500)}])["accuracy"]
    assert figure == pytest.approx({"value": 0.5, "low": 0.5 - 1.96 * 0.05, "high": 0.5 + 1.96 * 0.05}, abs=0.01)


def test_a_perfect_score_is_as_certain_as_the_patients_behind_it():
    resampling, truth = one_image_each(15, 35), (np.arange(50) < 15).astype(int)
    judged = Calls(truth, truth, np.eye(2)[truth]), 1, resampling.weights
    metrics = classification_metrics(*judged) | {"auc": auc(*judged)}
    figures = resampling.summarise([metrics])
    for name, patients in {"recall": 15, "specificity": 35, "accuracy": 50}.items():
        wilson = stats.binomtest(patients, patients).proportion_ci(method="wilson")
        assert ends(figures[name]) == pytest.approx(tuple(wilson), abs=0.01)
    assert ends(figures.pop("brier")) == pytest.approx((0, 1 - figures["accuracy"]["low"]))
    assert all(0.75 < figure["low"] < 0.95 and figure["high"] == 1 for figure in figures.values())


def test_support_follows_the_rarest_class_and_a_detectors_lesions():
    patients, labels = list("aabbcde"), ["x", "none", "x", "y", "x", "none", "none"]
    assert Resampling(patients, labels, "x").support("patient_recall") == 1
    detector = Resampling(patients, labels, "x", negative="none")
    assert [detector.support(name) for name in ("map50", "specificity", "fp_per_image")] == [3, 3, 5]


def test_false_alarms_are_a_rate_that_may_pass_one():
    resampling = one_image_each(15, 35)
    never, often = (
        resampling.summarise([{"fp_per_image": share(resampling.weights, counts)}])["fp_per_image"]
        for counts in (np.zeros(50), np.arange(50) % 7)
    )
    assert ends(never) == pytest.approx((0, 2.01**2 / 50), abs=0.001)
    assert ends(often) == pytest.approx(stats.t.interval(0.95, 49, 2.94, 2 / 50**0.5), abs=0.1)


def test_seeds_that_disagree_widen_the_interval_and_copies_of_one_do_not_narrow_it():
    resampling = one_image_each(60, 140)
    one = share(resampling.weights, np.arange(200) < 120)
    alone, copies, apart = (
        resampling.summarise([{"accuracy": one + shift} for shift in shifts])["accuracy"]
        for shifts in ([0], [0, 0, 0], [-0.05, 0, 0.05])
    )
    assert ends(copies) == pytest.approx(ends(alone))
    assert apart["low"] < alone["low"] - 0.05 and apart["high"] > alone["high"] + 0.05


def test_the_noise_that_seeds_share_is_told_from_their_own():
    random = np.random.default_rng(0)
    values = random.normal(0, 2, 20_000) + random.normal(0, 3, (3, 20_000))
    noise = Noise.of(values, 50)
    assert (noise.shared, noise.resampled) == pytest.approx((4, 4 + 9 / 3), rel=0.05)


def test_the_spread_over_seeds():
    figure = one_image_each(5, 5).summarise([{"auc": np.full(3, value)} for value in (0.5, 0.6, 1.0)])["auc"]
    expected = {"value": 0.7, "median": 0.6, "iqr": 0.25, "sd": 0.07**0.5}
    assert {name: figure[name] for name in expected} == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("ill", "well"), [(1, 0), (0, 3), (1, 3)])
def test_tiny_test_sets_give_wide_intervals_and_leave_out_what_is_undefined(ill, well):
    resampling, truth = one_image_each(ill, well), (np.arange(ill + well) < ill).astype(int)
    judged = Calls(truth, truth, np.eye(2)[truth]), 1, resampling.weights
    metrics = classification_metrics(*judged) | {"auc": auc(*judged)}
    undefined = {name: np.full_like(values, np.nan) for name, values in metrics.items()}
    figures = resampling.summarise([undefined, metrics, metrics])
    assert ("auc" in figures) == bool(ill and well)
    assert figures.pop("brier")["high"] > 0.7
    assert all(0 <= figure["low"] < 0.3 and figure["high"] == 1 for figure in figures.values())
