"""How near optimal a solution is, and the levels that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mercer.runtime.arrays import EPSILON, Array, Floats, Indices
from mercer.solver.control import Control, Outcome
from mercer.solver.problem import Problem


@dataclass(frozen=True)
class Ends:
    """In each group, the largest residual that can rise and the smallest that can fall."""

    rise: Floats
    fall: Floats

    @classmethod
    def of(cls, rising: Array, falling: Array, groups: Sequence[slice], xp: Any = np) -> "Ends":
        """From residuals with the `barriers` added."""
        rise, fall = np.full(len(groups), -np.inf), np.full(len(groups), np.inf)
        for k, group in enumerate(groups):
            if group.stop > group.start:
                rise[k], fall[k] = float(xp.max(rising[group])), float(xp.min(falling[group]))
        return cls(rise, fall)

    @cached_property
    def gap(self) -> float:
        """The KKT gap of the worst group: LIBSVM's stopping quantity."""
        return max(float((self.rise - self.fall).max()), 0.0)

    @property
    def middle(self) -> Floats:
        """The middle of each group's interval, or its finite end."""
        rise = np.where(np.isfinite(self.rise), self.rise, self.fall)
        return np.asarray((rise + np.where(np.isfinite(self.fall), self.fall, rise)) / 2)


_NO_RISE, _NO_FALL = np.array([-np.inf, 0]), np.array([np.inf, 0])


def barriers(problem: Problem, beta: Floats, variables: Indices | slice) -> tuple[Floats, Floats]:
    """Added to residuals, these keep out of a max or a min those that cannot rise or fall."""
    beta = beta[variables]
    return (
        _NO_RISE.take(beta < problem.upper[variables]),
        _NO_FALL.take(beta > problem.lower[variables]),
    )


def noise(problem: Problem, beta: Floats, norms: Floats) -> float:
    """About how far rounding β to float64 moves the support vectors' residuals.

    `norms` holds each row's √K(x, x).
    """
    support = np.flatnonzero(beta != 0)
    if not len(support):
        return 0.0
    norms = norms.take(support, mode="wrap")
    terms = beta[support] * norms
    return EPSILON * float(
        np.sqrt(terms @ terms) * norms.max() + abs(problem.target[support]).max()
    )


@dataclass(frozen=True)
class Solution:
    beta: Floats
    levels: Floats  # One a group.
    ends: Ends
    objective: float
    duality_gap: float
    noise: float
    tolerance: float
    steps: int
    outcome: Outcome


def conclude(
    problem: Problem,
    control: Control,
    beta: Floats,
    variables: Indices,
    residual: Floats,
    ends: Ends,
    noise: float,
    steps: int,
    stopped: Outcome | None = None,
) -> Solution:
    """Judge β by the float64 residuals of `variables`. All others are zero, and no violators."""
    own, lower, upper = beta[variables], problem.lower[variables], problem.upper[variables]
    levels, free, centred = ends.middle, (own > lower) & (own < upper), residual.copy()
    for k, group in enumerate(problem.groups_among(variables)):
        if len(on_margin := residual[group][free[group]]):
            levels[k] = on_margin.sum() / len(on_margin)
        centred[group] -= levels[k]
    # With the levels taken out, neither figure is a small difference of large sums.
    objective = -0.5 * float(own @ (problem.target[variables] + centred) + levels @ problem.totals)
    duality_gap = float((np.where(centred > 0, upper, lower) - own) @ centred)

    tolerance = control.tol * problem.unit(levels)
    optimal = max(ends.gap, noise) <= tolerance and problem.admits(beta)
    outcome = Outcome.OPTIMAL if optimal else stopped or Outcome.ROUNDING
    return Solution(beta, levels, ends, objective, duality_gap, noise, tolerance, steps, outcome)


@dataclass(frozen=True)
class Certificate:
    """The evidence that a fit is optimal. Each array has one entry for each binary problem.

    Attributes
    ----------
    kkt_gap : the largest violation of the optimality conditions, in float64 and in the units of
        the decision function.
    duality_gap : how far `dual_objective` can at most lie above its minimum. NaN if the kernel is
        indefinite on the data.
    dual_objective : ½ βᵀKβ − tᵀβ, the value that training minimises.
    converged : whether every problem's KKT gap is within `tol`.
    """

    kkt_gap: Floats
    duality_gap: Floats
    dual_objective: Floats
    converged: bool

    @classmethod
    def join(cls, parts: Sequence["Certificate"]) -> "Certificate":
        return cls(
            np.concatenate([part.kkt_gap for part in parts]),
            np.concatenate([part.duality_gap for part in parts]),
            np.concatenate([part.dual_objective for part in parts]),
            all(part.converged for part in parts),
        )
