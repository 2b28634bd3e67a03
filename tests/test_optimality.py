"""Fits against things outside the solver: formulas, a QP solver, scikit-learn and symmetries."""

import itertools
import warnings

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from reference import kernel_matrix, kkt_gap
from sklearn.exceptions import ConvergenceWarning
from toys import ESTIMATORS, column, output, problem_for

import mercer
from mercer import SVC, SVR, NuSVC, NuSVR, OneClassSVM

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "poly", "gamma": 0.3, "coef0": 1},
    {"kernel": "rbf", "gamma": 0.5},
]


def test_two_points_with_the_gaussian_kernel():
    model = SVC(sigma=1, C=100).fit(column(-1, 1), [0, 1])
    assert_allclose(model.dual_coef_, np.array([[-1, 1]]) / (1 - np.exp(-2)))
    assert_allclose(model.intercept_, 0, atol=1e-14)


def test_exclusive_or_with_the_textbook_polynomial():
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    model = SVC(kernel="poly", degree=2, gamma=1, coef0=1).fit(corners, [-1, 1, 1, -1])
    assert_allclose(np.abs(model.dual_coef_), 1 / 8)
    X = np.random.default_rng(0).normal(size=(20, 2))
    assert_allclose(model.decision_function(X), -X[:, 0] * X[:, 1], atol=1e-10)


def minimum_by_a_general_solver(K, y, C):
    count = len(y)
    constraints = sp.vstack([y[None], -sp.eye(count), sp.eye(count)], format="csc")
    limits = np.r_[np.zeros(count + 1), np.full(count, C)]
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(2 * count)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    quadratic = sp.csc_matrix(np.triu(K * np.outer(y, y)))
    solver = clarabel.DefaultSolver(
        quadratic, -np.ones(count), constraints, limits, cones, settings
    )
    return solver.solve().obj_val


@pytest.mark.parametrize("options", KERNELS)
@pytest.mark.parametrize(("rows", "C"), [(80, 0.1), (80, 1000), (600, 3)])
def test_the_certificate_brackets_a_general_solvers_minimum(options, rows, C):
    X, y = problem_for(SVC, rows)
    model = SVC(C=C, **options).fit(X, y)
    minimum = minimum_by_a_general_solver(kernel_matrix(model, X, X, model.gamma), 2.0 * y - 1, C)
    excess, slack = model.certificate_.dual_objective[0] - minimum, 1e-7 * abs(minimum)
    assert -slack <= excess <= model.certificate_.duality_gap[0] + slack
    assert model.certificate_.duality_gap < 1e-3 * abs(minimum)


def test_the_certificate_of_a_large_fit_is_what_its_attributes_give():
    X, y = problem_for(SVC, 5000)
    model = SVC(gamma=0.5, C=10).fit(X, y)
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    squared_norm = beta @ kernel_matrix(model, vectors, vectors, 0.5) @ beta
    dual = squared_norm / 2 - np.abs(beta).sum()
    hinge = (1 - (2 * y - 1) * model.decision_function(X)).clip(min=0).sum()
    assert_allclose(model.certificate_.dual_objective, dual, rtol=1e-6)
    assert_allclose(model.certificate_.duality_gap, squared_norm / 2 + 10 * hinge + dual, atol=1e-7)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("options", KERNELS)
@pytest.mark.parametrize(("rows", "classes"), [(150, 2), (150, 4), (2200, 2)])
def test_attributes_match_scikit_learn(estimator, options, rows, classes):
    X, y = problem_for(estimator, rows, classes=classes)
    options = {**options, "tol": 1e-7} | ({"nu": 0.9437} if estimator is NuSVC else {})
    if estimator is OneClassSVM:
        X = X / 3 + 1  # Away from the origin, or the linear model would vanish.
    if classes > 2 and estimator in (SVC, NuSVC):
        options["decision_function_shape"] = "ovo"
        X[:, 1] += y
    elif estimator is NuSVC:
        X[:, 1] += y
    ours = estimator(**options).fit(X, y)
    theirs = getattr(sklearn.svm, estimator.__name__)(**options).fit(X, y)
    # LIBSVM keeps kernel values in float32.
    atol = 2e-4 * max(1, np.abs(theirs.intercept_).max())
    assert_allclose(output(ours, X), output(theirs, X), atol=atol, rtol=2e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=atol)
    if options["kernel"] == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=atol)
    if options["kernel"] == "rbf" and rows < 500:
        assert_array_equal(ours.support_, theirs.support_)
        assert_array_equal(ours.n_support_, theirs.n_support_)
        assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
        assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-3)


def random_fit(estimator, kernel, seed):
    """A model and data of a random size, density, scale and difficulty."""
    random = np.random.default_rng([seed, ESTIMATORS.index(estimator), len(kernel)])
    rows = [int(random.integers(8, 400)), 900, 2600][seed % 3]
    features = int(random.choice([1, 3, 20, 110]))
    X, y = problem_for(estimator, rows, features, int(random.integers(2, 4)), seed)
    if features > 10 and random.random() < 0.5:
        X *= random.random(X.shape) < 0.15
    if random.random() < 0.3:
        X = X.round(1 if features == 1 else 0)  # Rows repeat.
    X *= 10 ** random.uniform(-0.5, 0.5, features)
    options = {"kernel": kernel, "gamma": 10 ** random.uniform(-1.3, 0.3) / features}
    options |= {"coef0": random.choice([0, 1]), "degree": int(random.integers(2, 5))}
    options |= {"C": 10 ** random.uniform(-2, 2), "nu": random.uniform(0.3, 0.8)}
    model = estimator(**{k: v for k, v in options.items() if k in estimator().get_params()})
    weights = random.uniform(0.5, 2, rows) if random.random() < 0.5 else None
    return model, X, y, weights


@pytest.mark.filterwarnings("ignore:The kernel is indefinite")
@pytest.mark.parametrize(
    ("estimator", "kernel", "seed"),
    list(itertools.product(ESTIMATORS, ["linear", "poly", "rbf", "sigmoid"], range(6))),
)
def test_every_fit_meets_the_kkt_conditions(estimator, kernel, seed):
    model, X, y, weights = random_fit(estimator, kernel, seed)
    try:
        model.fit(X, y, sample_weight=weights)
    except ValueError as error:
        if estimator is not NuSVC or "nu" not in str(error):
            raise
        return
    gap = kkt_gap(model, X, y, weights)
    assert model.certificate_.converged
    assert gap <= model.tol
    assert gap - 1e-6 <= model.certificate_.kkt_gap.max()
    if estimator is not NuSVR:  # Its two variables a row cannot be told from their sum.
        assert model.certificate_.kkt_gap.max() <= gap + 1e-6


def test_a_rows_two_variables_do_not_chase_each_other():
    """With so large a C the tube closes, and most rows have both of theirs free."""
    model, X, y, weights = random_fit(NuSVR, "rbf", 35)
    model.set_params(C=100 * model.C, gamma=10 * model.gamma).fit(X, y, weights)
    assert kkt_gap(model, X, y, weights) <= model.tol
    assert model.n_iter_ < 1_000_000


@pytest.mark.parametrize("estimator", [SVC, SVR])
@pytest.mark.parametrize("rows", [300, 4000])
@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"gamma": 1e-7, "C": 1e4}])
def test_ill_conditioned_problems_are_solved(estimator, rows, options):
    X, y = problem_for(estimator, rows, features=6)
    X *= [1e-2, 1e-1, 1, 10, 100, 1000]
    model = estimator(**options).fit(X, y)
    assert kkt_gap(model, X, y) <= model.tol


@pytest.mark.parametrize("tol", [1e-1, 1e-6, 1e-10])
def test_tol_is_met_beyond_float32(tol):
    X, y = problem_for(SVC, 3000)
    assert kkt_gap(SVC(gamma=0.5, tol=tol).fit(X, y), X, y) <= tol


def test_a_fit_that_is_cut_short_reports_its_true_gap():
    X, y = problem_for(SVC, 6000)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = SVC(gamma=0.5, max_iter=2500).fit(X, y)
    assert model.certificate_.kkt_gap > model.tol
    assert_allclose(model.certificate_.kkt_gap, kkt_gap(model, X, y), atol=1e-9)


@pytest.mark.parametrize("options", KERNELS)
@pytest.mark.parametrize("rows", [200, 2500])
class TestSymmetries:
    @pytest.fixture
    def fitted(self, options, rows):
        X, y = problem_for(SVC, rows, seed=rows)
        X[:, 1] += y
        model = SVC(tol=1e-9, **options)
        return model, X, y, model.fit(X, y).decision_function(X)

    def test_row_order(self, fitted):
        model, X, y, expected = fitted
        order = np.random.default_rng(1).permutation(len(y))
        assert_allclose(model.fit(X[order], y[order]).decision_function(X), expected, atol=1e-6)

    def test_swapped_labels(self, fitted):
        model, X, y, expected = fitted
        assert_allclose(model.fit(X, 1 - y).decision_function(X), -expected, atol=1e-6)

    def test_no_shrinking(self, fitted):
        model, X, y, expected = fitted
        model.set_params(shrinking=False)
        assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-6)


@pytest.mark.parametrize("options", [KERNELS[0], KERNELS[2]])
@pytest.mark.parametrize("rows", [200, 2500])
def test_translation_changes_nothing(options, rows):
    X, y = problem_for(SVC, rows)
    X[:, 1] += y
    model, moved = SVC(tol=1e-9, **options), np.add(X, [1e5, -3, 0, 40])
    expected = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(moved, y).decision_function(moved), expected, atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_many_small_classes_get_the_models_of_their_pairs(kernel):
    """Such pairs are solved in batches, here in several, beside one class too large for that."""
    random = np.random.default_rng(0)
    y = random.permutation(np.append(random.integers(40, size=1200), np.full(300, 7)))
    X, weights = random.normal(size=(1500, 5)) + np.sin(np.outer(y, range(5))), 1 + y % 3 * 0.5
    weights[(y == 3) | (random.random(1500) < 0.1)] = 0
    options = {"kernel": kernel, "gamma": 0.2, "C": 3, "tol": 1e-8}
    model = mercer.SVC(**options, decision_function_shape="ovo").fit(X, y, weights)
    decisions, pairs = model.decision_function(X[:20]), np.column_stack(np.triu_indices(40, 1))
    for number in range(0, len(pairs), 13):
        if 3 not in pairs[number]:
            own = np.isin(y, pairs[number])
            alone = mercer.SVC(**options).fit(X[own], y[own], weights[own])
            assert np.allclose(decisions[:, number], -alone.decision_function(X[:20]), atol=1e-5)
            objectives = (
                model.certificate_.dual_objective[number],
                *alone.certificate_.dual_objective,
            )
            assert objectives[0] == pytest.approx(objectives[1])
