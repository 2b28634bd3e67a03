"""From a schema's matrix to the rows that an SVM sees: filled in, standardised and one-hot."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from mercer.runtime.arrays import Floats, Matrix

_MOST_DENSE_CATEGORIES = 128


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The last columns hold codes of categories, with `sizes` of them in each.

    A number becomes (x − `centres_`) / `scales_`, and a missing one is first given `medians_`.
    Sparse columns that are mostly zero stay so, and are divided by their largest size.
    """

    def __init__(self, sizes: Sequence[int] = (), scaled: bool = True, centred: bool = True):
        self.sizes, self.scaled, self.centred = sizes, scaled, centred

    def fit(self, X: Matrix, y: Any = None) -> Self:
        count = X.shape[1] - len(self.sizes)
        self.medians_, self.centres_, self.scales_ = (
            np.zeros(count),
            np.zeros(count),
            np.ones(count),
        )
        if sp.issparse(X):
            full = np.flatnonzero(2 * X.count_nonzero(axis=0) > X.shape[0])
            numbers, largest = X[:, full].toarray(), abs(X).max(axis=0).toarray().ravel()
        else:
            full, gaps = np.arange(count), np.isnan(X[:, :count])
            for k in np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)):
                self.medians_[k] = np.median(X[~gaps[:, k], k])
            whole = ~gaps.any(axis=0)
            self.medians_[whole] = np.median(X[:, :count][:, whole], axis=0)
            numbers = np.where(gaps, self.medians_, X[:, :count])
            largest = np.abs(numbers).max(axis=0)
        if self.scaled:
            self.scales_ = np.where(largest > 0, largest, 1)
            unit = numbers / self.scales_[full]  # Its squares cannot overflow.
            self.centres_[full] = self.centred * unit.mean(axis=0) * self.scales_[full]
            self.scales_[full] *= np.where(np.ptp(unit, axis=0) > 0, unit.std(axis=0), 1)
        return self

    def transform(self, X: Matrix) -> Matrix:
        if sp.issparse(X):
            X = X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.centres_[None])
            X.data /= self.scales_[X.indices]
            return X
        count = len(self.scales_)
        numbers = np.where(np.isnan(X[:, :count]), self.medians_, X[:, :count])
        numbers = (numbers - self.centres_) / self.scales_
        if not len(self.sizes):
            return np.ascontiguousarray(numbers)
        return self._beside_one_hot(numbers, X[:, count:].astype(int))

    def _beside_one_hot(self, numbers: Floats, codes: Any) -> Matrix:
        """A category that was not seen in training has no column, and leaves all at 0."""
        known, edges = codes >= 0, np.cumsum([0, *self.sizes])
        columns, starts = (codes + edges[:-1])[known], np.append(0, known.sum(axis=1).cumsum())
        one_hot = sp.csr_array((np.ones(len(columns)), columns, starts), (len(codes), edges[-1]))
        if edges[-1] <= min(_MOST_DENSE_CATEGORIES, 2 * (numbers.shape[1] + len(self.sizes))):
            return np.hstack([numbers, one_hot.toarray()])
        return sp.hstack([sp.csr_array(numbers), one_hot], "csr")
