"""The model file."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from tables import CLEAN, write
from toys import B_LABELS, B_TARGETS, ESTIMATORS, T_LABELS, B, T, output, problem_for

import mercer
from mercer import kernels as k

pytestmark = pytest.mark.filterwarnings(
    "ignore::mercer.GridEdgeWarning", "ignore::mercer.IndefiniteKernelWarning"
)
FIXTURES = Path(__file__).parent / "models"
WORDS = ["".join(np.random.default_rng(seed).choice(list("ac好t"), 9)) for seed in range(40)]


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(model):
        mercer.save(model, tmp_path / "model")
        return mercer.load(tmp_path / "model")

    return save_and_load


def assert_same(found, expected):
    assert type(found) is type(expected) or np.isscalar(expected)
    if sp.issparse(expected):
        assert (found != expected).nnz == 0
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected.keys() - {"_machine"}:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif hasattr(expected, "__dict__") and not isinstance(expected, np.ndarray):
        assert_same(vars(found), vars(expected))
    else:
        assert_array_equal(found, expected)


def assert_whole(loaded, model, X):
    assert_same(loaded, model)
    for rows in X, X[:1]:
        assert_array_equal(output(loaded, rows), output(model, rows))
        assert_array_equal(loaded.predict(rows), model.predict(rows))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix, sp.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator(estimator, kernel, container, reloaded):
    X, y = problem_for(estimator, 150, classes=3)
    X = container(X + 2 * (kernel != "poly"))
    model = estimator(kernel=kernel, **{"nu": 0.99} if estimator is mercer.NuSVC else {}).fit(X, y)
    assert_whole(reloaded(model), model, X)


@pytest.mark.parametrize(
    "kernel",
    [
        k.Laplacian(),
        k.ChiSquared(),
        k.Sigmoid(),
        k.Gaussian(sigma=2),
        (2 * k.Gaussian().on([0]) + k.Linear().on(slice(1, 2)) * k.Polynomial(2)) ** 2,
        k.Polynomial(3).normalized(),
        k.Spectrum(2),
        k.WeightedDegree(3).normalized() + k.Spectrum(1),
    ],
    ids=repr,
)
def test_every_kernel(kernel, reloaded):
    X = WORDS if kernel.takes == "strings" else B + 1
    assert reloaded(kernel) == kernel
    model = mercer.SVC(kernel=kernel).fit(X, B_LABELS)
    assert_whole(reloaded(model), model, X)


@pytest.mark.parametrize("kernel", ["linear", "rbf", k.Spectrum(2), k.WeightedDegree()])
def test_no_support_vectors(kernel, reloaded):
    X = B if isinstance(kernel, str) else WORDS
    model = reloaded(mercer.SVR(kernel=kernel, epsilon=9).fit(X, np.arange(40) % 2))
    assert_array_equal(model.predict(X), 0.5)


def test_all_else_that_an_estimator_holds(reloaded):
    frame, labels = (
        pd.DataFrame(T, columns=["a", "好"]),
        np.array(["x", "y", "z"], object)[T_LABELS],
    )
    options = {"class_weight": {"x": 2}, "random_state": 1, "C": np.inf, "probability": True}
    model = mercer.SVC(**options).fit(frame, labels, T_LABELS > 0)
    assert_whole(reloaded(model), model, frame)
    assert_array_equal(reloaded(model).predict_proba(frame), model.predict_proba(frame))
    model = mercer.SVC(kernel="precomputed", class_weight={0: 2}).fit(T @ T.T, T_LABELS)
    assert_whole(reloaded(model), model, T @ T.T)
    model = mercer.SVC(kernel="linear").fit(B + 1e8, B_LABELS)
    assert_whole(reloaded(model), model, B + 1e8)


def test_searches_and_pipelines(reloaded):
    cv = RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)
    for model, y in (
        (mercer.SVCCV(cv=cv, Cs=np.array([1, 10])), B_LABELS),
        (make_pipeline(MinMaxScaler(), StandardScaler(), mercer.SVRCV()), B_TARGETS),
    ):
        assert_whole(reloaded(model.fit(B, y)), model, B)


def test_a_table_model(reloaded, tmp_path):
    path = write(tmp_path / "a.csv", CLEAN)
    model = mercer.TableModel("kind").fit(path)
    assert_same(reloaded(model), model)
    assert_array_equal(reloaded(model).predict_proba(path), model.predict_proba(path))


def test_a_fit_goes_on_after_loading(reloaded):
    X, y = problem_for(mercer.SVC, 3000)
    whole = mercer.SVC(C=10).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        part = mercer.SVC(C=10, max_iter=int(0.9 * whole.n_iter_[0]), warm_start=True).fit(X, y)
    resumed = reloaded(part).set_params(max_iter=-1).fit(X, y)
    assert resumed.n_iter_[0] < whole.n_iter_[0] / 2
    assert_allclose(resumed.decision_function(X), whole.decision_function(X), atol=5e-3)


def test_code_is_refused_and_the_old_file_kept(tmp_path):
    path = write(tmp_path / "model", "old")
    with pytest.raises(ValueError, match="data only, and cannot hold '<lambda>'"):
        mercer.save(mercer.SVC(kernel=lambda X, Z: X @ Z.T).fit(B, B_LABELS), path)
    assert path.read_text() == "old"


def test_any_damage_is_noticed_or_harmless(tmp_path):
    path, model = tmp_path / "model", mercer.SVC().fit(B, B_LABELS)
    mercer.save(model, path)
    whole, noticed = path.read_bytes(), 0
    for place in range(0, len(whole), 7):
        with pytest.raises(ValueError, match=r"damaged|not a mercer model"):
            mercer.load(write(path, whole[:place]))
        write(path, whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :])
        try:
            assert_same(mercer.load(path), model)
        except ValueError:
            noticed += 1
    assert noticed > len(whole) / 14


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2, from a newer"),
        (lambda text: text.replace('"SVC"', '"os.system"'), "damaged"),
        (lambda text: text.replace("arrays/0.npy", "arrays/1.npy"), "do not fit together"),
    ],
)
def test_edited_documents(edit, message, tmp_path):
    mercer.save(mercer.SVC().fit(B, B_LABELS), tmp_path / "a")
    with zipfile.ZipFile(tmp_path / "a") as old, zipfile.ZipFile(tmp_path / "b", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, edit(content.decode()) if name == "model.json" else content)
    with pytest.raises(ValueError, match=message):
        mercer.load(tmp_path / "b")


@pytest.mark.parametrize(
    "case", json.loads((FIXTURES / "version-1.json").read_text()), ids=lambda case: case["file"]
)
def test_version_1_files_still_open(case):
    """Never write these files again: they stand for the models that users have stored."""
    model = mercer.load(FIXTURES / case["file"])
    X = sp.csr_array(case["rows"]) if case.get("sparse") else case["rows"]
    for method in case.keys() & {"predict", "decision_function", "predict_proba"}:
        found = getattr(model, method)(X)
        if found.dtype.kind == "f":  # Processors differ in their rounding.
            assert_allclose(found, case[method], rtol=1e-9)
        else:
            assert found.tolist() == case[method]
    assert mercer.inspect(model).converged
