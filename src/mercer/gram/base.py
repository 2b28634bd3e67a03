"""What the solver and a fitted model may ask of a kernel matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol, TypeAlias

import numpy as np

from mercer.gram.factor import pivoted_cholesky
from mercer.gram.gather import add_lines
from mercer.gram.rounding import Rounding
from mercer.gram.tiles import Panels
from mercer.kernels.rows import count_rows, slice_rows
from mercer.runtime.arrays import Array, Floats, Indices, Matrix, Precision
from mercer.runtime.devices import HOST, Device
from mercer.runtime.memory import aligned_empty
from mercer.runtime.threads import run_all, spans

# A matrix, some rows' places in it, and a factor on its values.
Stored: TypeAlias = tuple[Floats, Indices, float]

# From this much work an entry on, it pays to keep kernel values and read them back.
DEAR_ENTRY = 2.5
LARGEST_VALUE = 1e290  # Of a kernel, which leaves float64 room for sums of them.
_STRIP_ENTRIES, _BAND = 2**18, 128


class Gram(ABC):
    """The kernel matrix of some rows, which it need not hold.

    *Work* is counted, never timed, in rough nanoseconds of one core.
    """

    diagonal: Floats
    entry_work: float
    definite: bool  # Known to be positive semi-definite.
    precision: Precision  # The lowest that is fit to steer by.
    cached = False
    # Where a round has a high fixed cost: its fewest new variables, and its most in all.
    round_size: tuple[int, int] | None = None

    def __len__(self) -> int:
        return len(self.diagonal)

    @property
    def rounding(self) -> Rounding | None:
        """Of float32, where that is the precision."""
        return None

    @abstractmethod
    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        """Write K[rows, points] into a C-contiguous array, in its precision."""

    def block(self, rows: Indices, points: Indices, precision: Precision) -> Floats:
        block = aligned_empty((len(rows), len(points)), precision)
        self.fill(block, rows, points)
        return block

    def square(self, rows: Indices, block: Floats | None = None) -> Floats:
        """K[rows, rows] in float64. Half of it is mirrored, where that is cheaper."""
        block = aligned_empty((len(rows), len(rows)), np.float64) if block is None else block

        def fill_band(span: slice) -> None:
            band = self.block(rows[: span.stop], rows[span], np.float64)
            block[: span.stop, span], block[span, : span.stop] = band, band.T

        if self.entry_work < DEAR_ENTRY or len(rows) <= 2 * _BAND:
            self.fill(block, rows, rows)
        else:
            run_all(fill_band, spans(len(rows), _BAND)[::-1])
        return block

    @abstractmethod
    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        """K[rows, points] @ weights, and a bound on each row's error if float32 was used."""

    def sums(self, rows: Indices, points: Indices, weights: Floats, segments: Indices) -> Floats:
        """As `Expansion.sums`, of its own rows and in float64."""

        def values(span: slice) -> Floats:
            return self.block(points, rows[span], np.float64)

        return _sums_by_blocks(values, len(rows), weights, segments)

    @property
    def home(self) -> Device:
        """Where a solver had best keep its residuals."""
        return HOST

    def product_at_home(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Array, Array | None]:
        return self.product(rows, points, weights, precision)

    def product_work(self, rows: int, points: int) -> float:
        return rows * points * self.entry_work

    @property
    def dear(self) -> bool:
        """Whether products would be cheaper from stored values."""
        return self.product_work(len(self), len(self)) >= DEAR_ENTRY * len(self) ** 2

    def factor(self, rows: Indices, most_rank: int) -> Floats | None:
        """F with K[rows, rows] = F Fᵀ to rounding error, if one has so few columns."""
        return pivoted_cholesky(
            lambda a, b: self.block(rows[a], rows[b], np.float64), self.diagonal[rows], most_rank
        )

    def first_copies(self, rows: Indices, tags: Floats) -> Indices:
        """For each of these rows, the place of the first one with the same data and tag."""
        return np.arange(len(rows))

    def panels(self, rows: Indices, precision: Precision) -> Panels | None:
        """A way for compiled code to make single lines of K[rows, rows], if those come cheap."""
        return None

    def stored(self, rows: Indices) -> Stored | None:
        """Where compiled code can read K[rows, rows], if it is in memory."""
        return None

    def subset(self, rows: Indices) -> "Gram":
        return Subset(self, rows)


class Subset(Gram):
    """Some rows of another Gram, such as a pair of classes or a fold. Nothing is copied."""

    def __init__(self, whole: Gram, ids: Indices) -> None:
        self._whole, self._ids = whole, ids
        self.diagonal, self.entry_work = whole.diagonal[ids], whole.entry_work
        self.definite, self.precision = whole.definite, whole.precision
        self.cached = whole.cached

    @property
    def rounding(self) -> Rounding | None:
        return self._whole.rounding and self._whole.rounding.take(self._ids)

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        self._whole.fill(block, self._ids[rows], self._ids[points])

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        return self._whole.product(self._ids.take(rows), self._ids.take(points), weights, precision)

    def product_work(self, rows: int, points: int) -> float:
        return self._whole.product_work(rows, points)

    def factor(self, rows: Indices, most_rank: int) -> Floats | None:
        return self._whole.factor(self._ids[rows], most_rank)

    def first_copies(self, rows: Indices, tags: Floats) -> Indices:
        return self._whole.first_copies(self._ids[rows], tags)

    def panels(self, rows: Indices, precision: Precision) -> Panels | None:
        return self._whole.panels(self._ids[rows], precision)

    def stored(self, rows: Indices) -> Stored | None:
        return self._whole.stored(self._ids[rows])

    def subset(self, rows: Indices) -> Gram:
        return self._whole.subset(self._ids[rows])


class Expansion(Protocol):
    """Weighted sums of K(x, point) for new rows x. It holds the points, and no other rows.

    The points lie in segments (the classes), each with the same number of weight vectors.
    """

    @property
    def row_work(self) -> float: ...

    def sums(self, X: Matrix, precision: Precision) -> tuple[Floats, Floats | None]:
        """The sums as (segment, weight vector, row), and any float32 bound as (segment, row)."""


class Extension(Protocol):
    """K(x, point) for new rows x. It holds the points, and no other rows."""

    @property
    def row_work(self) -> float: ...

    def values(self, X: Any) -> Floats:
        """A new array, as (point, row)."""


class Source(Gram):
    """A Gram made from a user's data, which can therefore be extended to new rows."""

    @abstractmethod
    def extension(self, points: Indices) -> Extension: ...

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        """`weights` is (weight vector, point); segment s is points `segments[s : s + 2]`."""
        return BlockExpansion(self.extension(points), weights, segments)


@dataclass(frozen=True)
class BlockExpansion:
    extension: Extension
    weights: Floats
    segments: Indices

    @property
    def row_work(self) -> float:
        return self.extension.row_work

    def sums(self, X: Any, precision: Precision) -> tuple[Floats, Floats | None]:
        def values(span: slice) -> Floats:
            return self.extension.values(slice_rows(X, span))

        return _sums_by_blocks(values, count_rows(X), self.weights, self.segments), None


def _sums_by_blocks(
    values_of: Callable[[slice], Floats], count: int, weights: Floats, segments: Indices
) -> Floats:
    if count == 1 and len(segments) == 2 and weights.size:  # Spares one row the loops' cost.
        return (weights @ values_of(slice(0, 1)))[None]
    sums = np.zeros((len(segments) - 1, len(weights), count))
    for span in strips(count, weights.shape[1]) if weights.size else ():
        values = values_of(span)
        for k, (start, stop) in enumerate(pairwise(segments)):
            sums[k, :, span] = weights[:, start:stop] @ values[start:stop]
    return sums


def strips(count: int, other_side: int) -> list[slice]:
    """Cut one side of a block, so that each piece stays near the processor."""
    return spans(count, 64 * max(1, _STRIP_ENTRIES // 64 // max(1, other_side)))


class BlockGram(Source):
    """A Gram whose products go through blocks, a strip at a time."""

    precision: Precision = np.float64

    @abstractmethod
    def values(self, rows: Indices, points: Indices, precision: Precision) -> Floats:
        """K[rows, points], where that is no more than a strip, in this precision or better."""

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        precision = block.dtype.type if self.rounding else np.float64

        def fill_strip(span: slice) -> None:
            block[span] = self.values(rows[span], points, precision)

        run_all(fill_strip, strips(len(rows), len(points)))

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        sums, lines = np.zeros(len(rows)), np.arange(len(points))
        rounding = self.rounding if precision is np.float32 else None

        def add_strip(span: slice) -> None:
            if rounding:  # Summed in float64, or else the bound would grow with the points.
                values, total = self.values(points, rows[span], np.float32), sums[None, span]
                add_lines(values, lines, None, np.array([weights]), total, 0, total.size)
            else:
                sums[span] = weights @ self.values(points, rows[span], np.float64)

        run_all(add_strip, strips(len(rows), len(points)))
        return sums, rounding.bound(rows, points, weights) if rounding else None
