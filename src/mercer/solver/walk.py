"""Many problems on one stored matrix, each solved from the last, without leaving compiled code.

A search has thousands of small problems, and a round of the outer loop costs more in Python than
most of them take to solve. The few that plain SMO does not settle are handed back to that loop.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from mercer.gram.gather import add_lines, take_line
from mercer.runtime import simd
from mercer.runtime.arrays import EPSILON, Floats, Indices
from mercer.runtime.jit import add_multiple, compiled, helper
from mercer.runtime.memory import aligned_empty
from mercer.runtime.threads import check_cancelled
from mercer.solver.certificate import middle
from mercer.solver.control import AIM, CLEAR_OF_NOISE, STRETCH_FROM, Control
from mercer.solver.problem import DUST, Problem
from mercer.solver.smo import DIAGONAL, INDEX, RESIDUAL, mark, take_steps, work_of_step

MOST_ROWS = 4500
# A problem that needs more steps a variable than this needs the outer loop's other methods.
_STEPS_A_VARIABLE = 150
# A round takes the violators that are this share of the gap clear, and leaves this share of it.
_CLEAR, _ROUND = 0.15, 0.02
_LANES = simd.NARROW_BYTES // 4
_ROUNDING = float(np.finfo(np.float32).eps)
_LONGEST_CALL = 5e7

# The block and SMO's state; the working set's β and bounds; K·β; its variables, rows, lines, edges.
Space: TypeAlias = tuple[Floats, Floats, Floats, Floats, Indices, Indices, Indices, Indices]


def workspace(variables: int, old: Space | None) -> Space:
    """The old one, if it is large enough."""
    size = variables + _LANES
    if old is not None and len(old[3]) >= size:
        return old
    return (
        aligned_empty((size * size,), np.float32),  # Only the lines that get made take up memory.
        aligned_empty((5 * size,), np.float32),
        np.empty((3, size)),
        np.empty(size),
        np.empty(size, np.intp),
        np.empty(size, np.uint32),
        np.empty(size + 1, np.intp),
        np.zeros(2, np.intp),
    )


class Walk:
    """Cell (k, p, c) is part k, with each row's bounds times `weights[p]` times `scales[c]`.

    Part k is variables `edges[k]` to `edges[k + 1]`: a problem of its own, whose sum is zero.
    `places` has each row's place in the matrix, and a single part fills it. The scales rise.
    """

    def __init__(
        self,
        problem: Problem,
        edges: Indices,
        places: Indices,
        weights: Floats,
        scales: Floats,
        control: Control,
    ) -> None:
        bounds = (problem.lower + problem.upper).reshape(-1, problem.rows)
        self._bounds = (weights[:, None] * bounds).reshape(len(weights), -1)
        self._parts = problem.target, self._bounds, edges * len(bounds), places
        self._limits = control.tol * problem.unit, float(control.max_steps)
        self._rows, self._scales = problem.rows, scales
        self._betas = np.empty((len(weights), len(scales), len(problem.target)))
        self.levels, self.work = np.zeros((2, len(edges) - 1, len(weights), len(scales)))

    def unsettled(self, matrix: Floats, space: Space) -> Iterator[tuple[int, int, int]]:
        """Solve the cells, yielding each that needs other methods. `settle` it, then go on."""
        cell, results = 0, (self._betas, self.levels, self.work)
        largest = np.diff(self._parts[2]).max() if len(self.levels) > 1 else 0
        given = matrix, np.empty(largest**2), self._parts, self._scales, self._limits
        while cell < self.levels.size:
            check_cancelled()
            cell, settled = _walk(*given, cell, *results, space)
            if not settled:
                path, c = divmod(cell, len(self._scales))
                yield *divmod(path, len(self._betas)), c
            cell += 1

    def coefficients(self, *cell: int) -> Floats:
        """As (p, c, row), or of one (p, c)."""
        betas: Floats = self._betas[cell]
        if betas.shape[-1] == self._rows:
            return betas
        return np.asarray(betas.reshape(*betas.shape[:-1], -1, self._rows).sum(axis=-2))

    def settle(self, p: int, c: int, rows: Indices, coefficients: Floats) -> None:
        bounds = self._scales[c] * self._bounds[p].reshape(-1, self._rows)[:, rows]
        betas = self._betas[p, c].reshape(-1, self._rows)
        betas[:, rows] = coefficients.clip(np.minimum(bounds, 0), np.maximum(bounds, 0))


@compiled
def _walk(
    whole: Floats,
    buffer: Floats,
    parts: tuple[Floats, Floats, Indices, Indices],
    scales: Floats,
    limits: tuple[float, float],
    first: int,
    betas: Floats,
    levels: Floats,
    work: Floats,
    space: Space,
) -> tuple[int, bool]:
    """Returns the last cell that it worked on, and whether that is solved."""
    simd.as_written()
    target, bounds, edges, places = parts
    matrix, sums, spent = whole, space[3], 0.0
    for cell in range(first, levels.size):
        path, c = divmod(cell, len(scales))
        k, p = divmod(path, len(betas))
        own = slice(edges[k], edges[k + 1])
        if len(levels) > 1 and (cell == first or p == c == 0):
            size = edges[k + 1] - edges[k]
            matrix = buffer[: size * size].reshape(size, size)
            for row in range(size):
                take_line(whole[places[own][row]], places[own], 1.0, matrix[row])
        beta, before, bound = betas[p, c][own], betas[p, max(c - 1, 0)][own], bounds[p][own]
        rows = len(matrix)
        if c == 0 or cell == first:
            for row in range(rows):
                sums[row] = 0
            for v in range(len(beta) if c else 0):
                if before[v] != 0:
                    add_multiple(sums[:rows], before[v], matrix[v % rows])

        support = bounded = 0
        for v in range(len(beta) if c else 0):
            support += before[v] != 0
            bounded += before[v] != 0 and before[v] == scales[c - 1] * bound[v]
        stretch = scales[c] / scales[c - 1] if bounded > STRETCH_FROM * support else 1.0
        for v in range(len(beta)):
            at_bound = stretch > 1 and before[v] == scales[c - 1] * bound[v]
            beta[v] = 0 if c == 0 else scales[c] * bound[v] if at_bound else stretch * before[v]
        for row in range(rows):
            sums[row] *= stretch

        operands = matrix, target[own], bound, scales[c], beta, limits[0], limits[1], space
        levels[k, p, c], work[k, p, c] = _settle(*operands)
        spent += work[k, p, c] + len(beta)
        if np.isnan(levels[k, p, c]) or spent > _LONGEST_CALL:
            break
    return cell, not np.isnan(levels[k, p, c])


@helper
def _settle(
    matrix: Floats,
    target: Floats,
    bound: Floats,
    scale: float,
    beta: Floats,
    goal: float,
    most_steps: float,
    space: Space,
) -> tuple[float, float]:
    """The level, or NaN if float64 does not certify β; and the work done."""
    simd.as_written()
    rows, sums, steps, work, largest = len(matrix), space[3], 0, 0.0, 1e-300
    most_steps = min(most_steps, _STEPS_A_VARIABLE * len(beta) + 200)
    for row in range(rows):
        largest = max(largest, matrix[row, row])
    while True:
        rise, fall, free, on_margin, mass, deepest = -np.inf, np.inf, 0, 0.0, 0.0, 0.0
        for v in range(len(beta)):
            residual = target[v] - sums[np.uintp(v if v < rows else v - rows)]
            above, below = max(scale * bound[v], 0) - beta[v], beta[v] - min(scale * bound[v], 0)
            rise = max(rise, residual if above > 0 else -np.inf)
            fall = min(fall, residual if below > 0 else np.inf)
            depth = min(above, below)
            free, on_margin = free + (depth > 0), on_margin + (residual if depth > 0 else 0)
            mass, deepest = mass + abs(beta[v]), max(deepest, depth)
        if not CLEAR_OF_NOISE * EPSILON * mass * largest < goal:
            return np.nan, work
        if rise - fall <= goal:
            if free == 0:
                return middle(rise, fall), work
            return on_margin / free if deepest > DUST * mass else np.nan, work
        if steps >= most_steps or work > 3 * _LONGEST_CALL:
            return np.nan, work
        limits = rise, fall, goal, most_steps - steps
        taken, spent = _round(matrix, largest, target, bound, scale, beta, limits, space)
        if taken == 0:
            return np.nan, work
        steps, work = steps + taken, work + spent


@helper
def _round(
    matrix: Floats,
    largest: float,
    target: Floats,
    bound: Floats,
    scale: float,
    beta: Floats,
    limits: tuple[float, float, float, float],
    space: Space,
) -> tuple[int, float]:
    """SMO in float32 on the clear violators, then all sums in float64. Gives steps and work."""
    simd.as_written()
    buffer, state_buffer, own, sums, chosen, chosen_rows, line_of, edges = space
    rise, fall, goal, most_steps = limits
    rows, count, gap = len(matrix), 0, rise - fall
    for v in range(len(beta)):
        residual = target[v] - sums[np.uintp(v if v < rows else v - rows)]
        rises = (beta[v] < max(scale * bound[v], 0)) & (residual > fall + _CLEAR * gap)
        falls = (beta[v] > min(scale * bound[v], 0)) & (residual < rise - _CLEAR * gap)
        chosen[count] = v
        count += rises | falls

    size = count + -count % _LANES  # The padding cannot move.
    state = state_buffer[: 5 * size].reshape(5, size)
    moved, lower, upper = own[0, :size], own[1, :size], own[2, :size]
    for k in range(size):
        v = chosen[min(k, count - 1)]
        row, limit = v if v < rows else v - rows, scale * bound[v] if k < count else 0.0
        chosen_rows[k], line_of[k] = row, -1
        moved[k], lower[k], upper[k] = beta[v] if k < count else 0, min(limit, 0), max(limit, 0)
        state[RESIDUAL, k], state[INDEX, k] = (target[v] - sums[row] - rise) / gap, k
        state[DIAGONAL, k] = matrix[row, row] / largest
        mark(state, k, moved, lower, upper)
    line_of[size], edges[1] = 0, size

    block, stored = buffer[: size**2].reshape(size, size), (matrix, chosen_rows, 1 / largest)
    step_work = work_of_step(size, 4)
    taken = take_steps(
        *(block, line_of[: size + 1], None, stored, state, moved, lower, upper, edges),
        *(gap / largest, _ROUNDING, max(AIM * goal / gap, _ROUND)),
        int(min(most_steps, _LONGEST_CALL / step_work)),
    )
    changed, changes = 0, own[1:2]  # The bounds are done with.
    for k in range(count):
        chosen_rows[changed], changes[0, changed] = chosen_rows[k], moved[k] - beta[chosen[k]]
        changed += moved[k] != beta[chosen[k]]
        beta[chosen[k]] = moved[k]
    add_lines(matrix, chosen_rows[:changed], None, changes, sums.reshape(1, -1), 0, rows)
    return taken, taken * step_work + line_of[size] * (size + rows) / 2 + 4 * len(beta)
