"""The held-out decisions of every kernel, C and fold of a grid, with the kernel work shared."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mercer.estimators.formulations import Formulation
from mercer.estimators.pairs import by_function
from mercer.gram.base import BlockExpansion, Gram
from mercer.gram.family import family
from mercer.gram.given import StoredGram
from mercer.gram.validity import proves_indefinite
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import take_rows
from mercer.runtime.arrays import Floats, Indices, Mask
from mercer.runtime.threads import check_cancelled, map_all, run_all, spans, thread_budget
from mercer.selection.folds import Folds
from mercer.selection.paths import PathFitter
from mercer.solver.control import Control

_BATCH_BYTES, _CHUNK_NUMBERS = 2**28, 2**20
_TASKS_A_THREAD = 8


@dataclass(frozen=True)
class FoldResult:
    """Of one kernel on one fold. Arrays start with the axis of C."""

    outputs: Floats  # What `finish` made of the decisions, as (C, held-out row, ...).
    fit_seconds: Floats
    predict_seconds: float
    certified: Mask
    convex: bool


class _Models:
    """Of one kernel on one fold, at every C. Row r's coefficients lie as in `dual_coef_`."""

    def __init__(self, gram: Gram, convex: bool, fold: int, folds: Folds, Cs: int) -> None:
        self.gram, self.convex, self.fold = gram, convex, fold
        self.coefficients = np.zeros((max(1, folds.classes - 1), Cs, len(gram)))
        self.intercepts, self.seconds = np.zeros((2, len(folds.pairs), Cs))
        self.certified = np.ones((len(folds.pairs), Cs), bool)


class Search:
    """`finish` turns (function, column) decisions into an array with a line for each column."""

    def __init__(
        self,
        folds: Folds,
        model_at: Callable[[float], Formulation],
        Cs: Floats,
        control: Control,
        finish: Callable[[Floats], Any],
    ) -> None:
        self._folds, self._Cs, self._finish = folds, Cs, finish
        self._model_at, self._control = model_at, replace(control, polish=False)

    def run(
        self, kernels: Sequence[Kernel] | None, X: Any, order: Indices, places: Indices
    ) -> Iterator[tuple[int, int, FoldResult]]:
        """Results for each kernel's place and each of some folds.

        Row `order[r]` of X is the folds' row r. Without kernels, X is the kernel matrix.
        """
        memory = self._control.cache_bytes
        control = replace(self._control, cache_bytes=memory / 8 / thread_budget())
        models = [self._model_at(C) for C in self._Cs]
        fitter = PathFitter(models, self._model_at(1.0), self._Cs, control)
        lists: Iterable[Sequence[Gram]] = (
            [[StoredGram(X).subset(order)]]
            if kernels is None
            else family(kernels, take_rows(X, order), memory * 3 / 4)
        )
        model_bytes = 8 * len(self._Cs) * max(1, self._folds.classes - 1) * len(order)
        at_once = int(max(1, min(memory / 8, _BATCH_BYTES) // model_bytes))
        done = 0
        for grams in lists:
            convex = [not proves_indefinite(gram, np.arange(len(gram))) for gram in grams]
            units = list(itertools.product(range(len(grams)), places.tolist()))
            for span in spans(len(units), at_once):
                batch = [
                    _Models(grams[g], convex[g], f, self._folds, len(self._Cs))
                    for g, f in units[span]
                ]
                self._fit_all(fitter, batch)
                for (g, fold), result in zip(
                    units[span], map_all(self._predict, batch), strict=True
                ):
                    yield done + g, fold, result
            done += len(grams)

    def _fit_all(self, fitter: PathFitter, batch: list[_Models]) -> None:
        """A task is a kernel and a pair of classes, and one fold only if that makes too few."""
        pairs = range(len(self._folds.pairs))
        # The narrowest kernels are the slowest, so they go first.
        groups = [list(same) for _, same in itertools.groupby(batch[::-1], lambda m: m.gram)]
        if len(groups) * len(pairs) < _TASKS_A_THREAD * thread_budget():
            groups = [[models] for models in batch[::-1]]

        @lru_cache(maxsize=thread_budget())  # The fitter knows a Gram that it has stored.
        def pair_gram(gram: Gram, pair: int) -> Gram:
            return gram.subset(self._folds.pairs[pair].rows)

        def fit(task: tuple[list[_Models], int]) -> None:
            self._fit(fitter, pair_gram(task[0][0].gram, task[1]), *task)

        run_all(fit, list(itertools.product(groups, pairs)))

    def _fit(self, fitter: PathFitter, gram: Gram, group: list[_Models], number: int) -> None:
        started, pair, fitted = time.perf_counter(), self._folds.pairs[number], []
        for models in group:
            first, second = self._folds.present[models.fold][[pair.first, pair.second]].tolist()
            # A class that a fold lacks loses to any other, everywhere.
            models.intercepts[number] = first - second
            if first and second:
                fitted.append(models)
        if not fitted:
            return
        weights = self._folds.weights[[models.fold for models in fitted]].take(pair.rows, axis=1)
        paths = fitter.fit(gram, pair.y, weights, group[0].convex)
        seconds = (time.perf_counter() - started) * (paths.work + 1) / (paths.work + 1).sum()
        first, second = self._folds.members(pair.first), self._folds.members(pair.second)
        for k, models in enumerate(fitted):
            own = paths.coefficients[k]
            models.coefficients[pair.second - 1, :, first] = own[:, : first.stop - first.start]
            models.coefficients[pair.first, :, second] = own[:, second.start - second.stop :]
            models.intercepts[number], models.seconds[number] = paths.intercepts[k], seconds[k]
            models.certified[number] = paths.certified[k]

    def _predict(self, models: _Models) -> FoldResult:
        """Each support vector's kernel values serve every pair and every C."""
        started, (opponents, Cs, _) = time.perf_counter(), models.coefficients.shape
        weights = models.coefficients.reshape(opponents * Cs, -1)
        support = np.flatnonzero(weights.any(axis=0))
        segments = support.searchsorted(self._folds.edges)
        expansion = BlockExpansion(_OwnRows(models.gram, support), weights[:, support], segments)
        held_out, outputs = self._folds.held_out[models.fold], []
        for span in spans(len(held_out), max(1, _CHUNK_NUMBERS // models.intercepts.size)):
            check_cancelled()
            sums, _ = expansion.sums(held_out[span], np.float64)
            values = by_function(sums.reshape(len(sums), opponents, Cs, -1))
            values += models.intercepts[:, :, None]
            finished = self._finish(values.reshape(len(values), -1))
            outputs.append(finished.reshape(Cs, -1, *finished.shape[1:]))
        return FoldResult(
            np.concatenate(outputs, axis=1),
            models.seconds.sum(axis=0),
            (time.perf_counter() - started) / Cs,
            np.asarray(models.certified.all(axis=0)),
            models.convex,
        )


@dataclass(frozen=True)
class _OwnRows:
    """An extension to rows that the Gram has already, given by their numbers."""

    gram: Gram
    points: Indices
    row_work: float = 0.0

    def values(self, X: Indices) -> Floats:
        return self.gram.block(self.points, X, np.float64)
