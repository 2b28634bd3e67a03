"""Fits on a real cluster of processes on this machine."""

import gc
import os
import signal
import time

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import kkt_gap
from sklearn.exceptions import ConvergenceWarning
from toys import ESTIMATORS, output, problem_for

import mercer
from mercer import kernels as k
from mercer.cluster.gram import ClusterGram
from mercer.cluster.rows import ClusterRows

pytestmark = pytest.mark.filterwarnings("ignore::mercer.GridEdgeWarning")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Every test also shows that nothing stays behind."""
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client
        gc.collect()
        assert eventually(lambda: not leftovers(client)), leftovers(client)


def leftovers(client):
    held = client.run(lambda dask_worker: [*dask_worker.data, *dask_worker.state.actors])
    return [*client.cluster.scheduler.tasks, *(key for keys in held.values() for key in keys)]


def eventually(holds):
    return any(holds() or time.sleep(0.05) for _ in range(400))


def assert_as_local(model, X, y, lazy, weights=None):
    local = type(model)(**model.get_params(False)).fit(X, y, weights)
    model.fit(lazy, da.from_array(y, 1000), weights)
    assert model.certificate_.converged
    assert_allclose(output(model, X), output(local, X), atol=0.02)
    assert_allclose(model.certificate_.dual_objective, local.certificate_.dual_objective, rtol=1e-4)
    assert abs(model.support_vectors_ - X[model.support_]).max() == 0


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator_is_optimal(estimator, client):
    X, y = problem_for(estimator, 5000)
    model = estimator()
    assert_as_local(model, X, y, da.from_array(X, (700, 3)))
    assert kkt_gap(model, X, y, slack=1e-11) <= 1e-3


@pytest.mark.parametrize(
    ("kernel", "container", "offset"),
    [
        ("linear", np.asarray, 1e6),
        ("poly", sp.csr_array, 0),
        ("rbf", sp.csr_matrix, 0),
        ("laplacian", np.asarray, 1e6),
        (k.Gaussian().on([0, 2]) + 0.1 * k.Linear(), np.asarray, 0),
    ],
    ids=str,
)
def test_kernels_and_containers(kernel, container, offset, client):
    X, y = problem_for(mercer.SVC, 3000)
    X = container(X * (np.abs(X) > 0.8) + offset)
    weights = np.arange(3000) % 3
    assert_as_local(
        mercer.SVC(kernel=kernel), X, y, da.from_array(X, (500, 4), asarray=False), weights
    )


def test_a_subclass_of_linear_keeps_its_own_values(client):
    class Squared(k.Linear):
        def values(self, X, Z):
            return (X @ Z.T) ** 2

        def diagonal(self, X):
            return (X * X).sum(axis=1) ** 2

    X, y = problem_for(mercer.SVC, 300)
    assert_as_local(mercer.SVC(kernel=Squared()), X, y, da.from_array(X, (100, 4)))


def test_awkward_chunks_and_sorted_classes(client):
    X, y = problem_for(mercer.SVC, 4000, classes=3)
    X, y = X[y.argsort()], np.sort(y)
    lazy, kept = da.from_array(X, ((3, 0, 1330, 2667), 4)), X[:, 0] < 1
    unknown = lazy[lazy[:, 0] < 1]
    assert np.isnan(unknown.shape[0])
    model = mercer.SVC(probability=True, decision_function_shape="ovo")
    assert_as_local(model, X[kept], y[kept], unknown)
    assert_allclose(model.predict_proba(unknown).compute(), model.predict_proba(X[kept]))
    assert_as_local(mercer.SVC(), X[[0, -1]], y[[0, -1]], da.from_array(X[[0, -1]], 1))


def test_the_client_never_holds_most_rows(client, monkeypatch):
    fetch, sizes = ClusterRows.__getitem__, []
    monkeypatch.setattr(
        ClusterRows, "__getitem__", lambda X, r: sizes.append(len(r)) or fetch(X, r)
    )
    X = da.random.default_rng(0).normal(size=(60_000, 3), chunks=(10_000, 3))
    model = mercer.SVC(C=10).fit(X, X[:, 0] * X[:, 1] > 0)
    assert max(sizes) <= max(4096, 2 * len(model.support_)) < 12_000


def at_product(number, action, monkeypatch):
    product, calls = ClusterGram.product, iter(range(10**6))

    def interrupted(*arguments):
        if next(calls) == number:
            action()
        return product(*arguments)

    monkeypatch.setattr(ClusterGram, "product", interrupted)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_worker_costs_only_time(client, monkeypatch):
    X, y = problem_for(mercer.SVC, 8000)
    lazy = da.from_array(X, (1000, 4))
    expected = mercer.SVC().fit(lazy, y)
    before = set(client.run(os.getpid).values())
    at_product(3, lambda: os.kill(min(before), signal.SIGKILL), monkeypatch)
    assert_array_equal(mercer.SVC().fit(lazy, y).dual_coef_, expected.dual_coef_)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before


def test_errors_leave_only_the_users_own_data(client, monkeypatch):
    X, y = problem_for(mercer.SVC, 5000)
    lazy = da.from_array(X, (1000, 4)).persist()
    with pytest.raises(ValueError, match="Negative values") as kept_alive:
        mercer.SVC(kernel="chi2", gamma=1).fit(lazy, y)
    with pytest.raises(ValueError, match="NaN"):
        mercer.SVC().fit(da.where(lazy > 3, np.nan, lazy), y)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        mercer.SVC().fit(lazy, y[1:])
    with pytest.raises(ValueError, match="not strings, a plain function or a precomputed"):
        mercer.SVC(kernel="precomputed").fit(lazy, y)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    at_product(2, lambda: signal.raise_signal(signal.SIGINT), monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        mercer.SVC().fit(lazy, y)
    assert eventually(lambda: {key[0] for key in leftovers(client)} == {lazy.name})
    assert_array_equal(lazy.compute(), X)
    del kept_alive


def test_a_long_fit_goes_on_from_its_file(client, tmp_path):
    X, y = problem_for(mercer.SVC, 6000)
    lazy = da.from_array(X, (1000, 4))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        part = mercer.SVC(max_iter=1000, warm_start=True).fit(lazy, y)
    assert part.certificate_.kkt_gap[0] == pytest.approx(kkt_gap(part, X, y, slack=1e-11))
    mercer.save(part, tmp_path / "model")
    assert_as_local(mercer.load(tmp_path / "model").set_params(max_iter=-1), X, y, lazy)


def test_searches_go_through_joblib(client):
    X, y = problem_for(mercer.SVC, 300, classes=3)
    search, kernels = mercer.SVCCV(Cs=[1, 10], gammas=[0.1, 1], cv=3), ["linear", "rbf"]
    expected = (
        search.fit(X, y).cv_results_["mean_test_score"],
        mercer.compare(X, 1.5 * y, kernels, cv=2),
    )

    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    with joblib.parallel_config(backend="dask"):
        before = tasks_run()
        assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], expected[0])
        assert tasks_run() == before + 6
        found = mercer.compare(X, 1.5 * y, kernels, cv=2)
        assert tasks_run() == before + 10
    assert_allclose(found["rbf"].scores, expected[1]["rbf"].scores)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_without_a_client_and_lazily(estimator):
    X, y = problem_for(estimator, 300, classes=3)
    lazy = da.from_array(X, ((100, 0, 200), (2, 2)))
    model, local = estimator().fit(lazy, y), estimator().fit(X, y)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too soon")):
        answers = model.predict(lazy), output(model, lazy)
    model.fit(-X, y)
    for answer, expected in zip(answers, (local.predict(X), output(local, X)), strict=True):
        assert (answer.shape, answer.dtype) == (expected.shape, expected.dtype)
        assert_allclose(answer.compute(), expected)
