"""Pairs of small classes, many at a time. One by one, Python would take longer than they do."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mercer.estimators import probability
from mercer.estimators.formulations import (
    THINNEST_MARGIN,
    Classification,
    Fit,
    Fits,
    at_bound,
    table_of,
)
from mercer.estimators.pair_batch import GROUP_ROWS, PairBatch, class_groups, group_pairs
from mercer.gram.base import Gram
from mercer.gram.packing import panel_rows
from mercer.gram.shared import PairBlocks
from mercer.runtime import simd
from mercer.runtime.arrays import Floats, Indices, Mask
from mercer.runtime.threads import thread_budget
from mercer.solver import small
from mercer.solver.certificate import LEVELS
from mercer.solver.control import SMALL, Control
from mercer.solver.direct import MOST_DIRECT

_LANES, _PANEL = simd.NARROW_BYTES // 8, panel_rows(np.float64)
_FEWEST_IN_PANELS, _MOST_IN_PANELS = 40, 2048  # Rows: of an average class, and of a group.
_FIGURES = {"duality_gap": small.DUALITY_GAP, "objective": small.OBJECTIVE, "steps": small.STEPS}
_IN_UNITS_OF_F = {"kkt_gap": small.GAP, "tolerance": small.TOLERANCE, "noise": small.NOISE}


@dataclass(frozen=True)
class Trained:
    pairs: Indices
    fits: Fits
    sigmoids: Floats
    places: tuple[Indices, Indices]  # Of the coefficients, among all as LIBSVM lays them out.
    coefficients: Floats
    at_bound: Mask


class SmallPairs:
    """`weights` and the columns of `previous` go with the Gram's rows.

    Cheap kernel values are made a line at a time, as SMO asks. Others, and those of classes that
    would leave most of a panel empty, come from one stored matrix a batch.
    """

    def __init__(
        self,
        model: Classification,
        gram: Gram,
        members: Sequence[Indices],
        weights: Floats,
        previous: Floats | None,
        seed: int | None,
    ) -> None:
        self._model, self._gram, self._members, self._weights = model, gram, members, weights
        self._bounds, self._previous = model.bounds(gram, weights), previous
        self._fold_of = None if seed is None else _folds(members, len(gram), seed)
        self._blocks: PairBlocks | None = None
        sizes = np.array([len(rows) for rows in members])
        few = np.flatnonzero((sizes > 0) & (2 * sizes <= MOST_DIRECT))
        rows = int(sizes[few].sum())
        if rows > _FEWEST_IN_PANELS * len(few) and gram.panels(np.zeros(_PANEL, int), np.float64):
            # Enough batches for the threads. No result depends on how they are cut.
            most = min(rows // math.isqrt(4 * thread_budget() - 3), _MOST_IN_PANELS)
            self._groups = class_groups(sizes, few, max(most, GROUP_ROWS))
        else:
            remote = gram.round_size is not None
            self._groups = class_groups(sizes, few[(2 * sizes[few] <= SMALL) & (not remote)])
            grouped = [np.concatenate([members[k] for k in own]) for own in self._groups]
            if group_pairs(self._groups):
                self._blocks = PairBlocks(gram, grouped, 4 * GROUP_ROWS)
        self.batches = group_pairs(self._groups)

    def _lay_out(self, a: int, b: int) -> tuple[PairBatch, small.Lines]:
        groups = self._members, self._groups[a], self._groups[b]
        if self._blocks:
            pairs = PairBatch.of(*groups, (_LANES if self._model.by_class else 1, _LANES))
            return pairs, (None, (self._blocks.matrix(a, b), pairs.places.astype(np.uint32), 1.0))
        pairs = PairBatch.of(*groups, (_PANEL, _PANEL))
        repeats = np.ones(len(pairs.rows), np.intp)  # Each class starts a panel.
        repeats[pairs.sizes.cumsum() - 1] += -pairs.sizes % _PANEL
        panels = self._gram.panels(pairs.rows.repeat(repeats), np.float64)
        assert panels is not None
        return pairs, ((panels[0], (repeats.cumsum() - repeats)[pairs.places]), None)

    def train(self, batch: tuple[int, int], control: Control) -> Trained | None:
        """Those of the batch's pairs that SMO and Newton's steps settle."""
        if time.monotonic() >= control.deadline:
            return None
        pairs, lines = self._lay_out(*batch)
        rows = pairs.rows[pairs.places]
        weights, bounds = self._weights[rows] * pairs.y**2, self._bounds[rows]
        totals = self._model.totals(*pairs.class_sums(weights).T)
        beta = self._start(pairs, rows, bounds, totals)
        solve = partial(_solve, pairs, lines, self._gram.diagonal[rows])
        sums, results = solve(bounds, totals, self._model.unit, beta, control)
        fits, settled, divisors = self._read(results)
        beta, bounds = beta / pairs.spread(divisors), bounds / pairs.spread(divisors)
        if control.report and len(done := fits[settled]):
            control.report(int(done["steps"].sum()), done["kkt_gap"].max(), control.tol, len(done))

        sigmoids: Floats = np.zeros((2, len(fits)))
        if self._fold_of is not None:
            decisions = sums / pairs.spread(divisors) + pairs.spread(fits["intercept"])
            _hold_out(pairs, solve, bounds, self._fold_of[rows], control, decisions)
            sigmoids = _fit_sigmoids(pairs, decisions, weights)
        kept = np.flatnonzero(pairs.spread(settled) & (beta != 0))
        coefficients = (pairs.lines[kept], rows[kept]), beta[kept], at_bound(beta, bounds)[kept]
        return Trained(pairs.numbers[settled], fits[settled], sigmoids[:, settled], *coefficients)

    def _start(self, pairs: PairBatch, rows: Indices, bounds: Floats, totals: Floats) -> Floats:
        """A pair whose start is not feasible will not be settled."""
        lengths, room, by_class = np.diff(pairs.edges), bounds * pairs.y**2, self._model.by_class
        if self._previous is not None:
            sizes = np.abs(self._previous[pairs.lines, rows])
            sizes = sizes * (room > 0) if by_class else sizes.clip(max=room)
            held = pairs.class_sums(sizes)
            wanted = np.abs(totals) if by_class else held.min(axis=1, keepdims=True)
            sizes *= (wanted / np.where(held > 0, held, 1)).repeat(lengths)
        elif by_class:  # Each class fills its rows one after another.
            before = np.zeros(len(self._bounds))
            for k in np.union1d(pairs.first, pairs.second):
                before[self._members[k][1:]] = self._bounds[self._members[k][:-1]].cumsum()
            sizes = (np.abs(totals).repeat(lengths) - before[rows]).clip(min=0)
        else:
            return np.zeros(len(rows))
        return pairs.y * np.where(at_bound(sizes, room), room, sizes)

    def _read(self, results: small.Results) -> tuple[Fits, Mask, Floats]:
        """The fits, which of them stand, and what their functions are divided by."""
        levels, settled = results.groups[:, LEVELS], results.settled
        divisors = np.ones(len(levels))
        if self._model.by_class:
            margins = (levels[:, 1] - levels[:, 0]) / 2
            settled = settled & (margins > THINNEST_MARGIN * results.figures[small.NOISE])
            divisors = np.where(settled, margins, 1.0)
        fits = table_of([Fit(divisors, 0.0)]).repeat(len(levels))
        fits["intercept"] = levels.sum(axis=1) / levels.shape[1] / divisors
        fits["C"] = getattr(self._model, "C", 1.0) / divisors
        for name, line in _FIGURES.items():
            fits[name] = results.figures[line]
        for name, line in _IN_UNITS_OF_F.items():
            fits[name] = results.figures[line] / divisors
        return fits, settled, divisors


def _solve(
    pairs: PairBatch,
    lines: small.Lines,
    diagonal: Floats,
    bounds: Floats,
    totals: Floats,
    unit: float,
    beta: Floats,
    control: Control,
) -> tuple[Floats, small.Results]:
    """Changes β, and returns K·β."""
    signed, by_class = pairs.y * bounds, totals.shape[1] == 2
    target, edges = (0 * signed, pairs.edges) if by_class else (pairs.y, pairs.edges[::2].copy())
    box = target, np.minimum(signed, 0), np.maximum(signed, 0)
    problems = small.Problems(box, diagonal, edges, totals, unit)
    results = small.solve_small(problems, lines, beta, control, control.polish)
    return target - results.residual, results


def _folds(members: Sequence[Indices], rows: int, seed: int) -> Indices:
    random, fold_of = np.random.default_rng(seed), np.zeros(rows, int)
    for own in members:
        fold_of[own] = random.permutation(len(own)) % probability.FOLDS
    return fold_of


def _hold_out(
    pairs: PairBatch,
    solve: Callable[..., tuple[Floats, small.Results]],
    bounds: Floats,
    fold_of: Indices,
    control: Control,
    decisions: Floats,
) -> None:
    """Replace the decisions of each fold's rows with those of a fit without them."""
    enough = pairs.class_sums(pairs.y**2).min(axis=1) >= probability.FOLDS
    control, totals = probability.for_folds(control), np.zeros((len(enough), 1))
    for fold in range(probability.FOLDS):
        held, beta = pairs.spread(enough) & (fold_of == fold), np.zeros(len(bounds))
        sums, results = solve(bounds * ~held, totals, 1.0, beta, control)
        decisions[held] = (sums + pairs.spread(results.groups[:, LEVELS, 0]))[held]


def _fit_sigmoids(pairs: PairBatch, decisions: Floats, weights: Floats) -> Floats:
    real = np.flatnonzero(pairs.y)
    decisions, y, weights = decisions[real], pairs.y[real], weights[real]
    owns = map(slice, *(real.searchsorted(pairs.edges[k::2]).tolist() for k in (0, 2)))
    return np.array([probability.fit_sigmoid(decisions[s], y[s], weights[s]) for s in owns]).T
