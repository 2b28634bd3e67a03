"""Inputs, prediction, probabilities, warm starts and memory."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from cases import CASES
from numpy.testing import assert_allclose, assert_array_equal
from reference import kkt_gap
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from toys import B_LABELS, ESTIMATORS, L_LABELS, T_LABELS, B, L, T, output, problem_for

import mercer
from mercer import SVC, SVR, NuSVC
from mercer.estimators.probability import couple


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [np.nan]], [0, 1], "NaN"),
        ([[0], [np.inf]], [0, 1], "infinity"),
        ([[0], [1]], [0, np.nan], "y contains NaN"),
        ([[0], [1]], ["a", None], "missing"),
        ([[0], [1]], [1, 1], "1 class"),
        ([[0], [1]], [0.2, 0.7], "continuous"),
        (np.empty((0, 2)), [], "0 sample"),
        ([[0], [1]], [0, 1, 1], "X has 2, but y has 3"),
        ([[0], [1e200]], [0, 1], "overflow"),
    ],
)
def test_bad_data_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        SVC().fit(X, y)


@pytest.mark.parametrize(
    "parameter",
    [
        *({"C": value} for value in (0, -1, np.nan, "1")),
        *({"gamma": value} for value in (-1, np.inf, "big")),
        *({name: 0} for name in ("sigma", "tol", "cache_size", "n_jobs", "max_time")),
        *({name: "other"} for name in ("kernel", "class_weight", "decision_function_shape")),
        {"degree": 2.5},
        {"max_iter": -2},
        {"probability": "yes"},
        {"class_weight": {7: 2}},
        {"gamma": 1, "sigma": 1},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(parameter):
    with pytest.raises(ValueError, match=next(iter(parameter))):
        SVC(**parameter).fit(L, L_LABELS)


def test_the_wrong_number_of_features():
    with pytest.raises(ValueError, match="X has 2 features, but SVC is expecting 1"):
        SVC().fit(L, L_LABELS).predict(B)


def test_a_failed_fit_leaves_the_last_model():
    model = SVC().fit(B, B_LABELS)
    before = model.decision_function(B)
    with pytest.raises(ValueError, match="1 class"):
        model.fit(L, [1, 1, 1, 1])
    assert_array_equal(model.decision_function(B), before)


def test_sigma_stands_for_gamma():
    assert_array_equal(
        SVC(sigma=2).fit(B, B_LABELS).dual_coef_, SVC(gamma=1 / 8).fit(B, B_LABELS).dual_coef_
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("rows", [100, 2300])
def test_given_kernels_match_the_built_in_one(estimator, rows):
    X, y = problem_for(estimator, rows, classes=3)
    expected = output(estimator(gamma=1, tol=1e-8).fit(X, y), X[:50])
    K = rbf_kernel(X, gamma=1)
    precomputed = estimator(kernel="precomputed", tol=1e-8).fit(K, y)
    function = estimator(kernel=lambda A, B: rbf_kernel(A, B, gamma=1), tol=1e-8).fit(X, y)
    assert_allclose(output(precomputed, K[:50]), expected, atol=1e-5)
    assert_allclose(output(function, X[:50]), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "X", "message"),
    [
        ("precomputed", np.triu(np.ones((4, 4))), "not symmetric"),
        (lambda A, B: A + 2 * B.T, L, "not symmetric"),
        (lambda A, B: np.nan * A @ B.T, L, "NaN"),
        (lambda A, B: A, L, "shape"),
    ],
)
def test_a_matrix_that_is_no_kernel(kernel, X, message):
    with pytest.raises(ValueError, match=message):
        SVC(kernel=kernel).fit(X, L_LABELS)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_labels_follow_float64_even_on_a_boundary(classes, kernel):
    X, y = problem_for(SVC, 600, classes=classes)
    model = SVC(kernel=kernel, C=100, decision_function_shape="ovo").fit(X, y)

    def exact(X):
        values = model.decision_function(X).reshape(len(X), -1) * (-1 if classes == 2 else 1)
        first, second = np.triu_indices(classes, 1)
        chosen = np.where(values > 0, first, second)
        return np.array([np.bincount(row, minlength=classes).argmax() for row in chosen])

    inside, outside = X[exact(X) == 0][:40], X[exact(X) != 0][:40]
    for _ in range(30):  # Bisection brings the pairs closer than float32 can tell apart.
        middle = (inside + outside) / 2
        same = exact(middle)[:, None] == 0
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    rows = np.vstack([inside, outside, X, X[:3] * 1e25])
    assert_array_equal(model.predict(rows), exact(rows))


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("density", [1, 0.1])
def test_one_row_gets_what_it_gets_among_many(kernel, density):
    X, y = problem_for(SVC, 200, features=20, classes=4)
    X *= np.random.default_rng(0).random(X.shape) < density
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y, sample_weight=y != 2)
    X[0] = 0
    alone = [model.decision_function(row[None])[0] for row in X[:9]]
    assert_allclose(alone, model.decision_function(X[:9]), atol=1e-12)


@pytest.mark.parametrize("rows", [900, 3000])
def test_pairs_that_share_blocks_match_scikit_learn(rows):
    X, y = problem_for(SVC, rows, features=120, classes=6)
    options = {"tol": 1e-7, "decision_function_shape": "ovo"}
    expected = sklearn.svm.SVC(**options).fit(X, y).decision_function(X[:99])
    assert_allclose(SVC(**options).fit(X, y).decision_function(X[:99]), expected, atol=1e-5)


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_calibrated_on_new_rows(estimator, classes):
    X, y = problem_for(estimator, 4000, classes=classes)
    # So flexible that training decisions would be far too confident.
    options = {"C": 100} if estimator is SVC else {"nu": 0.2}
    model = estimator(probability=True, gamma=1, **options).fit(X[:1000], y[:1000])
    probabilities = model.predict_proba(X[1000:])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.predict(X[1000:]), probabilities.argmax(axis=1))
    assert abs(probabilities.max(axis=1).mean() - model.score(X[1000:], y[1000:])) < 0.06
    assert log_loss(y[1000:], probabilities) < 0.8 * np.log(classes)


def test_coupling_recovers_consistent_probabilities():
    truth = np.array([0.1, 0.2, 0.3, 0.4])
    first, second = np.triu_indices(4, 1)
    log_odds = np.log(truth[first] / truth[second])[:, None]
    assert_allclose(couple(log_odds, -np.ones(6), np.zeros(6), np.ones(4, bool)), [truth])


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("change", ["size", "gamma", "weights"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_warm_start_reaches_the_optimum_in_fewer_steps(estimator, change, classes):
    X, y = problem_for(estimator, 2400, classes=classes)
    warm = estimator(gamma=0.5, warm_start=True).fit(X, y)
    weights = 1 + 0.02 * (np.arange(len(y)) % 2) if change == "weights" else None
    if change == "gamma":
        warm.set_params(gamma=0.51)
    elif change == "size":
        warm.set_params(**({"C": 1.05} if hasattr(warm, "C") else {"nu": 0.51}))
    cold = estimator(**warm.get_params()).fit(X, y, sample_weight=weights)
    warm.fit(X, y, sample_weight=weights)
    assert kkt_gap(warm, X, y, weights) <= warm.tol
    assert np.sum(warm.n_iter_) < np.sum(cold.n_iter_)


def test_a_warm_start_on_other_data_is_still_right():
    model = SVC(warm_start=True, gamma=1).fit(T, T_LABELS)
    for X, y in (T, T_LABELS[::-1]), (T, T_LABELS % 2), (B, B_LABELS), (B[::-1], B_LABELS):
        assert_allclose(output(model.fit(X, y), X), output(SVC(gamma=1).fit(X, y), X), atol=1e-9)


def test_max_time_stops_a_fit_and_a_warm_start_carries_on():
    X, y = problem_for(SVR, 3000)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVR(max_time=1e-9, warm_start=True, gamma=1).fit(X, y)
    assert_allclose(model.certificate_.kkt_gap, kkt_gap(model, X, y))
    assert model.set_params(max_time=None).fit(X, y).certificate_.converged


def test_progress_shows_only_when_asked(capsys):
    SVC().fit(T, T_LABELS)
    assert capsys.readouterr() == ("", "")
    SVC(verbose=True).fit(T, T_LABELS)
    assert "KKT gap" in capsys.readouterr().err


@pytest.mark.parametrize("megabytes", [1, 30])
def test_the_cache_stays_within_its_size(megabytes):
    X, y = problem_for(SVC, 8000, features=100)  # Its whole matrix takes 256 MB.
    model = SVC(gamma=0.01, cache_size=megabytes, n_jobs=2)
    model.fit(X[:2500], y[:2500])  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(X, y).predict(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5 * X.nbytes + (megabytes + 32) * 2**20
    assert kkt_gap(model, X, y) <= model.tol


def test_wide_sparse_rows_stay_sparse():
    X = sp.random_array((2500, 200_000), density=1e-4, format="csr", rng=0)  # 4 GB if dense.
    y = np.arange(2500) % 2
    tracemalloc.start()
    model = SVC(gamma=0.1).fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**28
    assert kkt_gap(model, X, y) <= model.tol


@pytest.mark.parametrize(
    "name", ["w8a", "magic-poly", "usps", "ijcnn1-nu", "magic-one", "cadata-nu"]
)
def test_real_data(name, data_folder):
    case = next(case for case in CASES if case.name == name)
    X, y, _ = case.load(data_folder)
    X, y = X[::2], y[::2]
    assert kkt_gap(getattr(mercer, case.model)(**case.params).fit(X, y), X, y) <= 1e-3


def test_a_subclass_has_its_own_defaults_checked():
    class Careless(SVC):
        def __init__(self, C=-1):
            super().__init__(C=C)

    with pytest.raises(ValueError, match="'C' parameter of Careless"):
        Careless().fit(*problem_for(SVC, 20))


def test_the_last_of_many_numbers_is_checked():
    model, X = SVC().fit(*problem_for(SVC, 20)), np.zeros((600_000, 4))
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)
