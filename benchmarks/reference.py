"""The KKT gap of any fitted scikit-learn-style SVM, from its public attributes alone.

It shares no code with the solver. The tests use it too.
"""

from itertools import combinations

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def kernel_matrix(model, A, B, gamma):
    if callable(model.kernel):
        return model.kernel(A, B)
    if model.kernel == "rbf" and not sp.issparse(A) and A.shape[1] < 16:
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    options = {"gamma": gamma, "degree": model.degree, "coef0": model.coef0}
    return pairwise_kernels(A, B, model.kernel, filter_params=True, **options)


def _class_sums(model, X, weights):
    """Σ coefficient·K over each class's support vectors, as (class, line of dual_coef_, row)."""
    gamma = model.gamma
    if gamma == "scale" and not callable(model.kernel):
        mean = np.average(dense(X).mean(axis=1), weights=weights)
        gamma = 1 / np.average(((dense(X) - mean) ** 2).sum(axis=1), weights=weights)
    coefficients = dense(model.dual_coef_).astype(float)
    many = len(getattr(model, "classes_", ())) > 2
    edges = np.cumsum([0, *model.n_support_]) if many else [0, coefficients.shape[1]]
    sums = np.zeros((len(edges) - 1, len(coefficients), X.shape[0]))
    for k in range(len(sums)):
        for start in range(edges[k], edges[k + 1], 256):
            part = slice(start, min(start + 256, edges[k + 1]))
            if model.kernel == "precomputed":
                values = X[model.support_[part]]
            else:
                values = kernel_matrix(model, X[model.support_[part]], X, gamma)
            sums[k] += coefficients[:, part] @ values
    return sums


def _gap(residual, beta, bound, slack):
    """Of one group, whose variables lie between 0 and their signed bounds."""
    lower, upper, slack = np.minimum(bound, 0), np.maximum(bound, 0), slack * np.abs(bound)
    assert (beta >= lower - slack).all(), "a coefficient is below its bound"
    assert (beta <= upper + slack).all(), "a coefficient is above its bound"
    rises = beta < np.where(upper == 0, 0, upper - slack)
    falls = beta > np.where(lower == 0, 0, lower + slack)
    return residual[rises].max(initial=-np.inf) - residual[falls].min(initial=np.inf)


def kkt_gap(model, X, y=None, weights=None, slack=1e-11):
    """The largest over all binary problems. Within `slack` of a bound, relatively, is on it."""
    name, count = type(model).__name__, X.shape[0]
    weights = np.ones(count) if weights is None else np.asarray(weights, float)
    sums = _class_sums(model, X, weights)
    coefficients = np.zeros((sums.shape[1], count))
    coefficients[:, model.support_] = dense(model.dual_coef_)
    beta, f = coefficients[0], sums[0, 0]
    total = model.nu * weights.sum() if name == "OneClassSVM" else 0
    if len(sums) == 1:
        assert abs(beta.sum() - total) <= 100 * slack * np.abs(beta).sum(), "Σβ is off"

    if name == "OneClassSVM":
        return max(0, _gap(-f, beta, weights, slack))
    if name in ("SVR", "NuSVR"):
        up, down, bound = beta.clip(min=0), beta.clip(max=0), model.C * weights
        if name == "NuSVR":
            return max(0, _gap(y - f, up, bound, slack), _gap(y - f, down, -bound, slack))
        residual = np.r_[y - f - model.epsilon, y - f + model.epsilon]
        return max(0, _gap(residual, np.r_[up, down], np.r_[bound, -bound], slack))

    labels = np.searchsorted(model.classes_, y)
    weights = weights * model.class_weight_[labels]
    gaps = [0]
    for i, j in combinations(range(len(model.classes_)), 2):
        rows = np.flatnonzero((labels == i) | (labels == j))
        sign = np.where(labels[rows] == i, 1.0, -1.0)
        if len(sums) == 1:
            sign = -sign
        else:
            beta = np.where(sign > 0, coefficients[j - 1, rows], coefficients[i, rows])
            f = sums[i, j - 1, rows] + sums[j, i, rows]
        if name == "SVC":
            gaps.append(_gap(sign - f, beta, sign * model.C * weights[rows], slack))
        else:
            bound = sign * weights[rows] * np.abs(beta).sum() / (model.nu * weights[rows].sum())
            gaps += [_gap(-f[s], beta[s], bound[s], slack) for s in (sign > 0, sign < 0)]
    return max(gaps)
