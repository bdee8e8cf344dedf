import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import Pipeline

from gbray.core.errors import InputError
from gbray.mil.methods import METHODS, make_method, mi_vbgmm, svm
from gbray.mil.reduction import BagReducer
from gbray.mil.search import inner_folds, search_grid

LABELS = np.arange(24) // 2 % 2
PATIENTS = np.arange(24) // 2
# The classes overlap, so that candidates differ in accuracy.
BAGS = list(np.random.default_rng(0).normal(size=(24, 4, 5)) + 0.5 * LABELS[:, None, None])
PATCHES = list(np.random.default_rng(0).integers(0, 256, (24, 2, 16, 16, 3), dtype=np.uint8))
QUICK = {"steps": 3, "starts": 2, "trees": 3, "components": 4, "channels": 2}


def assert_equals_grid_search(estimator, grid, bags):
    found = search_grid(estimator, grid, bags, LABELS, PATIENTS, seed=1)
    splits = inner_folds(LABELS, PATIENTS, 3, seed=1)
    expected = GridSearchCV(estimator, grid, cv=splits, error_score="raise").fit(bags, LABELS)
    assert (found.params, found.score) == (expected.best_params_, pytest.approx(expected.best_score_))
    np.testing.assert_array_equal(found.estimator.predict_proba(bags), expected.predict_proba(bags))
    out_of_fold = cross_val_predict(expected.best_estimator_, bags, LABELS, cv=splits, method="predict_proba")
    np.testing.assert_array_equal(found.probabilities, out_of_fold[:, 1])


@pytest.mark.parametrize("name", METHODS)
def test_equals_grid_search_cv(name):
    estimator = make_method(name)
    estimator.set_params(**{param: value for param, value in QUICK.items() if param in estimator.get_params()})
    assert_equals_grid_search(estimator, METHODS[name].grid, PATCHES if METHODS[name].takes_pixels else BAGS)


def test_equals_grid_search_cv_across_kernels_and_in_a_pipeline():
    assert_equals_grid_search(make_method("mi-svm-bag"), [{"kernel": ["linear"]}, {"gamma": [0.5, 1.0]}], BAGS)
    pipeline = Pipeline([("reduce", BagReducer()), ("mil", make_method("mi-svm-bag"))])
    assert_equals_grid_search(pipeline, {"reduce__variance": [0.5, None], "mil__C": [0.1, 10.0]}, BAGS)


@pytest.mark.parametrize(
    ("name", "module", "function"),
    [
        ("mi-svm-instance", svm, "kernel_matrix"),
        ("mi-svm-bag", svm, "kernel_matrix"),
        ("mi-vbgmm", mi_vbgmm, "fit_mixture"),
    ],
)
def test_costly_work_is_done_once_a_fold_and_once_for_the_refit(monkeypatch, name, module, function):
    calls, original = [], getattr(module, function)
    monkeypatch.setattr(module, function, lambda *arguments: calls.append(arguments) or original(*arguments))
    search_grid(make_method(name), {"C": [0.1, 1.0, 10.0]}, BAGS, LABELS, PATIENTS, folds=3)
    assert len(calls) == 4


def test_inner_folds_keep_patients_whole_and_classes_on_both_sides():
    splits = inner_folds(LABELS, PATIENTS, 3, seed=0)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(24))
    for train, test in splits:
        assert not set(PATIENTS[train]) & set(PATIENTS[test])
        assert LABELS[test].mean() == 0.5
    assert splits[0][1].tolist() != inner_folds(LABELS, PATIENTS, 3, seed=1)[0][1].tolist()


def test_few_patients_mean_fewer_folds():
    assert len(inner_folds(LABELS[:8], PATIENTS[:8], 3, seed=0)) == 2


def test_an_empty_grid_scores_the_estimator_as_it_is():
    found = search_grid(make_method("sil-knn", neighbours=3), {}, BAGS, LABELS, None)
    assert (found.params, found.estimator.neighbours) == ({}, 3)
    assert found.score == pytest.approx(np.mean((found.probabilities > 0.5) == LABELS))


@pytest.mark.parametrize(
    ("grid", "groups", "message"),
    [
        ({"gama": [1.0]}, PATIENTS, "Did you mean 'gamma'"),
        ({"C": []}, PATIENTS, "list of values for 'C'"),
        ({}, LABELS, "2 training patients of each class"),
        ({}, PATIENTS[1:], "23 groups"),
    ],
)
def test_bad_searches_are_refused(grid, groups, message):
    with pytest.raises(InputError, match=message):
        search_grid(make_method("mi-svm-bag"), grid, BAGS, LABELS, groups)
