"""A model as LIBSVM holds it, and its predictions."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.estimators import pairs
from mercer.estimators.machine import Machine
from mercer.estimators.probability import couple
from mercer.files.sparse_text import widened
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import canonical
from mercer.kernels.standard import from_name
from mercer.libsvm.options import ONE_CLASS, PRECOMPUTED, Options
from mercer.runtime.arrays import Floats, Indices, Matrix
from mercer.runtime.threads import using_threads


def kernel_of(options: Options) -> Kernel | str:
    if options.kernel_type == PRECOMPUTED:
        return "precomputed"
    name = ("linear", "poly", "rbf", "sigmoid")[options.kernel_type]
    return from_name(name, options.degree, options.gamma, None, options.coef0)


def as_rows(X: Matrix) -> Matrix:
    X = canonical(sp.csr_array(X, dtype=float))
    if not np.isfinite(X.data).all():
        raise ValueError("X contains NaN or infinity.")
    return X


def _none() -> Floats:
    return np.empty(0)


@dataclass(frozen=True)
class Model:
    """The fields are those of the model file. Of `options`, only the type and kernel count."""

    options: Options
    vectors: Matrix  # With a precomputed kernel, each one's serial number in column 0.
    coefficients: Floats
    rho: Floats
    counts: Indices  # Of each class's support vectors, or else just their total.
    labels: Floats = field(default_factory=_none)
    probA: Floats = field(default_factory=_none)
    probB: Floats = field(default_factory=_none)

    @cached_property
    def _points(self) -> Any:
        if self.options.kernel_type == PRECOMPUTED:
            return self.vectors[:, [0]].toarray()[:, 0].astype(int)
        return widened(self.vectors, self.vectors.shape[1] + 1)

    @cached_property
    def _machine(self) -> Machine:
        segments = np.append(0, np.cumsum(self.counts))
        kernel, coefficients = kernel_of(self.options), np.ascontiguousarray(self.coefficients)
        return Machine.of(kernel, self._points, coefficients, segments, -self.rho)

    def _rows(self, X: Matrix) -> Matrix:
        """Past the model's last index only a row's length matters, so that becomes one column."""
        X, width = as_rows(X), self.vectors.shape[1]
        if self.options.kernel_type == PRECOMPUTED:
            return widened(X, max(X.shape[1], self._points.max(initial=0) + 1)).toarray()
        if X.shape[1] <= width:
            return widened(X, width + 1)
        data = np.where(X.indices < width, X.data, X.data**2)
        arrays = data, np.minimum(X.indices, width), X.indptr.copy()
        X = sp.csr_array(arrays, (X.shape[0], width + 1))
        X.sum_duplicates()
        X.data[X.indices == width] **= 0.5
        return X

    def decisions(self, X: Matrix) -> Floats:
        """As (row, function). Column k of X is index k."""
        with using_threads(None):
            return np.asarray(self._machine.apply(self._rows(X), lambda values, _: values.T))

    def predict(self, X: Matrix) -> Floats:
        """Labels, quantities, or +1 and −1."""
        if (classes := len(self.labels)) == 1:
            return self.labels.repeat(X.shape[0])
        if classes:
            with using_threads(None):
                winners = partial(pairs.winners, classes=classes)
                return self.labels[self._machine.decide(self._rows(X), winners)]
        values = self.decisions(X)[:, 0]
        return np.where(values >= 0, 1.0, -1.0) if self.options.svm_type == ONE_CLASS else values

    @property
    def has_probabilities(self) -> bool:
        return len(self.probA) > 0 or len(self.labels) == 1

    def probabilities(self, X: Matrix) -> Floats:
        """A column for each of `labels`."""
        if not (self.has_probabilities and len(self.labels)):
            raise ValueError("The model has no class probabilities. Train it with -b 1.")
        X, present = self._rows(X), np.ones(len(self.labels), bool)
        if len(present) == 1:
            return np.ones((X.shape[0], 1))
        with using_threads(None):
            return np.asarray(
                self._machine.apply(X, lambda f, _: couple(f, self.probA, self.probB, present))
            )
