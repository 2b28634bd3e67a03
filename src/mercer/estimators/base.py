"""What the five estimators share: from the user's rows to a Gram, and from fits to attributes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from mercer.estimators import inputs, reporting
from mercer.estimators.formulations import Fit, Formulation
from mercer.estimators.machine import Machine
from mercer.gram.base import Source
from mercer.gram.given import StoredGram, count_rows, function_gram, take_rows
from mercer.gram.linear import LinearGram
from mercer.gram.tiled import TiledGram
from mercer.gram.validity import proves_indefinite, require_symmetric
from mercer.kernels import Gaussian, Linear, Polynomial, Sigmoid
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.memory import cache_bytes
from mercer.runtime.threads import run_all, thread_budget, using_threads
from mercer.solver.certificate import Certificate
from mercer.solver.control import Control


@dataclass(frozen=True)
class Training:
    """A fit's Gram. Rows without weight are left out of it, unless it was given as a matrix."""

    X: Any
    kernel: Any
    gram: Source
    rows: Indices  # The Gram's rows, as rows of X.
    deadline: float
    indefinite: bool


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
    warm_start: bool
    dual_coef_: Any

    # With Σβ = 0, a linear model is the same in centred coordinates.
    _sums_to_zero = True

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    def _keep_parameters(self, given: dict[str, Any]) -> None:
        """Called with a constructor's `locals()`."""
        for name, value in given.items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_machine")

    def _threads(self, kernel: Any) -> AbstractContextManager[None]:
        """A user's function need not be thread-safe, and may want BLAS's threads for itself."""
        return nullcontext() if callable(kernel) else using_threads(self.n_jobs)

    def _checked_rows(self, X: Any, kernel: Any, reset: bool) -> Any:
        if not callable(kernel):
            return inputs.check_rows(self, X, reset, kernel == "precomputed")
        if not count_rows(X):
            raise ValueError("X has no rows.")
        return X.tocsr() if sp.issparse(X) else X

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _new_rows(self, X: Any) -> Any:
        self._require_fitted()
        if sp.issparse(X) and not sp.issparse(self.support_vectors_) and not callable(self._kernel):
            raise ValueError(
                f"Cannot use sparse input in {type(self).__name__} trained on dense data."
            )
        return self._checked_rows(X, self._kernel, reset=False)

    def _apply(self, X: Any, finish: Callable[[Floats], Any]) -> Floats:
        X = self._new_rows(X)
        with self._threads(self._kernel):
            return np.asarray(self._machine.apply(X, lambda values, _: finish(values)))

    def _decide(self, X: Any, winners: Callable[[Floats, Floats | None], Indices]) -> Indices:
        """Label in float32, and again in float64 the rows that it leaves in doubt."""
        X = self._new_rows(X)
        with self._threads(self._kernel):
            best: Indices = self._machine.apply(X, winners, np.float32)
            doubtful = np.flatnonzero(best < 0)
            if len(doubtful):
                best[doubtful] = self._machine.apply(X, winners, rows=doubtful)
        return best

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        inputs.check_parameters(self)
        before = dict(vars(self))
        try:
            with self._threads(self.kernel):
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def _training(self, X: Any, sample_weight: Floats, started: float) -> Training:
        rows = np.arange(len(sample_weight))
        gram: Source
        if self.kernel == "precomputed":
            require_symmetric(X)
            kernel, gram = self.kernel, StoredGram(X)
        else:
            rows = np.flatnonzero(sample_weight)
            present = X if len(rows) == len(sample_weight) else take_rows(X, rows)
            kernel = self._resolved_kernel(present, sample_weight[rows])
            if isinstance(kernel, Linear):
                gram = LinearGram(present, self._sums_to_zero)
            elif callable(kernel):
                gram = function_gram(kernel, present)
            else:
                gram = TiledGram(kernel, present)
        deadline = started + (self.max_time or math.inf)
        return Training(X, kernel, gram, rows, deadline, proves_indefinite(gram))

    def _resolved_kernel(self, X: Any, weights: Floats) -> Any:
        if callable(self.kernel):
            return self.kernel
        if self.kernel == "linear":
            return Linear()
        if self.sigma is not None:
            gamma = 0.5 / float(self.sigma) ** 2
        elif self.gamma == "scale":
            gamma = inputs.scale_gamma(X, weights)
        else:
            gamma = 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        if self.kernel == "poly":
            return Polynomial(self.degree, gamma, self.coef0)
        return Gaussian(gamma) if self.kernel == "rbf" else Sigmoid(gamma, self.coef0)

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
        # Coefficients at their bound move with C, and free ones mostly stay.
        before, now = self._fitted_C, getattr(self, "C", 1.0)
        if 2 * np.count_nonzero(np.abs(known) >= before) > np.count_nonzero(known):
            coefficients *= now / before if now < math.inf else 1
        return coefficients

    def _keep(
        self, training: Training, support: Support, fits: Sequence[Fit], sign: int = 1
    ) -> None:
        """Set the fitted attributes. scikit-learn turns the `sign` of a two-class model's."""
        X, intercepts = training.X, np.array([fit.intercept for fit in fits])
        segments = support.segments if len(fits) > 1 else support.segments[[0, -1]]
        expansion = training.gram.expansion(support.rows, support.coefficients, segments)
        self._machine, self._kernel, self._sign = (
            Machine(expansion, intercepts),
            training.kernel,
            sign,
        )
        self._fitted_C = getattr(self, "C", 1.0)

        self.support_ = training.rows[support.rows].astype(np.int32)
        self.n_support_ = np.diff(support.segments).astype(np.int32)
        self.dual_coef_ = sign * support.coefficients
        self.intercept_ = sign * self._machine.plain_intercepts()
        if isinstance(training.gram, TiledGram):
            self.support_vectors_ = X[self.support_]
            self.dual_coef_ = type(X)(self.dual_coef_) if sp.issparse(X) else self.dual_coef_
        else:
            self.support_vectors_ = np.empty((0, 0))
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)

        certificate = Certificate.join([fit.certificate for fit in fits])
        if training.indefinite:
            certificate = replace(certificate, duality_gap=np.full(len(fits), np.nan))
        self.certificate_, self.fit_status_ = certificate, int(not certificate.converged)

    def _warn(self, training: Training, fits: Sequence[Fit]) -> None:
        reporting.warn_if_indefinite(training.indefinite)
        reporting.warn_unless_optimal(fits, self.max_iter, self.max_time)

    @property
    def coef_(self) -> Any:
        """The weights of a linear model's features, one line for each function. Read-only."""
        if not isinstance(getattr(self, "_kernel", None), Linear):
            raise AttributeError("coef_ is only available after a fit with the linear kernel")
        coef = self._sign * self._machine.normals(self.n_features_in_)
        if sp.issparse(self.support_vectors_):
            coef = type(self.support_vectors_)(coef)
            coef.data.flags.writeable = False
        else:
            coef = coef.toarray()
            coef.flags.writeable = False
        return coef
