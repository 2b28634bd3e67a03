"""Small inputs on which established libraries give a wrong model, hang or crash."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from toys import (
    A_LABELS,
    B_DECISIONS,
    B_LABELS,
    B_TARGETS,
    ESTIMATORS,
    L_LABELS,
    T_LABELS,
    A,
    B,
    L,
    T,
    column,
    output,
    problem_for,
)

from mercer import SVC, SVR, IndefiniteKernelWarning, NuSVC, NuSVR, OneClassSVM


def assert_decisions(model, X, y, expected, atol=1e-5, **fit):
    values = model.fit(X, y, **fit).decision_function(X)
    assert_allclose(values[: len(expected)], expected, atol=atol, rtol=0)


class TestUnitsAndConditioning:
    def test_the_reference_model(self):
        model = SVC(gamma=1)
        assert_decisions(model, B, B_LABELS, B_DECISIONS)
        assert_allclose(model.intercept_, -0.142516, atol=1e-6)
        assert_allclose(model.certificate_.dual_objective, -14.938577, atol=1e-6)

    def test_unscaled_breast_cancer(self):
        X, y = load_breast_cancer(return_X_y=True)
        X, _, y, _ = train_test_split(X, y, test_size=0.3, random_state=0)
        certificate = SVC(kernel="linear").fit(X, y).certificate_
        assert_allclose(certificate.dual_objective, -35.577473, atol=1e-6)
        assert certificate.duality_gap < 1e-6

    @pytest.mark.parametrize("offset", [0, 1e4, 1e8, -1e15])
    @pytest.mark.parametrize("container", [np.array, sp.csr_array])
    def test_linear_with_an_offset(self, offset, container):
        assert_decisions(SVC(kernel="linear"), container(L + offset), L_LABELS, [-2, -1, 1, 2])

    @pytest.mark.parametrize("C", [1, 1e5, 1e10])
    def test_large_C_on_overlapping_classes(self, C):
        model = SVC(kernel="linear", C=C)
        assert_decisions(model, A, A_LABELS, [-1, -1 / 3, 1 / 3, 1])
        assert model.n_iter_ < 10_000  # SMO alone takes 1.3 C steps.

    def test_hard_margin(self):
        assert_decisions(SVC(kernel="linear", C=np.inf), L, L_LABELS, [-2, -1, 1, 2])

    @pytest.mark.parametrize(
        ("kernel", "X", "y"),
        [
            ("linear", A, A_LABELS),
            ("linear", *problem_for(SVC, 3000)),
            ("rbf", column(0, 0, 1, 2), [0, 1, 0, 1]),
        ],
    )
    def test_hard_margin_on_overlapping_classes(self, kernel, X, y):
        with pytest.raises(ValueError, match="not separable"):
            SVC(kernel=kernel, C=np.inf).fit(X, y)

    def test_linear_on_large_values(self):
        expected = [0.294667, -0.199279, -0.811053, -0.635859]
        assert_decisions(SVC(kernel="linear"), B * 1e5, B_LABELS, expected, atol=1e-4)

    def test_polynomial_with_a_large_constant_column(self):
        model = SVC(kernel="poly", degree=2, gamma=1, coef0=0)
        assert_decisions(model, [[1, 7e4], [2, 7e4]], [0, 1], [-1, 1])

    @pytest.mark.parametrize(("X", "atol"), [(B + 1e8, 1e-5), (np.float32(B + 1e4), 5e-3)])
    def test_gaussian_with_an_offset(self, X, atol):
        assert_decisions(SVC(gamma=1), X, B_LABELS, B_DECISIONS, atol)

    @pytest.mark.parametrize("padding", [0, 100])
    @pytest.mark.parametrize("distance", [1e4, 1e8])
    def test_gaussian_on_clusters_far_apart(self, distance, padding):
        X = np.pad(np.vstack([B, B + distance]), [(0, 0), (0, padding)])
        assert_decisions(SVC(gamma=1), X, np.tile(B_LABELS, 2), B_DECISIONS)

    def test_scaled_gamma_on_sparse_rows_with_an_offset(self):
        expected = [-0.681508, -1.166093, 0.782000, -1.502137]
        assert_decisions(SVC(), sp.csr_matrix(B + 1e8), B_LABELS, expected)

    @pytest.mark.parametrize("scale", [1e-100, 1e-20, 1e20, 1e100])
    @pytest.mark.parametrize("rows", [40, 2500])
    def test_default_gaussian_ignores_the_unit(self, scale, rows):
        X, y = problem_for(SVC, rows)
        assert_decisions(SVC(), X * scale, y, SVC().fit(X, y).decision_function(X), atol=5e-3)

    def test_huge_gamma(self):
        model = SVC(gamma=1e300).fit(B, B_LABELS)
        assert model.score(B, B_LABELS) == 1
        assert_allclose(model.intercept_, -2 / 21)

    def test_high_degree(self):
        X = column(-200, -100, 100, 200)
        model = SVC(kernel="poly", degree=11, gamma=1, coef0=0)
        assert_decisions(model, X, L_LABELS, [-2048, -1, 1, 2048])
        with pytest.raises(ValueError, match=r"overflow.*on the scale"):
            model.fit(X, L_LABELS).predict(X * 1e30)
        with pytest.raises(ValueError, match=r"overflow.*Scale"):
            model.set_params(degree=201).fit(X, L_LABELS)

    @pytest.mark.parametrize(
        ("model", "X", "y"),
        [
            (SVC(tol=1e-20), B, B_LABELS),
            (SVC(tol=1e-20), *problem_for(SVC, 2500)),
            (SVC(kernel="poly", degree=6, gamma=1000), B + 2, B_LABELS),
            (NuSVR(kernel="linear"), B * 1e4, B_TARGETS),
        ],
    )
    def test_ends_certified_or_warned(self, model, X, y):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y)
        expected = [] if model.certificate_.converged else [ConvergenceWarning]
        assert [warning.category for warning in caught] == expected
        assert model.certificate_.kkt_gap <= model.tol or expected
        assert np.isfinite(output(model, X)).all()

    @pytest.mark.parametrize("scale", [1e-4, 1e-12, 1e6])
    def test_regression_ignores_the_targets_unit(self, scale):
        model = SVR(gamma=1, C=scale, epsilon=scale / 10).fit(B, B_TARGETS * scale)
        assert_allclose(model.score(B, B_TARGETS * scale), 0.991046, atol=1e-6)

    def test_a_large_regression_with_tiny_targets(self):
        X, y = problem_for(SVR, 2500)
        small = SVR(C=1e-6, epsilon=1e-7).fit(X, y * 1e-6).predict(X)
        assert_allclose(small * 1e6, SVR().fit(X, y).predict(X), atol=5e-3)


class TestDegenerateSolutions:
    def test_no_free_support_vector(self):
        model = SVC(kernel="linear", C=0.01).fit(column(0, 1, 3, 7), L_LABELS)
        assert_allclose(model.intercept_, -0.315)

    @pytest.mark.parametrize("kernel", ["rbf", "linear", lambda a, b: a @ b.T])
    @pytest.mark.parametrize("container", [np.array, sp.csr_array])
    def test_no_support_vector(self, kernel, container):
        X = container(np.eye(4, 100))
        model = SVR(kernel=kernel).fit(X, [0.01, 0.01, 0.02, 0.09])
        assert_allclose(model.predict(X), 0.05)

    @pytest.mark.parametrize(
        ("nu", "expected"),
        [(1e-5, [-2, -1, 1, 2]), (0.5, [-4 / 3, -2 / 3, 2 / 3, 4 / 3]), (1, [-1, -0.5, 0.5, 1])],
    )
    def test_nu_at_its_extremes(self, nu, expected):
        assert_decisions(NuSVC(kernel="linear", nu=nu), L, L_LABELS, expected)

    def test_nu_too_large(self):
        with pytest.raises(ValueError, match=r"at most 0\.5\. Lower nu"):
            NuSVC(nu=0.6).fit(L, [0, 1, 1, 1])

    @pytest.mark.parametrize(("X", "y"), [(A, A_LABELS), problem_for(SVC, 3000)])
    def test_nu_too_small(self, X, y):
        with pytest.raises(ValueError, match="Raise nu"):
            NuSVC(kernel="linear", nu=0.5).fit(X, y)

    @pytest.mark.parametrize("nu", [1e-3, 1e-5])
    def test_one_class_with_a_tiny_nu(self, nu):
        model = OneClassSVM(gamma=1, nu=nu).fit(B)
        assert_allclose(model.offset_ / (nu * len(B)), 0.262106, atol=1e-6)
        assert_array_equal(model.predict(np.vstack([B, [2, 0]])), [1] * len(B) + [-1])

    @pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
    def test_the_boundary_is_inside_on_many_rows(self, kernel):
        X = problem_for(OneClassSVM, 3000)[0] + 5
        assert (OneClassSVM(kernel=kernel, nu=1e-5).fit(X).predict(X) == 1).all()

    def test_probability_with_too_few_rows_for_folds(self):
        model = SVC(probability=True).fit(column(-1, 1), [0, 1])
        assert (np.diff(model.predict_proba(column(-1, 0, 1))[:, 1]) > 0).all()

    def test_negative_curvature(self):
        model = SVC(kernel="sigmoid", gamma=1, coef0=0)
        with pytest.warns(IndefiniteKernelWarning):
            assert_decisions(model, column(1, 2), [0, 1], [0.083566, -0.083566])
        assert np.isnan(model.certificate_.duality_gap).all()

    def test_a_class_for_each_row(self):
        with pytest.raises(ValueError, match=r"limit is 1,000.*regression"):
            SVC().fit(np.zeros((47_000, 1)), np.arange(47_000))

    @pytest.mark.parametrize("estimator", ESTIMATORS)
    @pytest.mark.parametrize("rows", [100, 3000])
    def test_cut_short(self, estimator, rows):
        X, y = problem_for(estimator, rows)
        with pytest.warns(ConvergenceWarning, match=r"KKT gap is \d.*max_iter=5"):
            model = estimator(max_iter=5).fit(X, y)
        assert not model.certificate_.converged
        assert model.n_iter_ == 5
        assert np.isfinite(output(model, X)).all()

    @pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
    def test_rows_that_are_all_alike(self, kernel):
        model = SVC(kernel=kernel).fit(np.full((9, 3), 0.1), [0] * 3 + [1] * 6)
        assert_allclose(model.decision_function([[0.1] * 3]), 1)


class TestWeights:
    @pytest.mark.parametrize("kernel", ["linear", "precomputed", lambda a, b: a @ b.T])
    def test_zero_weight_keeps_row_numbers(self, kernel):
        X = column(0, 5, 6, 8, 9)
        X = X @ X.T if kernel == "precomputed" else X
        model, weights = SVC(kernel=kernel, C=10), [0, 1, 1, 1, 1]
        assert_decisions(model, X, [0, 0, 0, 1, 1], [-7, -2, -1, 1, 2], sample_weight=weights)
        assert_array_equal(model.support_, [2, 3])

    @pytest.mark.parametrize("estimator", [SVC, NuSVC])
    @pytest.mark.parametrize("probability", [False, True])
    @pytest.mark.parametrize("absent", [0, 1, 2])
    def test_a_class_without_weight(self, estimator, probability, absent):
        kept = absent != T_LABELS
        model = estimator(probability=probability).fit(T, T_LABELS, sample_weight=kept)
        assert_array_equal(model.classes_, [0, 1, 2])
        assert absent not in model.predict(T)
        assert_array_equal(model.predict(T[kept]), T_LABELS[kept])
        assert_array_equal(model.decision_function(T).argmin(axis=1), absent)
        if probability:
            assert_array_equal(model.predict_proba(T)[:, absent], 0)

    @pytest.mark.parametrize("estimator", ESTIMATORS)
    @pytest.mark.parametrize(("rows", "atol"), [(60, 1e-9), (1500, 1e-6)])
    def test_integer_weights_repeat_rows(self, estimator, rows, atol):
        X, y = problem_for(estimator, rows, classes=3)
        weights = np.random.default_rng(1).integers(0, 4, rows)
        options = {"class_weight": "balanced"} if estimator in (SVC, NuSVC) else {}
        model = estimator(tol=1e-9, **options)
        weighted = output(model.fit(X, y, sample_weight=weights), X)
        repeated = output(model.fit(X.repeat(weights, axis=0), y.repeat(weights)), X)
        assert_allclose(weighted, repeated, atol=atol)

    def test_class_weight_in_nu_classification(self):
        copies = 2 - B_LABELS
        repeated = NuSVC(gamma=1).fit(B.repeat(copies, axis=0), B_LABELS.repeat(copies))
        model = NuSVC(gamma=1, class_weight={0: 2})
        assert_decisions(model, B, B_LABELS, repeated.decision_function(B), atol=1e-9)

    @pytest.mark.parametrize(("bad", "name"), [(np.nan, "NaN"), (-1, "negative")])
    def test_bad_weights(self, bad, name):
        with pytest.raises(ValueError, match=f"sample_weight contains {name}"):
            SVC().fit(L, L_LABELS, sample_weight=[1, bad, 1, 1])
        with pytest.raises(ValueError, match=f"class_weight contains {name}"):
            SVC(class_weight={0: bad}).fit(L, L_LABELS)


def odd_sparse_forms(X):
    plain = sp.csr_array(X)
    wide = plain.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    flipped = sp.csr_array(X[:, ::-1])
    unsorted = sp.csr_array(
        (flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr), X.shape
    )
    halves = (plain.data.repeat(2) / 2, plain.indices.repeat(2), plain.indptr * 2)
    frozen = plain.copy()
    for array in frozen.data, frozen.indices, frozen.indptr:
        array.flags.writeable = False
    return wide, unsorted, sp.csr_array(halves, X.shape), frozen


class TestArraysAndState:
    @pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
    @pytest.mark.parametrize("density", [0, 0.1, 0.9])
    def test_odd_sparse_forms(self, kernel, density):
        random = np.random.default_rng(0)
        X = random.random((40, 30)) * (random.random((40, 30)) < density)
        expected = SVC(kernel=kernel).fit(X, B_LABELS).decision_function(X)
        for form in odd_sparse_forms(X):
            before = [array.copy() for array in (form.data, form.indices, form.indptr)]
            assert_decisions(SVC(kernel=kernel), form, B_LABELS, expected, atol=1e-9)
            for array, copy in zip((form.data, form.indices, form.indptr), before, strict=True):
                assert_array_equal(array, copy)

    @pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
    def test_billions_of_columns(self, kernel):
        narrow = sp.random_array((60, 50), density=0.1, format="csr", rng=0)
        columns = narrow.indices.astype(np.int64) * 40_000_000
        wide = sp.csr_array((narrow.data, columns, narrow.indptr), (60, 2_000_000_000))
        y = np.arange(6) % 2
        expected = SVC(kernel=kernel, gamma=1).fit(narrow[:6], y).decision_function(narrow)
        assert_allclose(
            SVC(kernel=kernel, gamma=1).fit(wide[:6], y).decision_function(wide), expected
        )

    @pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", lambda a, b: a @ b.T])
    @pytest.mark.parametrize("container", [np.array, sp.csr_array])
    def test_later_changes_leave_predictions_alone(self, kernel, container):
        X = container(B.copy())
        model = SVC(kernel=kernel).fit(X, B_LABELS)
        before = model.decision_function(B)
        X *= 0
        model.set_params(kernel="sigmoid", gamma=7, degree=5)
        assert_array_equal(model.decision_function(B), before)


@pytest.mark.parametrize("rows", [200, 1500, 5000])
def test_rounding_in_the_bounds_leaves_the_intercept_in_the_middle(rows):
    X, y = problem_for(SVC, rows, classes=3)
    model = SVC(class_weight="balanced", C=7e-4, gamma=1).fit(X, y > 0)
    f = model.decision_function(X)
    assert f[y > 0].max() + f[y == 0].min() == pytest.approx(0, abs=1e-9)
