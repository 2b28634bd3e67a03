"""What runs on a worker: one part of the rows, and its share of each kernel product."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.gram.build import gram_of, runs_threaded
from mercer.gram.tiled import TiledGram
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import as_kind
from mercer.runtime.arrays import Floats, Indices, Matrix, Precision
from mercer.runtime.threads import map_all, spans, task_size, using_threads


def checked(chunk: Any) -> Matrix:
    chunk = chunk.to_numpy() if hasattr(chunk, "iloc") else chunk
    return as_kind(chunk, "numbers") if chunk.shape[0] else np.empty(chunk.shape)


def stacked(blocks: Sequence[Matrix]) -> Matrix:
    if any(map(sp.issparse, blocks)):
        return sp.vstack([sp.csr_array(block) for block in blocks], "csr")
    return np.concatenate(blocks)


class Part:
    """A Dask actor. It holds nothing of the solve, so a lost one is made again from its chunks."""

    def __init__(self, pieces: Sequence[Matrix], kernel: Kernel | None, origin: Matrix | None):
        from distributed import get_worker

        self.X, self.threads = stacked(pieces), get_worker().state.nthreads
        if kernel is not None:
            self.prepare(kernel, origin)

    def answer(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None]:
        """An error is returned, so that one which is raised can only be the cluster's."""
        try:
            with using_threads(self.threads):
                return function(self, *arguments), None
        except Exception as error:
            return None, error

    def rows(self, places: Indices) -> Matrix:
        return self.X[places]

    def apply(self, function: Callable[[Matrix, Floats], Any], weights: Floats) -> Any:
        return function(self.X, weights)

    def prepare(self, kernel: Kernel, origin: Matrix | None) -> tuple[Floats, Precision, float]:
        """The diagonal, the precision to steer by, and the work of an entry."""
        self.kernel, self.origin = kernel, origin
        self.threads = self.threads if runs_threaded(kernel) else 1
        self.gram = gram = gram_of(kernel, self.X, origin=origin)
        return gram.diagonal, gram.precision, gram.product_work(len(gram), 1000) / len(gram) / 1000

    def product(
        self, places: Indices, points: Matrix, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        """K[own rows at these places, points] @ weights, and any bound on float32's error."""
        places = places.astype(np.intp)
        if type(self.gram) is TiledGram and self.gram.frame.layout.kept is None:
            with np.errstate(over="ignore", invalid="ignore"):
                sums, error = self.gram.product_with(places, points, weights, precision)
            if np.isfinite(sums).all():  # Another part's rows may lie beyond float32's range.
                return sums, error
        count = len(weights)
        source = gram_of(self.kernel, points, origin=self.origin)
        expansion = source.expansion(np.arange(count), weights[None], np.array([0, count]))
        chunks = spans(len(places), task_size(len(places), expansion.row_work, 256))
        parts = map_all(lambda span: expansion.sums(self.X[places[span]], np.float64)[0], chunks)
        return np.concatenate(parts, axis=2)[0, 0], None
