"""A cache of whole kernel rows, for kernels that cost more to compute than to read back."""

import numpy as np

from mercer.gram import gather
from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats, Indices, Precision


def with_cache(gram: Gram, most_bytes: float) -> Gram:
    lines = int(min(len(gram), most_bytes / len(gram) / np.dtype(gram.precision).itemsize))
    return CachedGram(gram, lines) if gram.dear and lines and not gram.cached else gram


class CachedGram(Gram):
    """Keeps the row of each point that has been in a product, until it is full.

    Nothing is evicted: the solver cycles through its free variables, and a cycle longer than the
    cache would evict each row just before its next use.
    """

    cached = True

    def __init__(self, inner: Gram, lines: int) -> None:
        self._inner, self._used = inner, 0
        self.diagonal, self.entry_work = inner.diagonal, inner.entry_work
        self.definite, self.precision = inner.definite, inner.precision
        self._rounding = inner.rounding
        self._store = np.empty((lines, len(inner)), inner.precision)  # Untouched pages are free.
        self._line_of = np.full(len(inner), -1)

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        lines = self._line_of[rows]
        held = lines >= 0
        if block.dtype.itemsize > self._store.itemsize or not held.any():
            self._inner.fill(block, rows, points)
            return
        gather.copy(self._store, lines[held], points, block, np.flatnonzero(held))
        if not held.all():
            block[~held] = self._inner.block(rows[~held], points, block.dtype.type)

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        if precision is not self.precision:
            return self._inner.product(rows, points, weights, precision)
        self._keep(np.unique(points[self._line_of[points] < 0]))
        held = self._line_of[points] >= 0
        values, error = self._stored_product(rows, points[held], weights[held])
        if not held.all():
            rest, more = self._inner.product(rows, points[~held], weights[~held], precision)
            values, error = values + rest, None if error is None or more is None else error + more
        return values, error

    def _keep(self, points: Indices) -> None:
        points = points[: len(self._store) - self._used]
        if len(points):
            start, self._used = self._used, self._used + len(points)
            self._inner.fill(self._store[start : self._used], points, np.arange(len(self)))
            self._line_of[points] = np.arange(start, self._used)

    def _stored_product(
        self, rows: Indices, points: Indices, weights: Floats
    ) -> tuple[Floats, Floats | None]:
        lines, rounding = self._line_of[points], self._rounding
        if rounding and rounding.relative:
            risk = np.abs(weights) * rounding.sensitivity[points]
            sums = gather.sums(self._store, lines, rows, np.array([weights, risk]))
            return sums[0], sums[1] * rounding.sensitivity[rows]
        sums = gather.sums(self._store, lines, rows, weights[None])
        return sums[0], rounding.bound(rows, points, weights) if rounding else None

    def first_copies(self, rows: Indices, tags: Floats) -> Indices:
        return self._inner.first_copies(rows, tags)

    def factor(self, rows: Indices, most_rank: int) -> Floats | None:
        return self._inner.factor(rows, most_rank)
