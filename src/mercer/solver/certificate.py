"""How near optimal a solution is, and the levels that follow from it."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mercer.runtime.arrays import EPSILON, Floats, Indices, Mask
from mercer.runtime.jit import compiled, shared
from mercer.solver.control import POLISHED, Control, Outcome
from mercer.solver.problem import DUST, Problem, unit_at


@dataclass(frozen=True)
class Ends:
    """In each group, the largest residual that can rise and the smallest that can fall."""

    rise: Sequence[float]
    fall: Sequence[float]

    @cached_property
    def gap(self) -> float:
        """The KKT gap of the worst group: LIBSVM's stopping quantity."""
        return max(*map(operator.sub, self.rise, self.fall), 0.0)

    @property
    def middle(self) -> Floats:
        """Of each group's interval, or else its finite end."""
        return np.array(list(map(middle, self.rise, self.fall)))


@shared
def middle(rise: float, fall: float) -> float:
    return fall if rise == -math.inf else rise if fall == math.inf else (rise + fall) / 2


@compiled
def noise(beta: Floats, target: Floats, norms: Floats) -> float:
    """About how far rounding β to float64 moves the support vectors' residuals.

    `norms` holds each row's √K(x, x).
    """
    squares = longest = farthest = 0.0
    for first in range(0, len(beta), len(norms)):
        for row in range(len(norms)):
            used = beta[first + row] != 0
            squares += (beta[first + row] * norms[row]) ** 2
            longest = max(longest, norms[row] * used)
            farthest = max(farthest, abs(target[first + row]) * used)
    return EPSILON * (math.sqrt(squares) * longest + farthest)


# The lines of a table with a column for each group. A group is *dusty* if only rounding keeps its
# free variables off their bounds.
RISES, FALLS, LEVELS, DUSTY = range(4)
Box: TypeAlias = tuple[Floats, Floats, Floats]  # The target, and the lower and upper bounds.


@compiled
def judge(
    box: Box, edges: Indices, totals: Floats, beta: Floats, residual: Floats, groups: Floats
) -> tuple[float, float, bool]:
    """The objective, the duality gap, and whether β is feasible but for a long solve's rounding.

    Given the `groups`' ends, it fills in their other lines.
    """
    target, lower, upper = box
    objective = duality_gap = mass = 0.0
    feasible, size = True, math.inf
    for v in range(len(beta)):
        mass, size = mass + abs(beta[v]), min(size, abs(target[v]) if target[v] else math.inf)
    for k in range(len(totals)):
        free, on_margin, total, deepest = 0, 0.0, 0.0, 0.0
        for v in range(edges[k], edges[k + 1]):
            depth = min(upper[v] - beta[v], beta[v] - lower[v])
            free, on_margin = free + (depth > 0), on_margin + (residual[v] if depth > 0 else 0.0)
            total, deepest, feasible = total + beta[v], max(deepest, depth), feasible and depth >= 0
        level = on_margin / free if free else middle(groups[RISES, k], groups[FALLS, k])
        # So that rounding breaks no tie in a symmetric problem.
        level = 0.0 if abs(level) <= POLISHED * size < math.inf else level
        groups[LEVELS, k], groups[DUSTY, k] = level, 0 < deepest <= DUST * mass
        feasible = feasible and abs(total - totals[k]) <= 1e-9 * mass
        # With the level taken out, neither figure is a small difference of large sums.
        objective -= 0.5 * level * totals[k]
        for v in range(edges[k], edges[k + 1]):
            centred = residual[v] - level
            objective -= 0.5 * beta[v] * (target[v] + centred)
            duality_gap += ((upper[v] if centred > 0 else lower[v]) - beta[v]) * centred
    return objective, duality_gap, feasible


@dataclass(frozen=True)
class Solution:
    beta: Floats
    levels: Floats  # One a group.
    ends: Ends
    dusty: Mask  # One a group.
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
    box = problem.target[variables], problem.lower[variables], problem.upper[variables]
    edges, totals = variables.searchsorted(problem.edges), np.array(problem.totals)
    groups = np.array([ends.rise, ends.fall] * 2)
    objective, duality_gap, feasible = judge(box, edges, totals, beta[variables], residual, groups)
    levels, dusty = groups[LEVELS], groups[DUSTY] > 0
    tolerance = control.tol * unit_at(problem.unit, levels)
    optimal = max(ends.gap, noise) <= tolerance and feasible
    outcome = Outcome.OPTIMAL if optimal else stopped or Outcome.ROUNDING
    figures = objective, duality_gap, noise, tolerance, steps
    return Solution(beta, levels, ends, dusty, *figures, outcome)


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
