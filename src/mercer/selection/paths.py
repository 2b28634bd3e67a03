"""Binary problems, fitted on each fold at each C."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mercer.estimators.formulations import Fit, Formulation, stretched
from mercer.estimators.pair_batch import PairBatch
from mercer.gram.base import Gram
from mercer.gram.cached import with_cache
from mercer.runtime.arrays import Floats, Indices, Mask
from mercer.runtime.memory import Scratch
from mercer.solver import walk
from mercer.solver.control import Control, Outcome
from mercer.solver.decomposition import Relay

_ALWAYS_ALLOWED = 2**26  # Bytes a thread, whatever `cache_size` is: about a plain fit's blocks.


@dataclass(frozen=True)
class Paths:
    """The coefficients are (fold, C, row of a pair), and the others (pair, fold, C)."""

    coefficients: Floats
    intercepts: Floats
    work: Floats
    certified: Mask

    def record(self, cell: tuple[int, int, int], rows: Indices, fit: Fit, gram: Gram) -> None:
        self.coefficients[cell[1:]][rows], self.intercepts[cell] = fit.coefficients, fit.intercept
        self.work[cell] += gram.product_work(len(rows), fit.steps)
        self.certified[cell] = fit.outcome is Outcome.OPTIMAL


class PathFitter(threading.local):
    """Each thread keeps its buffers from one problem to the next: fresh pages are dear."""

    def __init__(
        self, model_at: Callable[[float], Formulation], Cs: Floats, control: Control
    ) -> None:
        """The values of C rise."""
        self._model_at, self._Cs, self._control = model_at, Cs, control
        self._scratch = Scratch()
        self._held: Gram | None = None  # Whose matrix is in the scratch memory.
        self._space: walk.Space | None = None

    def fit(self, gram: Gram, pairs: PairBatch, weights: Floats, convex: bool) -> Paths:
        """`weights` is (fold, row of a pair), and 0 where a fold leaves the row or the pair out."""
        fits_memory = 12 * len(gram) ** 2 <= max(self._control.cache_bytes, _ALWAYS_ALLOWED)
        if convex and len(gram) <= walk.MOST_ROWS and fits_memory:
            return self._walk(gram, pairs, weights)
        cells = len(pairs.numbers), len(weights), len(self._Cs)
        coefficients = np.zeros((*cells[1:], len(pairs.y)))
        paths = Paths(coefficients, np.zeros(cells), np.zeros(cells), np.ones(cells, bool))
        gram = with_cache(gram, self._control.cache_bytes)
        for pair, fold in np.ndindex(cells[:2]):
            if len(rows := _rows_of(pairs, pair, weights[fold])):
                given = gram.subset(pairs.places[rows]), pairs.y[rows], weights[fold, rows]
                for c, fit in enumerate(self._along_C(*given, convex)):
                    paths.record((pair, fold, c), rows, fit, gram)
        return paths

    def _along_C(self, gram: Gram, y: Floats, weights: Floats, convex: bool) -> Iterator[Fit]:
        """Where the optimum may be local, a warm start would not lead to a plain fit's."""
        fit, relay, self._held = None, Relay(scratch=self._scratch) if convex else None, None
        for C in self._Cs:
            start = stretched(fit.coefficients, fit.C, C) if fit and convex else None
            # A fit that meets no bound is optimal for any larger C too.
            if not (fit and convex) or (np.abs(fit.coefficients) >= fit.C * weights).any():
                fit = self._model_at(C).train(gram, y, weights, self._control, start, relay)
            yield fit

    def _walk(self, gram: Gram, pairs: PairBatch, weights: Floats) -> Paths:
        unit_model, edges = self._model_at(1.0), pairs.edges[::2]
        problem = unit_model.problem(gram, pairs.y, np.ones(len(pairs.y)))
        largest = int(np.diff(edges).max()) * len(problem.target) // problem.rows
        self._space = walk.workspace(largest, self._space)
        cells = walk.Walk(problem, edges, pairs.places, weights, self._Cs, self._control)
        handed_back = []
        for pair, fold, c in cells.unsettled(self._matrix(gram), self._space):
            rows = _rows_of(pairs, pair, weights[fold])
            given = gram.subset(pairs.places[rows]), pairs.y[rows], weights[fold, rows]
            start = cells.coefficients(fold, c)[rows]
            fit = self._model_at(self._Cs[c]).train(*given, self._control, start)
            cells.settle(fold, c, rows, fit.coefficients)
            handed_back.append(((pair, fold, c), rows, fit))
        intercepts = cells.levels + unit_model.origin(pairs.y)
        paths = Paths(cells.coefficients(), intercepts, cells.work, np.ones(intercepts.shape, bool))
        for found in handed_back:
            paths.record(*found, gram)
        return paths

    def _matrix(self, gram: Gram) -> Floats:
        matrix = self._scratch.square(len(gram), np.float64)
        if gram is not self._held:
            gram.square(np.arange(len(gram)), matrix)
            self._held = gram
        return matrix


def _rows_of(pairs: PairBatch, pair: int, weights: Floats) -> Indices:
    start, stop = pairs.edges[2 * pair], pairs.edges[2 * pair + 2]
    return np.asarray(start + np.flatnonzero(weights[start:stop]))
