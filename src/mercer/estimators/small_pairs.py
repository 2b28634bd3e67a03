"""Pairs of small classes, many at a time. One by one, Python would take longer than they do."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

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
from mercer.gram.shared import PairBlocks
from mercer.runtime import simd
from mercer.runtime.arrays import Floats, Indices, Mask
from mercer.solver import small
from mercer.solver.certificate import LEVELS
from mercer.solver.control import SMALL, Control

_LANES = simd.NARROW_BYTES // 8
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
    """`weights` and the columns of `previous` go with the Gram's rows."""

    def __init__(
        self,
        model: Classification,
        gram: Gram,
        members: Sequence[Indices],
        weights: Floats,
        previous: Floats | None,
    ) -> None:
        self._model, self._members, self._weights = model, members, weights
        self._bounds, self._previous = model.bounds(gram, weights), previous
        sizes = np.array([len(rows) for rows in members])
        few = np.flatnonzero((sizes > 0) & (2 * sizes <= SMALL))
        self.batches: list[tuple[int, int]] = []
        if len(few) > 1 and gram.round_size is None:  # Else its blocks are remote.
            self._groups = class_groups(sizes, few)
            rows = [np.concatenate([members[k] for k in own]) for own in self._groups]
            self._blocks = PairBlocks(gram, rows, 4 * GROUP_ROWS)
            self.batches = group_pairs(self._groups)

    def train(self, batch: tuple[int, int], control: Control, seed: int | None) -> Trained | None:
        """Those of the batch's pairs that plain SMO settles."""
        if time.monotonic() >= control.deadline:
            return None
        lanes = _LANES if self._model.by_class else 1, _LANES
        pairs = PairBatch.of(self._members, self._groups[batch[0]], self._groups[batch[1]], lanes)
        matrix, rows = self._blocks.matrix(*batch), pairs.rows[pairs.places]
        weights, bounds = self._weights[rows] * pairs.y**2, self._bounds[rows]
        totals = self._model.totals(*pairs.class_sums(weights).T)
        beta = self._start(pairs, rows, bounds, totals)
        sums, results = _solve(pairs, matrix, bounds, totals, self._model.unit, beta, control)
        fits, settled, divisors = self._read(results)
        beta, bounds = beta / pairs.spread(divisors), bounds / pairs.spread(divisors)
        if control.report and len(done := fits[settled]):
            control.report(int(done["steps"].sum()), done["kkt_gap"].max(), control.tol, len(done))

        sigmoids: Floats = np.zeros((2, len(fits)))
        if seed is not None:
            decisions = sums / pairs.spread(divisors) + pairs.spread(fits["intercept"])
            _hold_out(pairs, matrix, bounds, seed, control, decisions)
            sigmoids = _fit_sigmoids(pairs, decisions, weights)
        kept = np.flatnonzero(pairs.spread(settled) & (beta != 0))
        coefficients = (pairs.lines[kept], rows[kept]), beta[kept], at_bound(beta, bounds)[kept]
        return Trained(pairs.numbers[settled], fits[settled], sigmoids[:, settled], *coefficients)

    def _start(self, pairs: PairBatch, rows: Indices, bounds: Floats, totals: Floats) -> Floats:
        """A pair whose start is not feasible will not be settled."""
        lengths, room = np.diff(pairs.edges), bounds * pairs.y**2
        if self._previous is not None:
            sizes = np.abs(self._previous[pairs.lines, rows]).clip(max=room)
            held = pairs.class_sums(sizes)
            wanted = np.abs(totals) if self._model.by_class else held.min(axis=1, keepdims=True)
            sizes *= (wanted / np.where(held > 0, held, 1)).repeat(lengths)
        elif self._model.by_class:  # Each class fills its rows one after another.
            before = room.cumsum() - room
            sizes = (np.abs(totals).ravel() + before[pairs.edges[:-1]]).repeat(lengths) - before
        else:
            return np.zeros(len(rows))
        return pairs.y * np.where(at_bound(sizes.clip(min=0), room), room, sizes.clip(min=0))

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
    matrix: Floats,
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
    problems = small.Problems(box, matrix.diagonal()[pairs.places], edges, totals, unit)
    source = None, (matrix, pairs.places.astype(np.uint32), 1.0)
    results = small.solve_small(problems, source, beta, control, control.polish)
    return target - results.residual, results


def _hold_out(
    pairs: PairBatch, matrix: Floats, bounds: Floats, seed: int, control: Control, decisions: Floats
) -> None:
    """Replace the decisions of each fold's rows with those of a fit without them."""
    enough = pairs.class_sums(pairs.y**2).min(axis=1) >= probability.FOLDS
    random = np.random.default_rng(seed)
    dealt = np.concatenate([random.permutation(size) for size in pairs.sizes])
    fold_of = dealt[pairs.places] % probability.FOLDS
    control, totals = probability.for_folds(control), np.zeros((len(enough), 1))
    for fold in range(probability.FOLDS):
        held, beta = pairs.spread(enough) & (fold_of == fold), np.zeros(len(bounds))
        sums, results = _solve(pairs, matrix, bounds * ~held, totals, 1.0, beta, control)
        decisions[held] = (sums + pairs.spread(results.groups[:, LEVELS, 0]))[held]


def _fit_sigmoids(pairs: PairBatch, decisions: Floats, weights: Floats) -> Floats:
    real = np.flatnonzero(pairs.y)
    decisions, y, weights = decisions[real], pairs.y[real], weights[real]
    owns = map(slice, *(real.searchsorted(pairs.edges[k::2]).tolist() for k in (0, 2)))
    return np.array([probability.fit_sigmoid(decisions[s], y[s], weights[s]) for s in owns]).T
