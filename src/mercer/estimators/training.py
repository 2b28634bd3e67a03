"""From the user's checked rows to the Gram that a fit runs on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from mercer.cluster.gram import ClusterGram
from mercer.cluster.rows import ClusterRows
from mercer.estimators import reporting
from mercer.estimators.formulations import Fit, Fits, at_bound
from mercer.estimators.machine import Machine
from mercer.gram.base import Source
from mercer.gram.build import device_gram, gram_of, require_device_kernel, runs_threaded
from mercer.gram.given import StoredGram
from mercer.gram.validity import SAMPLE_ROWS, proves_indefinite, require_symmetric
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import take_rows
from mercer.kernels.standard import Linear
from mercer.runtime.arrays import Floats, Indices, Mask, Matrix
from mercer.runtime.devices import HOST, Device
from mercer.runtime.threads import run_all, thread_budget
from mercer.solver.control import Control

Task: TypeAlias = Callable[[Control], None]


@dataclass(frozen=True)
class Support:
    """The support vectors as rows of the Gram, in segments, with LIBSVM's coefficients."""

    rows: Indices
    coefficients: Floats
    segments: Indices
    at_bound: Mask  # Of each coefficient.

    @classmethod
    def of(cls, fit: Fit, rows: Indices, weights: Floats) -> "Support":
        """Of one function, fitted to these rows of the Gram."""
        kept = np.flatnonzero(fit.coefficients)
        own = fit.coefficients[None, kept]
        return cls(rows[kept], own, np.array([0, len(kept)]), at_bound(own, fit.C * weights[kept]))


class Training:
    """Rows without weight are left out of the Gram, unless it was given as a matrix.

    `resolve(rows, weights)` gives the kernel; without it, X is the kernel matrix. Given `labels`,
    each class's rows lie together, so that pairs of classes need not gather them.
    """

    def __init__(
        self,
        X: Any,
        weights: Floats,
        resolve: Callable[[Any, Floats], Kernel] | None,
        centred: bool,
        device: Device,
        labels: Indices | None,
    ) -> None:
        self.X, self.rows = X, np.arange(len(weights))  # The Gram's rows, as rows of X.
        self.kernel: Kernel | str = "precomputed"
        self.gram: Source
        if resolve is None:
            if device is not HOST:
                require_device_kernel(self.kernel)
            require_symmetric(X)
            self.gram = StoredGram(X)
        elif isinstance(X, ClusterRows):
            self.rows, self.kernel = np.flatnonzero(weights), resolve(X, weights)
            self.gram = ClusterGram(self.kernel, X, centred).subset(self.rows)
        else:
            rows = np.flatnonzero(weights)
            if labels is not None:
                rows = rows[labels[rows].argsort(kind="stable")]
            present = X if np.array_equal(rows, self.rows) else take_rows(X, rows)
            self.rows, self.kernel = rows, resolve(present, weights[rows])
            if device is HOST:
                self.gram = gram_of(self.kernel, present, centred)
            else:
                self.gram = device_gram(self.kernel, present, centred, device)
        # Before the fit, since it also refuses a function that is not symmetric.
        self._indefinite = proves_indefinite(self.gram, np.arange(len(self.gram)))

    def machine(self, support: Support, vectors: Any, fits: Fits) -> Machine:
        """`vectors` are the support vectors' rows of X."""
        intercepts = fits["intercept"].copy()
        weights, segments = support.coefficients, support.segments
        if isinstance(self.kernel, str) or not runs_threaded(self.kernel):
            segments = segments if len(fits) > 1 else segments[[0, -1]]
            return Machine(self.gram.expansion(support.rows, weights, segments), intercepts)
        return Machine.of(self.kernel, vectors, weights, segments, intercepts, self.origin())

    def origin(self) -> Matrix | None:
        """Where a linear kernel's coordinates start."""
        if not isinstance(self.kernel, Linear):
            return None
        empty = self.gram.expansion(self.rows[:0], np.empty((1, 0)), np.zeros(2, int))
        return Machine(empty, np.zeros(1)).origin(self.X.shape[1])

    def proves_indefinite(self, support: Support) -> bool:
        """Negative curvature draws the solver, so it shows best among the support vectors."""
        sampled = len(self.gram) > SAMPLE_ROWS
        return self._indefinite or (sampled and proves_indefinite(self.gram, support.rows))


def solve_all(
    control: Control, count: int, batches: Iterable[Sequence[Task]], shown_as: str | None = None
) -> None:
    """Run each batch's tasks side by side, for `count` binary problems. They share the cache."""
    control = replace(control, cache_bytes=control.cache_bytes / min(count, thread_budget()))
    if not shown_as:
        for batch in batches:
            run_all(lambda task: task(control), batch)
        return
    with reporting.progress(shown_as, count) as reporter:
        for batch in batches:
            run_all(lambda task: task(replace(control, report=reporter())), batch)
