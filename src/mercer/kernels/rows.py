"""The kinds of row that a kernel can take, and the containers that they come in."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from mercer.runtime.arrays import Floats, Indices, Matrix

Kind = Literal["numbers", "strings", "objects"]


class SpreadRows(ABC):
    """Rows of numbers that are on other machines."""

    shape: tuple[int, int]

    @abstractmethod
    def total(self, function: Callable[[Matrix, Floats], Any], weights: Floats) -> Any:
        """The sum of `function(rows, their weights)` over the parts."""

    def mapped(self, change: Callable[[Matrix], Matrix], width: int) -> "SpreadRows":
        return _MappedRows(self, change, (self.shape[0], width))


@dataclass
class _MappedRows(SpreadRows):
    whole: SpreadRows
    change: Callable[[Matrix], Matrix]
    shape: tuple[int, int]

    def total(self, function: Callable[[Matrix, Floats], Any], weights: Floats) -> Any:
        change = self.change
        return self.whole.total(lambda X, weights: function(change(X), weights), weights)


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Indices) -> Any:
    """Some rows of an array, sparse matrix, data frame or list, in the same kind of container."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sp.issparse(X):
        return X.tocsr()[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def slice_rows(X: Any, span: slice) -> Any:
    if span.stop - span.start == count_rows(X):
        return X
    return X.iloc[span] if hasattr(X, "iloc") else X[span]


def dense(X: Matrix) -> Any:
    return X.toarray() if sp.issparse(X) else X


def column_names(X: Any) -> list[Any] | None:
    return list(X.columns) if hasattr(X, "columns") else None


def canonical(X: Matrix) -> Matrix:
    """With a sparse matrix's entries in order and none repeated. It is copied only if need be."""
    if sp.issparse(X):
        # SciPy records the format on the matrix that is asked, so ask a new one.
        X = type(X)((X.data, X.indices, X.indptr), X.shape)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def as_kind(X: Any, kind: Kind) -> Any:
    """Numbers become float64, dense or CSR, and strings a one-dimensional array of `str`."""
    if kind == "numbers":
        from sklearn.utils import check_array  # LIBSVM's tools start sooner without it.

        return canonical(check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X"))
    if kind == "strings":
        X = _as_strings(X)
    if not count_rows(X):
        raise ValueError("X has no rows.")
    return X.tocsr() if sp.issparse(X) else X


def _as_strings(X: Any) -> Any:
    strings = np.asarray(X, dtype=object)
    if strings.ndim == 2 and strings.shape[1] == 1:
        strings = strings[:, 0]
    if strings.ndim != 1:
        got = f"shape {strings.shape}" if strings.ndim else f"a single {type(X).__name__}"
        raise ValueError(f"A string kernel takes a list of strings, or one column; got {got}.")
    for row, string in enumerate(strings):
        if not isinstance(string, str):
            raise ValueError(f"A string kernel takes strings, but row {row} of X is {string!r}.")
    return strings
