"""A problem that fits one working set: SMO in float64, with none of the outer loop."""

import time

import numpy as np

from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.memory import aligned_empty
from mercer.solver.certificate import Ends, Solution, barriers, conclude, noise
from mercer.solver.control import AIM, CLEAR_OF_NOISE, SMALL, Control, Outcome
from mercer.solver.newton import newton, newton_work
from mercer.solver.problem import Problem
from mercer.solver.smo import Block, WorkingSet, smo

MOST_DIRECT = 2048  # Variables.
# A problem that needs more steps a variable than this needs the outer loop's other methods.
_STEPS_A_VARIABLE = 12
_MOST_PASSES = 5
_DEAREST_BLOCK = 1e6  # Work.
# SMO has mostly found which variables are free once it has cut the gap to this share.
_FIRST_PASS = 1e-4


def solve_directly(
    problem: Problem, gram: Gram, control: Control, beta: Floats
) -> Solution | tuple[Floats, int, float]:
    """The solution; or else the β to go on from, with the steps and work spent on it."""
    if len(beta) > MOST_DIRECT or time.monotonic() >= control.deadline:
        return beta, 0, 0.0
    variables = np.arange(len(beta))
    chosen = WorkingSet.of(problem, variables, beta)
    block = _block(gram, chosen.variables % problem.rows)
    if block is None:
        return beta, 0, 0.0

    norms = np.sqrt(np.abs(gram.diagonal))
    residual = _less_product(problem, gram, problem.target, beta)
    start_noise = noise(problem, beta, norms)
    steps, most = 0, min(_STEPS_A_VARIABLE * len(beta) + 200, control.max_steps)
    for passes in range(_MOST_PASSES + 1):
        rise, fall = barriers(problem, beta, slice(None))
        ends = Ends.of(residual + rise, residual + fall, problem.groups)
        rounding = max(start_noise, noise(problem, beta, norms)) if passes else start_noise
        goal = control.goal(problem.rows, problem.unit(ends.middle), rounding)
        if control.report:
            control.report(steps, ends.gap, goal)
        if ends.gap <= goal or steps >= most or passes == _MOST_PASSES:
            break

        aim = AIM * goal if passes else max(AIM * goal, _FIRST_PASS * ends.gap)
        before = chosen.beta.copy()
        steps += smo(chosen, block, residual[chosen.variables], ends.gap, aim, most - steps)
        beta = chosen.beta[chosen.real]
        residual = residual - block.times(chosen.beta - before)[chosen.real]
        # Polishing by SMO would take about twice its steps again.
        if aim > goal and steps < most:
            free = chosen.free()
            if newton_work(len(free)) < 2 * steps * block.step_work():
                before = beta.copy()
                beta[free] = newton(problem, gram, beta, free, residual[free])
                chosen.beta[chosen.real] = beta
                residual = _less_product(problem, gram, residual, beta - before)

    if ends.gap <= goal:
        solution = conclude(problem, control, beta, variables, residual, ends, rounding, steps)
        if solution.outcome is Outcome.OPTIMAL and CLEAR_OF_NOISE * rounding < solution.tolerance:
            return solution
    return beta, steps, steps * block.step_work()


def _block(gram: Gram, rows: Indices) -> Block | None:
    """None where a whole block would cost more than decomposition."""
    sources = gram.panels(rows), gram.stored(rows)
    if any(sources):
        values = aligned_empty((len(rows), len(rows)), np.float64)
        return Block(values, gram.diagonal[rows], *sources)
    if len(gram) > SMALL and len(rows) ** 2 * gram.entry_work > _DEAREST_BLOCK:
        return None
    values = gram.block(rows, rows, np.float64)
    return Block(values, values.diagonal())


def _less_product(problem: Problem, gram: Gram, residual: Floats, change: Floats) -> Floats:
    """residual − K·change"""
    weights = problem.by_row(change)
    points = np.flatnonzero(weights != 0)
    if not len(points):
        return residual
    values, _ = gram.product(np.arange(problem.rows), points, weights[points], np.float64)
    return (residual.reshape(-1, problem.rows) - values).ravel()
