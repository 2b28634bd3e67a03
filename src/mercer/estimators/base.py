"""What the five estimators share: from the user's rows to a Gram, and from fits to attributes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from mercer.estimators import inputs, reporting
from mercer.estimators.formulations import Fit, Formulation, stretched
from mercer.estimators.machine import Machine
from mercer.gram.base import Source
from mercer.gram.build import device_gram, gram_of, require_device_kernel, runs_threaded
from mercer.gram.given import StoredGram
from mercer.gram.on_device import on_device
from mercer.gram.validity import proves_indefinite, require_symmetric
from mercer.kernels.algebra import Kernel, as_kernel
from mercer.kernels.rows import Kind, as_kind, take_rows
from mercer.kernels.standard import Linear, from_name
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.devices import HOST, Device, choose_device, is_on_gpu, on_host
from mercer.runtime.memory import cache_bytes
from mercer.runtime.threads import run_all, thread_budget, using_threads
from mercer.solver.certificate import Certificate
from mercer.solver.control import Control


@dataclass(frozen=True)
class Training:
    """A fit's Gram. Rows without weight are left out of it, unless it was given as a matrix."""

    X: Any
    kernel: Kernel | str
    gram: Source
    rows: Indices  # The Gram's rows, as rows of X.
    deadline: float
    indefinite: bool  # As far as a sample of all the rows shows.


@dataclass(frozen=True)
class Support:
    """The support vectors as rows of the Gram, in segments, with LIBSVM's coefficients."""

    rows: Indices
    coefficients: Floats
    segments: Indices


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
        X = on_host(X)
        if _kind(kernel) == "numbers":
            return inputs.check_rows(self, X, reset, kernel == "precomputed")
        if reset:
            for left_over in "n_features_in_", "feature_names_in_":
                self.__dict__.pop(left_over, None)
        return as_kind(X, _kind(kernel))

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _new_rows(self, X: Any) -> tuple[Any, Machine]:
        """The checked rows, and the model on the device that they are to go to."""
        self._require_fitted()
        machine, device, X = self._machine, choose_device(self.device, X), on_host(X)
        numbers = _kind(self.kernel_) == "numbers"
        if numbers and sp.issparse(X) and not sp.issparse(self.support_vectors_):
            raise ValueError(
                f"Cannot use sparse input in {type(self).__name__} trained on dense data."
            )
        if device is not HOST:
            require_device_kernel(self.kernel_)
            machine = replace(machine, expansion=on_device(machine.expansion, device))
        return self._checked_rows(X, self.kernel_, reset=False), machine

    def _apply(self, X: Any, finish: Callable[[Floats], Any]) -> Floats:
        X, machine = self._new_rows(X)
        with self._threads(self.kernel_):
            return np.asarray(machine.apply(X, lambda values, _: finish(values)))

    def _decide(self, X: Any, winners: Callable[[Floats, Floats | None], Indices]) -> Indices:
        """Label in float32, and again in float64 the rows that it leaves in doubt."""
        X, machine = self._new_rows(X)
        with self._threads(self.kernel_):
            best: Indices = machine.apply(X, winners, np.float32)
            doubtful = np.flatnonzero(best < 0)
            if len(doubtful):
                best[doubtful] = machine.apply(X, winners, rows=doubtful)
        return best

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[Device]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        inputs.check_parameters(self, self._rules)
        before = dict(vars(self))
        try:
            with self._threads(self.kernel):
                yield choose_device(self.device, X)
        except BaseException:
            self.__dict__ = before
            raise

    def _training(
        self,
        X: Any,
        sample_weight: Floats,
        started: float,
        device: Device,
        labels: Indices | None = None,
    ) -> Training:
        """Given `labels`, each class's rows lie together, so that pairs need not gather them."""
        rows = np.arange(len(sample_weight))
        gram: Source
        kernel: Kernel | str
        if self.kernel == "precomputed":
            if device is not HOST:
                require_device_kernel(self.kernel)
            require_symmetric(X)
            kernel, gram = self.kernel, StoredGram(X)
        else:
            rows = np.flatnonzero(sample_weight)
            if labels is not None and _kind(self.kernel) == "numbers":
                rows = rows[labels[rows].argsort(kind="stable")]
            whole = np.array_equal(rows, np.arange(len(sample_weight)))
            present = X if whole else take_rows(X, rows)
            kernel = self._resolved_kernel(present, sample_weight[rows])
            build = gram_of if device is HOST else partial(device_gram, device=device)
            gram = build(kernel, present, self._sums_to_zero)
        deadline = started + (self.max_time or math.inf)
        indefinite = proves_indefinite(gram, np.arange(len(gram)))
        return Training(X, kernel, gram, rows, deadline, indefinite)

    def given_kernel(self) -> Kernel:
        """The object that `kernel` stands for, before any data has settled its γ."""
        if isinstance(self.kernel, str):
            return from_name(self.kernel, self.degree, self.gamma, self.sigma, self.coef0)
        return as_kernel(self.kernel)

    def _resolved_kernel(self, X: Any, weights: Floats) -> Kernel:
        names = getattr(self, "feature_names_in_", None)
        return self.given_kernel().resolved(X, weights, None if names is None else list(names))

    def _solve_all(
        self,
        training: Training,
        count: int,
        batches: Iterable[Sequence[int]],
        solve: Callable[[int, Control], None],
    ) -> None:
        """Run each batch's binary problems side by side. They share the cache's memory."""
        side_by_side = min(count, thread_budget())
        control = Control(
            tol=float(self.tol),
            max_steps=math.inf if self.max_iter == -1 else self.max_iter,
            deadline=training.deadline,
            shrinking=bool(self.shrinking),
            cache_bytes=cache_bytes(self.cache_size) / side_by_side,
        )
        with reporting.progress(type(self).__name__, count, bool(self.verbose)) as reporter:
            for batch in batches:
                run_all(lambda k: solve(k, replace(control, report=reporter())), batch)

    def _previous_coefficients(self, rows: int) -> Floats | None:
        """For a warm start, `dual_coef_` spread over all the rows, and stretched to a new C."""
        if not (self.warm_start and self.__sklearn_is_fitted__() and self.shape_fit_[0] == rows):
            return None
        known = self.dual_coef_.toarray() if sp.issparse(self.dual_coef_) else self.dual_coef_
        coefficients = np.zeros((len(known), rows))
        coefficients[:, self.support_] = known
        return stretched(coefficients, self._fitted_C, getattr(self, "C", 1.0))

    def _keep(
        self, training: Training, support: Support, fits: Sequence[Fit], sign: int = 1
    ) -> None:
        """Set the fitted attributes. scikit-learn turns the `sign` of a two-class model's."""
        X, intercepts = training.X, np.array([fit.intercept for fit in fits])
        segments = support.segments if len(fits) > 1 else support.segments[[0, -1]]
        expansion = training.gram.expansion(support.rows, support.coefficients, segments)
        self._machine, self._sign = Machine(expansion, intercepts), sign
        self.kernel_ = training.kernel
        self._fitted_C = getattr(self, "C", 1.0)

        self.support_ = training.rows[support.rows].astype(np.int32)
        self.n_support_ = np.diff(support.segments).astype(np.int32)
        self.dual_coef_ = sign * support.coefficients
        self.intercept_ = sign * self._machine.plain_intercepts()
        if training.kernel != "precomputed" and _kind(training.kernel) != "objects":
            self.support_vectors_ = X[self.support_]
            self.dual_coef_ = type(X)(self.dual_coef_) if sp.issparse(X) else self.dual_coef_
        else:
            self.support_vectors_ = np.empty((0, 0))
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)

        certificate = Certificate.join([fit.certificate for fit in fits])
        # Negative curvature draws the solver, so it shows best among the support vectors.
        if training.indefinite or proves_indefinite(training.gram, support.rows):
            certificate = replace(certificate, duality_gap=np.full(len(fits), np.nan))
        self.certificate_, self.fit_status_ = certificate, int(not certificate.converged)

    def _warn(self, fits: Sequence[Fit]) -> None:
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


def beside(X: Any, answer: Any) -> Any:
    """The answer on the GPU, if X is there and the answer is numbers."""
    return (
        choose_device(None, X).up(answer)
        if is_on_gpu(X) and answer.dtype.kind in "biuf"
        else answer
    )
