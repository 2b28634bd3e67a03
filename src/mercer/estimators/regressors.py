"""SVR and NuSVR."""

from typing import Any

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from mercer.cluster.blockwise import blockwise
from mercer.estimators.docstrings import documented
from mercer.estimators.formulations import EpsilonRegression, Formulation, NuRegression
from mercer.estimators.single import SingleFunctionSVM
from mercer.kernels.algebra import KernelFunction
from mercer.runtime.arrays import Array
from mercer.runtime.devices import beside, on_host


class BaseRegressor(RegressorMixin, SingleFunctionSVM):  # type: ignore[misc]
    @blockwise
    def predict(self, X: Any) -> Array:
        """The fitted function at each row, accurate to float64's rounding."""
        return beside(X, self._function(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        y, predicted, sample_weight = map(on_host, (y, self.predict(X), sample_weight))
        return float(r2_score(y, predicted, sample_weight=sample_weight))


@documented()
class SVR(BaseRegressor):
    """Support vector regression.

    Parameters
    ----------
    C : float, default=1.0
        The price of a unit of error outside the tube.
    epsilon : float, default=0.1
        The tube's half-width, within which errors cost nothing.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        return EpsilonRegression(float(self.C), float(self.epsilon))


@documented()
class NuSVR(BaseRegressor):
    """Support vector regression that finds the tube's width from a share of the rows.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the rows lie outside the tube, and at least this share support it.
    C : float, default=1.0
        The price of a unit of error outside the tube.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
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
        return NuRegression(float(self.C), float(self.nu))
