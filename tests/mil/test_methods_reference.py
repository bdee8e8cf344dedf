"""The algorithms against scikit-learn, SciPy and cases worked out on paper."""

import numpy as np
import pytest
from safetensors.numpy import load, save
from scipy.optimize import LinearConstraint, minimize
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.mixture import BayesianGaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gbray.core.errors import InputError
from gbray.mil.methods import make_method
from gbray.mil.methods.kernels import kernel_matrix
from gbray.mil.methods.mixture import fit_mixture
from gbray.mil.methods.svm import LOG_ODDS_AT_MARGIN, MarginSolver
from gbray.mil.reduction import BagReducer


@pytest.fixture
def overlapping():
    """Thirty bags of four, whose classes overlap: bags, labels, instances and inherited labels."""
    labels = np.arange(30) % 3 == 0
    instances = np.random.default_rng(0).normal(size=(120, 4)) + np.repeat(labels, 4)[:, None] + 3
    return np.split(instances, 30), labels, instances, np.repeat(labels, 4)


def bags_on_a_line(*bags):
    return [np.array(bag, dtype=float)[:, None] for bag in bags]


def reference_svm(instances, kernel, cost):
    variance = instances.var(axis=0).sum()
    return SVC(kernel=kernel, C=cost / variance if kernel == "linear" else cost, gamma=1 / variance, tol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("cost", [0.1, 1.0, 30.0])
def test_the_solver_agrees_with_libsvm(overlapping, kernel, cost):
    bags, labels, instances, inherited = overlapping
    ours = make_method("sil-svm", kernel=kernel, C=cost).fit(bags, labels).instance_scores([instances])[0]
    expected = reference_svm(instances, kernel, cost).fit(instances, inherited).decision_function(instances)
    np.testing.assert_allclose(ours / LOG_ODDS_AT_MARGIN, expected, atol=0.03)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_mi_svm_ends_where_the_same_loop_on_libsvm_does(overlapping, kernel):
    bags, labels, instances, inherited = overlapping
    imputed = inherited
    for _ in range(20):
        margins = reference_svm(instances, kernel, 3.0).fit(instances, imputed).decision_function(instances)
        by_bag = margins.reshape(30, 4)
        imputed = inherited & ((by_bag > 0) | (by_bag == by_bag.max(axis=1, keepdims=True))).ravel()
    ours = make_method("mi-svm-instance", kernel=kernel, C=3.0).fit(bags, labels).decision_function(bags)
    np.testing.assert_allclose(ours / LOG_ODDS_AT_MARGIN, by_bag.max(axis=1), atol=0.05)


def test_shared_slack_solves_the_primal_problem():
    positive = np.arange(30) < 6
    points = np.random.default_rng(0).normal(size=(30, 2)) + 2 * positive[:, None]
    edges = np.array([*range(6), *range(6, 31, 4)])
    ours = MarginSolver(kernel_matrix(points.astype(np.float32), "linear", 1.0), 2.0).solve(positive, edges=edges)
    # Variables: two weights, the bias, then a slack for each group.
    affine = np.column_stack([points, np.ones(30)])
    margins = np.hstack([np.where(positive, 1, -1)[:, None] * affine, np.repeat(np.eye(12), np.diff(edges), axis=0)])
    primal = minimize(
        lambda variables: variables[:2] @ variables[:2] / 2 + 2.0 * variables[3:].sum(),
        np.zeros(15),
        bounds=[(None, None)] * 3 + [(0, None)] * 12,
        constraints=LinearConstraint(margins, lb=1),
    )
    np.testing.assert_allclose(ours, affine @ primal.x[:3], atol=0.03)


def test_mi_svm_bag_puts_its_margins_on_the_witness_and_the_nearest_negative():
    model = make_method("mi-svm-bag", kernel="linear", C=1000.0).fit(bags_on_a_line([0, 2], [1, 6], [0, 8]), [0, 1, 1])
    margins = model.decision_function(bags_on_a_line([2], [4], [6])) / LOG_ODDS_AT_MARGIN
    np.testing.assert_allclose(margins, [-1, 0, 1], atol=0.02)


def test_mi_graph_is_an_svm_on_the_published_kernel(overlapping):
    bags, labels, instances, _ = overlapping
    gamma = 1 / instances.var(axis=0).sum()
    distances = [1 - rbf_kernel(bag, gamma=gamma) for bag in bags]
    weights = [1 / (within < within.sum() / 12).sum(axis=1) for within in distances]
    graphs = list(zip(weights, bags, strict=True))
    kernel = np.array([[own @ rbf_kernel(bag, other, gamma) @ its for its, other in graphs] for own, bag in graphs])
    kernel /= np.sqrt(np.outer(kernel.diagonal(), kernel.diagonal()))
    expected = SVC(kernel="precomputed", C=10).fit(kernel, labels).decision_function(kernel)
    ours = make_method("mi-graph", C=10.0).fit(bags, labels).decision_function(bags)
    np.testing.assert_allclose(ours / LOG_ODDS_AT_MARGIN, expected, atol=0.03)


@pytest.mark.parametrize(
    ("name", "params", "reference"),
    [
        ("sil-knn", {"neighbours": 7}, KNeighborsClassifier(7)),
        ("sil-naive-bayes", {"smoothing": 0.1}, GaussianNB(var_smoothing=0.1)),
        ("sil-random-forest", {"trees": 10}, RandomForestClassifier(10, random_state=0)),
    ],
)
def test_single_instance_probabilities_agree_with_scikit_learn(overlapping, name, params, reference):
    bags, labels, instances, inherited = overlapping
    queries = instances + 0.1
    ours = expit(make_method(name, **params).fit(bags, labels).instance_scores([queries])[0])
    np.testing.assert_allclose(ours, reference.fit(instances, inherited).predict_proba(queries)[:, 1], atol=2e-3)


def test_adaboost_weighs_stumps_by_their_error():
    # The first stump errs on 1 of 7, which then holds half the weight; the second errs on 2 of the other 6.
    model = make_method("sil-adaboost", rounds=2).fit(bags_on_a_line([0, 1], [2, 3, 4, 5], [6]), [0, 1, 0])
    np.testing.assert_allclose(model.votes_, [np.log(6) / 2, -np.log(5) / 2])
    assert model.thresholds_.tolist() == [1.5, 5.5]


def test_a_majority_beats_one_confident_instance_and_confidence_settles_a_tie():
    model = make_method("sil-naive-bayes").fit(bags_on_a_line([-2, 0], [0, 2]), [0, 1])
    assert model.predict(bags_on_a_line([-0.1, -0.1, 9], [-0.1, 9], [0.1, -9])).tolist() == [0, 1, 0]


def test_citers_outvote_the_nearest_reference():
    # At 1, the nearest bag is negative, but only the two isolated positive bags cite it.
    training = bags_on_a_line([0], [0.1], [0.2], [4], [9])
    model = make_method("citation-knn", references=1, citers=2).fit(training, [0, 0, 0, 1, 1])
    assert model.predict(bags_on_a_line([1], [0.1])).tolist() == [1, 0]


def test_apr_keeps_the_discriminating_feature_alone():
    negative = np.array([[0.0, 5], [20, 5]])
    positives = [np.array([[9.0, 4], [40, 40]]), np.array([[11.0, 6], [-30, -50]])]
    model = make_method("apr").fit([negative, *positives], [0, 1, 1])
    assert model.features_.tolist() == [0]
    np.testing.assert_allclose(model.centre_, [10], atol=1e-3)
    # Each bound is where one of the two Gaussians, of deviation 1 / 3.2905, leaves 1% outside.
    np.testing.assert_allclose(model.half_width_, [1 + 2.3263 / 3.2905], atol=1e-3)


@pytest.mark.parametrize("name", ["dd", "em-dd"])
def test_diverse_density_finds_the_planted_point_and_ignores_noise(name):
    rng = np.random.default_rng(0)
    bags = list(rng.uniform(-5, 5, (40, 6, 3)))
    for bag in bags[20:]:
        bag[0, :2] = rng.normal([2, -1], 0.05)
    model = make_method(name, scale=4.0).fit(bags, np.arange(40) >= 20)
    point, scales = model.concepts_[0].reshape(2, 3)
    np.testing.assert_allclose((point * model.unit_ + model.centre_)[:2], [2, -1], atol=0.2)
    assert abs(scales[2]) < 0.2 * np.abs(scales[:2]).min()


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_the_mixture_agrees_with_scikit_learn(covariance, monkeypatch):
    monkeypatch.setattr("gbray.mil.methods.mixture.SETTLED", 1e-6)
    centres = np.repeat([[0, 0], [7, 1], [1, 8]], [150, 100, 50], axis=0)
    points = (centres + np.random.default_rng(0).normal(size=(300, 2)) @ [[1, 0.4], [0, 1]]).astype(np.float32)
    ours = fit_mixture(points, 3, covariance, 0.01, seed=0).responsibilities(points)
    prior = 2 * np.cov(points.T, bias=True) if covariance == "full" else points.var(axis=0)
    reference = BayesianGaussianMixture(
        n_components=3,
        covariance_type=covariance,
        weight_concentration_prior_type="dirichlet_distribution",
        covariance_prior=prior,
        tol=1e-6,
        random_state=0,
    ).fit(points)
    assert adjusted_rand_score(ours.argmax(axis=1), reference.predict(points)) == 1
    np.testing.assert_allclose(np.sort(ours), np.sort(reference.predict_proba(points)), atol=0.005)


def test_the_mixture_drops_components_under_the_least_weight():
    points = np.random.default_rng(0).normal(size=(400, 2)).astype(np.float32)
    points[:2] += 100
    assert [len(fit_mixture(points, 2, "full", least, seed=0).means) for least in (0.001, 0.01)] == [2, 1]


def test_the_reducer_agrees_with_scikit_learn_and_survives_saving():
    rng = np.random.default_rng(0)
    instances = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 8)) + 0.2 * rng.normal(size=(200, 8))
    instances = instances * np.logspace(-3, 4, 8) + 1
    instances[:, 2] = 0.1
    bags, scaled = np.split(instances, 20), StandardScaler().fit_transform(instances)
    for variance, expected in ((None, scaled), (0.95, PCA(0.95).fit_transform(scaled))):
        reducer = BagReducer(variance).fit(bags)
        reduced = np.concatenate(reducer.transform(bags))
        np.testing.assert_allclose(reduced, expected, atol=1e-3)
        restored = BagReducer(variance).from_arrays(load(save(reducer.to_arrays())))
        np.testing.assert_array_equal(np.concatenate(restored.transform(bags)), reduced)


def test_the_reducer_can_keep_all_the_variance(overlapping):
    reduced = np.concatenate(BagReducer(1.0).fit_transform(overlapping[0]))
    assert reduced.shape == (120, 4)
    assert reduced.var(axis=0).sum() == pytest.approx(4, abs=1e-4)


def test_the_reducer_handles_flat_bags_and_refuses_a_bad_share():
    flat = [np.full((3, 4), 7.0)] * 2
    np.testing.assert_array_equal(BagReducer().fit_transform(flat), np.zeros((2, 3, 1)))
    np.testing.assert_array_equal(BagReducer().fit_transform([flat[0][:1]]), np.zeros((1, 1, 1)))
    with pytest.raises(InputError, match="not 95"):
        BagReducer(95).fit(flat)
