"""A problem that fits one working set: one call of SMO in float64, and none of the outer loop."""

import time

import numpy as np

from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats
from mercer.runtime.memory import aligned_empty
from mercer.solver.certificate import Ends, Solution, barriers, conclude, noise
from mercer.solver.control import SMALL, Control, Outcome
from mercer.solver.problem import Problem
from mercer.solver.smo import Block, WorkingSet, smo

MOST_DIRECT = 2048  # Variables.
# A problem that needs more steps a variable than this needs the outer loop's other methods.
_STEPS_A_VARIABLE = 12
_AIM = 0.9
# The residuals are one update old, so they are trusted only well above their rounding.
_CLEAR_OF_NOISE = 1e3


def solve_directly(
    problem: Problem, gram: Gram, control: Control, beta: Floats
) -> Solution | tuple[Floats, int, float]:
    """The solution; or else the β to go on from, with the steps and work spent on it."""
    count = len(beta)
    if count > MOST_DIRECT or time.monotonic() >= control.deadline:
        return beta, 0, 0.0
    variables = np.arange(count)
    chosen = WorkingSet.of(problem, variables, beta)
    rows = chosen.variables % problem.rows
    panels = gram.panels(rows)
    if panels is not None:
        block = Block(aligned_empty((len(rows),) * 2, np.float64), gram.diagonal[rows], panels)
    elif problem.rows <= SMALL or not gram.dear:
        values = gram.block(rows, rows, np.float64)
        block = Block(values, values.diagonal())
    else:
        return beta, 0, 0.0

    norms, residual, start_noise = np.sqrt(np.abs(gram.diagonal)), problem.target, 0.0
    if beta.any():
        weights, start_noise = problem.by_row(beta), noise(problem, beta, norms)
        support = np.flatnonzero(weights != 0)
        values, _ = gram.product(variables[: problem.rows], support, weights[support], np.float64)
        residual = (residual.reshape(-1, problem.rows) - values).ravel()

    steps, most = 0, min(_STEPS_A_VARIABLE * count + 200, control.max_steps)
    for passes_left in 3, 2, 1, 0:  # The goal can move with the solution.
        rise, fall = barriers(problem, beta, slice(None))
        ends = Ends.of(residual + rise, residual + fall, problem.groups)
        rounding = max(start_noise, noise(problem, beta, norms))
        goal = control.goal(problem.rows, problem.unit(ends.middle), rounding)
        if control.report:
            control.report(steps, ends.gap, goal)
        if ends.gap <= goal or steps >= most or not passes_left:
            break
        if goal == rounding:  # The tolerance has no scale yet, as before a margin has formed.
            goal = max(goal, control.tol * ends.gap)
        before = chosen.beta.copy()
        steps += smo(chosen, block, residual[chosen.variables], ends.gap, _AIM * goal, most - steps)
        beta = chosen.beta[chosen.real]
        residual = residual - block.times(chosen.beta - before)[chosen.real]

    if ends.gap <= goal:
        solution = conclude(problem, control, beta, variables, residual, ends, rounding, steps)
        if solution.outcome is Outcome.OPTIMAL and _CLEAR_OF_NOISE * rounding < solution.tolerance:
            return solution
    return beta, steps, steps * block.step_work()
