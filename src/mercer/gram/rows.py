"""Rows as the compiled loops want them: centred, and dense or sparse as their values suggest."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mercer.runtime.arrays import Floats, Indices, Matrix, Precision
from mercer.runtime.jit import compiled, dot

_SAMPLE_ROWS = 101
# A stored value costs up to three times as much in the sparse loop as in the dense one.
_DENSE_ABOVE = 1 / 3
# Past this width only the columns in use are kept, as the sparse loop has a table over them.
_MOST_COLUMNS = 2**18
_NO_COLUMNS = np.empty(0, np.uint32)


class Packed(NamedTuple):
    """Rows in CSR form. Dense rows leave `columns` empty, so one compilation serves both."""

    values: Floats
    columns: Indices
    starts: Indices
    offsets: Floats  # Added to each of the row's dot products.
    width: int
    longest: int
    dense: bool

    def matrix(self) -> Matrix:
        shape = len(self.offsets), self.width
        if self.dense:
            return self.values.reshape(shape)
        return sp.csr_array((self.values, self.columns.view(np.int32), self.starts), shape)

    def squared_norms(self) -> Floats:
        if self.dense:
            return np.asarray(np.einsum("ij,ij->i", self.matrix(), self.matrix()))
        filled = self.starts[1:] > self.starts[:-1]
        norms = np.zeros(len(filled))
        norms[filled] = np.add.reduceat(np.square(self.values), self.starts[:-1][filled])
        return norms

    def take(self, ids: Indices) -> "Packed":
        return pack(self.matrix()[ids])._replace(offsets=self.offsets[ids])

    def astype(self, precision: Precision) -> "Packed":
        return self._replace(
            values=self.values.astype(precision, copy=False),
            offsets=self.offsets.astype(precision, copy=False),
        )


def pack(X: Matrix) -> Packed:
    if isinstance(X, np.ndarray):
        count, width = X.shape
        values = (X if X.flags.carray else X.copy()).reshape(-1)
        starts = np.arange(count + 1) * width
        return Packed(values, _NO_COLUMNS, starts, np.zeros(count), width, width, True)
    return _pack_sparse(
        np.require(X.data, requirements=["C", "A", "W"]), X.indices, X.indptr, X.shape[1]
    )


def _pack_sparse(values: Floats, columns: Indices, starts: Indices, width: int) -> Packed:
    starts = starts.astype(np.int64)
    longest = int((starts[1:] - starts[:-1]).max(initial=0))
    columns, offsets = columns.astype(np.uint32, copy=False), np.zeros(len(starts) - 1)
    return Packed(values, columns, starts, offsets, int(width), longest, False)


@compiled
def _compress(X: Floats, centre: Floats, values: Floats, columns: Indices, starts: Indices) -> None:
    count = np.uintp(0)
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            value = X[row, column] - centre[column]
            values[count], columns[count] = value, column
            count += np.uintp(value != 0)
        starts[row + 1] = count


@compiled
def _round_centred(X: Floats, centre: Floats, rounded: Floats, squared_norms: Floats) -> None:
    """`squared_norms` has room after it for one row."""
    centred = squared_norms[len(X) :]
    for row in range(len(X)):
        for column in range(len(centre)):
            rounded[row, column] = centred[column] = X[row, column] - centre[column]
        squared_norms[row] = dot(centred, centred)


@dataclass(frozen=True)
class Layout:
    """How the training rows were packed, so that new rows can be packed to match."""

    dense: bool
    centre: Floats = field(repr=False)  # Over the kept columns.
    kept: Indices | None = None

    @classmethod
    def of(cls, X: Matrix, centred: bool) -> "Layout":
        """Choose by a sample of the rows, and never by the container that they came in.

        The centre is the median. It is zero in a column that is mostly empty, so centring fills
        nothing in, and it empties a column that mostly holds one other value.
        """
        sample = X[sampled(X.shape[0])]
        count, width = sample.shape
        kept = None
        if isinstance(X, np.ndarray):
            centre = _median(sample) if centred else np.zeros(width)
            stored = np.count_nonzero(sample != centre)
        else:
            if width > _MOST_COLUMNS:
                kept = np.unique(X.indices)
                sample = _renumber(sample, kept)
            centre = np.zeros(sample.shape[1])
            filled = np.flatnonzero(np.bincount(sample.indices) >= count / 2)
            busy = sample[:, filled].toarray()
            centre[filled] = _median(busy) if centred else 0
            stored = np.count_nonzero(sample.data) - np.count_nonzero(busy)
            stored += np.count_nonzero(busy != centre[filled])
        return cls(bool(kept is None and stored > _DENSE_ABOVE * count * width), centre, kept)

    def about(self, origin: Matrix) -> "Layout":
        """With another centre, given as a sparse row."""
        if self.kept is None:
            return Layout(self.dense, origin.toarray()[0])
        kept = np.union1d(self.kept, origin.indices)
        return Layout(self.dense, _renumber(origin, kept).toarray()[0], kept)

    def origin(self, width: int) -> Matrix:
        """The centre, as `about` takes it."""
        return self.unpack(self.centre[None], width)

    def unpack(self, X: Floats, width: int) -> Matrix:
        """Rows over the kept columns, as sparse ones over all."""
        rows, columns = X.nonzero()
        values, starts = X[rows, columns], rows.searchsorted(np.arange(len(X) + 1))
        numbers = columns if self.kept is None else self.kept[columns]
        return sp.csr_array((values, numbers, starts), (len(X), width))

    def pack_single(self, X: Floats) -> tuple[Packed, Floats]:
        """Dense rows in float32 and their squared norms, in one pass over X."""
        rounded, norms = np.empty(X.shape, np.float32), np.empty(sum(X.shape))
        _round_centred(np.ascontiguousarray(X), self.centre, rounded, norms)
        return pack(rounded), norms[: len(X)]

    def pack(self, X: Matrix) -> Packed:
        if self.dense:
            return pack((X if isinstance(X, np.ndarray) else X.toarray()) - self.centre)
        if self.kept is not None:
            X = _renumber(sp.csr_array(X), self.kept)
        count = X.shape[0]
        if isinstance(X, np.ndarray):
            # Only the part that gets written takes up memory.
            values, columns = np.empty(X.size + 1), np.empty(X.size + 1, np.uint32)
            starts = np.zeros(count + 1, np.int64)
            _compress(np.ascontiguousarray(X), self.centre, values, columns, starts)
            return _pack_sparse(values[: starts[-1]], columns[: starts[-1]], starts, X.shape[1])
        if self.centre.any():
            moved = np.flatnonzero(self.centre)
            repeated = np.tile(self.centre[moved], count), np.tile(moved, count)
            X = X - sp.csr_array((*repeated, np.arange(count + 1) * len(moved)), X.shape)
        return pack(X)


def sampled(count: int) -> slice:
    """The rows by which a layout is chosen."""
    return slice(None, None, -(-count // _SAMPLE_ROWS))


def _median(sample: Floats) -> Floats:
    middle = len(sample) // 2
    return np.array(np.sort(sample, axis=0)[middle])


def _renumber(X: Matrix, kept: Indices) -> Matrix:
    """Number the kept columns from 0. Any other value gets a column of its own, after them."""
    columns = np.searchsorted(kept, X.indices)
    unknown = np.append(kept, -1)[columns] != X.indices
    columns[unknown] = len(kept) + np.arange(np.count_nonzero(unknown))
    shape = X.shape[0], len(kept) + np.count_nonzero(unknown)
    return sp.csr_array((X.data, columns, X.indptr), shape)
