"""What every method must do, whatever its algorithm."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from safetensors.numpy import load, save
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import Pipeline

from gbray.core.errors import InputError
from gbray.mil.methods import METHODS, make_method
from gbray.mil.methods.bags import Bags
from gbray.mil.reduction import BagReducer

QUICK = {
    "attention": {"steps": 100, "learning_rate": 0.02},
    "sil-cnn": {"steps": 30, "channels": 4, "learning_rate": 0.02},
    "sil-random-forest": {"trees": 10},
    "sil-knn": {"neighbours": 5},
    "mi-vbgmm": {"components": 4},
    "dd": {"starts": 3},
    "em-dd": {"starts": 3},
    "apr": {"tau": 0.8},
}
VARIANTS = [(name, ()) for name in METHODS] + [
    ("mi-vbgmm", (("kernel", "rbf"), ("covariance", "diag"))),
    ("mi-svm-instance", (("kernel", "linear"),)),
    ("mi-svm-bag", (("kernel", "linear"),)),
]
every_method = pytest.mark.parametrize("name", METHODS)
every_variant = pytest.mark.parametrize(("name", "params"), VARIANTS)


def quick(name, params=()):
    return make_method(name, **QUICK.get(name, {}), **dict(params))


def planted(name, count=24, seed=0):
    """Bags of noise. Odd ones start with one witness, or with a majority for the methods that vote."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    bags, witnesses = [], []
    for label in labels:
        size = rng.integers(4, 8)
        witness = np.arange(size) < label * (size - 1 if name.startswith("sil-") else 1)
        if METHODS[name].takes_pixels:
            bag = rng.integers(60, 140, (size, 16, 16, 3), dtype=np.uint8)
            bag[witness, :, :, 0] += 100
        else:
            bag = rng.normal(size=(size, 5))
            bag[witness] = 0.2 * bag[witness] + [5, 5, 0, 0, 0]
        bags.append(bag)
        witnesses.append(witness)
    return bags, labels, witnesses


@cache
def fitted(name, params=()):
    bags, labels, _ = planted(name)
    return quick(name, params).fit(bags, labels)


@every_variant
def test_new_bags_are_labelled_and_their_witnesses_found(name, params):
    bags, labels, witnesses = planted(name, seed=1)
    model = fitted(name, params)
    # Citation-kNN also matches a negative bag with the noise in positive ones.
    assert model.score(bags, labels) >= (0.8 if name in ("citation-knn", "mean-logistic") else 0.9)
    scores = model.instance_scores(bags)
    assert [score.shape for score in scores] == [(len(bag),) for bag in bags]
    assert np.mean([witnesses[index][scores[index].argmax()] for index in np.flatnonzero(labels)]) >= 0.9


@every_variant
def test_probabilities_agree_with_labels(name, params):
    bags, _, _ = planted(name, seed=1)
    model = fitted(name, params)
    probabilities = model.predict_proba(bags)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities[:, 1] > 0.5, model.predict(bags) == 1)


@every_variant
def test_neither_instance_order_nor_other_bags_matter(name, params):
    bags, _, _ = planted(name, count=6, seed=1)
    model = fitted(name, params)
    alone = [model.predict_proba([bag[::-1]])[0] for bag in bags]
    np.testing.assert_allclose(alone, model.predict_proba(bags), atol=1e-4)
    np.testing.assert_allclose(
        model.instance_scores([bags[1][::-1]])[0][::-1], model.instance_scores(bags)[1], atol=1e-3
    )


@every_variant
def test_arrays_restore_the_same_model(name, params):
    bags, _, _ = planted(name, seed=1)
    model = fitted(name, params)
    state = model.to_arrays()
    assert {array.dtype.kind for array in state.values()} <= set("iuf")
    restored = quick(name, params).from_arrays(load(save(state)))
    np.testing.assert_array_equal(restored.predict_proba(bags), model.predict_proba(bags))
    np.testing.assert_array_equal(restored.instance_scores(bags)[1], model.instance_scores(bags)[1])


@every_method
def test_a_clone_learns_the_same_from_text_labels(name):
    bags, labels, _ = planted(name)
    words = np.array(["no", "yes"])
    twin = quick(name).from_arrays(clone(fitted(name)).fit(bags, words[labels]).to_arrays())
    np.testing.assert_array_equal(twin.predict_proba(bags), fitted(name).predict_proba(bags))
    np.testing.assert_array_equal(twin.predict(bags), words[fitted(name).predict(bags)])


@pytest.mark.parametrize("name", [name for name in METHODS if name in QUICK and name not in ("apr", "sil-knn")])
def test_the_seed_takes_effect(name):
    bags, labels, _ = planted(name, count=60)
    first, second = (quick(name, {"random_state": seed}) for seed in (0, 1))
    if "starts" in first.get_params():
        first.starts = second.starts = 1
    assert not np.array_equal(*(model.fit(bags, labels).predict_proba(bags) for model in (first, second)))


@every_method
def test_works_in_a_pipeline_under_grid_search(name):
    bags, labels, _ = planted(name)
    pipeline = Pipeline(
        [("reduce", "passthrough" if METHODS[name].takes_pixels else BagReducer()), ("mil", quick(name))]
    )
    param, values = next(iter(METHODS[name].grid.items()))
    search = GridSearchCV(pipeline, {f"mil__{param}": values[-2:]}, cv=2, error_score="raise").fit(bags, labels)
    assert search.score(bags, labels) >= 0.85


@every_method
def test_the_record_describes_the_estimator(name):
    for params in ParameterGrid(METHODS[name].grid):
        assert make_method(name, **params).takes_pixels == METHODS[name].takes_pixels


@every_variant
@pytest.mark.parametrize("kind", ["flat", "repeated", "single"])
def test_degenerate_bags_give_finite_scores(name, params, kind):
    bags, labels, _ = planted(name, count=8)
    change = {"flat": np.ones_like, "repeated": lambda bag: bag[[0, 0, 0]], "single": lambda bag: bag[:1]}[kind]
    bags = [change(bag) for bag in bags]
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        model = quick(name, params).fit(bags, labels)
        scores = model.decision_function(bags)
    assert np.isfinite(scores).all()
    assert np.isfinite(np.concatenate(model.instance_scores(bags))).all()
    if kind == "flat":
        assert len(set(model.predict(bags))) == 1
    else:
        assert scores[labels == 1].mean() > scores[labels == 0].mean()


@pytest.mark.parametrize("name", ["mi-vbgmm", "mi-graph", "citation-knn"])
def test_bag_level_methods_score_an_instance_by_its_absence(name):
    bag = planted(name, seed=1)[0][1]
    model = fitted(name)
    without = model.decision_function([np.delete(bag, row, axis=0) for row in range(len(bag))])
    np.testing.assert_allclose(model.instance_scores([bag])[0], model.decision_function([bag]) - without, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("mi-grahp", {}, "Did you mean 'mi-graph'"),
        ("sil-knn", {"neighbors": 3}, "Did you mean 'neighbours'"),
        ("mi-svm-bag", {"kernel": "poly"}, "linear, rbf"),
        ("mi-svm-bag", {"C": 0}, "C must be a positive number"),
        ("dd", {"starts": 2.5}, "starts must be a positive whole number"),
        ("apr", {"tau": 1.0}, "shares under 1"),
    ],
)
def test_bad_names_and_values_are_refused(name, params, message):
    with pytest.raises(InputError, match=message):
        make_method(name, **params)


@pytest.mark.parametrize(
    ("bags", "labels", "message"),
    [
        ([], [], "no bags"),
        ([np.ones((2, 3))] * 2, [1, 1], "two classes, but the bags have 1"),
        ([np.ones((2, 3))] * 2, [0, 1, 1], "2 bags need as many labels"),
        ([np.ones((2, 3)), np.ones((0, 3))], [0, 1], "Bag 1 has shape"),
        ([np.ones((2, 3)), np.ones((2, 4))], [0, 1], "Bag 1 has instances of shape"),
        ([np.ones((2, 3)), np.full((2, 3), np.nan)], [0, 1], "Bag 1 holds a missing"),
        ([np.ones((2, 8, 8, 3))] * 2, [0, 1], r"takes bags of shape \(instances, features\)"),
    ],
)
def test_bad_bags_are_refused(bags, labels, message):
    with pytest.raises(InputError, match=message):
        make_method("sil-knn").fit(bags, labels)


def test_prediction_needs_a_fit_on_the_same_features():
    with pytest.raises(NotFittedError):
        make_method("apr").predict([np.ones((2, 5))])
    with pytest.raises(InputError, match="fitted on 5"):
        fitted("apr").predict([np.ones((2, 4))])


def test_shared_work_is_done_once_for_equal_arguments():
    calls = []

    def work(bags, labels):
        calls.append(labels.tolist())

    bags = Bags([np.ones((1, 2))] * 2)
    for labels in ([0, 1], [0, 1], [1, 0]):
        bags.shared(work, np.array(labels))
    assert calls == [[0, 1], [1, 0]]


def test_torch_loads_only_for_the_methods_that_use_it():
    code = "import sys, gbray.mil.methods as m; m.make_method('mi-vbgmm'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
