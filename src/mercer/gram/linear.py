"""The linear kernel, whose products go through the weight vector and cost O(n·d)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from mercer.gram.base import Expansion
from mercer.gram.rows import Layout, Packed
from mercer.gram.tiled import TiledGram
from mercer.kernels.standard import Linear
from mercer.runtime.arrays import Floats, Indices, Matrix, Precision
from mercer.runtime.jit import compiled, helper

_SPLITTER = 2.0**27 + 1


@helper
def _product_error(a: float, b: float) -> float:
    """a·b less its rounded value, exactly (Dekker)."""
    a_high = _SPLITTER * a - (_SPLITTER * a - a)
    b_high = _SPLITTER * b - (_SPLITTER * b - b)
    a_low, b_low = a - a_high, b - b_high
    return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


@compiled
def _add_rows(
    fields: tuple[Any, ...], ids: Indices, weights: Floats, total: Floats, lost: Floats
) -> None:
    """Sum weighted rows, keeping what rounding loses: on unscaled data the terms nearly cancel."""
    rows = Packed(*fields)
    for j in range(len(ids)):
        start = rows.starts[ids[j]]
        for k in range(rows.starts[ids[j] + 1] - start):
            place = np.uintp(start + k)
            column = np.uintp(k) if rows.dense else np.uintp(rows.columns[place])
            term, before = weights[j] * rows.values[place], total[column]
            after = before + term
            added = after - before
            lost[column] += (before - (after - added)) + (term - added)
            lost[column] += _product_error(weights[j], rows.values[place])
            total[column] = after


@compiled
def _sparse_dots(fields: tuple[Any, ...], ids: Indices, normal: Floats, dots: Floats) -> None:
    rows = Packed(*fields)
    for i in range(len(ids)):
        total = 0.0
        for k in range(rows.starts[ids[i]], rows.starts[ids[i] + 1]):
            total += rows.values[np.uintp(k)] * normal[rows.columns[np.uintp(k)]]
        dots[i] = total


class LinearGram(TiledGram):
    def __init__(self, X: Matrix, layout: Layout) -> None:
        super().__init__(Linear(), X, layout)

    def normal(self, points: Indices, weights: Floats) -> Floats:
        packed = self.rows.double
        total, lost = np.zeros(packed.width), np.zeros(packed.width)
        _add_rows(tuple(packed), points, np.ascontiguousarray(weights), total, lost)
        return total + lost

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        packed, normal = self.rows.double, self.normal(points, weights)
        if not packed.dense:
            dots = np.empty(len(rows))
            _sparse_dots(tuple(packed), rows, normal, dots)
            return dots, None
        if 4 * len(rows) > len(self):  # Copying a row out costs more than its dot product.
            return (packed.matrix() @ normal)[rows], None
        return packed.matrix().take(rows, axis=0) @ normal, None

    def product_work(self, rows: int, points: int) -> float:
        return (rows + 2 * points) * len(self.rows.double.values) / len(self)

    def factor(self, rows: Indices, most_rank: int) -> Floats | None:
        packed = self.rows.double
        if packed.width > min(most_rank, len(rows)):
            return super().factor(rows, most_rank) if len(rows) <= most_rank else None
        features = packed.matrix()[rows]
        return np.asarray(features if packed.dense else features.toarray())

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        normals = [
            [self.normal(points[start:stop], vector[start:stop]) for vector in weights]
            for start, stop in pairwise(segments)
        ]
        return LinearExpansion(self.frame.layout, np.array(normals))


@dataclass(frozen=True)
class LinearExpansion:
    layout: Layout
    normals: Floats  # (segment, weight vector, feature)

    @property
    def row_work(self) -> float:
        return 0.2 * self.normals.size

    def sums(self, X: Matrix, precision: Precision) -> tuple[Floats, Floats | None]:
        segments, vectors, width = self.normals.shape
        rows = self.layout.pack(X).matrix()
        rows = rows[:, :width] if rows.shape[1] > width else rows
        sums = rows @ self.normals.reshape(segments * vectors, width).T
        return sums.T.reshape(segments, vectors, -1), None
