"""A problem that fits one working set: SMO in float64, with none of the outer loop."""

import time

import numpy as np

from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats, Indices
from mercer.solver import small
from mercer.solver.certificate import DUSTY, FALLS, LEVELS, RISES, Ends, Solution
from mercer.solver.control import SMALL, Control, Outcome
from mercer.solver.problem import Problem
from mercer.solver.smo import padded

MOST_DIRECT = 2048  # Variables.
_DEAREST_BLOCK = 1e7  # Work.


def solve_directly(
    problem: Problem, gram: Gram, control: Control, beta: Floats
) -> Solution | tuple[Floats, int, float]:
    """The solution; or else the β to go on from, with the steps and work spent on it."""
    if len(beta) > MOST_DIRECT or time.monotonic() >= control.deadline:
        return beta, 0, 0.0
    variables, real, edges = padded(problem.edges, np.float64)
    rows = variables % problem.rows
    if (source := _source(gram, rows)) is None:
        return beta, 0, 0.0

    box = (
        problem.target[variables],
        problem.lower[variables] * real,
        problem.upper[variables] * real,
    )
    one = small.Problems(box, gram.diagonal[rows], edges, np.array([problem.totals]), problem.unit)
    own = beta[variables] * real
    results = small.solve_small(one, source, own, control, control.polishes(problem.rows))
    gap, noise, tolerance, objective, duality_gap, steps, solved, work, _ = results.figures[
        :, 0
    ].tolist()
    if control.report:
        control.report(int(steps), gap, tolerance, 1)
    if not solved:
        return own[real], int(steps), work
    (groups,) = results.groups
    found = groups[LEVELS], Ends(groups[RISES], groups[FALLS]), groups[DUSTY] > 0
    figures = objective, duality_gap, noise, tolerance, int(steps)
    return Solution(own[real], *found, *figures, Outcome.OPTIMAL)


def _source(gram: Gram, rows: Indices) -> small.Lines | None:
    """Of lines of K[rows, rows]. None where a whole block would cost more than decomposition."""
    if any(sources := (gram.panels(rows, np.float64), gram.stored(rows))):
        return sources
    if len(gram) > SMALL and len(gram) ** 2 * gram.entry_work > _DEAREST_BLOCK:
        return None
    return None, (gram.square(np.arange(len(gram))), rows.astype(np.uint32), 1.0)
