"""Kernel values from the tuned path against plain formulas, and the bound on float32's error."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from mercer.gram import gather, sweep
from mercer.gram.build import gram_of
from mercer.gram.cached import CachedGram
from mercer.gram.tiled import TiledGram
from mercer.kernels import Gaussian, Laplacian, Linear, Polynomial, Sigmoid

KERNELS = {
    "gaussian": lambda g: (Gaussian(g), lambda A, B: np.exp(-g * cdist(A, B, "sqeuclidean"))),
    "cubic": lambda g: (Polynomial(3, g, 1), lambda A, B: (g * A @ B.T + 1) ** 3),
    "sigmoid": lambda g: (Sigmoid(g, -0.5), lambda A, B: np.tanh(g * A @ B.T - 0.5)),
}
SHAPES = {"narrow": (5, 1), "wide": (150, 1), "blas": (150, 1), "sparse": (300, 0.05)}


@pytest.fixture(params=SHAPES)
def X(request, monkeypatch):
    monkeypatch.setattr(sweep, "BLAS_WIDTH", 64 if request.param == "blas" else 2048)
    features, density = SHAPES[request.param]
    random = np.random.default_rng(0)
    X = random.normal(size=(700, features)) * (random.random((700, features)) < density)
    return X / np.sqrt(features * density)


def some(count, seed):
    return np.random.default_rng(seed).permutation(700)[:count]


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize(("rows", "points"), [(1, 1), (65, 33), (530, 300)])
def test_blocks_and_products_in_float64(X, name, container, rows, points):
    kernel, formula = KERNELS[name](0.7)
    gram, rows, points = TiledGram(kernel, container(X)), some(rows, 1), some(points, 2)
    expected, weights = formula(X[rows], X[points]), np.cos(points)
    assert_allclose(gram.block(rows, points, np.float64), expected, rtol=1e-13, atol=1e-14)
    values, _ = gram.product(rows, points, weights, np.float64)
    assert_allclose(values, expected @ weights, atol=1e-12)
    assert_allclose(gram.diagonal, formula(X, X).diagonal(), rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("gamma", [0.01, 1, 30, 1000])
@pytest.mark.parametrize("cached", [False, True])
def test_the_float32_bound_holds(X, name, gamma, cached):
    X = np.vstack([X[:350], X[:350] * (1 + 1e-3 / gamma)])  # Close pairs cancel worst.
    kernel, formula = KERNELS[name](gamma)
    gram = TiledGram(kernel, X)
    gram = CachedGram(gram, lines=100) if cached else gram
    for points in some(1, 3), some(400, 4):
        weights = 1e40 * np.cos(points)
        values, bound = gram.product(np.arange(700), points, weights, gram.precision)
        floor = 1e-15 * np.abs(weights).sum()
        error = np.abs(values - formula(X, X[points]) @ weights)
        assert (error <= (1e4 * floor if bound is None else bound + floor)).all()


@pytest.mark.parametrize(
    "kernel",
    [
        Gaussian(3) * Polynomial(2),
        Gaussian(30) + 1e-3 * Linear(),
        1e9 * (Linear() + Linear()),
        (Gaussian(1) + Laplacian(1).on([0, 1]) * Linear()) ** 7,
    ],
    ids=repr,
)
@pytest.mark.parametrize("cached", [False, True])
def test_the_float32_bound_holds_for_composites(X, kernel, cached):
    gram = gram_of(kernel, X)
    gram = CachedGram(gram, lines=100) if cached else gram
    for points in some(1, 3), some(400, 4):
        weights, exact = 1e40 * np.cos(points), kernel(X, X[points])
        values, bound = gram.product(np.arange(700), points, weights, gram.precision)
        assert (np.abs(values - exact @ weights) <= bound).all()
        assert bound.max() < 0.05 * np.abs(weights).sum() * gram.diagonal.max()


@pytest.mark.parametrize(
    "kernel",
    [Gaussian(1) * Sigmoid(1), 1e40 * Gaussian(1), 1e-40 * Gaussian(1), Gaussian(1) ** 10**5],
    ids=repr,
)
def test_composites_that_float32_does_not_suit(X, kernel):
    gram, rows = gram_of(kernel, X), some(50, 1)
    assert gram.precision is np.float64
    assert gram.product(rows, rows, np.ones(50), np.float32)[1] is None


@pytest.mark.parametrize("name", KERNELS)
def test_the_float32_bound_holds_on_new_rows(X, name):
    (kernel, formula), weights, new = KERNELS[name](3), np.cos(np.arange(400)), X[350:] * 1.001
    expansion = TiledGram(kernel, X).expansion(some(400, 4), weights[None], np.array([0, 400]))
    sums, bound = expansion.sums(new, np.float32)
    assert (np.abs(sums[0, 0] - formula(new, X[some(400, 4)]) @ weights) <= bound[0]).all()


def test_a_square_is_the_block(X):
    gram, rows = TiledGram(Gaussian(1), X), some(600, 1)
    assert_allclose(gram.square(rows), gram.block(rows, rows, np.float64), rtol=1e-13)


def test_the_float32_bound_is_useful(X):
    gram, rows = TiledGram(Gaussian(1), X), np.arange(700)
    values, bound = gram.product(rows, rows, np.ones(700), np.float32)
    assert np.median(bound / values) < 1e-4


def test_distances_that_the_expanded_form_would_lose(X):
    X = np.vstack([X[:350], X[:350] * (1 + 1e-6)])
    rows = np.arange(700)
    block = TiledGram(Gaussian(1e12), X).block(rows, rows, np.float64)
    assert_allclose(block, np.exp(-1e12 * cdist(X, X, "sqeuclidean")), atol=1e-14)


@pytest.mark.parametrize(("kernel", "rank"), [(Polynomial(2), 10), (Gaussian(1), None)])
def test_a_factor_is_found_only_at_low_rank(kernel, rank):
    X, rows = np.random.default_rng(0).normal(size=(900, 3)), np.arange(900)
    gram = TiledGram(kernel, X)
    factor = gram.factor(rows, most_rank=50)
    if rank is None:
        assert factor is None
    else:
        assert factor.shape == (900, rank)
        assert_allclose(factor @ factor.T, gram.block(rows, rows, np.float64), atol=1e-9)


def test_copies_are_rows_with_the_same_values_and_tag(X):
    ids, tags = np.array([3, 5, 3, 3, 5, 9]), np.array([1.0, 1, -1, 1, 1, 1])
    gram = TiledGram(Gaussian(1), X[ids])
    assert_array_equal(gram.first_copies(np.arange(6), tags), [0, 1, 2, 0, 1, 5])


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_many_points_are_taken_in_strips(container):
    random = np.random.default_rng(0)
    X = random.normal(size=(9000, 40)) * (
        random.random((9000, 40)) < 0.3 + (container is np.asarray)
    )
    rows, points, weights = (
        np.arange(600),
        random.permutation(9000)[:8000],
        random.normal(size=8000),
    )
    sums, _ = TiledGram(Gaussian(0.02), container(X)).product(rows, points, weights, np.float64)
    assert np.allclose(sums, Gaussian(0.02)(X[rows], X[points]) @ weights, rtol=1e-10, atol=1e-10)


def test_ids_may_be_strided():
    X, ids = np.random.default_rng(0).normal(size=(300, 11)), np.arange(300)[::3]
    block = TiledGram(Gaussian(0.1), X).block(ids, ids, np.float64)
    assert_allclose(block, Gaussian(0.1)(X[ids]), atol=1e-13)


@pytest.mark.parametrize("count", [0, 7, 500])
def test_sums_over_a_stored_matrix(count):
    random = np.random.default_rng(count)
    matrix, weights = random.normal(size=(50, 600)), random.normal(size=(2, 13))
    lines, columns = random.integers(50, size=13), random.integers(600, size=count)
    expected = weights @ matrix[lines][:, columns]
    assert_allclose(gather.sums(matrix, lines, columns, weights), expected, atol=1e-13)
