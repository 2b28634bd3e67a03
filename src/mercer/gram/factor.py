"""A low-rank factor of a kernel matrix, from a few of its columns."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, solve_triangular

from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.threads import run_all, spans

_SMALLEST_PIVOT = 1e-14
_LARGEST_RESIDUAL = 1e-12
_MOST_PASSES = 8


def pivoted_cholesky(
    block: Callable[[Indices, Indices], Floats], diagonal: Floats, most_rank: int
) -> Floats | None:
    """F with K = F Fᵀ, or None if K's rank is above `most_rank` or K is indefinite.

    Pivots are found in a sample of the rows, so a matrix of high rank is turned down cheaply. Rows
    that those pivots do not explain join the sample for another pass.
    """
    if diagonal.min() < 0:
        return None
    # On a unit diagonal every row is judged against its own size.
    size = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    random = np.random.default_rng(0)
    pivots, unexplained = np.empty(0, np.intp), np.arange(len(diagonal))
    for _ in range(_MOST_PASSES):
        sample = np.union1d(pivots, random.permutation(unexplained)[: most_rank + 64])
        square = block(sample, sample) / size[sample] / size[sample, None]
        triangle, order, rank, _ = lapack.dpstrf(square, tol=_SMALLEST_PIVOT, lower=True)
        if rank > most_rank or rank == 0:
            return None
        pivots = sample[order[:rank] - 1]
        factor = _extend(block, len(size), pivots, triangle[:rank, :rank] * size[pivots, None])
        residual = np.abs(diagonal - np.einsum("ij,ij->i", factor, factor))
        unexplained = np.flatnonzero(residual > _LARGEST_RESIDUAL * size**2)
        if not len(unexplained):
            return factor
    return None


def _extend(
    block: Callable[[Indices, Indices], Floats], count: int, pivots: Indices, triangle: Floats
) -> Floats:
    factor, rows = np.empty((count, len(pivots))), np.arange(count)

    def fill(span: slice) -> None:
        columns = block(rows[span], pivots).T
        factor[span] = solve_triangular(triangle, columns, lower=True, check_finite=False).T

    run_all(fill, spans(count, 1024))
    return factor
