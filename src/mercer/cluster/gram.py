"""The Gram of rows on a cluster. The workers make its products, and the client its small blocks."""

import copy
from dataclasses import dataclass

import numpy as np

from mercer.cluster.part import Part, stacked
from mercer.cluster.rows import ClusterRows
from mercer.gram.base import Expansion, Extension, Source
from mercer.gram.build import gram_of
from mercer.gram.rows import Layout, sampled
from mercer.kernels.algebra import Kernel
from mercer.kernels.standard import Linear
from mercer.runtime.arrays import Floats, Indices, Matrix, Precision
from mercer.runtime.threads import spans

_SMALLEST_SET, _LARGEST_SET = 1984, 4032  # Each round costs two round trips.
# A worker cannot be interrupted, so no call gives it more work than this.
_LONGEST_CALL = 5e8
_ROUND_TRIP = 3e6  # Work.


@dataclass(frozen=True)
class _Held:
    """Rows that the client has, in order, and their Gram."""

    ids: Indices
    X: Matrix
    gram: Source

    def places(self, ids: Indices) -> Indices:
        """−1 for a row that it lacks."""
        places = self.ids.searchsorted(ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[places] == ids, places, -1)


class ClusterGram(Source):
    """The client keeps only the rows of the last block that was asked for: the working set."""

    def __init__(self, kernel: Kernel, X: ClusterRows, centred: bool) -> None:
        self._kernel, self._X, self._ids = kernel, X, np.arange(X.shape[0])
        self._origin = None
        self._held: _Held | None = None
        if centred and type(kernel) is Linear:  # Every part has to use the same centre.
            sample = X[self._ids[sampled(X.shape[0])]]
            self._origin = Layout.of(sample, centred=True).origin(X.shape[1])
        diagonals, precisions, works = zip(*X.prepare(kernel, self._origin), strict=True)
        starts = np.zeros(max(X.parts) + 1, int)
        starts[X.parts] = np.cumsum([0, *map(len, diagonals[:-1])])
        self.diagonal = np.concatenate(diagonals)[starts[X.part_of] + X.place_of]
        self.precision = np.float64 if np.float64 in precisions else np.float32
        self.definite, self.entry_work = kernel.definite, max(works)
        largest = int(np.clip(X.shape[0] // 8, _SMALLEST_SET, _LARGEST_SET))
        self.round_size = 3 * largest // 4, largest

    @property
    def dear(self) -> bool:
        """No cache, which would be on the client."""
        return False

    def subset(self, rows: Indices) -> "ClusterGram":
        part = copy.copy(self)
        part._ids, part.diagonal, part._held = self._ids[rows], self.diagonal[rows], None
        return part

    def _fetch(self, ids: Indices) -> Matrix:
        if (held := self._held) is None:
            return self._X[ids]
        places = held.places(ids)
        lacking = np.flatnonzero(places < 0)
        if not len(lacking):
            return held.X[places]
        places[lacking] = len(held.ids) + np.arange(len(lacking))
        return stacked([held.X, self._X[ids[lacking]]])[places]

    def _hold(self, *rows: Indices) -> _Held:
        ids = np.unique(self._ids[np.concatenate(rows)])
        if self._held is None or (self._held.places(ids) < 0).any():
            X = self._fetch(ids)
            self._held = _Held(ids, X, gram_of(self._kernel, X, origin=self._origin))
        return self._held

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        held = self._hold(rows, points)
        places = held.places(self._ids[rows]), held.places(self._ids[points])
        if block.dtype == np.float32 and held.gram.precision is np.float64:
            block[:] = held.gram.block(*places, np.float64)
        else:
            held.gram.fill(block, *places)

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        rows, points = self._ids[rows], self._ids[points]
        if (held := self._held) and self.product_work(len(rows), len(points)) < _ROUND_TRIP:
            here = held.places(rows), held.places(points)
            if min(here[0].min(), here[1].min()) >= 0:
                return held.gram.product(*here, weights, np.float64)
        vectors, shares = self._fetch(points), self._X.split(rows)
        places = {part: self._X.place_of[rows[at]] for part, at in shares.items()}
        sums, bounds = np.zeros((2, len(rows)))
        bounded, most_rows = False, max(map(len, places.values()))
        for span in spans(len(points), max(64, int(_LONGEST_CALL / self.entry_work / most_rows))):
            operands = vectors[span], weights[span], precision
            answers = self._X.call(Part.product, {p: (own, *operands) for p, own in places.items()})
            for at, (values, error) in zip(shares.values(), answers, strict=True):
                sums[at] += values
                if error is not None:
                    bounds[at], bounded = bounds[at] + error, True
        return sums, bounds if bounded else None

    def factor(self, rows: Indices, most_rank: int) -> Floats | None:
        if len(rows) > _SMALLEST_SET:  # It would be as large as X.
            return None
        held = self._hold(rows)
        return held.gram.factor(held.places(self._ids[rows]), most_rank)

    def _source(self, points: Indices) -> tuple[Source, Indices]:
        held = self._hold(points if len(points) else np.arange(1))
        return held.gram, held.places(self._ids[points])

    def extension(self, points: Indices) -> Extension:
        source, places = self._source(points)
        return source.extension(places)

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        source, places = self._source(points)
        return source.expansion(places, weights, segments)
