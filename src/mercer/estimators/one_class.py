"""OneClassSVM."""

from typing import Any

import numpy as np
from sklearn.base import OutlierMixin

from mercer.cluster.blockwise import blockwise
from mercer.estimators.docstrings import documented
from mercer.estimators.formulations import Formulation, OneClass
from mercer.estimators.pairs import winners
from mercer.estimators.single import SingleFunctionSVM
from mercer.kernels.algebra import KernelFunction
from mercer.runtime.arrays import Array, Floats
from mercer.runtime.devices import beside


@documented()
class OneClassSVM(OutlierMixin, SingleFunctionSVM):  # type: ignore[misc]
    """Novelty detection: a region that holds most of the training rows.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the rows lie outside, and at least this share support the boundary.
    """

    _sums_to_zero = False

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        sigma: float | None = None,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _formulation(self) -> Formulation:
        return OneClass(float(self.nu))

    def _targets(self, y: Any, count: int) -> Floats:
        return np.zeros(count)

    @property
    def offset_(self) -> Floats:
        """`decision_function` is `score_samples` less this."""
        return np.asarray(-self.intercept_)

    @blockwise
    def decision_function(self, X: Any) -> Array:
        """Negative outside the region, accurate to float64's rounding."""
        return beside(X, self._function(X))

    @blockwise
    def score_samples(self, X: Any) -> Array:
        """Σ α K(row, x), which is lower for rows that are more unusual."""
        return beside(X, self._function(X) + self.offset_)

    @blockwise
    def predict(self, X: Any) -> Array:
        """+1 inside the region or on its boundary, and −1 outside."""
        # As a pair whose second class, which takes the ties, is the inside.
        inside = self._decide(X, lambda values, error: winners(-values, error, 2))
        return beside(X, 2 * inside - 1)
