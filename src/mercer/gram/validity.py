"""Whether a Gram is that of a kernel: symmetric and positive semi-definite."""

import numpy as np
from scipy.linalg import lapack

from mercer.gram.base import Gram
from mercer.kernels.validity import ASYMMETRY_SLACK, EIGENVALUE_SLACK
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.threads import spans

_SAMPLE_ROWS = 256


def require_symmetric(matrix: Floats) -> None:
    blocks = spans(len(matrix), 128)
    allowed = ASYMMETRY_SLACK * max(np.abs(matrix.diagonal()).max(), np.abs(matrix[0]).max())
    for k, rows in enumerate(blocks):
        for columns in blocks[: k + 1]:
            difference = np.abs(matrix[rows, columns] - matrix[columns, rows].T).max()
            if difference > allowed:
                raise ValueError(
                    "The kernel matrix is not symmetric: K(x, z) and K(z, x) differ by "
                    f"{difference:.3g} for some rows."
                )


def proves_indefinite(gram: Gram, rows: Indices) -> bool:
    """Whether a sample of the rows shows negative curvature along some change with Σβ fixed."""
    if gram.definite or not len(rows):
        return False
    rows = rows[:: -(-len(rows) // _SAMPLE_ROWS)]
    block = gram.block(rows, rows, np.float64)
    require_symmetric(block)
    size = np.abs(block).max()
    if size == 0:
        return False
    block /= size
    slack = EIGENVALUE_SLACK * np.linalg.norm(block)
    block -= block.mean(axis=0)
    block -= block.mean(axis=1, keepdims=True)
    return bool(lapack.dpotrf(block + slack * np.eye(len(rows)))[1])
