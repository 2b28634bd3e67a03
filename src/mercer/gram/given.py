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


def _segment_sums(values: Floats, weights: Floats, segments: Indices) -> Floats:
    return np.array([weights[:, a:b] @ values[:, a:b].T for a, b in pairwise(segments)])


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
        return _segment_sums(X.take(self.points, axis=1), self.weights, self.segments), None


class FunctionGram(Source):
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
        kept = copy.deepcopy(take_rows(self._X, points))
        return FunctionExpansion(self._function, kept, weights, segments)


@dataclass(frozen=True)
class FunctionExpansion:
    function: KernelFunction
    points: Any
    weights: Floats
    segments: Indices

    @property
    def row_work(self) -> float:
        return _FUNCTION_WORK * self.weights.shape[1]

    def sums(self, X: Any, precision: Precision) -> tuple[Floats, Floats | None]:
        if self.weights.size:
            values = evaluate(self.function, X, self.points)
        else:
            values = np.empty((count_rows(X), 0))
        return _segment_sums(values, self.weights, self.segments), None
