"""Kernels whose values the user gives: as a matrix, or by a function."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.gram import gather
from mercer.gram.base import Expansion, Source
from mercer.runtime.arrays import Floats, Indices, Precision
from mercer.runtime.threads import check_cancelled, spans

KernelFunction = Callable[[Any, Any], Any]

_MOST_ENTRIES = 2**21  # In one call of the function.
_DIAGONAL_BLOCK = 64
_FEW_ROWS = 128
_FUNCTION_WORK = 10.0


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Indices) -> Any:
    """Some rows of an array, sparse matrix, data frame or list, in the same kind of container."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sp.issparse(X):
        return X.tocsr()[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def evaluate(function: KernelFunction, left: Any, right: Any) -> Floats:
    values = function(left, right)
    values = np.asarray(values.toarray() if sp.issparse(values) else values, np.float64)
    if values.shape != (shape := (count_rows(left), count_rows(right))):
        raise ValueError(
            f"The kernel function returned shape {values.shape} for {shape[0]} and {shape[1]} "
            f"rows; it must return the matrix of shape {shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return values


class StoredGram(Source):
    """A matrix in memory. New rows come as their kernel values against all of its rows."""

    def __init__(self, matrix: Floats, definite: bool = False) -> None:
        self._matrix, self.diagonal = matrix, matrix.diagonal().copy()
        self.entry_work, self.definite, self.precision = gather.ENTRY_WORK, definite, np.float64

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        gather.copy(self._matrix, rows, points, block, np.arange(len(rows)))

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        return gather.sums(self._matrix, points, rows, weights[None])[0], None

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        return StoredExpansion(points, weights, segments)


@dataclass(frozen=True)
class StoredExpansion:
    points: Indices
    weights: Floats
    segments: Indices

    @property
    def row_work(self) -> float:
        return 2.0 * len(self.points)

    def sums(self, X: Any, precision: Precision) -> tuple[Floats, Floats | None]:
        values, parts = X.take(self.points, axis=1), pairwise(self.segments)
        return np.array([self.weights[:, a:b] @ values[:, a:b].T for a, b in parts]), None


def function_gram(function: KernelFunction, X: Any) -> Source:
    return (_WholeFunctionGram if count_rows(X) <= _FEW_ROWS else _FunctionGram)(function, X)


class _WholeFunctionGram(StoredGram):
    """On a few rows the function is called as scikit-learn calls it: against all of them."""

    def __init__(self, function: KernelFunction, X: Any) -> None:
        super().__init__(np.ascontiguousarray(evaluate(function, X, X)))
        self._function, self._X = function, X

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        stored = StoredExpansion(points, weights, segments)
        return FunctionExpansion(self._function, copy.deepcopy(self._X), stored)


class _FunctionGram(Source):
    """Calls the function on blocks of rows, which may be anything that it understands."""

    def __init__(self, function: KernelFunction, X: Any) -> None:
        self._function, self._X = function, X
        self.entry_work, self.definite, self.precision = _FUNCTION_WORK, False, np.float64
        rows = np.arange(count_rows(X))
        parts = (take_rows(X, rows[span]) for span in spans(len(rows), _DIAGONAL_BLOCK))
        self.diagonal = np.concatenate([evaluate(function, x, x).diagonal().copy() for x in parts])

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        right = take_rows(self._X, points)
        for span in spans(len(rows), max(1, _MOST_ENTRIES // len(points))):
            check_cancelled()
            block[span] = evaluate(self._function, take_rows(self._X, rows[span]), right)

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        strips = spans(len(rows), max(1, _MOST_ENTRIES // len(points)))
        values = [self.block(rows[span], points, np.float64) @ weights for span in strips]
        return np.concatenate(values), None

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        # One row is kept even if none supports the model: a function may not take zero.
        kept = copy.deepcopy(take_rows(self._X, points if len(points) else np.arange(1)))
        stored = StoredExpansion(np.arange(len(points)), weights, segments)
        return FunctionExpansion(self._function, kept, stored)


@dataclass(frozen=True)
class FunctionExpansion:
    function: KernelFunction
    rows: Any
    stored: StoredExpansion

    @property
    def row_work(self) -> float:
        return _FUNCTION_WORK * count_rows(self.rows)

    def sums(self, X: Any, precision: Precision) -> tuple[Floats, Floats | None]:
        return self.stored.sums(evaluate(self.function, X, self.rows), precision)
