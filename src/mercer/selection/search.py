"""The held-out decisions of every kernel, C and fold of a grid, with the kernel work shared."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mercer.cluster.jobs import map_jobs, on_cluster
from mercer.estimators.formulations import Formulation
from mercer.estimators.pair_batch import PairBatch
from mercer.estimators.pairs import by_function
from mercer.gram.base import Gram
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

_DISTANCES_SHARE, _THREADS_SHARE, _MODELS_SHARE = 5 / 8, 1 / 4, 1 / 8  # Of `cache_size`.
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
    """Of one kernel on some folds. Arrays have the axes (fold, C), after any of pairs."""

    def __init__(self, gram: Gram, convex: bool, places: Indices, folds: Folds, Cs: int) -> None:
        self.gram, self.convex, self.places = gram, convex, places
        self.present, self.weights = folds.present[places], folds.weights[places]
        # Row r's coefficients lie as in `dual_coef_`.
        self.coefficients = np.zeros((len(places), Cs, max(1, folds.classes - 1), len(gram)))
        pairs = max(1, math.comb(folds.classes, 2))
        self.intercepts, self.seconds = np.zeros((2, pairs, len(places), Cs))
        self.certified = np.ones(self.seconds.shape, bool)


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
        self, kernels: Sequence[Kernel] | None, X: Any
    ) -> Iterator[tuple[int, int, FoldResult]]:
        """Each kernel's place, each fold, and the result. Without kernels, X is their matrix."""
        return self._spread(kernels, X) if on_cluster() else self._run_here(kernels, X)

    def _spread(
        self, kernels: Sequence[Kernel] | None, X: Any
    ) -> Iterator[tuple[int, int, FoldResult]]:
        """A job is one kernel on one fold, so it still starts warm along C."""
        control = replace(self._control, cache_bytes=self._control.cache_bytes / thread_budget())
        searches = [
            Search(self._folds.only(fold), self._model_at, self._Cs, control, self._finish)
            for fold in range(len(self._folds.weights))
        ]
        units = list(
            itertools.product(range(len(kernels) if kernels else 1)[::-1], range(len(searches)))
        )
        jobs = ((searches[fold], kernels and [kernels[k]], X) for k, fold in units)
        return ((*unit, found) for unit, found in zip(units, map_jobs(_job, jobs), strict=True))

    def _run_here(
        self, kernels: Sequence[Kernel] | None, X: Any
    ) -> Iterator[tuple[int, int, FoldResult]]:
        memory, order = self._control.cache_bytes, self._folds.order
        control = replace(self._control, cache_bytes=_THREADS_SHARE * memory / thread_budget())
        fitter = PathFitter(self._model_at, self._Cs, control)
        lists: Iterable[Sequence[Gram]]
        if kernels is None:
            lists = [[StoredGram(X).subset(order)]]
        else:
            lists = family(kernels, take_rows(X, order), _DISTANCES_SHARE * memory)
        done = 0
        for grams in lists:
            for batch in self._batches(grams):
                self._fit_all(fitter, batch)
                tasks = [(own, k) for own in batch for k in range(len(own.places))]
                results = map_all(lambda task: self._predict(*task), tasks)
                for (own, k), result in zip(tasks, results, strict=True):
                    yield done + grams.index(own.gram), int(own.places[k]), result
            done += len(grams)

    def _batches(self, grams: Sequence[Gram]) -> Iterator[list[_Models]]:
        """As many models at a time as fit in memory, starting with the slow, narrow kernels."""
        folds, places = self._folds, np.arange(len(self._folds.weights))
        model_bytes = 8 * len(self._Cs) * max(1, folds.classes - 1) * len(folds.order)
        most_bytes = min(_MODELS_SHARE * self._control.cache_bytes, _BATCH_BYTES)
        at_once = int(max(1, most_bytes // model_bytes))
        # A task is a kernel and some pairs of classes, and one fold only if that makes too few.
        few = len(grams) * len(folds.batches) < _TASKS_A_THREAD * thread_budget()
        size = 1 if few else min(at_once, len(places))
        convex = {gram: not proves_indefinite(gram, np.arange(len(gram))) for gram in grams}
        units = list(itertools.product(grams[::-1], spans(len(places), size)))
        for span in spans(len(units), at_once // size):
            yield [
                _Models(g, convex[g], places[own], folds, len(self._Cs)) for g, own in units[span]
            ]

    def _fit_all(self, fitter: PathFitter, batch: list[_Models]) -> None:
        @lru_cache(maxsize=thread_budget())  # The fitter knows a Gram that it has stored.
        def prepared(gram: Gram, number: int) -> tuple[Gram, PairBatch]:
            pairs = self._folds.batches[number]()
            return gram.subset(pairs.rows), pairs

        def fit(task: tuple[_Models, int]) -> None:
            self._fit(fitter, task[0], *prepared(task[0].gram, task[1]))

        run_all(fit, list(itertools.product(batch, range(len(self._folds.batches)))))

    def _fit(self, fitter: PathFitter, models: _Models, gram: Gram, pairs: PairBatch) -> None:
        started, rows = time.perf_counter(), pairs.rows[pairs.places]
        has_first, has_second = models.present[:, pairs.first], models.present[:, pairs.second]
        both = has_first & has_second
        weights = models.weights.take(rows, axis=1) * pairs.spread(both)
        paths = fitter.fit(gram, pairs, weights, models.convex)
        models.coefficients[:, :, pairs.lines, rows] = paths.coefficients
        # A class that a fold lacks loses to any other, everywhere.
        walkover, both = (1.0 * has_first - has_second).T[:, :, None], both.T[:, :, None]
        models.intercepts[pairs.numbers] = np.where(both, paths.intercepts, walkover)
        models.certified[pairs.numbers], work = paths.certified, paths.work + 1
        models.seconds[pairs.numbers] = work * ((time.perf_counter() - started) / work.sum())

    def _predict(self, models: _Models, k: int) -> FoldResult:
        """Each support vector's kernel values serve every pair and every C."""
        started, (Cs, opponents, _) = time.perf_counter(), models.coefficients[k].shape
        weights = models.coefficients[k].reshape(opponents * Cs, -1)
        support = np.flatnonzero(weights.any(axis=0))
        segments = support.searchsorted(self._folds.edges)
        weights = weights[:, support]
        held_out, outputs = self._folds.held_out[models.places[k]], []
        for span in spans(len(held_out), max(1, _CHUNK_NUMBERS // models.intercepts[:, k].size)):
            check_cancelled()
            sums = models.gram.sums(held_out[span], support, weights, segments)
            values = by_function(sums.reshape(len(sums), Cs, opponents, -1).swapaxes(1, 2))
            values += models.intercepts[:, k, :, None]
            finished = self._finish(values.reshape(len(values), -1))
            outputs.append(finished.reshape(Cs, -1, *finished.shape[1:]))
        return FoldResult(
            np.concatenate(outputs, axis=1),
            models.seconds[:, k].sum(axis=0),
            (time.perf_counter() - started) / Cs,
            np.asarray(models.certified[:, k].all(axis=0)),
            models.convex,
        )


def _job(search: Search, kernels: Sequence[Kernel] | None, X: Any) -> FoldResult:
    ((_, _, result),) = search.run(kernels, X)
    return result
