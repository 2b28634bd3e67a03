"""Kernel objects against their definitions, and in the estimators."""

import dataclasses
import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import kkt_gap
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from toys import ESTIMATORS, output, problem_for

from mercer import SVC, IndefiniteKernelWarning, check_kernel, kernels
from mercer.gram.build import gram_of
from mercer.kernels import (
    ChiSquared,
    Gaussian,
    Kernel,
    Laplacian,
    Linear,
    Polynomial,
    Sigmoid,
    Spectrum,
    WeightedDegree,
)


def gaussian(x, z):
    return np.exp(-0.3 * ((x - z) ** 2).sum())


def laplacian(x, z):
    return np.exp(-0.2 * np.abs(x - z).sum())


def chi_squared(x, z):
    return np.exp(-0.4 * sum((a - b) ** 2 / (a + b) for a, b in zip(x, z, strict=True) if a + b))


def cosine(function):
    return lambda x, z: function(x, z) / (np.sqrt(function(x, x) * function(z, z)) or 1)


def spectrum(k):
    def counts(s):
        return Counter(s[i : i + k] for i in range(len(s) - k + 1))

    return lambda s, t: sum(count * counts(t)[word] for word, count in counts(s).items())


def weighted_degree(D):
    return lambda s, t: sum(
        2 * (D - d + 1) / (D * (D + 1)) * (s[i : i + d] == t[i : i + d])
        for d in range(1, D + 1)
        for i in range(min(len(s), len(t)) - d + 1)
    )


ON_NUMBERS = {
    Linear(): np.dot,
    Polynomial(2): lambda x, z: (x @ z + 1) ** 2,
    Gaussian(0.3): gaussian,
    Gaussian(sigma=2): lambda x, z: np.exp(-((x - z) ** 2).sum() / 8),
    Laplacian(0.2): laplacian,
    ChiSquared(0.4): chi_squared,
    Gaussian(0.3) + 0.5 * Linear(): lambda x, z: gaussian(x, z) + x @ z / 2,
    Laplacian(0.2) * Linear(): lambda x, z: laplacian(x, z) * (x @ z),
    (Gaussian(0.3) + ChiSquared(0.4)) ** 2: lambda x, z: (gaussian(x, z) + chi_squared(x, z)) ** 2,
    Gaussian(0.3) ** 11: lambda x, z: gaussian(x, z) ** 11,
    Linear().normalized(): cosine(np.dot),
    Linear().on([2, 0]): lambda x, z: x[0] * z[0] + x[2] * z[2],
    Gaussian(0.3).on(slice(2)) * Polynomial(1).on(-1).normalized(): lambda x, z: (
        gaussian(x[:2], z[:2]) * cosine(lambda a, b: a * b + 1)(x[-1], z[-1])
    ),
}
ON_STRINGS = {
    Spectrum(1): spectrum(1),
    Spectrum(3): spectrum(3),
    Spectrum(30): spectrum(30),
    WeightedDegree(1): weighted_degree(1),
    WeightedDegree(5): weighted_degree(5),
    Spectrum(2).normalized() + WeightedDegree(3).normalized(): lambda s, t: (
        cosine(spectrum(2))(s, t) + cosine(weighted_degree(3))(s, t)
    ),
}


def histograms(count, seed=0, width=6, density=0.6):
    random = np.random.default_rng(seed)
    return random.random((count, width)) * (random.random((count, width)) < density)


def words(count, seed=0, letters="AC\0é😀", longest=40):
    random = np.random.default_rng(seed)
    odds = np.r_[12, np.ones(len(letters) - 1)]
    draws = (
        random.choice(len(letters), n, p=odds / odds.sum())
        for n in random.integers(0, longest, count)
    )
    return ["".join(letters[k] for k in draw) for draw in draws]


def check_every_route(kernel, function, X, new, container=lambda X: X):
    expected = np.array([[function(x, z) for z in X] for x in new])
    own = np.array([[function(x, z) for z in X] for x in X])
    assert_allclose(kernel(container(new), container(X)), expected, atol=1e-12)
    assert_allclose(kernel(container(X)), own, atol=1e-12)
    X, new = (kernels.rows.as_kind(container(rows), kernel.takes) for rows in (X, new))
    rows, weights = np.arange(len(own)), np.cos(np.arange(len(own)))
    gram = gram_of(kernel.resolved(X, np.ones(len(own)), None), X)
    assert_allclose(gram.diagonal, own.diagonal(), atol=1e-12)
    assert_allclose(gram.block(rows, rows[3:], np.float64), own[:, 3:], atol=1e-12)
    assert_allclose(gram.product(rows, rows, weights, np.float64)[0], own @ weights, atol=1e-11)
    expansion = gram.expansion(rows, weights[None], np.array([0, len(own)]))
    for part in slice(None), slice(1):
        sums, _ = expansion.sums(new[part], np.float64)
        assert_allclose(sums[0, 0], expected[part] @ weights, atol=1e-11)


@pytest.mark.parametrize("kernel", ON_NUMBERS, ids=repr)
@pytest.mark.parametrize(("width", "density"), [(6, 0.6), (70, 0.05)])
@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
def test_values_on_numbers(kernel, width, density, container):
    X, new = histograms(37, 0, width, density), histograms(9, 1, width, density)
    check_every_route(kernel, ON_NUMBERS[kernel], X, new, container)


@pytest.mark.parametrize("kernel", ON_STRINGS, ids=repr)
def test_values_on_strings(kernel):
    X = [*words(20), "A" * 35]
    new = ["A" * 50, "", "xyz", *words(8, 1, "AxC\0", 60)]  # Longer, and with unseen letters.
    check_every_route(kernel, ON_STRINGS[kernel], X, new)


@pytest.mark.parametrize("kernel", [Laplacian, ChiSquared])
@pytest.mark.parametrize("gamma", [0.01, 1, 100])
@pytest.mark.parametrize(("width", "density"), [(6, 0.6), (300, 0.9), (300, 0.05)])
def test_the_float32_bound_holds(kernel, gamma, width, density):
    X = histograms(150, 0, width, density)
    X, rows, weights = np.vstack([X, X * (1 + 1e-3 / gamma)]), np.arange(300), np.cos(range(300))
    values, bound = gram_of(kernel(gamma), X).product(rows, rows, weights, np.float32)
    assert (np.abs(values - kernel(gamma)(X) @ weights) <= bound + 1e-14).all()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", [*list(ON_NUMBERS)[4:], *list(ON_STRINGS)[1::3]], ids=repr)
@pytest.mark.parametrize("rows", [90, 2100])
def test_every_estimator_is_optimal_with_every_kernel(estimator, kernel, rows):
    X, y = problem_for(estimator, rows)
    X = np.abs(X) if kernel.takes == "numbers" else np.array(words(rows, longest=12), object)
    model = estimator(kernel=kernel, **{"nu": 0.99} if "nu" in vars(estimator()) else {})
    if estimator.__name__ == "NuSVC" and kernel.takes == "strings":
        y = np.array([word.count("A") for word in X]).argsort().argsort() % rows < rows // 2
    model.fit(X, y)
    assert model.certificate_.converged
    assert kkt_gap(model, X, y) <= 1e-3
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X[:20]), output(model, X[:20]))


@pytest.mark.parametrize(
    "kernel", [*ON_NUMBERS, *ON_STRINGS, Sigmoid(), Linear() * (2 * Linear())], ids=repr
)
def test_a_kernel_is_a_value(kernel):
    assert eval(repr(kernel), vars(kernels)) == kernel == pickle.loads(pickle.dumps(kernel))
    assert clone(SVC(kernel=kernel)).kernel == kernel
    with pytest.raises(dataclasses.FrozenInstanceError):
        kernel.gamma = 1


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ({"kernel": "rbf"}, Gaussian()),
        ({"sigma": 0.5}, Gaussian(2)),
        ({"kernel": "poly", "gamma": 1, "coef0": 1}, Polynomial()),
        ({"kernel": "laplacian"}, Laplacian()),
        ({"kernel": "chi2", "gamma": "auto"}, ChiSquared(1 / 6)),
        ({"kernel": "linear"}, Linear()),
    ],
)
def test_names_resolve_to_the_same_objects(options, kernel):
    X, y = histograms(50), np.arange(50) % 2
    assert SVC(**options).fit(X, y).kernel_ == SVC(kernel=kernel).fit(X, y).kernel_


@pytest.mark.parametrize("kernel", [Gaussian(), Laplacian()])
def test_scale_counts_weights_and_ignores_the_container(kernel):
    X, counts = histograms(30) * [1, -1, 1, 1, -1, 1], np.arange(30) % 4
    expected = kernel.resolved(X.repeat(counts, axis=0), np.ones(counts.sum()), None).gamma
    for rows in X, sp.csr_array(X):
        assert kernel.resolved(rows, 1.0 * counts, None).gamma == pytest.approx(expected)


def test_scale_needs_no_memory_for_empty_columns():
    X = sp.csr_array(([3.0, 4.0], [0, 10**12 - 1], [0, 1, 2]), (2, 10**12))
    assert Gaussian().resolved(X, np.ones(2), None).gamma == pytest.approx(2 / 25)


def test_nested_parameters_replace_the_kernel():
    kernel = Gaussian(sigma=3) + 2 * Linear()
    model = SVC(kernel=kernel).set_params(kernel__k1__gamma=0.5, kernel__k2__factor=4, C=2)
    assert (model.kernel, model.C) == (Gaussian(0.5) + 4 * Linear(), 2)
    assert model.get_params()["kernel__k1__gamma"] == 0.5
    assert kernel.k1.sigma == 3
    assert SVC().set_params(kernel=Laplacian(), kernel__gamma=2).kernel == Laplacian(2)
    assert SVC(kernel=RBF()).set_params(kernel__length_scale=2).kernel == RBF(2)


def test_a_grid_search_reaches_the_kernel_through_a_pipeline():
    (X, y), gammas = problem_for(SVC, 120), [1e-3, 0.5, 100]
    nested = GridSearchCV(make_pipeline(SVC(kernel=Gaussian())), {"svc__kernel__gamma": gammas})
    plain = GridSearchCV(SVC(), {"gamma": gammas})
    assert_array_equal(*(s.fit(X, y).cv_results_["mean_test_score"] for s in (nested, plain)))


def test_columns_by_name():
    X, y = problem_for(SVC, 60)
    frame = pd.DataFrame(X, columns=list("abcd"))
    named = SVC(kernel=Gaussian().on(["d", "a"])).fit(frame, y)
    assert_allclose(output(named, frame), output(SVC().fit(X[:, [3, 0]], y), X[:, [3, 0]]))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Gaussian(-1), "'gamma' parameter"),
        (lambda: Gaussian(1, sigma=1), "not both"),
        (lambda: Polynomial(1.5), "'degree' parameter"),
        (lambda: Spectrum(0), "'k' parameter"),
        (lambda: -2 * Linear(), "'factor' parameter"),
        (lambda: Linear() ** 0.5, "'exponent' parameter"),
        (lambda: Linear() + Spectrum(), "cannot be combined"),
        (lambda: Linear().on([]), "one or more column"),
        (lambda: Linear().on(slice(1, None)), "slice with an end"),
        (lambda: Linear().on(9)(histograms(2)), "column 9, but X has 6"),
        (lambda: Linear().on("age")(histograms(2)), "no column names"),
        (lambda: SVC().set_params(kernel__gamma=1), "needs a kernel object"),
        (lambda: SVC(kernel=Linear()).set_params(kernel__gamma=1), "Invalid parameter 'gamma'"),
        (lambda: SVC(kernel=Gaussian(), gamma=1).fit([[0], [1]], [0, 1]), "kernel__gamma"),
        (lambda: SVC(kernel=Gaussian).fit([[0], [1]], [0, 1]), "'kernel' parameter"),
        (lambda: SVC(kernel="chi2").fit([[-1], [1]], [0, 1]), "Negative values"),
        (lambda: SVC(kernel="chi2").fit([[0], [1]], [0, 1]).predict([[-1]]), "Negative values"),
        (lambda: SVC(kernel=Spectrum()).fit(["abc", None], [0, 1]), "row 1 of X is None"),
        (lambda: SVC(kernel=Spectrum()).fit(["a", "b"], [0, 1]).predict("ab"), "a single str"),
        (lambda: SVC(kernel=Linear() ** 99).fit([[1e9], [1]], [0, 1]), "overflow"),
        (lambda: Polynomial(9).feature_map(np.ones((1, 99))), "the limit is"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.parametrize("kernel", [Polynomial(2), Polynomial(4, 0.5, 3), Polynomial(3, 2, 0)])
def test_the_feature_map_gives_the_kernel(kernel):
    X = histograms(7) - 0.3
    assert_allclose(kernel.feature_map(X) @ kernel.feature_map(X).T, kernel(X), atol=1e-12)


def test_the_textbook_feature_map():
    root = np.sqrt(2)
    assert_allclose(Polynomial(2).feature_map([[2, 3]]), [[1, 2 * root, 3 * root, 4, 6 * root, 9]])


def test_check_kernel():
    X = histograms(1500)
    assert check_kernel("rbf", X).rows == 1000
    assert check_kernel(Linear() * Laplacian(), X, max_rows=100)
    assert check_kernel(WeightedDegree(), words(30))
    report = check_kernel("precomputed", [[1, 2], [2, 1]])
    assert (bool(report), report.symmetric) == (False, True)
    assert report.lowest_eigenvalue == pytest.approx(-1)
    assert "indefinite" in str(check_kernel(Sigmoid(2, -1), X[:50]))
    assert not check_kernel(lambda A, B: A @ B.T + A[:, :1], X[:50]).symmetric


def test_a_composite_with_an_indefinite_part_warns():
    X, y = problem_for(SVC, 700)
    with pytest.warns(IndefiniteKernelWarning):
        model = SVC(kernel=Sigmoid(2, -1) + 1e-3 * Linear()).fit(X, y)
    assert np.isnan(model.certificate_.duality_gap).all()


def test_a_kernel_of_the_users_own():
    @dataclasses.dataclass(frozen=True)
    class Shifted(Kernel):
        shift: float = 1.0

        def values(self, X, Z):
            return X @ Z.T + self.shift

    X, y = problem_for(SVC, 300)
    own = SVC(kernel=Shifted() ** 2 + (lambda A, B: A @ B.T)).set_params(
        kernel__k1__kernel__shift=2
    )
    built_in = SVC(kernel=Polynomial(2, coef0=2) + Linear())
    assert_allclose(output(own.fit(X, y), X), output(built_in.fit(X, y), X), atol=1e-8)


def test_a_composite_needs_no_whole_matrix():
    X, y = problem_for(SVC, 12_000)
    model = SVC(kernel=Gaussian().on([0, 1]) * Laplacian().on([2, 3])).fit(X[:3000], y[:3000])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(y) ** 2


def test_splice_junctions(data_folder):
    stored = np.load(data_folder / "splice_strings.npz")
    model = SVC(kernel=WeightedDegree(3))
    assert cross_val_score(model, stored["X"].tolist(), stored["y"]).mean() > 0.94
