"""The array code against the tuned CPU path: on NumPy, on the strict standard, and on a GPU."""

import copy
import importlib.util
import os
import pickle
import subprocess
import sys

import array_api_strict
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import kkt_gap
from toys import B_DECISIONS, B_LABELS, ESTIMATORS, B, output, problem_for

from mercer import SVC, SVR, NuSVC, OneClassSVM
from mercer.gram import on_device
from mercer.gram.build import device_gram
from mercer.kernels import ChiSquared, Gaussian, Laplacian, Linear, Polynomial, Sigmoid
from mercer.runtime.devices import Device, choose_device
from mercer.solver import picker

HAS_CUPY = importlib.util.find_spec("cupy") is not None
ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not HAS_CUPY, reason="needs CuPy and a GPU")]
LITTLE = 2**26  # Bytes, so that the tests' blocks take several tiles.


def on_gpu(test):
    return ON_GPU[0](ON_GPU[1](test))


@pytest.fixture(params=["numpy", "strict", pytest.param("cuda", marks=ON_GPU)])
def device(request):
    libraries = {"numpy": np, "strict": array_api_strict}
    if request.param == "cuda":
        return choose_device("cuda", None)
    return Device(libraries[request.param], LITTLE)


@pytest.mark.parametrize(
    "kernel",
    [
        Linear(),
        Polynomial(3, 0.3),
        Gaussian(0.5),
        Gaussian(3000),
        Laplacian(0.3),
        ChiSquared(0.3),
        Sigmoid(0.2, -0.5),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("width", "density"), [(5, 1), (70, 0.1)])
def test_values_and_the_float32_bound(device, kernel, width, density):
    random = np.random.default_rng(0)
    X = random.random((700, width)) * (random.random((700, width)) < density)
    gram = device_gram(kernel, X, False, device).subset(np.arange(700)[::-1])
    rows, points = random.permutation(700)[:500], random.permutation(700)[:333]
    expected, weights = kernel(X[::-1][rows], X[::-1][points]), 1e40 * np.cos(points)
    assert_allclose(gram.block(rows, points, np.float64), expected, atol=1e-10)
    assert_allclose(
        gram.product(rows, points, weights, np.float64)[0], expected @ weights, atol=1e31
    )
    values, bound = gram.product(rows, points, weights, gram.precision)
    assert (np.abs(values - expected @ weights) <= (0 if bound is None else bound) + 1e31).all()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("rows", "resident"), [(100, False), (2500, False), (2500, True)])
def test_every_estimator_matches_the_cpu(device, estimator, rows, resident, monkeypatch):
    monkeypatch.setattr(on_device, "FEWEST_RESIDENT", 0 if resident else 10**9)
    monkeypatch.setattr(picker, "_MANY_FREE", 20)  # So that neighbourhoods are picked too.
    (X, y), weights = problem_for(estimator, rows), 1 + np.arange(rows) % 3
    model = estimator(gamma=0.5, tol=1e-5, device=device).fit(X, y, weights)
    expected = estimator(gamma=0.5, tol=1e-5).fit(X, y, weights)
    assert model.certificate_.converged
    assert kkt_gap(model, X, y, weights) <= 1e-5
    assert_allclose(output(model, X), output(expected, X), atol=1e-3)
    there, labels = output(model, X), model.predict(X)
    assert_allclose(output(model.set_params(device="cpu"), X), there, atol=1e-10)
    assert_allclose(model.predict(X), labels, atol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear"},
        {"kernel": "poly", "coef0": 1},
        {"kernel": Laplacian()},
        {"probability": True},
    ],
    ids=str,
)
def test_many_classes_on_sparse_rows(device, options, monkeypatch):
    monkeypatch.setattr(on_device, "FEWEST_RESIDENT", 0)
    X, y = problem_for(SVC, 1800, classes=3)
    X = sp.csr_array(X * (np.abs(X) > 1.1))
    model, expected = (SVC(**options, tol=1e-6, device=d).fit(X, y) for d in (device, None))
    assert model.certificate_.converged
    assert_allclose(
        model.certificate_.dual_objective, expected.certificate_.dual_objective, rtol=1e-6
    )
    assert_array_equal(model.predict(X), copy.copy(model).set_params(device=None).predict(X))
    assert model.score(X, y) == pytest.approx(expected.score(X, y), abs=0.03)


def test_hard_cases(device):
    assert_allclose(
        output(SVC(gamma=1, device=device).fit(B + 1e8, B_LABELS), B + 1e8)[:4],
        B_DECISIONS,
        atol=5e-3,
    )
    assert SVC(gamma=1e300, device=device).fit(B, B_LABELS).score(B, B_LABELS) == 1
    assert SVR(device=device).fit(B[:4], [0.01, 0.01, 0.02, 0.09]).predict(B[:1]) == pytest.approx(
        0.05
    )
    assert (OneClassSVM(gamma=1, nu=1e-5, device=device).fit_predict(B) == 1).all()


def test_what_cannot_run_there_is_refused(device):
    for kernel in "precomputed", Linear() + Gaussian(), np.inner:
        with pytest.raises(ValueError, match="does not run on a GPU"):
            SVC(kernel=kernel, device=device).fit(np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="too many for the device"):
        SVC(device=device).fit(sp.eye(100_000, format="csr"), np.arange(100_000) % 2)


@pytest.mark.skipif(HAS_CUPY, reason="needs a machine without CuPy")
def test_a_missing_device_is_an_error():
    with pytest.raises(RuntimeError, match="needs CuPy"):
        SVC(device="cuda").fit(B, B_LABELS)
    with pytest.raises(RuntimeError, match="needs CuPy"):
        SVC().fit(B, B_LABELS).set_params(device="cuda").predict(B)


def run_with(environment, code):
    setup = "from toys import *; from mercer import *; from reference import kkt_gap\n"
    environment = os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", setup + code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@on_gpu
def test_a_hidden_gpu_is_an_error():
    result = run_with({"CUDA_VISIBLE_DEVICES": ""}, "SVC(device='cuda').fit(B, B_LABELS)")
    assert "no GPU answers" in result.stderr


@on_gpu
@pytest.mark.parametrize(("tf32", "trusted"), [("0", True), ("1", False)])
def test_tf32_is_noticed_and_does_not_spoil_the_certificate(tf32, trusted):
    code = """
X, y = problem_for(SVC, 6000, features=64)
model = SVC(C=10, device="cuda").fit(X, y)
device = mercer.runtime.devices.choose_device("cuda", X)
print(device.multiplies_in_float32(), kkt_gap(model, X, y) < 1e-3)
"""
    assert run_with({"CUPY_TF32": tf32}, code).stdout.split() == [str(trusted), "True"]


@on_gpu
@pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR, OneClassSVM])
def test_cupy_arrays_go_in_and_come_out(estimator):
    import cupy

    X, y = problem_for(estimator, 3000, classes=3)
    there = cupy.asarray(X, np.float32), cupy.asarray(y)
    model = estimator().fit(*there, cupy.ones(3000))
    plain = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict(there[0]).get(), plain.predict(there[0].get()), atol=1e-9)
    assert_allclose(output(model, there[0]).get(), output(plain, there[0].get()), atol=1e-9)
    assert b"cupy" not in pickle.dumps(model)
    if hasattr(model, "score"):
        assert model.score(*there) > 0.5
