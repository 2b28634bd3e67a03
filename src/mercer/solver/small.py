"""Small problems, solved in float64 and judged without leaving compiled code."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mercer.gram.base import Stored
from mercer.gram.tiles import Panels
from mercer.runtime.arrays import Floats, Indices, Mask
from mercer.runtime.jit import compiled, helper
from mercer.runtime.memory import aligned_empty
from mercer.solver.certificate import DUSTY, FALLS, LEVELS, RISES, Box, judge, middle, noise
from mercer.solver.control import AIM, CLEAR_OF_NOISE, Control, goal_of
from mercer.solver.newton import newton_work
from mercer.solver.problem import unit_at
from mercer.solver.smo import DIAGONAL, descend, start_of_line, work_of_step

# SMO gets this many steps a variable, and then may creep for as long as Newton's method would take.
_FIRST_STEPS = 2
_MOST_PASSES = 4
_LONGEST_CALL = 3e7  # Work.
# SMO has mostly found which variables are free once it has cut the gap to this share.
_FIRST_PASS = 1e-4
# The lines of `figures`.
GAP, NOISE, TOLERANCE, OBJECTIVE, DUALITY_GAP, STEPS, STATUS = range(7)
# The last means that SMO has found the free variables, on which Newton's method would be faster.
SOLVED, UNSOLVED, CREEPING = range(3)

# SMO's state and block, β before a pass, the rows' norms, each line's place, and the edges.
_Space: TypeAlias = tuple[Floats, Floats, Floats, Indices, Indices]


@dataclass(frozen=True)
class Problems:
    """Problems end to end, each with the same number of groups.

    Every group is padded to whole vectors, with variables whose bounds are both zero.
    """

    box: Box
    diagonal: Floats
    edges: Indices
    totals: Floats  # (problem, group)
    unit: float


@dataclass(frozen=True)
class Results:
    figures: Floats  # (figure, problem)
    groups: Floats  # (problem, line, group), as `judge` has them.
    residual: Floats

    @property
    def settled(self) -> Mask:
        return np.asarray((self.figures[STATUS] == SOLVED) & ~self.groups[:, DUSTY].any(axis=1))


def solve_small(
    problems: Problems,
    source: tuple[Panels | None, Stored | None],
    beta: Floats,
    control: Control,
    polish: bool,
) -> Results:
    """Changes a feasible β. Only a single problem can have panels."""
    count, groups = problems.totals.shape
    starts = problems.edges[::groups]
    size = int((starts[1:] - starts[:-1]).max())
    space = (
        aligned_empty((size * (size + 5),), np.float64),  # Only lines that get made take up memory.
        np.empty(size),
        np.sqrt(np.abs(problems.diagonal)),
        np.empty(size + 1, np.intp),
        np.empty(groups + 1, np.intp),
    )
    results = Results(np.empty((7, count)), np.empty((count, 4, groups)), problems.box[0].copy())
    given = problems.box, problems.diagonal, problems.edges, problems.totals
    limits = float(control.tol), polish, float(problems.unit), float(control.max_steps)
    found = results.figures, results.groups
    _solve_each(*given, *source, beta, results.residual, limits, space, *found)
    return results


@helper
def _part_of(stored: Stored | None, first: int) -> Stored | None:
    if stored is None:
        return None
    return stored[0], stored[1][first:], stored[2]


@helper
def _subtract(residual: Floats, change: float, line: Floats) -> None:
    for k in range(len(residual)):
        residual[k] -= change * line[k]


@helper
def _find_ends(
    box: Box, edges: Indices, beta: Floats, residual: Floats, groups: Floats
) -> tuple[float, int]:
    """Sets each level to its interval's middle. Returns the KKT gap, and how many are free."""
    gap, free = 0.0, 0
    for k in range(len(edges) - 1):
        rise, fall = -np.inf, np.inf
        for v in range(edges[k], edges[k + 1]):
            rises, falls = beta[v] < box[2][v], beta[v] > box[1][v]
            rise = max(rise, residual[v] if rises else -np.inf)
            fall = min(fall, residual[v] if falls else np.inf)
            free += rises & falls
        groups[RISES, k], groups[FALLS, k], groups[LEVELS, k] = rise, fall, middle(rise, fall)
        gap = max(gap, rise - fall)
    return gap, free


@compiled
def _solve_each(
    whole_box: Box,
    diagonal: Floats,
    all_edges: Indices,
    totals: Floats,
    panels: Panels | None,
    stored: Stored | None,
    betas: Floats,
    residuals: Floats,
    limits: tuple[float, bool, float, float],
    space: _Space,
    figures: Floats,
    all_groups: Floats,
) -> None:
    tol, polish, unit, most_steps = limits
    buffer, before, all_norms, line_of, edges = space
    for p in range(len(totals)):
        first = all_edges[p * (len(edges) - 1)]
        for k in range(len(edges)):
            edges[k] = all_edges[p * (len(edges) - 1) + k] - first
        size, groups = edges[-1], all_groups[p]
        own = slice(first, first + size)
        box = whole_box[0][own], whole_box[1][own], whole_box[2][own]
        beta, residual, norms = betas[own], residuals[own], all_norms[own]
        state = buffer[: 5 * size].reshape(5, size)
        lines = buffer[5 * size : size * (size + 5)].reshape(size, size), line_of[: size + 1]
        for v in range(size):
            state[DIAGONAL, v], line_of[v] = diagonal[first + v], -1
        line_of[size], source = 0, _part_of(stored, first)
        for v in range(size):
            if beta[v] != 0:
                start_of_line(lines[0], lines[1], panels, source, v)
                _subtract(residual, beta[v], lines[0][0])
                line_of[v], line_of[size] = -1, 0  # SMO may never need it, and memory is dear.

        step_work, steps, rounding, status = work_of_step(size, 8), 0, 0.0, UNSOLVED
        allowed = min(most_steps, max(_FIRST_STEPS * size, newton_work(0) / step_work))
        for passes in range(_MOST_PASSES + 1):
            gap, free = _find_ends(box, edges, beta, residual, groups)
            rounding = max(rounding, noise(beta, box[0], norms))
            goal = goal_of(tol, polish, unit_at(unit, groups[LEVELS]), rounding)
            if passes == 1:
                spent = steps if steps < math.floor(allowed) else 0  # Those that met their aim.
                allowed = spent + min(newton_work(free), _LONGEST_CALL) / step_work
                status = CREEPING if max(steps, allowed) < most_steps else UNSOLVED
                allowed = min(allowed, most_steps)
            if gap <= goal or steps >= math.floor(allowed) or passes == _MOST_PASSES:
                break
            for v in range(size):
                before[v] = beta[v]
            aim = AIM * goal if passes else max(AIM * goal, _FIRST_PASS * gap)
            variables = beta, box[1], box[2], edges
            steps += descend(
                lines, panels, source, state, residual, variables, gap, aim, int(allowed - steps)
            )
            for v in range(size):
                if beta[v] != before[v]:
                    _subtract(residual, beta[v] - before[v], lines[0][line_of[v]])

        objective, duality_gap, feasible = judge(box, edges, totals[p], beta, residual, groups)
        tolerance = tol * unit_at(unit, groups[LEVELS])
        if gap <= goal:
            trusted = feasible and max(gap, CLEAR_OF_NOISE * rounding) < tolerance
            status = SOLVED if trusted else UNSOLVED
        figures[GAP, p], figures[NOISE, p], figures[TOLERANCE, p] = gap, rounding, tolerance
        figures[OBJECTIVE, p], figures[DUALITY_GAP, p] = objective, duality_gap
        figures[STEPS, p], figures[STATUS, p] = steps, status
