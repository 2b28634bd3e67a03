"""Class probabilities: Platt's sigmoid for each pair of classes, and pairwise coupling."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from mercer.estimators.formulations import CClassification, Fit
from mercer.estimators.pairs import pair_classes
from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats, Indices, Mask
from mercer.runtime.jit import compiled
from mercer.solver.control import SMALL, Control

FOLDS = 3
# The held-out decisions only place a sigmoid of two parameters, so the folds need no tighter
# tolerance than this, and stop once this many rows of each class have been held out.
_FOLD_TOL, _ENOUGH_ROWS = 0.05, 200
_LEAST_PROBABILITY = 1e-7


def calibrate(
    gram: Gram, y: Floats, weights: Floats, control: Control, fit: Fit, seed: int
) -> tuple[float, float]:
    """A and B of P(y = +1) = 1 / (1 + exp(A·f + B))."""
    rows = np.arange(len(y))
    decisions = _decisions(gram, rows, rows, fit)
    if min(np.count_nonzero(y > 0), np.count_nonzero(y < 0)) >= FOLDS:
        held = _cross_validate(gram, y, weights, control, fit, seed, decisions)
        decisions, y, weights = decisions[held], y[held], weights[held]
    return fit_sigmoid(decisions, y, weights)


def for_folds(control: Control) -> Control:
    return replace(control, tol=max(control.tol, _FOLD_TOL), polish=False, report=None)


def _decisions(gram: Gram, rows: Indices, trained: Indices, fit: Fit) -> Floats:
    support = fit.coefficients != 0
    if not (support.any() and len(rows)):
        return np.full(len(rows), fit.intercept)
    operands = rows, trained[support], fit.coefficients[support]
    sums, error = gram.product(*operands, np.float64 if len(gram) <= SMALL else gram.precision)
    if error is not None and np.median(error) > 1:
        sums, _ = gram.product(*operands, np.float64)
    return sums + fit.intercept


def _cross_validate(
    gram: Gram,
    y: Floats,
    weights: Floats,
    control: Control,
    fit: Fit,
    seed: int,
    decisions: Floats,
) -> Mask:
    """Replace the decisions with held-out ones, and return the rows for which that was done.

    Leaving out a row that is no support vector changes nothing, so one far from the margin already
    has its held-out decision. Only the nearest rows are refitted, starting from the whole model.
    """
    control = for_folds(control)
    random = np.random.default_rng(seed)
    fold_of, near = np.empty(len(y), int), np.zeros(len(y), bool)
    for sign in 1, -1:
        members = np.flatnonzero(y == sign)
        support = fit.coefficients[members] != 0
        # Dealt out from the margin outward, so that every fold gets its share of the near rows.
        distance = np.where(support, -random.random(len(members)), np.abs(decisions[members]))
        order = members[distance.argsort()]
        fold_of[order] = np.arange(len(order)) % FOLDS
        near[order[: 2 * np.count_nonzero(support) + 50]] = True

    for fold in range(FOLDS):
        held, kept = (np.flatnonzero(near & side) for side in (fold_of == fold, fold_of != fold))
        part = CClassification(fit.C).train(
            gram.subset(kept), y[kept], weights[kept], control, fit.coefficients[kept]
        )
        decisions[held] = _decisions(gram, held, kept, part)
        done = fold_of <= fold
        if min(np.count_nonzero(y[done] > 0), np.count_nonzero(y[done] < 0)) >= _ENOUGH_ROWS:
            break
    return done


@compiled
def fit_sigmoid(decisions: Floats, y: Floats, weights: Floats) -> tuple[float, float]:
    """A and B of least log loss, by Newton steps that are halved if they overshoot."""
    centre = variance = positives = negatives = 0.0
    for i in range(len(y)):
        centre += decisions[i] / len(y)
        positives, negatives = (
            positives + weights[i] * (y[i] > 0),
            negatives + weights[i] * (y[i] < 0),
        )
    for i in range(len(y)):
        variance += (decisions[i] - centre) ** 2 / len(y)
    # Standardised, so that decisions that barely vary are fitted as well as any.
    spread = math.sqrt(variance) if variance > 0 else 1.0
    slope = offset = slope_step = offset_step = 0.0
    best = math.inf
    for _ in range(200):
        loss = by_slope = by_offset = cross = 0.0
        slope_curve = offset_curve = 1e-14
        for i in range(len(y)):
            x, weight = (decisions[i] - centre) / spread, weights[i] / (positives + negatives)
            # Platt's targets stop short of 0 and 1, which keeps the slope finite.
            target = (positives + 1) / (positives + 2) if y[i] > 0 else 1 / (negatives + 2)
            logit = slope * x + offset
            tail = math.exp(-abs(logit))
            loss += weight * (max(logit, 0) + math.log1p(tail) - target * logit)
            miss = weight * ((1 if logit > 0 else tail) / (1 + tail) - target)
            curve = weight * tail / (1 + tail) ** 2
            by_slope, by_offset = by_slope + miss * x, by_offset + miss
            slope_curve, offset_curve = slope_curve + curve * x**2, offset_curve + curve
            cross += curve * x
        if not loss < best + 1e-14:
            slope_step, offset_step = slope_step / 2, offset_step / 2
            slope, offset = slope + slope_step, offset + offset_step
            continue
        best, determinant = loss, slope_curve * offset_curve - cross**2
        slope_step = (offset_curve * by_slope - cross * by_offset) / determinant
        offset_step = (slope_curve * by_offset - cross * by_slope) / determinant
        slope, offset = slope - slope_step, offset - offset_step
        if by_slope * slope_step + by_offset * offset_step < 1e-10:
            break
    return -slope / spread, slope * centre / spread - offset


def couple(values: Floats, A: Floats, B: Floats, present: Mask) -> Floats:
    """(row, class) probabilities from (pair, row) decisions; 0 for a class that had no weight.

    The second method of Wu, Lin and Weng (2004): minimise Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² with Σ p = 1.
    """
    first = expit(-(A[:, None] * values + B[:, None]))
    first = first.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if len(present) == 2:
        return np.column_stack([first[0], 1 - first[0]])
    (i, j), wins = pair_classes(len(present)), np.zeros((len(present), len(present), len(first[0])))
    wins[i, j], wins[j, i] = first, 1 - first
    wins = wins[present][:, present].transpose(2, 0, 1)
    # Adding 1 throughout changes nothing where Σ p = 1, and makes the matrix definite.
    matrix = 1 - wins * wins.transpose(0, 2, 1)
    np.einsum("rii->ri", matrix)[:] += np.square(wins).sum(axis=1)
    solved = np.linalg.solve(matrix, np.ones((wins.shape[1], 1)))[:, :, 0].clip(min=0)
    probabilities = np.zeros((values.shape[1], len(present)))
    probabilities[:, present] = solved / solved.sum(axis=1, keepdims=True)
    return probabilities
