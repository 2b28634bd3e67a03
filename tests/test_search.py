"""SVCCV and SVRCV against GridSearchCV."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from toys import output, problem_for

from mercer import SVC, SVCCV, SVR, SVRCV, GridEdgeWarning, IndefiniteKernelWarning
from mercer.kernels import Gaussian, Laplacian, Linear, Polynomial, Spectrum
from mercer.solver import walk

pytestmark = pytest.mark.filterwarnings("ignore::mercer.GridEdgeWarning")

CS, GAMMAS, TOL = [10, 0.1, 1], [0.05, 1, 0.3], 1e-7


def assert_same_scores(ours, theirs, atol=1e-6):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for k in range(theirs.n_splits_):
        key = f"split{k}_test_score"
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=atol)


def both(X, y, plain=sklearn.svm.SVC, cv=3, scoring=None, fit=None, gammas=GAMMAS, **options):
    tuned = SVCCV if plain.__name__ == "SVC" else SVRCV
    ours = tuned(Cs=CS, gammas=gammas, cv=cv, scoring=scoring, tol=TOL, **options)
    grid = {"C": CS} | ({"gamma": gammas} if gammas else {})
    theirs = GridSearchCV(plain(tol=TOL, **options), grid, cv=cv, scoring=scoring)
    return ours.fit(X, y, **fit or {}), theirs.fit(X, y, **fit or {})


@pytest.mark.parametrize(("plain", "classes"), [("SVC", 2), ("SVC", 4), ("SVR", 0)])
@pytest.mark.parametrize("features", [4, 120])
@pytest.mark.parametrize("walked", [True, False])
def test_everything_matches_grid_search(plain, classes, features, walked, monkeypatch):
    monkeypatch.setattr(walk, "MOST_ROWS", walk.MOST_ROWS * walked)
    plain = getattr(sklearn.svm, plain)
    X, y = problem_for(plain, 240, features, classes)
    X[:, 1:-1] *= 2 / np.sqrt(features)
    ours, theirs = both(X, y, plain)
    assert_same_scores(ours, theirs, atol=1e-5)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key in "param_C", "param_gamma", "rank_test_score":
        assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-4)
    assert ours.certificate_.converged


@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced"},
        {"class_weight": {0: 3}, "break_ties": True},
        {"scoring": "balanced_accuracy"},
        {"scoring": "f1_macro"},
        {"scoring": lambda model, X, y: model.decision_function(X)[:, 0].mean()},
        {"scoring": lambda model, X, y: model.score(X[::2], y[::2]) - model.intercept_.max()},
        {"cv": ShuffleSplit(2, train_size=0.4, test_size=0.2, random_state=0)},
        {"cv": GroupKFold(3), "fit": {"groups": np.arange(200) // 7}},
        {"cv": KFold(4)},  # The rows are in order of class, so folds lack classes.
        {"kernel": "poly", "coef0": 1, "degree": 2},
        {"kernel": "linear", "gammas": None},
    ],
    ids=lambda options: ",".join(options),
)
def test_options_match_grid_search(options):
    X, y = problem_for(SVC, 200, classes=5)
    y = np.minimum(y, 3)
    assert_same_scores(*both(X[y.argsort()], np.sort(y), SVC, **options), atol=1e-4)


@pytest.mark.parametrize(
    ("plain", "scoring"),
    [(SVC, None), (SVC, "roc_auc"), (SVR, None), (SVR, "neg_mean_absolute_error")],
)
def test_weights_count_in_the_fits_and_the_scores(plain, scoring):
    (X, y), weights = problem_for(plain, 150), np.arange(150) % 4 / 2
    ours, _ = both(sp.csr_array(X), y, plain, KFold(3), scoring, {"sample_weight": weights})
    train, test = next(KFold(3).split(X))
    model = plain(C=CS[0], gamma=GAMMAS[0], tol=TOL).fit(X[train], y[train], weights[train])
    scorer = sklearn.metrics.get_scorer(scoring or ("accuracy" if plain is SVC else "r2"))
    expected = scorer(model, X[test], y[test], sample_weight=weights[test])
    assert ours.cv_results_["split0_test_score"][0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("walked", [True, False])
def test_many_classes_of_mixed_sizes(walked, monkeypatch):
    """Their pairs go in several batches. One class is in only some folds."""
    monkeypatch.setattr(walk, "MOST_ROWS", walk.MOST_ROWS * walked)
    random = np.random.default_rng(0)
    y = np.arange(9).repeat([150, 30, 450, 1, 200, 12, 250, 40, 20])
    X = random.normal(size=(len(y), 3)) + np.sin(np.outer(y, range(3)))
    assert_same_scores(*both(X, y, SVC, cv=KFold(2, shuffle=True, random_state=0), gammas=[0.5]))


def test_a_score_of_probabilities():
    X, y = problem_for(SVC, 90)
    assert_same_scores(*both(X, y, SVC, scoring="neg_log_loss", probability=True))


@pytest.mark.parametrize(
    "kernel", ["precomputed", rbf_kernel, Laplacian(0.2) * Polynomial(2), Spectrum(2)], ids=str
)
@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_kernels_with_only_c_to_search(kernel, scoring):
    X, y = problem_for(SVC, 150, classes=3)
    if kernel == Spectrum(2):
        random = np.random.default_rng(0)
        X = ["".join(random.choice(list("abcdefgh"[: 6 + label]), 30)) for label in y]
    X = rbf_kernel(X) if kernel == "precomputed" else X
    assert_same_scores(*both(X, y, SVC, scoring=scoring, gammas=None, kernel=kernel))


def test_score_follows_scoring():
    X, y = problem_for(SVC, 90)
    model = SVCCV(Cs=1, gammas=1, scoring=lambda model, X, y: -model.score(X, y)).fit(X, y)
    assert model.score(X, y) == -(model.predict(X) == y).mean()


def test_gammas_reach_a_kernel_object():
    X, y = problem_for(SVC, 100)
    model = SVCCV(kernel=Laplacian(), gammas=GAMMAS).fit(X, y)
    assert model.kernel_ == model.best_estimator_.kernel == Laplacian(model.gamma_)
    assert SVCCV(kernel=Gaussian(sigma=2)).fit(X, y).gammas_ is None


def test_ill_conditioned_points_are_handed_to_the_whole_solver():
    X, y = problem_for(SVC, 300)
    X *= [1000, 1, 30, 0.1]
    assert_same_scores(*both(X, y, SVC, kernel="linear", gammas=None))


def test_an_indefinite_kernel_warns_and_matches_plain_fits():
    X, y = problem_for(SVC, 120)
    with pytest.warns(IndefiniteKernelWarning):
        assert_same_scores(*both(X, y, SVC, kernel="sigmoid"))


@pytest.mark.parametrize("tuned", [SVCCV, SVRCV])
def test_the_default_grid_follows_the_datas_units(tuned):
    X, y = problem_for(SVC if tuned is SVCCV else SVR, 200)
    plain = tuned().fit(X, y)
    moved = tuned().fit(1e4 * X + [1e9, 0, 0, 5], y if tuned is SVCCV else 1e-5 * y)
    assert_allclose(moved.gammas_, 1e-8 * plain.gammas_)
    assert moved.best_score_ == pytest.approx(plain.best_score_, abs=0.01)
    assert plain.best_score_ > 0.6


def test_the_result_depends_on_neither_threads_nor_memory():
    X, y = problem_for(SVR, 400, features=150)
    runs = [
        SVRCV(Cs=2, gammas=3, **options).fit(X, y)
        for options in ({}, {"n_jobs": 1}, {"cache_size": 0.01})
    ]
    assert_array_equal(*(run.cv_results_["mean_test_score"] for run in runs[:2]))
    assert_same_scores(runs[0], runs[2], atol=1e-3)


@pytest.mark.filterwarnings("error::mercer.GridEdgeWarning")
def test_the_edge_of_the_grid():
    X, y = problem_for(SVR, 200)
    with pytest.warns(GridEdgeWarning, match="C=0.03 is the highest tried. A"):
        SVRCV(Cs=[0.03, 0.001, 0.01], gammas=[0.3]).fit(X, y)
    assert SVRCV(Cs=[3], gammas=[1e-4, 0.3, 100]).fit(X, y).gamma_ == 0.3


def test_fits_that_fall_short_are_counted():
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(Cs=[1], gammas=[1], max_iter=3).fit(*problem_for(SVC, 100))
    assert "5 of the search's 5 fits" in str(caught[-1].message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": [1, -1]}, "'Cs' parameter"),
        ({"gammas": []}, "'gammas' parameter"),
        ({"scoring": ["accuracy"]}, "'scoring' parameter"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"kernel": Linear(), "gammas": [1]}, "has no gamma"),
        ({"cv": KFold(2)}, r"only class \[1\]"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        SVCCV(**options).fit(np.arange(20)[:, None], np.arange(20) // 10)
