"""The solver's shortcuts: each has to reach the optimum, and to save the work that it is for."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import kkt_gap
from toys import output, problem_for

from mercer import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from mercer.estimators.formulations import CClassification, EpsilonRegression, stretched
from mercer.gram.tiled import TiledGram
from mercer.kernels import Gaussian
from mercer.solver import picker, start
from mercer.solver.control import Control
from mercer.solver.decomposition import Relay
from mercer.solver.newton import newton
from mercer.solver.shard import Shard


@pytest.mark.parametrize("model", [SVR(gamma=2, C=30), NuSVR(gamma=2, C=30), SVC(gamma=3, C=100)])
def test_neighbourhoods_save_steps_where_many_variables_are_free(model, monkeypatch):
    X, y = problem_for(type(model), 9000 if isinstance(model, SVC) else 4000)
    steps = np.sum(model.fit(X, y).n_iter_)
    assert kkt_gap(model, X, y) <= model.tol
    monkeypatch.setattr(picker, "_MANY_FREE", math.inf)
    assert steps < 0.9 * np.sum(model.fit(X, y).n_iter_)


@pytest.mark.parametrize("regression", [False, True])
def test_relayed_residuals_stay_within_their_bounds(regression):
    X, y = problem_for(SVR if regression else SVC, 4000)
    y = y if regression else 2.0 * y - 1
    gram, K, weights = TiledGram(Gaussian(0.5), X), Gaussian(0.5)(X), np.ones(len(y))
    control, relay, fit = Control(), Relay(), None
    for C in 0.01, 0.3, 2, 50, 1:
        model = EpsilonRegression(C, 0.1) if regression else CClassification(C)
        problem, guess = model.problem(gram, y, weights), fit and stretched(fit[0], fit.C, C)
        if fit:
            beta = problem.feasible(np.tile(guess, 1 + regression))
            shard = Shard(problem, gram, beta, np.float32, relay.shard)
            if C == 0.3:  # Nearly all of its variables are at their bound, and only stretched.
                assert shard.work < 0.01 * gram.product_work(len(y), np.count_nonzero(beta))
            shard.restore()
            exact = problem.target - np.tile(K @ problem.by_row(beta), 1 + regression)
            assert (np.abs(shard.residuals(shard.active) - exact) <= shard._active.error).all()
        fit = model.train(gram, y, weights, control, guess, relay)
        cold = model.train(gram, y, weights, control)
        # Not their own figures, which sum float32 residuals whose errors each stretch multiplies.
        warm, plain = (
            b @ (K @ b / 2 - y) + 0.1 * regression * np.abs(b).sum() for b in (fit[0], cold[0])
        )
        assert warm == pytest.approx(plain, rel=1e-6)
        assert_allclose(K @ fit[0] + fit.intercept, K @ cold[0] + cold.intercept, atol=0.02)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(C=1e6), NuSVC(nu=0.3), SVR(), NuSVR(), OneClassSVM(nu=0.2)],
    ids=repr,
)
def test_a_nearly_diagonal_kernel_starts_near_its_optimum(model, weighted, monkeypatch):
    X, y = problem_for(type(model), 2500, features=20)
    weights = np.linspace(0.2, 3, len(X)) if weighted else None
    steps = np.sum(model.set_params(gamma=1).fit(X, y, sample_weight=weights).n_iter_)
    assert kkt_gap(model, X, y, weights) <= model.tol
    monkeypatch.setattr(start, "_MOST_COUPLING", 0)
    assert steps < 0.5 * np.sum(model.fit(X, y, sample_weight=weights).n_iter_)


@pytest.mark.parametrize("model", [SVC(C=np.inf), NuSVC(nu=1), NuSVR(nu=1), OneClassSVM(nu=1)])
def test_a_diagonal_start_at_the_ends_of_the_parameters(model, monkeypatch):
    X, y = problem_for(type(model), 2500, features=20)
    values = output(model.set_params(gamma=1).fit(X, y), X)
    monkeypatch.setattr(start, "_MOST_COUPLING", 0)
    assert_allclose(values, output(model.fit(X, y), X), atol=2 * model.tol)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("estimator", [SVC, NuSVR])
def test_lines_on_demand_give_the_model_of_whole_blocks(estimator, container):
    X, y = problem_for(estimator, 3000, features=12)
    lazy, whole = (estimator(n_jobs=n).fit(container(X), y) for n in (1, 5))
    assert_array_equal(lazy.support_, whole.support_)
    assert_array_equal(output(lazy, container(X)), output(whole, container(X)))


@pytest.mark.parametrize("groups", [1, 2])
def test_newtons_step_solves_the_equations(groups):
    X, second = problem_for(SVC, 30)[0], np.arange(30) >= 30 // groups
    K, residual, far = Gaussian(1)(X), np.cos(X[:, 0]), np.full(30, 1e9)
    change = newton(K.copy(), np.zeros(30), -far, far, second, residual, math.inf)
    for own in [~second, second][:groups]:
        assert_allclose([change[own].sum(), np.ptp((residual - K @ change)[own])], 0, atol=1e-10)


def test_newtons_step_with_a_row_at_the_origin():
    """K is singular, and the step runs along its null space to a bound."""
    x, bounds = np.array([-2.0, 0, -1]), np.array([1e5, 1e5, -1e5])
    box = np.minimum(bounds, 0), np.maximum(bounds, 0)
    beta = newton(np.outer(x, x), np.array([1.0, 1, -2]), *box, x > 0, np.sign(bounds), math.inf)
    assert_allclose(beta, [5e4, 5e4, -1e5])


def many_classes(size, classes=6, features=5):
    random = np.random.default_rng(size)
    y = np.arange(classes).repeat(size + random.integers(size // 3, size=classes))
    X = random.normal(size=(len(y), features)) + 1.5 * np.sin(np.outer(y, range(features)))
    return X, y, random.uniform(0.5, 2, len(y))


@pytest.mark.parametrize("model", [SVC(C=3), NuSVC(nu=0.4), SVC(C=np.inf, gamma=1)], ids=repr)
@pytest.mark.parametrize(("size", "features"), [(9, 5), (150, 5), (150, 120)])
def test_batched_pairs_are_the_pairs_alone(model, size, features):
    """From a stored matrix, from panels, and from several stored matrices."""
    X, y, weights = many_classes(size, features=features)
    gamma = 1 if np.inf == getattr(model, "C", 0) else 1 / features
    model.set_params(gamma=gamma, tol=1e-8, decision_function_shape="ovo").fit(X, y, weights)
    decisions, certificate = model.decision_function(X[::20]), model.certificate_
    at_bound, alone_at_bound = model.at_bound_.sum(), 0
    for number, pair in enumerate(np.column_stack(np.triu_indices(6, 1))):
        own = np.isin(y, pair)
        model.fit(X[own], y[own], weights[own])
        assert_allclose(decisions[:, number], -model.decision_function(X[::20]), atol=1e-5)
        assert_allclose(certificate.dual_objective[number], model.certificate_.dual_objective)
        alone_at_bound += model.at_bound_.sum()
    assert at_bound == alone_at_bound


@pytest.mark.parametrize(("estimator", "change"), [(SVC, {"C": 0.2}), (NuSVC, {"nu": 0.7})])
@pytest.mark.parametrize("size", [9, 150])
def test_batched_pairs_start_warm(estimator, change, size):
    X, y, weights = many_classes(size)
    model = estimator(warm_start=True).fit(X, y, weights)
    steps = model.n_iter_.sum()
    assert model.fit(X, y, weights).n_iter_.sum() < steps / 10
    model.set_params(**change).fit(X, y[::-1], weights)
    assert kkt_gap(model, X, y[::-1], weights) <= model.tol


@pytest.mark.parametrize("size", [30, 300])
def test_batched_probabilities_do_not_depend_on_the_threads(size):
    X, y, _ = many_classes(size)
    one, many = (NuSVC(nu=0.4, probability=True, n_jobs=n).fit(X, y) for n in (1, 5))
    assert_array_equal(one.predict_proba(X), many.predict_proba(X))
    assert (one.predict(X) == y).mean() > 0.7


def test_newton_declines_a_null_space_that_would_take_long():
    X, far = problem_for(SVC, 200)[0], np.ones(200)
    given = np.zeros(200), -far, far, far < 0, np.cos(X[:, 0])
    assert newton(X @ X.T, *given, most_work=100 * 200**2) is None
    assert np.count_nonzero(np.abs(newton(X @ X.T, *given, math.inf)) < 1) <= 5
