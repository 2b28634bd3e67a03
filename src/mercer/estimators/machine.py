"""A fitted model's functions of new rows, evaluated in chunks of bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.estimators.pairs import by_function
from mercer.gram.base import BlockExpansion, Expansion
from mercer.gram.build import gram_of
from mercer.gram.given import StoredExtension
from mercer.gram.linear import LinearExpansion
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import count_rows, slice_rows, take_rows
from mercer.runtime.arrays import Floats, Indices, Matrix, Precision
from mercer.runtime.threads import map_all, spans, task_size

_CHUNK_ROWS = 256  # Or a multiple. Fewer rows would waste BLAS.
_CHUNK_NUMBERS, _CACHED_NUMBERS, _FEWEST_ROWS = 2**21, 2**18, 64
_PASSES_WORK = 10  # For each number of a row, in centring, rounding and voting.


@dataclass(frozen=True)
class Machine:
    """One function, or one for each pair of classes."""

    expansion: Expansion
    intercepts: Floats  # In the expansion's own coordinates, which may be centred.

    @classmethod
    def of(
        cls,
        kernel: Kernel | str,
        points: Any,
        coefficients: Floats,
        segments: Indices,
        intercepts: Floats,
        origin: Matrix | None = None,
    ) -> "Machine":
        """From the support vectors alone, so that a stored model gives the fitted one's answers.

        `points` are their rows, or their numbers if the kernel is "precomputed". A linear model's
        coordinates start at `origin`.
        """
        segments = segments if len(intercepts) > 1 else segments[[0, -1]]
        if isinstance(kernel, str):
            return cls(BlockExpansion(StoredExtension(points), coefficients, segments), intercepts)
        used = np.arange(count_rows(points))
        if not len(used):  # A Gram needs a row, which the expansion then leaves out.
            strings = kernel.takes == "strings"
            points = np.array([""], object) if strings else sp.csr_array((1, points.shape[1]))
        gram = gram_of(kernel, points, origin=origin)
        return cls(gram.expansion(used, coefficients, segments), intercepts)

    def apply(
        self,
        X: Any,
        finish: Callable[[Floats, Floats | None], Any],
        precision: Precision = np.float64,
        rows: Indices | None = None,
    ) -> Any:
        """Join `finish(values, error bounds)` over chunks: (function, row) and (segment, row)."""
        count = count_rows(X) if rows is None else len(rows)

        def evaluate(chunk: slice) -> Any:
            part = slice_rows(X, chunk) if rows is None else take_rows(X, rows[chunk])
            with np.errstate(over="ignore", invalid="ignore"):
                values, error = self._values(part, precision)
            if error is None and not np.isfinite(values).all():
                raise ValueError(
                    "The kernel's values overflow float64 on these rows. Are they on the scale of "
                    "the training rows?"
                )
            return finish(values, error)

        if count == 1 or (size := self._chunk_size(X, count)) >= count:
            return evaluate(slice(0, count))
        return np.concatenate(map_all(evaluate, spans(count, size)))

    def _chunk_size(self, X: Any, count: int) -> int:
        numbers = 4 * len(self.intercepts) + (X.shape[1] if _is_table(X) else 0)
        most, row_work = max(1, _CHUNK_NUMBERS // numbers), self.expansion.row_work
        # With few kernel values a row, its copies matter more, and had better stay in the cache.
        if row_work < _PASSES_WORK * numbers:
            most = min(most, max(_FEWEST_ROWS, _CACHED_NUMBERS // numbers))
        return min(task_size(count, row_work, _CHUNK_ROWS), most)

    def decide(self, X: Any, winners: Callable[[Floats, Floats | None], Indices]) -> Indices:
        """Label in float32, and again in float64 the rows that it leaves in doubt."""
        best: Indices = self.apply(X, winners, np.float32)
        (doubtful,) = (best < 0).nonzero()
        if len(doubtful):
            best[doubtful] = self.apply(X, winners, rows=doubtful)
        return best

    def _values(self, X: Any, precision: Precision) -> tuple[Floats, Floats | None]:
        sums, error = self.expansion.sums(X, precision)
        values = by_function(sums)
        values += self.intercepts[:, None]
        return values, error

    def plain_intercepts(self) -> Floats:
        """The intercepts in the user's coordinates."""
        if not isinstance(self.expansion, LinearExpansion):
            return self.intercepts.copy()
        normals = by_function(self.expansion.normals)
        return self.intercepts - normals @ self.expansion.layout.centre

    def normals(self, features: int) -> Matrix:
        """A linear model's weight vectors, as a sparse (function, feature) matrix."""
        assert isinstance(self.expansion, LinearExpansion)
        return self.expansion.layout.unpack(by_function(self.expansion.normals), features)

    def origin(self, features: int) -> Matrix | None:
        """Where a linear model's coordinates start, as a sparse row."""
        if not isinstance(self.expansion, LinearExpansion):
            return None
        return self.expansion.layout.origin(features)


def _is_table(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2
