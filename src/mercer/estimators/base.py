"""What the five estimators share: from the user's rows to a Gram, and from fits to attributes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from mercer.cluster.blockwise import whole_rows
from mercer.cluster.rows import active_client, spread
from mercer.estimators import inputs, reporting
from mercer.estimators.formulations import Fits, Formulation, stretched
from mercer.estimators.machine import Machine
from mercer.estimators.training import Support, Task, Training, solve_all
from mercer.gram.build import require_device_kernel, runs_threaded
from mercer.gram.on_device import on_device
from mercer.kernels.algebra import Kernel, as_kernel
from mercer.kernels.rows import Kind, as_kind, dense
from mercer.kernels.standard import Linear, from_name
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.devices import HOST, Device, choose_device, is_lazy, on_host
from mercer.runtime.memory import cache_bytes
from mercer.runtime.threads import using_threads
from mercer.solver.certificate import Certificate
from mercer.solver.control import Control, Outcome

_TINY_WORK = 5e3


class BaseSVM(BaseEstimator, ABC):  # type: ignore[misc]
    kernel: Any
    degree: int
    gamma: float | str
    sigma: float | None
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float | None
    verbose: bool | int
    max_iter: int
    max_time: float | None
    n_jobs: int | None
    device: str | None
    warm_start: bool
    dual_coef_: Any
    support_vectors_: Any

    # With Σβ = 0, a linear model is the same in centred coordinates.
    _sums_to_zero = True
    _rules = inputs.RULES

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    def _keep_parameters(self, given: dict[str, Any]) -> None:
        """Called with a constructor's `locals()`."""
        for name, value in given.items():
            if name != "self":
                setattr(self, name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As in scikit-learn, which reads the constructor's signature anew at each call."""
        own = {name: getattr(self, name) for name in inputs.parameter_names(type(self))}
        nested = deep and any(hasattr(value, "get_params") for value in own.values())
        return dict(super().get_params()) if nested else own

    def set_params(self, **parameters: Any) -> Self:
        """As in scikit-learn. A kernel cannot change, so `kernel__name` replaces it."""
        nested = [name for name in parameters if name.startswith("kernel__")]
        if nested:
            kernel = parameters.get("kernel", self.kernel)
            changes = {name.removeprefix("kernel__"): parameters.pop(name) for name in nested}
            if isinstance(kernel, Kernel):
                parameters["kernel"] = kernel.replace(**changes)
            elif hasattr(kernel, "set_params"):  # Such as scikit-learn's Gaussian-process kernels.
                parameters["kernel"] = clone(kernel).set_params(**changes)
            else:
                raise ValueError(
                    f"{nested[0]} needs a kernel object, but kernel is {kernel!r}. With a name, "
                    "set gamma, degree or coef0 on the estimator itself."
                )
        super().set_params(**parameters)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_machine")

    def _threads(self, kernel: Any) -> AbstractContextManager[None]:
        return using_threads(self.n_jobs) if runs_threaded(kernel) else nullcontext()

    def _checked_rows(self, X: Any, kernel: Any, reset: bool) -> Any:
        if (kind := _kind(kernel)) == "numbers":
            return inputs.check_rows(self, X, reset, kernel == "precomputed")
        if reset:
            for left_over in "n_features_in_", "feature_names_in_":
                self.__dict__.pop(left_over, None)
        return as_kind(X, kind)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _threads_for(self, X: Any) -> AbstractContextManager[None]:
        """Setting them up takes longer than a row of a small model, which BLAS does not split."""
        self._require_fitted()
        one_row = getattr(X, "shape", ())[:1] == (1,)
        tiny = one_row and self._machine.expansion.row_work < _TINY_WORK
        return nullcontext() if tiny else self._threads(self.kernel_)

    def _new_rows(self, X: Any) -> tuple[Any, Machine]:
        """The checked rows, and the model on the device that they are to go to."""
        machine, device, X = self._machine, choose_device(self.device, X), on_host(X)
        sparse = not isinstance(X, np.ndarray) and sp.issparse(X)
        if sparse and _kind(self.kernel_) == "numbers" and not sp.issparse(self.support_vectors_):
            raise ValueError(
                f"Cannot use sparse input in {type(self).__name__} trained on dense data."
            )
        if device is not HOST:
            require_device_kernel(self.kernel_)
            machine = replace(machine, expansion=on_device(machine.expansion, device))
        return self._checked_rows(X, self.kernel_, reset=False), machine

    def _apply(self, X: Any, finish: Callable[[Floats], Any]) -> Floats:
        with self._threads_for(X):
            X, machine = self._new_rows(X)
            return np.asarray(machine.apply(X, lambda values, _: finish(values)))

    def _decide(self, X: Any, winners: Callable[[Floats, Floats | None], Indices]) -> Indices:
        with self._threads_for(X):
            X, machine = self._new_rows(X)
            return machine.decide(X, winners)

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[Device]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        inputs.check_parameters(self)
        before = dict(vars(self))
        try:
            with self._threads(self.kernel):
                yield choose_device(self.device, X)
        except BaseException:
            self.__dict__ = before
            raise

    @contextmanager
    def _training_rows(self, X: Any, device: Device) -> Iterator[Any]:
        """The checked rows. Those of a Dask collection stay on the cluster, if there is one."""
        if not is_lazy(X) or (client := active_client()) is None:
            yield self._checked_rows(on_host(X), self.kernel, reset=True)
            return
        if device is not HOST or self.kernel == "precomputed" or _kind(self.kernel) != "numbers":
            raise ValueError(
                "A fit on a cluster needs the CPU and a kernel on numbers: not strings, a plain "
                "function or a precomputed matrix. Pass X.compute() to fit on this machine."
            )
        with spread(whole_rows(X), client) as rows:
            inputs.note_columns(self, X._meta, rows.shape[1])
            yield rows

    def _training(
        self, X: Any, weights: Floats, device: Device, labels: Indices | None = None
    ) -> Training:
        resolve = None if self.kernel == "precomputed" else self._resolved_kernel
        labels = labels if _kind(self.kernel) == "numbers" else None
        return Training(X, weights, resolve, self._sums_to_zero, device, labels)

    def given_kernel(self) -> Kernel:
        """The object that `kernel` stands for, before any data has settled its γ."""
        if isinstance(self.kernel, str):
            return from_name(self.kernel, self.degree, self.gamma, self.sigma, self.coef0)
        return as_kernel(self.kernel)

    def _resolved_kernel(self, X: Any, weights: Floats) -> Kernel:
        names = getattr(self, "feature_names_in_", None)
        return self.given_kernel().resolved(X, weights, None if names is None else list(names))

    def _control(self, started: float) -> Control:
        return Control(
            tol=float(self.tol),
            max_steps=math.inf if self.max_iter == -1 else self.max_iter,
            deadline=started + (self.max_time or math.inf),
            shrinking=bool(self.shrinking),
            cache_bytes=cache_bytes(self.cache_size),
        )

    def _solve_all(self, started: float, count: int, batches: Iterable[Sequence[Task]]) -> None:
        shown_as = type(self).__name__ if self.verbose else None
        solve_all(self._control(started), count, batches, shown_as)

    def _previous_coefficients(self, rows: int) -> Floats | None:
        """For a warm start, `dual_coef_` spread over all the rows, and stretched to a new C."""
        if not (self.warm_start and self.__sklearn_is_fitted__() and self.shape_fit_[0] == rows):
            return None
        known = dense(self.dual_coef_)
        coefficients = np.zeros((len(known), rows))
        coefficients[:, self.support_] = known
        return stretched(coefficients, self._fitted_C, getattr(self, "C", 1.0))

    def _keep(self, training: Training, support: Support, fits: Fits, sign: int = 1) -> None:
        """Set the fitted attributes. scikit-learn turns the `sign` of a two-class model's."""
        X, rows = training.X, training.rows[support.rows]
        has_vectors = training.kernel != "precomputed" and _kind(training.kernel) != "objects"
        self.support_vectors_ = X[rows] if has_vectors else np.empty((0, 0))
        self._machine, self._sign = training.machine(support, self.support_vectors_, fits), sign
        self.kernel_ = training.kernel
        self._fitted_C = getattr(self, "C", 1.0)

        self.support_ = rows.astype(np.int32)
        self.n_support_ = np.diff(support.segments).astype(np.int32)
        self.dual_coef_, self.at_bound_ = sign * support.coefficients, support.at_bound
        self.intercept_ = sign * self._machine.plain_intercepts()
        if sp.issparse(self.support_vectors_):
            self.dual_coef_ = type(self.support_vectors_)(self.dual_coef_)
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)

        figures = [fits[name].copy() for name in ("kkt_gap", "duality_gap", "objective")]
        if training.proves_indefinite(support):
            figures[1][:] = np.nan
        self.fit_status_ = int((fits["outcome"] != Outcome.OPTIMAL).any())
        self.certificate_ = Certificate(figures[0], figures[1], figures[2], not self.fit_status_)

    def _warn(self, fits: Fits) -> None:
        reporting.warn_if_indefinite(bool(np.isnan(self.certificate_.duality_gap).all()))
        reporting.warn_unless_optimal(fits, self.max_iter, self.max_time)

    @property
    def coef_(self) -> Any:
        """The weights of a linear model's features, one line for each function. Read-only."""
        if not isinstance(getattr(self, "kernel_", None), Linear):
            raise AttributeError("coef_ is only available after a fit with the linear kernel")
        coef = self._sign * self._machine.normals(self.n_features_in_)
        if sp.issparse(self.support_vectors_):
            coef = type(self.support_vectors_)(coef)
            coef.data.flags.writeable = False
        else:
            coef = coef.toarray()
            coef.flags.writeable = False
        return coef


def _kind(kernel: Any) -> Kind:
    return "numbers" if isinstance(kernel, str) else as_kernel(kernel).takes
