"""The γ that "scale" stands for. Each row counts as often as its weight says."""

import numpy as np
import scipy.sparse as sp

from mercer.runtime.arrays import Floats, Matrix
from mercer.runtime.threads import spans

_STRIP = 2**16  # Numbers.


@np.errstate(over="ignore", invalid="ignore")
def by_variance(X: Matrix, weights: Floats, pooled: bool = True) -> float:
    """1 / (features × the variance of all entries) as in scikit-learn, or 1 / Σ columns' variances.

    The mean is taken out first: the one-pass formula cancels to nothing on offset data.
    """
    count, width = X.shape
    weights = weights / weights.sum()
    if sp.issparse(X) and pooled:  # No array of columns, of which there may be billions.
        stored = np.diff(X.indptr)
        each = weights.repeat(stored)
        mean = each @ X.data / width
        spread = each @ (X.data - mean) ** 2 + (weights @ (width - stored.astype(float))) * mean**2
    elif sp.issparse(X):
        each, mean = weights.repeat(np.diff(X.indptr)), weights @ X
        spread = each @ (X.data - mean[X.indices]) ** 2
        lacking = np.bincount(X.indices, minlength=width) < count
        spread += (lacking * (1 - np.bincount(X.indices, each, width))) @ mean**2
    else:
        spread, mean = 0.0, (weights @ X).mean() if pooled else weights @ X
        for span in spans(count, 1 + _STRIP // width):
            centred = X[span] - mean
            spread += weights[span] @ np.einsum("ij,ij->i", centred, centred)
    # The mean of equal entries can be off by a rounding, which is no variance.
    tiny = spread <= 1e-24 * width * np.mean(mean**2)
    return _inverse(0 if tiny and X.min() == X.max() else spread)


@np.errstate(over="ignore", invalid="ignore")
def by_deviation(X: Matrix, weights: Floats) -> float:
    """1 / the rows' mean L1 distance from their mean."""
    count, width = X.shape
    weights = weights / weights.sum()
    mean = weights @ X
    if sp.issparse(X):
        # Deviations above the mean balance those below, so zeros count by what they lack.
        each, means = weights.repeat(np.diff(X.indptr)), mean[X.indices]
        spread = 2 * each @ (np.where(means < 0, -1, 1) * (X.data - means)).clip(min=0)
    else:
        strips = spans(count, 1 + _STRIP // width)
        spread = sum(weights[span] @ np.abs(X[span] - mean).sum(axis=1) for span in strips)
    return _inverse(0 if spread <= 1e-14 * np.abs(mean).sum() else spread)


def _inverse(spread: float) -> float:
    if not np.isfinite(spread):
        raise ValueError("The variance of X overflows float64. Scale the features.")
    return 1.0 if spread < 1e-300 else 1 / float(spread)
