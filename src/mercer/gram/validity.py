"""Whether a Gram is that of a kernel: symmetric and positive semi-definite."""

import numpy as np
from scipy.linalg import lapack

from mercer.gram.base import Gram
from mercer.kernels.validity import ASYMMETRY_SLACK, EIGENVALUE_SLACK
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.jit import compiled
from mercer.runtime.threads import map_all, spans, using_threads

SAMPLE_ROWS = _STRIP = 256
_TILE = 32


@compiled
def _asymmetry(matrix: Floats, start: int, stop: int) -> float:
    """Of some rows, up to the diagonal. It goes by tiles, whose mirror images stay in the cache."""
    worst = 0.0
    for left in range(0, stop, _TILE):
        for i in range(start, stop):
            for j in range(left, min(left + _TILE, stop)):
                worst = max(
                    worst, abs(matrix[np.uintp(i), np.uintp(j)] - matrix[np.uintp(j), np.uintp(i)])
                )
    return worst


def require_symmetric(matrix: Floats) -> None:
    allowed = ASYMMETRY_SLACK * max(np.abs(matrix.diagonal()).max(), np.abs(matrix[0]).max())
    strips = spans(len(matrix), _STRIP)
    difference = max(map_all(lambda rows: _asymmetry(matrix, rows.start, rows.stop), strips))
    if difference > allowed:
        raise ValueError(
            "The kernel matrix is not symmetric: K(x, z) and K(z, x) differ by "
            f"{difference:.3g} for some rows."
        )


def proves_indefinite(gram: Gram, rows: Indices) -> bool:
    """Whether a sample of the rows shows negative curvature along some change with Σβ fixed."""
    if gram.definite or not len(rows):
        return False
    step = -(-len(rows) // SAMPLE_ROWS)
    rows = rows[::step].copy()  # A strided array would be compiled for anew.
    block = gram.block(rows, rows, np.float64)
    require_symmetric(block)
    size = np.abs(block).max()
    if size == 0:
        return False
    with using_threads(1):  # Beside a user's function, BLAS has threads that would only contend.
        block /= size
        slack = EIGENVALUE_SLACK * np.linalg.norm(block)
        block -= block.mean(axis=0)
        block -= block.mean(axis=1, keepdims=True)
        block.flat[:: len(rows) + 1] += slack
        return bool(lapack.dpotrf(block.T, overwrite_a=True, clean=False)[1])
