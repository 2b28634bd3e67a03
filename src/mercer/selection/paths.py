"""One binary problem, fitted on each fold at each C."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mercer.estimators.formulations import Fit, Formulation, stretched
from mercer.gram.base import Gram
from mercer.gram.cached import with_cache
from mercer.runtime.arrays import Floats, Mask
from mercer.runtime.memory import aligned_empty
from mercer.solver import walk
from mercer.solver.control import Control, Outcome, Relay

_ALWAYS_ALLOWED = 2**26  # Bytes a thread, whatever `cache_size` is: about a plain fit's blocks.


@dataclass(frozen=True)
class Paths:
    """Each array starts with the axes (fold, C)."""

    coefficients: Floats
    intercepts: Floats
    work: Floats
    certified: Mask


class PathFitter(threading.local):
    """Each thread keeps its buffers from one problem to the next: fresh pages are dear."""

    def __init__(
        self, model_at: Callable[[float], Formulation], Cs: Floats, control: Control
    ) -> None:
        """The values of C rise."""
        self._model_at, self._Cs, self._control = model_at, Cs, control
        self._buffer: Floats = np.empty(0)
        self._buffered: Gram | None = None
        self._space: walk.Space | None = None

    def fit(self, gram: Gram, y: Floats, weights: Floats, convex: bool) -> Paths:
        """`weights` is (fold, row), and 0 for the rows that a fold holds out."""
        fits_memory = 12 * len(gram) ** 2 <= max(self._control.cache_bytes, _ALWAYS_ALLOWED)
        if convex and len(gram) <= walk.MOST_ROWS and fits_memory:
            return self._walk(gram, y, weights)
        cells = len(weights), len(self._Cs)
        coefficients = np.zeros((*cells, len(y)))
        paths = Paths(coefficients, np.zeros(cells), np.zeros(cells), np.ones(cells, bool))
        gram = with_cache(gram, self._control.cache_bytes)
        for fold, own in enumerate(weights):
            fit, control = None, replace(self._control, relay=Relay() if convex else None)
            for c, C in enumerate(self._Cs):
                # A fit that meets no bound is optimal for any larger C too. Where the optimum may
                # be local, a warm start would lead to another than a plain fit finds.
                if fit is None or not convex:
                    fit = self._train(gram, y, own, c, control, None)
                elif (np.abs(fit.coefficients) >= fit.C * own[own > 0]).any():
                    start = stretched(fit.coefficients, fit.C, C)
                    fit = self._train(gram, y, own, c, control, start)
                _record(paths, fold, c, own > 0, fit, gram)
        return paths

    def _walk(self, gram: Gram, y: Floats, weights: Floats) -> Paths:
        unit_model = self._model_at(1.0)
        problem = unit_model.problem(gram, y, np.ones(len(y)))
        self._space = walk.workspace(len(problem.target), self._space)
        cells, handed_back = walk.Walk(problem, weights, self._Cs, self._control), {}
        for fold, c in cells.unsettled(self._matrix(gram), self._space):
            coefficients, kept = cells.coefficients()[fold, c], weights[fold] > 0
            fit = self._train(gram, y, weights[fold], c, self._control, coefficients[kept])
            handed_back[fold, c] = fit
            coefficients[kept] = fit.coefficients
            cells.settle(fold, c, coefficients)
        intercepts = cells.levels + unit_model.origin(y)
        certified = np.ones(cells.work.shape, bool)
        paths = Paths(cells.coefficients(), intercepts, cells.work, certified)
        for (fold, c), fit in handed_back.items():
            _record(paths, fold, c, weights[fold] > 0, fit, gram)
        return paths

    def _matrix(self, gram: Gram) -> Floats:
        rows = np.arange(len(gram))
        if len(self._buffer) < len(rows) ** 2:
            self._buffer = aligned_empty((len(rows) ** 2,), np.float64)
        matrix = self._buffer[: len(rows) ** 2].reshape(len(rows), -1)
        if gram is not self._buffered:
            gram.fill(matrix, rows, rows)
            self._buffered = gram
        return matrix

    def _train(
        self, gram: Gram, y: Floats, weights: Floats, c: int, control: Control, start: Floats | None
    ) -> Fit:
        kept = np.flatnonzero(weights)
        model = self._model_at(self._Cs[c])
        return model.train(gram.subset(kept), y[kept], weights[kept], control, start)


def _record(paths: Paths, fold: int, c: int, kept: Mask, fit: Fit, gram: Gram) -> None:
    paths.coefficients[fold, c, kept], paths.intercepts[fold, c] = fit.coefficients, fit.intercept
    paths.work[fold, c] += gram.product_work(len(gram), fit.steps)
    paths.certified[fold, c] = fit.outcome is Outcome.OPTIMAL
