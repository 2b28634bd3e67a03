"""A problem that fits one working set: SMO in float64, with none of the outer loop."""

import time

import numpy as np

from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats, Indices
from mercer.solver import small
from mercer.solver.certificate import DUSTY, FALLS, LEVELS, RISES, Ends, Solution
from mercer.solver.control import SMALL, Control, Outcome
from mercer.solver.problem import Problem
from mercer.solver.working_set import WorkingSet

MOST_DIRECT = 2048  # Variables.
_DEAREST_BLOCK = 1e7  # Work.


def solve_directly(
    problem: Problem, gram: Gram, control: Control, beta: Floats
) -> Solution | tuple[Floats, int, float]:
    """The solution; or else the β to go on from, with the steps and work spent on it."""
    if len(beta) > MOST_DIRECT or time.monotonic() >= control.deadline:
        return beta, 0, 0.0
    chosen = WorkingSet.of(problem, np.arange(len(beta)), beta, np.float64)
    if (source := _source(gram, chosen.rows)) is None:
        return beta, 0, 0.0

    box, totals = (problem.target[chosen.variables], chosen.lower, chosen.upper), [problem.totals]
    diagonal = gram.diagonal[chosen.rows]
    one = small.Problems(box, diagonal, chosen.edges, np.array(totals), problem.unit)
    results = small.solve_small(one, source, chosen.beta, control, control.polishes(problem.rows))
    beta, figures, (groups,) = (
        chosen.beta[chosen.real],
        results.figures[:, 0].tolist(),
        results.groups,
    )
    steps, tolerance = int(figures[small.STEPS]), figures[small.TOLERANCE]
    if control.report:
        control.report(steps, figures[small.GAP], tolerance, 1)
    if not figures[small.SOLVED]:
        return beta, steps, figures[small.WORK]
    found = groups[LEVELS], Ends(groups[RISES].tolist(), groups[FALLS].tolist()), groups[DUSTY] > 0
    judged = figures[small.OBJECTIVE], figures[small.DUALITY_GAP], figures[small.NOISE]
    return Solution(beta, *found, *judged, tolerance, steps, Outcome.OPTIMAL)


def _source(gram: Gram, rows: Indices) -> small.Lines | None:
    """Of lines of K[rows, rows]. None where a whole block would cost more than decomposition."""
    if any(sources := (gram.panels(rows, np.float64), gram.stored(rows))):
        return sources
    if len(gram) > SMALL and len(gram) ** 2 * gram.entry_work > _DEAREST_BLOCK:
        return None
    return None, (gram.square(np.arange(len(gram))), rows.astype(np.uint32), 1.0)
