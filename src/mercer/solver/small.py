"""Small problems, solved in float64 and judged in compiled code, but for Newton's steps."""

import time
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mercer.gram.base import Stored
from mercer.gram.tiles import Panels
from mercer.runtime import simd
from mercer.runtime.arrays import Floats, Indices, Mask
from mercer.runtime.jit import add_multiple, compiled, helper
from mercer.runtime.memory import aligned_empty
from mercer.runtime.threads import check_cancelled
from mercer.solver.certificate import DUSTY, FALLS, LEVELS, RISES, Box, judge, middle, noise
from mercer.solver.control import AIM, CLEAR_OF_NOISE, Control, goal_of
from mercer.solver.interior import affordable_rank
from mercer.solver.newton import newton, newton_work
from mercer.solver.problem import unit_at
from mercer.solver.smo import DIAGONAL, descend, place_of_line, work_of_step

# A pass of SMO gets this many steps a variable, or as long as Newton's method would take.
_FEWEST_STEPS = 2
_MOST_PASSES = 16
_LONGEST_PASS, _MOST_WORK = 3e7, 1.2e8
# SMO has mostly found which variables are free once it has cut the gap to this share.
_FIRST_PASS = 1e-4
# The lines of `figures`.
GAP, NOISE, TOLERANCE, OBJECTIVE, DUALITY_GAP, STEPS, SOLVED, WORK, _PASSES, _FIGURES = range(10)

# SMO's state and block; β as the residuals have it; the rows' norms; each line's place; the edges.
_Space: TypeAlias = tuple[Floats, Floats, Floats, Indices, Indices]
Lines: TypeAlias = tuple[Panels | None, Stored | None]  # Where kernel lines come from.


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
        return np.asarray((self.figures[SOLVED] > 0) & ~self.groups[:, DUSTY].any(axis=1))


def solve_small(
    problems: Problems,
    source: Lines,
    beta: Floats,
    control: Control,
    polish: bool,
) -> Results:
    """Changes a feasible β."""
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
    residual = problems.box[0].copy()
    results = Results(np.zeros((_FIGURES, count)), np.zeros((count, 4, groups)), residual)
    given = problems.box, problems.diagonal, problems.edges, problems.totals, *source
    limits = float(control.tol), polish, float(problems.unit), float(control.max_steps)
    found, p = (results.figures, results.groups), 0
    while (p := _solve_each(*given, beta, residual, limits, space, *found, p)) < count:
        check_cancelled()
        if time.monotonic() >= control.deadline:
            break
        if results.figures[_PASSES, p]:
            own = slice(starts[p], starts[p + 1])
            box = problems.box[1][own], problems.box[2][own]
            if not _newton(*box, beta[own], residual[own], results.figures[WORK, p], space):
                results.figures[_PASSES, p] = _MOST_PASSES
    return results


def _newton(
    lower: Floats, upper: Floats, beta: Floats, residual: Floats, work: float, space: _Space
) -> bool:
    """Returns False where the interior-point method looks the better way on."""
    size, (buffer, _, _, line_of, edges) = len(beta), space
    (free,) = ((beta > lower) & (beta < upper)).nonzero()
    if affordable_rank(size, work / 2) > len(free):  # K's rank is likely no higher.
        return False
    block = buffer.take((5 + line_of[free, None]) * size + free)
    box = beta[free], lower[free], upper[free]
    moved = newton(block, *box, free >= edges[1], residual[free], _LONGEST_PASS)
    if moved is not None:
        beta[free] = moved
    return moved is not None


@helper
def _panels_from(panels: Panels | None, first: int) -> Panels | None:
    if panels is None:
        return None
    return panels[0], panels[1][first:]


@helper
def _stored_from(stored: Stored | None, first: int) -> Stored | None:
    if stored is None:
        return None
    return stored[0], stored[1][first:], stored[2]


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
    all_panels: Panels | None,
    all_stored: Stored | None,
    betas: Floats,
    residuals: Floats,
    limits: tuple[float, bool, float, float],
    space: _Space,
    figures: Floats,
    all_groups: Floats,
    start: int,
) -> int:
    """From problem `start` on. Returns where to go on: after a while, or where SMO creeps."""
    simd.as_written()
    tol, polish, unit, most_steps = limits
    buffer, before, all_norms, line_of, edges = space
    done = 0.0
    for p in range(start, len(totals)):
        if done > _LONGEST_PASS:
            return p
        first = all_edges[p * (len(edges) - 1)]
        for k in range(len(edges)):
            edges[k] = all_edges[p * (len(edges) - 1) + k] - first
        size, groups = edges[-1], all_groups[p]
        panels, stored = _panels_from(all_panels, first), _stored_from(all_stored, first)
        own = slice(first, first + size)
        box = whole_box[0][own], whole_box[1][own], whole_box[2][own]
        beta, residual, norms = betas[own], residuals[own], all_norms[own]
        state = buffer[: 5 * size].reshape(5, size)
        block, made = buffer[5 * size : size * (size + 5)].reshape(size, size), line_of[: size + 1]
        if not figures[_PASSES, p]:
            for v in range(size):
                state[DIAGONAL, v], made[v], before[v] = diagonal[first + v], -1, 0
            made[size] = 0

        steps, work, step_work = figures[STEPS, p], 0.0, work_of_step(size, 8)
        while True:
            for v in range(size):
                if beta[v] != before[v]:
                    is_new = made[v] < 0
                    line = block[place_of_line(block, made, panels, stored, v)]
                    add_multiple(residual, before[v] - beta[v], line)
                    before[v] = beta[v]
                    # Memory is dear, and a start's variables at a bound may never move.
                    if is_new and not box[1][v] < beta[v] < box[2][v]:
                        made[v], made[size] = -1, made[size] - 1
            gap, free = _find_ends(box, edges, beta, residual, groups)
            rounding = figures[NOISE, p] = max(figures[NOISE, p], noise(beta, box[0], norms))
            goal = goal_of(tol, polish, unit_at(unit, groups[LEVELS]), rounding)
            spent = figures[_PASSES, p] >= _MOST_PASSES or figures[WORK, p] > _MOST_WORK
            if gap <= goal or steps >= most_steps or spent:
                break
            patience = min(newton_work(free), _LONGEST_PASS)
            if work >= patience and free > 1:
                figures[WORK, p] += newton_work(free)
                return p
            aim = AIM * goal if steps else max(AIM * goal, _FIRST_PASS * gap)
            most = int(min(max(_FEWEST_STEPS * size, patience / step_work + 1), most_steps - steps))
            variables = beta, box[1], box[2], edges
            taken = descend(
                (block, made), panels, stored, state, residual, variables, gap, aim, most
            )
            steps, work = steps + taken, work + taken * step_work
            figures[STEPS, p], figures[WORK, p] = steps, figures[WORK, p] + taken * step_work
            figures[_PASSES, p] += 1

        objective, duality_gap, feasible = judge(box, edges, totals[p], beta, residual, groups)
        tolerance = tol * unit_at(unit, groups[LEVELS])
        trusted = feasible and max(gap, CLEAR_OF_NOISE * rounding) < tolerance
        figures[GAP, p], figures[TOLERANCE, p] = gap, tolerance
        figures[OBJECTIVE, p], figures[DUALITY_GAP, p] = objective, duality_gap
        figures[SOLVED, p] = gap <= goal and trusted
        done += figures[WORK, p] + made[size] * size
    return len(totals)
