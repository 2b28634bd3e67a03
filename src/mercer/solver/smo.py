"""Second-order SMO on a working set, whose block of K is in memory or made a line at a time."""

import numpy as np

from mercer.gram.base import Stored
from mercer.gram.gather import take_line
from mercer.gram.tiles import Panels, fill_line
from mercer.runtime import simd
from mercer.runtime.arrays import EPSILON, Floats, Indices
from mercer.runtime.jit import compiled, helper, shared

# A long run zigzags down a valley, and gets down it in fewer steps if each goes this much too far.
_OVERSHOOT, _LONG_RUN = 1.4, 250
_DUST = 16 * EPSILON
RESIDUAL, DIAGONAL, RISE, FALL, INDEX = range(5)


@helper
def mark(state: Floats, k: int, beta: Floats, lower: Floats, upper: Floats) -> None:
    """Adding these to a score rules out the variables that cannot move that way."""
    state[RISE, k] = 0 if beta[k] < upper[k] else -np.inf
    state[FALL, k] = 0 if beta[k] > lower[k] else -np.inf


@helper
def place_of_line(
    block: Floats, line_of: Indices, panels: Panels | None, stored: Stored | None, k: int
) -> int:
    """The last entry of `line_of` counts the lines made."""
    simd.as_written()
    if line_of[k] < 0:
        line_of[k] = line_of[-1]
        line_of[-1] += 1
        line = block[line_of[k]]
        if panels is not None:
            fill_line(panels, k, line)
        if stored is not None:
            matrix, rows, factor = stored
            take_line(matrix[rows[k]], rows, factor, line)
    return int(line_of[k])


@helper
def take_steps(
    block: Floats,
    line_of: Indices,
    panels: Panels | None,
    stored: Stored | None,
    state: Floats,
    beta: Floats,
    lower: Floats,
    upper: Floats,
    edges: Indices,
    unit: float,
    rounding: float,
    goal: float,
    most_steps: int,
) -> int:
    """Raise β[i] and lower β[j], in each group by turns. Residuals are in multiples of `unit`."""
    size, groups = len(beta), len(edges) - 1
    lanes = simd.lanes(block, simd.NARROW_BYTES)
    zeros = simd.full_like(simd.load(state, 0), 0)
    steps = turn = settled = row_i = row_j = 0
    i = edges[0]
    step = top = 0.0
    place_of_line(block, line_of, panels, stored, i)  # The first pass adds 0 times this.
    while steps < most_steps and settled < groups:
        # Apply the last step, and find the largest residual that can rise.
        for group in range(groups):
            best, place = zeros - np.inf, zeros
            for k in range(edges[group], edges[group + 1], lanes):
                change = simd.load(block, row_i + k) - simd.load(block, row_j + k)
                residual = simd.load(state, k) - change * step
                simd.store(state, k, residual)
                score = residual + simd.load(state, RISE * size + k)
                place = simd.where(best < score, simd.load(state, INDEX * size + k), place)
                best = simd.maximum(score, best)
            if group == turn:
                top = simd.largest(best)
                i = int(simd.largest(simd.where(best < top, zeros, place)))

        # Its partner is the one that would gain most, were there no bounds.
        line_i = place_of_line(block, line_of, panels, stored, i)
        # Rounded as the rest of the line is, which `state`'s is not.
        row_i, own = line_i * size, block[line_i, i]
        flattest = rounding * abs(own) if own != 0 else 1e-30
        gap, best, place = zeros, zeros, zeros
        for k in range(edges[turn], edges[turn + 1], lanes):
            slope = simd.maximum(top - simd.load(state, k) + simd.load(state, FALL * size + k), 0)
            curve = simd.load(state, DIAGONAL * size + k) + own - simd.load(block, row_i + k) * 2
            score = slope * slope / simd.maximum(curve, flattest)
            place = simd.where(best < score, simd.load(state, INDEX * size + k), place)
            best = simd.maximum(score, best)
            gap = simd.maximum(slope, gap)
        turn = turn + 1 if turn + 1 < groups else 0
        gain = simd.largest(best)
        if not (simd.largest(gap) > goal and gain > 0):
            settled, step = settled + 1, 0.0
            continue
        j = int(simd.largest(simd.where(best < gain, zeros, place)))

        line_j = place_of_line(block, line_of, panels, stored, j)
        row_j = line_j * size
        curvature = max(own + block[line_j, j] - 2.0 * block[line_i, j], flattest)
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        exact = unit * (top - state[RESIDUAL, j]) / curvature
        move = min(
            exact * (_OVERSHOOT if steps > max(size // 2, _LONG_RUN) else 1.0), min(room_i, room_j)
        )
        # Rounding must not leave a variable a hair's breadth from its bound.
        reach = move + _DUST * (move + abs(beta[i]) + abs(beta[j]))
        beta[i] = upper[i] if room_i <= reach else beta[i] + move
        beta[j] = lower[j] if room_j <= reach else beta[j] - move
        mark(state, i, beta, lower, upper)
        mark(state, j, beta, lower, upper)
        steps, settled, step = steps + 1, 0, move / unit
    return steps


@shared
def work_of_step(size: int, itemsize: int) -> float:
    return 60 + 0.1 * size * itemsize


@compiled
def descend(
    lines: tuple[Floats, Indices],
    panels: Panels | None,
    stored: Stored | None,
    state: Floats,
    residual: Floats,
    variables: tuple[Floats, Floats, Floats, Indices],
    gap: float,
    goal: float,
    most_steps: int,
) -> int:
    """`take_steps` from float64 residuals, with a `state` that has only its diagonal so far."""
    simd.as_written()
    beta, lower, upper, edges = variables
    for group in range(len(edges) - 1):
        # Measured from the worst violator and in gaps, residuals keep their digits in float32.
        origin = -np.inf
        for k in range(edges[group], edges[group + 1]):
            origin = max(origin, residual[k] if beta[k] < upper[k] else -np.inf)
        origin = origin if origin > -np.inf else residual[edges[group]]
        for k in range(edges[group], edges[group + 1]):
            state[RESIDUAL, k], state[INDEX, k] = (residual[k] - origin) / gap, k
            mark(state, k, beta, lower, upper)
    rounding = 2.0**-23 if state.itemsize == 4 else EPSILON
    limits = gap, rounding, goal / gap, most_steps
    return take_steps(lines[0], lines[1], panels, stored, state, beta, lower, upper, edges, *limits)
