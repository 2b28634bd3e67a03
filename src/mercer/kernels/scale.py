"""The γ that "scale" stands for. Each row counts as often as its weight says."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.kernels.rows import SpreadRows
from mercer.runtime.arrays import Floats, Matrix
from mercer.runtime.threads import spans

_STRIP = 2**16  # Numbers.


def _total(function: Callable[[Matrix, Floats], Any], X: Matrix, weights: Floats) -> Any:
    return X.total(function, weights) if isinstance(X, SpreadRows) else function(X, weights)


@np.errstate(over="ignore", invalid="ignore")
def by_variance(X: Matrix, weights: Floats, pooled: bool = True) -> float:
    """1 / (features × the variance of all entries) as in scikit-learn, or 1 / Σ columns' variances.

    The mean is taken out first: the one-pass formula cancels to nothing on offset data.
    """
    weights = weights / weights.sum()
    mean = _total(_pooled_mean if pooled else _means, X, weights)
    spread = _total(partial(_squares, mean), X, weights)
    # The mean of equal entries can be off by a rounding, which is no variance.
    tiny = spread <= 1e-24 * X.shape[1] * np.square(mean).max()
    return _inverse(0 if tiny and not _total(_varies, X, weights) else spread)


def _means(X: Matrix, weights: Floats) -> Any:
    return weights @ X


def _pooled_mean(X: Matrix, weights: Floats) -> Any:
    if sp.issparse(X):  # No array of columns, of which there may be billions.
        return weights.repeat(np.diff(X.indptr)) @ X.data / X.shape[1]
    return (weights @ X).sum() / X.shape[1]


def _varies(X: Matrix, weights: Floats) -> Any:
    return X.min() != X.max()


@np.errstate(over="ignore", invalid="ignore")
def _squares(mean: Any, X: Matrix, weights: Floats) -> Any:
    count, width = X.shape
    if not sp.issparse(X):
        strips = ((weights[span], X[span] - mean) for span in spans(count, 1 + _STRIP // width))
        return sum(own @ np.einsum("ij,ij->i", centred, centred) for own, centred in strips)
    stored = np.diff(X.indptr)
    each = weights.repeat(stored)
    if np.ndim(mean) == 0:
        return each @ (X.data - mean) ** 2 + (weights @ (width - stored.astype(float))) * mean**2
    lacking = np.bincount(X.indices, minlength=width) < count
    zeros = lacking * (weights.sum() - np.bincount(X.indices, each, width))
    return each @ (X.data - mean[X.indices]) ** 2 + zeros @ mean**2


@np.errstate(over="ignore", invalid="ignore")
def by_deviation(X: Matrix, weights: Floats) -> float:
    """1 / the rows' mean L1 distance from their mean."""
    weights = weights / weights.sum()
    mean = _total(_means, X, weights)
    spread = _total(partial(_deviations, mean), X, weights)
    return _inverse(0 if spread <= 1e-14 * np.abs(mean).sum() else spread)


def _deviations(mean: Floats, X: Matrix, weights: Floats) -> Any:
    if sp.issparse(X):
        # Deviations above the mean balance those below, so zeros count by what they lack.
        each, means = weights.repeat(np.diff(X.indptr)), mean[X.indices]
        return 2 * each @ (np.where(means < 0, -1, 1) * (X.data - means)).clip(min=0)
    strips = spans(X.shape[0], 1 + _STRIP // X.shape[1])
    return sum(weights[span] @ np.abs(X[span] - mean).sum(axis=1) for span in strips)


def _inverse(spread: float) -> float:
    if not np.isfinite(spread):
        raise ValueError("The variance of X overflows float64. Scale the features.")
    return 1.0 if spread < 1e-300 else 1 / float(spread)
