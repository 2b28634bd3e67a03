"""Kernels whose values the user gives: as a matrix, or by a function."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer.gram import gather
from mercer.gram.base import BlockGram, Extension, Source, Stored
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import count_rows, take_rows
from mercer.runtime.arrays import Floats, Indices, Precision

_FEW_ROWS = 128
_FUNCTION_WORK = 10.0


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

    def stored(self, rows: Indices) -> Stored | None:
        return self._matrix, rows.astype(np.uint32), 1.0

    def extension(self, points: Indices) -> Extension:
        return StoredExtension(points)


@dataclass(frozen=True)
class StoredExtension:
    points: Indices

    @property
    def row_work(self) -> float:
        return 2.0 * len(self.points)

    def values(self, X: Any) -> Floats:
        return np.asarray(X.take(self.points, axis=1).T)


def function_gram(kernel: Kernel, X: Any) -> Source:
    return (_WholeFunctionGram if count_rows(X) <= _FEW_ROWS else _FunctionGram)(kernel, X)


class _WholeFunctionGram(StoredGram):
    """On a few rows the function is called as scikit-learn calls it: against all of them."""

    def __init__(self, kernel: Kernel, X: Any) -> None:
        super().__init__(np.ascontiguousarray(kernel.checked_values(X, X)), kernel.definite)
        self._kernel, self._X = kernel, X

    def extension(self, points: Indices) -> Extension:
        return FunctionExtension(self._kernel, copy.deepcopy(self._X), points)


class _FunctionGram(BlockGram):
    """Calls the function on blocks of rows, which may be anything that it understands."""

    def __init__(self, kernel: Kernel, X: Any) -> None:
        self._kernel, self._X, self.diagonal = kernel, X, kernel.diagonal(X)
        self.entry_work, self.definite = _FUNCTION_WORK, kernel.definite

    def values(self, rows: Indices, points: Indices, precision: Precision) -> Floats:
        return self._kernel.checked_values(take_rows(self._X, rows), take_rows(self._X, points))

    def extension(self, points: Indices) -> Extension:
        kept = copy.deepcopy(take_rows(self._X, points))
        return FunctionExtension(self._kernel, kept, np.arange(len(points)))


@dataclass(frozen=True)
class FunctionExtension:
    kernel: Kernel
    rows: Any
    points: Indices  # Among the rows.

    @property
    def row_work(self) -> float:
        return _FUNCTION_WORK * count_rows(self.rows)

    def values(self, X: Any) -> Floats:
        return self.kernel.checked_values(X, self.rows).take(self.points, axis=1).T
