"""Grams of composite kernels, made from their parts' Grams so that each part keeps its speed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer.gram.base import LARGEST_VALUE, BlockGram, Expansion, Extension, Source, Subset
from mercer.gram.rounding import Rounding, combined
from mercer.kernels.algebra import Normalized, Pointwise, Scaled, Sum
from mercer.runtime.arrays import Floats, Indices, Matrix, Precision

_COMBINING_WORK = 0.3
_FLOAT64_SHARE = 2.0**-29  # Of float32's rounding error.


class PointwiseGram(BlockGram):
    def __init__(self, kernel: Pointwise, parts: Sequence[Source]) -> None:
        self._kernel, self._parts, self.definite = kernel, parts, kernel.definite
        self._additive = isinstance(kernel, Sum | Scaled)
        self.entry_work = sum(part.entry_work + _COMBINING_WORK for part in parts)
        with np.errstate(over="ignore"):
            self.diagonal = kernel.combine(*(part.diagonal for part in parts))
            if not np.abs(self.diagonal).max() < LARGEST_VALUE:
                raise ValueError(f"The values of {kernel!r} overflow float64. Scale the features.")
            known = [part.diagonal for part in parts], [part.rounding for part in parts]
            self._rounding = combined(kernel.combine, *known) if self.definite else None
        self.precision = np.float32 if self._rounding else np.float64

    @property
    def rounding(self) -> Rounding | None:
        return self._rounding

    def values(self, rows: Indices, points: Indices, precision: Precision) -> Floats:
        return self._kernel.combine(*(part.block(rows, points, precision) for part in self._parts))

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        if not self._additive:
            return super().product(rows, points, weights, precision)
        rounding = self._rounding if precision is np.float32 else None
        precision = precision if rounding else np.float64
        sums, errors = zip(
            *(part.product(rows, points, weights, precision) for part in self._parts), strict=True
        )
        if not rounding:
            return self._kernel.combine(*sums), None
        # A part that gives no bound has worked in float64.
        slight = _FLOAT64_SHARE * rounding.bound(rows, points, weights)
        error = self._kernel.combine(*(0 * slight if own is None else own for own in errors))
        return self._kernel.combine(*sums), error + slight

    def product_work(self, rows: int, points: int) -> float:
        if not self._additive:
            return super().product_work(rows, points)
        return sum(part.product_work(rows, points) for part in self._parts)

    def extension(self, points: Indices) -> Extension:
        return PointwiseExtension(self._kernel, [part.extension(points) for part in self._parts])


@dataclass(frozen=True)
class PointwiseExtension:
    kernel: Pointwise
    parts: Sequence[Extension]

    @property
    def row_work(self) -> float:
        return sum(part.row_work for part in self.parts)

    def values(self, X: Any) -> Floats:
        return self.kernel.combine(*(part.values(X) for part in self.parts))


class NormalizedGram(BlockGram):
    def __init__(self, kernel: Normalized, inner: Source) -> None:
        self._kernel, self._inner, self._factors = kernel, inner, kernel.factors(inner.diagonal)
        self.diagonal, self.definite = np.sign(self._factors), kernel.definite
        self.entry_work = inner.entry_work + _COMBINING_WORK

    def values(self, rows: Indices, points: Indices, precision: Precision) -> Floats:
        block = self._inner.block(rows, points, np.float64)
        block *= self._factors[rows, None]
        block *= self._factors[points]
        return block

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        sums, _ = self._inner.product(rows, points, weights * self._factors[points], np.float64)
        return sums * self._factors[rows], None

    def product_work(self, rows: int, points: int) -> float:
        return self._inner.product_work(rows, points)

    def extension(self, points: Indices) -> Extension:
        inner = self._inner.extension(points)
        return NormalizedExtension(self._kernel, inner, self._factors[points])


@dataclass(frozen=True)
class NormalizedExtension:
    kernel: Normalized
    inner: Extension
    factors: Floats

    @property
    def row_work(self) -> float:
        return self.inner.row_work

    def values(self, X: Any) -> Floats:
        values = self.inner.values(X)
        values *= self.factors[:, None]
        values *= self.kernel.factors(self.kernel.kernel.diagonal(X))
        return values


class EncodedGram(Subset, Source):
    """The Gram of rows that a function has made from the user's: some columns, or numbers."""

    def __init__(self, inner: Source, encoder: Callable[[Any], Matrix]) -> None:
        super().__init__(inner, np.arange(len(inner)))
        self._inner, self._encoder = inner, encoder

    def extension(self, points: Indices) -> Extension:
        return Encoded(self._inner.extension(points), self._encoder)

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        return Encoded(self._inner.expansion(points, weights, segments), self._encoder)


@dataclass(frozen=True)
class Encoded:
    inner: Any  # An extension or an expansion.
    encoder: Callable[[Any], Matrix]

    @property
    def row_work(self) -> float:
        return float(self.inner.row_work)

    def values(self, X: Any) -> Floats:
        return np.asarray(self.inner.values(self.encoder(X)))

    def sums(self, X: Any, precision: Precision) -> tuple[Floats, Floats | None]:
        sums, error = self.inner.sums(self.encoder(X), precision)
        return sums, error
