"""scikit-learn's own checks and tests, and its tools, on our estimators."""

import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from toys import ESTIMATORS, output, problem_for

from mercer import SVC, SVCCV, SVR, SVRCV, NuSVC

# On these checks' data, nu=0.5 is more than the classes' weights allow, which must be an error.
INFEASIBLE = {
    "check_sample_weight_equivalence_on_dense_data": 0.3,
    "check_sample_weight_equivalence_on_sparse_data": 0.3,
    "check_class_weight_classifiers": None,
}


@pytest.mark.filterwarnings("default", "ignore::mercer.GridEdgeWarning")
@parametrize_with_checks(
    [estimator() for estimator in ESTIMATORS] + [SVCCV(Cs=2, gammas=2), SVRCV(Cs=2, gammas=2)]
)
def test_estimator_checks(estimator, check):
    name = check.func.__name__
    if isinstance(estimator, NuSVC) and name in INFEASIBLE:
        with pytest.raises(ValueError, match="nu is infeasible"):
            check(estimator)
        if INFEASIBLE[name]:
            check(NuSVC(nu=INFEASIBLE[name]))
    else:
        check(estimator)


def test_scikit_learns_svm_tests(tmp_path):
    pytest.importorskip("sklearn", "1.9", reason="older versions have other tests")
    """In a process of its own, where `swap_in_mercer` replaces the classes."""
    modules = "sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"
    (tmp_path / "pytest.ini").write_text(
        f"[pytest]\npythonpath = {Path(__file__).parent.as_posix()}"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "swap_in_mercer", "--pyargs", *modules]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_parameters_and_defaults_are_scikit_learns(estimator):
    theirs = getattr(sklearn.svm, estimator.__name__)().get_params()
    ours = estimator().get_params()
    assert {name for name in theirs if ours[name] != theirs[name]} <= {"cache_size", "probability"}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_grid_search_in_a_pipeline(n_jobs):
    X, y = problem_for(SVC, 200, classes=3)
    grid = {"svc__C": [0.1, 10], "svc__gamma": [0.1, 1]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), svc(tol=1e-8)), grid, n_jobs=n_jobs).fit(X, y)
        for svc in (SVC, sklearn.svm.SVC)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("estimator", "wrap", "method"),
    [
        (SVC, CalibratedClassifierCV, "predict_proba"),
        (SVC, lambda svm: BaggingClassifier(svm, random_state=0), "decision_function"),
        (SVR, lambda svm: BaggingRegressor(svm, random_state=0), "predict"),
    ],
)
def test_meta_estimators(estimator, wrap, method):
    X, y = problem_for(estimator, 150)
    ours, theirs = (
        getattr(wrap(svm(gamma=0.5, tol=1e-8)).fit(X, y), method)(X)
        for svm in (estimator, getattr(sklearn.svm, estimator.__name__))
    )
    assert_allclose(ours, theirs, atol=1e-4)


def test_metadata_routing():
    X, y = problem_for(SVC, 100)
    weights = np.arange(100) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(SVC().set_fit_request(sample_weight=True))
        routed = pipeline.fit(X, y, sample_weight=weights).decision_function(X)
    assert_array_equal(routed, SVC().fit(X, y, weights).decision_function(X))


@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames(library):
    X, y = problem_for(SVC, 100, features=2)
    frame = library.DataFrame({"width": X[:, 0], "height": X[:, 1]})
    labels = library.Series(["yes" if label else "no" for label in y])
    model = SVC().fit(frame, labels)
    assert_array_equal(model.feature_names_in_, ["width", "height"])
    assert_array_equal(model.predict(frame) == "yes", SVC().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["height", "width"]])


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_stored_model_is_small_and_predicts_the_same(estimator, kernel, tmp_path):
    X, y = problem_for(estimator, 3000, features=20)
    y = (X[:, 0] > 0) if estimator.__name__.endswith("SVC") else X[:, 0] / 20
    options = {"nu": 0.05} if "nu" in estimator().get_params() else {}
    model = estimator(kernel=kernel, gamma=0.01, **options).fit(X + 1, y)
    expected = model.predict(X), output(model, X)
    assert len(pickle.dumps(model)) < 2.5 * model.support_vectors_.nbytes + 5000
    joblib.dump(model, tmp_path / "model")
    for copy in pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r"):
        assert_array_equal((copy.predict(X), output(copy, X)), expected)


def test_a_subclass_has_its_own_parameters():
    class Narrowed(SVC):
        def __init__(self, width=2.0, *, C=1.0):
            super().__init__(C=C)
            self.width = width

    assert clone(Narrowed(3.0)).get_params() == {"C": 1.0, "width": 3.0}
