"""Class probabilities: Platt's sigmoid for each pair of classes, and pairwise coupling."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from mercer.estimators.formulations import Fit, Formulation, NoSuchModel
from mercer.estimators.pairs import table
from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats
from mercer.solver.control import Control

import os
FOLDS = int(os.environ.get("FOLDS", 5))
# The folds' decisions only place a sigmoid of two parameters, whose sampling error is far larger.
_FOLD_TOL = float(os.environ.get("FTOL", 0.1))
_LEAST_PROBABILITY = 1e-7


def calibrate(
    formulation: Formulation,
    gram: Gram,
    y: Floats,
    weights: Floats,
    control: Control,
    fit: Fit,
    seed: int,
) -> tuple[float, float]:
    """A and B of P(y = +1) = 1 / (1 + exp(A·f + B))."""
    rows = np.arange(len(y))
    decisions = None
    if min(np.count_nonzero(y > 0), np.count_nonzero(y < 0)) >= FOLDS:
        decisions = _held_out_decisions(formulation, gram, y, weights, control, fit, seed)
    if decisions is None:
        decisions = _decisions(gram, rows, rows, fit)
    return _fit_sigmoid(decisions, y > 0, weights)


def _decisions(gram: Gram, rows: Floats, trained: Floats, fit: Fit) -> Floats:
    support = fit.coefficients != 0
    if not support.any():
        return np.full(len(rows), fit.intercept)
    sums, _ = gram.product(rows, trained[support], fit.coefficients[support], np.float64)
    return sums + fit.intercept


def _held_out_decisions(
    formulation: Formulation,
    gram: Gram,
    y: Floats,
    weights: Floats,
    control: Control,
    fit: Fit,
    seed: int,
) -> Floats | None:
    """Each fold starts from the whole model. None if some fold has no model."""
    control = replace(control, tol=max(control.tol, _FOLD_TOL), polish=False, report=None)
    order = np.random.default_rng(seed).permutation(len(y))
    fold_of = np.empty(len(y), int)
    fold_of[order[y[order].argsort(kind="stable")]] = np.arange(len(y)) % FOLDS
    decisions = np.empty(len(y))
    for fold in range(FOLDS):
        held, kept = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        try:
            part = formulation.train(
                gram.subset(kept), y[kept], weights[kept], control, fit.coefficients[kept]
            )
        except NoSuchModel:
            return None
        decisions[held] = _decisions(gram, held, kept, part)
    return decisions


def _fit_sigmoid(decisions: Floats, positive: Floats, weights: Floats) -> tuple[float, float]:
    """Newton's method on the log loss, with Platt's targets, which stop short of 0 and 1."""
    positives, negatives = weights[positive].sum(), weights[~positive].sum()
    target = np.where(positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    # Standardised, so that decisions that barely vary are fitted as well as any.
    centre, spread = decisions.mean(), decisions.std() or 1.0
    features = np.array([(decisions - centre) / spread, np.ones(len(decisions))])
    weights = weights / weights.sum()

    def loss(logits: Floats) -> float:
        return float(weights @ (np.logaddexp(0, logits) - target * logits))

    line = np.array([0.0, np.log((positives + 1) / (negatives + 1))])
    current = loss(line @ features)
    for _ in range(100):
        chance = expit(line @ features)
        gradient = features @ (weights * (chance - target))
        hessian = features * (weights * chance * (1 - chance)) @ features.T + 1e-14 * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-13:
            break
        while (trial := loss((line - step) @ features)) > current and gradient @ step > 1e-13:
            step /= 2
        line, current = line - step, trial
    return float(-line[0] / spread), float(line[0] * centre / spread - line[1])


def couple(values: Floats, A: Floats, B: Floats, present: Floats) -> Floats:
    """(row, class) probabilities from (pair, row) decisions; 0 for a class that had no weight.

    The second method of Wu, Lin and Weng (2004): minimise Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² with Σ p = 1.
    """
    first = expit(-(A[:, None] * values + B[:, None]))
    first = first.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if len(present) == 2:
        return np.column_stack([first[0], 1 - first[0]])
    wins = table(first, 1 - first, len(present))[present][:, present].transpose(2, 0, 1)
    # Adding 1 throughout changes nothing where Σ p = 1, and makes the matrix definite.
    matrix = 1 - wins * wins.transpose(0, 2, 1)
    np.einsum("rii->ri", matrix)[:] += np.square(wins).sum(axis=1)
    solved = np.linalg.solve(matrix, np.ones((wins.shape[1], 1)))[:, :, 0].clip(min=0)
    probabilities = np.zeros((values.shape[1], len(present)))
    probabilities[:, present] = solved / solved.sum(axis=1, keepdims=True)
    return probabilities
