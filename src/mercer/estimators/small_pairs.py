"""Pairs of small classes, many at a time. One by one, Python would take longer than they do."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from mercer.estimators import probability
from mercer.estimators.formulations import (
    CClassification,
    Fit,
    Fits,
    Formulation,
    at_bound,
    table_of,
)
from mercer.gram.base import Gram
from mercer.gram.shared import PairBlocks
from mercer.runtime import simd
from mercer.runtime.arrays import Floats, Indices, Mask
from mercer.solver import small
from mercer.solver.certificate import LEVELS
from mercer.solver.control import SMALL, Control

_GROUP_ROWS = 512
_LANES = simd.NARROW_BYTES // 8
_FIGURES = {
    "kkt_gap": small.GAP,
    "duality_gap": small.DUALITY_GAP,
    "objective": small.OBJECTIVE,
    "steps": small.STEPS,
    "tolerance": small.TOLERANCE,
    "noise": small.NOISE,
}


@dataclass(frozen=True)
class Trained:
    pairs: Indices
    fits: Fits
    sigmoids: Floats
    places: tuple[Indices, Indices]  # Of the coefficients, among all as LIBSVM lays them out.
    coefficients: Floats
    at_bound: Mask


@dataclass(frozen=True)
class _Groups:
    """The small classes, in groups whose kernel matrix fits the processor's cache."""

    C: float
    members: Sequence[Indices]
    classes: list[Indices]
    rows: list[Indices]
    blocks: PairBlocks


def batches(model: Formulation, gram: Gram, members: Sequence[Indices]) -> list["Batch"]:
    sizes = np.array([len(rows) for rows in members])
    few = np.flatnonzero((sizes > 0) & (2 * sizes <= SMALL))
    remote = gram.round_size is not None
    if not isinstance(model, CClassification) or math.inf == model.C or len(few) < 2 or remote:
        return []
    group_of = sizes[few].cumsum() // _GROUP_ROWS
    classes = [few[group_of == group] for group in range(group_of[-1] + 1)]
    rows = [np.concatenate([members[k] for k in own]) for own in classes]
    groups = _Groups(model.C, members, classes, rows, PairBlocks(gram, rows, 4 * _GROUP_ROWS))
    both = combinations_with_replacement(range(len(rows)), 2)
    return [Batch(groups, a, b) for a, b in both if a < b or len(classes[a]) > 1]


@dataclass(frozen=True)
class Batch:
    """The pairs that have one class in each of two groups, or both in one."""

    groups: _Groups
    a: int
    b: int

    def train(self, weights: Floats, control: Control, seed: int | None) -> Trained | None:
        if time.monotonic() >= control.deadline:
            return None
        groups, sides = self.groups, sorted({self.a, self.b})
        classes = np.concatenate([groups.classes[side] for side in sides])
        rows = np.concatenate([groups.rows[side] for side in sides])
        sizes, in_a = (
            np.array([len(groups.members[k]) for k in classes]),
            len(groups.classes[self.a]),
        )
        first, second = np.nonzero(np.arange(in_a)[:, None] < np.arange(len(classes)))
        first, second = (own[second >= in_a * (self.a < self.b)] for own in (first, second))

        # A pair's variables are its first class's rows, its second's, and padding.
        lengths = np.column_stack(
            [sizes[first], sizes[second], -(sizes[first] + sizes[second]) % _LANES]
        )
        starts, lengths = (
            (sizes.cumsum() - sizes)[np.column_stack([first, second, first * 0])],
            lengths.ravel(),
        )
        ends = lengths.cumsum()
        places = (np.arange(ends[-1]) + (starts.ravel() - ends + lengths).repeat(lengths)) % len(
            rows
        )
        y = np.tile([1.0, -1.0, 0.0], len(first)).repeat(lengths)
        edges, bounds = np.append(0, ends[2::3]), groups.C * weights[rows][places]

        matrix = groups.blocks.matrix(self.a, self.b)
        pairs = _Pairs(matrix, places, y, edges)
        beta, decisions, results = pairs.solve(bounds, control)
        settled, sigmoids = results.settled, np.zeros((2, len(first)))
        if seed is not None:
            random = np.random.default_rng(seed)
            folds = np.concatenate([random.permutation(size) for size in sizes]) % probability.FOLDS
            enough = np.minimum(sizes[first], sizes[second]) >= probability.FOLDS
            fold_of = np.where(enough.repeat(np.diff(edges)), folds[places], -1)
            pairs.hold_out(bounds, fold_of, control, decisions)
            own_weights, counts = weights[rows][places], (sizes[first] + sizes[second]).tolist()
            for k, start in enumerate(edges[:-1].tolist()):
                own = slice(start, start + counts[k])
                sigmoids[:, k] = probability.fit_sigmoid(decisions[own], y[own], own_weights[own])

        fits = table_of([Fit(beta, 0.0, C=groups.C)]).repeat(len(first))
        fits["intercept"] = results.groups[:, LEVELS, 0]
        for name, line in _FIGURES.items():
            fits[name] = results.figures[line]
        if control.report and len(done := fits[settled]):
            control.report(int(done["steps"].sum()), done["kkt_gap"].max(), control.tol, len(done))
        i, j, total = classes[first], classes[second], len(groups.members)
        numbers = i * (2 * total - i - 3) // 2 + j - 1
        kept = np.flatnonzero(settled.repeat(np.diff(edges)) & (beta != 0))
        lines = np.column_stack([j - 1, i, i]).ravel().repeat(lengths)
        return Trained(
            numbers[settled],
            fits[settled],
            sigmoids[:, settled],
            (lines[kept], rows[places[kept]]),
            beta[kept],
            at_bound(beta[kept], bounds[kept]),
        )


@dataclass(frozen=True)
class _Pairs:
    matrix: Floats
    places: Indices  # Each variable's row of the matrix.
    y: Floats  # 0 for padding.
    edges: Indices

    def solve(self, bounds: Floats, control: Control) -> tuple[Floats, Floats, small.Results]:
        """β, and each variable's decision value."""
        signed, totals = self.y * bounds, np.zeros((len(self.edges) - 1, 1))
        box = self.y, np.minimum(signed, 0), np.maximum(signed, 0)
        problems = small.Problems(box, self.matrix.diagonal()[self.places], self.edges, totals, 1.0)
        beta, residual = np.zeros(len(signed)), self.y.copy()
        source = None, (self.matrix, self.places.astype(np.uint32), 1.0)
        results = small.solve_small(problems, source, beta, residual, control, control.polish)
        levels = results.groups[:, LEVELS, 0].repeat(np.diff(self.edges))
        return beta, self.y - residual + levels, results

    def hold_out(
        self, bounds: Floats, fold_of: Indices, control: Control, decisions: Floats
    ) -> None:
        """Replace the decisions of each fold's rows with those of a fit without them."""
        control = probability.for_folds(control)
        for fold in range(probability.FOLDS):
            held = fold_of == fold
            decisions[held] = self.solve(bounds * ~held, control)[1][held]
