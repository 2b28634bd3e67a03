"""Whether a function is a kernel: symmetric, and positive semi-definite."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer.kernels.algebra import KernelFunction, as_kernel
from mercer.kernels.rows import as_kind, column_names, count_rows, dense, take_rows
from mercer.kernels.standard import from_name
from mercer.runtime.rules import COUNT, check_rules

# Relative to the matrix's size. A matrix computed in float32 stays within these.
EIGENVALUE_SLACK, ASYMMETRY_SLACK = 1e-6, 1e-4


@dataclass(frozen=True)
class KernelCheck:
    """What a sample of rows shows. It is true if the kernel passed, which is not a proof."""

    rows: int
    symmetric: bool
    asymmetry: float  # The largest |K(x, z) − K(z, x)|.
    positive_semidefinite: bool
    lowest_eigenvalue: float
    highest_eigenvalue: float

    def __bool__(self) -> bool:
        return self.symmetric and self.positive_semidefinite

    def __str__(self) -> str:
        symmetry = "symmetric" if self.symmetric else f"not symmetric (by {self.asymmetry:.3g})"
        sign = "positive semi-definite" if self.positive_semidefinite else "indefinite"
        return (
            f"{'Valid' if self else 'Not a valid kernel'} on {self.rows} rows: {symmetry}, {sign}, "
            f"eigenvalues from {self.lowest_eigenvalue:.3g} to {self.highest_eigenvalue:.3g}."
        )


def check_kernel(
    kernel: str | KernelFunction, X: Any, *, max_rows: int = 1000, random_state: int | None = 0
) -> KernelCheck:
    """Test a kernel object, name or function on up to `max_rows` rows of X, drawn at random.

    With "precomputed", X is the kernel matrix.
    """
    check_rules("check_kernel", {"max_rows": max_rows}, {"max_rows": COUNT})
    random = np.random.default_rng(random_state)
    if kernel == "precomputed":
        X = dense(as_kind(X, "numbers"))
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed matrix must be square; got shape {X.shape}.")
        rows = random.permutation(len(X))[:max_rows]
        matrix = X[np.ix_(rows, rows)]
    else:
        kernel = from_name(kernel) if isinstance(kernel, str) else as_kernel(kernel)
        names, X = column_names(X), as_kind(X, kernel.takes)
        sample = take_rows(X, np.sort(random.permutation(count_rows(X))[:max_rows]))
        matrix = kernel.resolved(X, np.ones(count_rows(X)), names).checked_values(sample, sample)

    asymmetry = float(np.abs(matrix - matrix.T).max())
    lowest, highest = np.linalg.eigvalsh(matrix / 2 + matrix.T / 2)[[0, -1]].tolist()
    return KernelCheck(
        len(matrix),
        asymmetry <= ASYMMETRY_SLACK * float(np.abs(matrix).max()),
        asymmetry,
        lowest >= -EIGENVALUE_SLACK * highest,
        lowest,
        highest,
    )
