"""Newton steps on the free variables: what finishes a problem on which SMO only creeps.

They find the minimum over those variables, each held at a bound once it meets one. With K = L Lᵀ,
a step is L⁻ᵀ times the part of L⁻¹g that no constraint forbids. Holding a variable adds one
constraint, so K is factorised once.
"""

import math

import numpy as np
from scipy.linalg import lapack

from mercer.runtime.arrays import EPSILON, Floats, Mask
from mercer.runtime.jit import add_multiple, compiled, dot, helper, shared
from mercer.runtime.threads import check_cancelled

MOST_VARIABLES = 2048
# The lines of a table with a column for each variable. From the last on, each is a constraint.
_BETA, _LOWER, _UPPER, _GROUP, _RESIDUAL, _MOVED, _ALLOWED, _STEP, _FORBIDDEN = range(9)
_HELD, _MOST_GROUPS = -1, 2
_LONGEST_CALL = 2e7
_NULL = 1e3  # A pivot of under this many ridges is one of the null space.


@shared
def newton_work(free: int) -> float:
    """The call, the factorisation, and a step for every tenth variable."""
    return 8e4 + 8 * free * free + 0.07 * free * free * free


def newton(
    block: Floats,
    beta: Floats,
    lower: Floats,
    upper: Floats,
    in_second: Mask,
    residual: Floats,
    most_work: float,
) -> Floats | None:
    """New values for some free variables, some `in_second` group. It overwrites their block.

    None if the block is indefinite, or so singular that its steps would cost over `most_work`.
    """
    table = np.empty((_FORBIDDEN + _MOST_GROUPS + len(beta), len(beta)))
    table[:_MOVED] = beta, lower, upper, in_second, residual
    # A constant changes nothing where the sum is fixed, and lifts the rows that lie at the origin.
    sizes = np.sort(np.abs(block.diagonal()))
    block += sizes[len(sizes) // 2] or sizes[-1] or 1.0
    # Just enough to factorise a singular block. Along its null space, steps run to a bound.
    ridge = 4 * len(beta) * EPSILON * block.diagonal()
    block.flat[:: len(beta) + 1] += ridge
    triangle, failed = lapack.dpotrf(block.T, overwrite_a=True, clean=False)
    # Each dimension of the null space costs a step.
    if (
        failed
        or np.count_nonzero(triangle.diagonal() ** 2 < _NULL * ridge) * block.size > most_work
    ):
        return None
    constraints = 0
    while constraints := _minimise(triangle.T, table, constraints):
        check_cancelled()
    return np.asarray(table[_MOVED])


@helper
def _solve_lower(triangle: Floats, x: Floats) -> None:
    for i in range(len(x)):
        x[i] = (x[i] - dot(x[:i], triangle[i])) / triangle[i, i]


@helper
def _centre(values: Floats, groups: Floats) -> int:
    """Within each group, and zero where held. Returns the size of the largest group."""
    largest = 0
    for group in range(_MOST_GROUPS):
        total, count = 0.0, 0
        for k in range(len(values)):
            total, count = (
                total + (values[k] if groups[k] == group else 0.0),
                count + (groups[k] == group),
            )
        mean, largest = total / max(count, 1), max(largest, count)
        for k in range(len(values)):
            values[k] = 0.0 if groups[k] == _HELD else values[k] - mean * (groups[k] == group)
    return largest


@helper
def _forbid(triangle: Floats, table: Floats, constraints: int) -> int:
    """Take in the constraint whose normal is in the next line, unless that is zero."""
    direction = table[_FORBIDDEN + constraints]
    _solve_lower(triangle, direction)
    for k in range(2 * constraints):  # Once is not enough to stay orthogonal.
        other = table[_FORBIDDEN + k % constraints]
        add_multiple(direction, -dot(direction, other), other)
    length = math.sqrt(dot(direction, direction))
    if not length > 0:
        return constraints
    for k in range(len(direction)):
        direction[k] /= length
    add_multiple(table[_ALLOWED], -dot(direction, table[_ALLOWED]), direction)
    return constraints + 1


@compiled
def _minimise(triangle: Floats, table: Floats, constraints: int) -> int:
    """Start with no constraints. Returns how many to go on with, or 0 when it is done."""
    count, groups, moved = len(triangle), table[_GROUP], table[_MOVED]
    allowed, step = table[_ALLOWED], table[_STEP]
    if not constraints:
        _centre(table[_RESIDUAL], groups)
        for k in range(count):
            moved[k], allowed[k] = table[_BETA, k], table[_RESIDUAL, k]
        _solve_lower(triangle, allowed)
        for group in range(_MOST_GROUPS):
            for k in range(count):
                table[_FORBIDDEN + constraints, k] = groups[k] == group
            constraints = _forbid(triangle, table, constraints)

    for _ in range(1 + int(_LONGEST_CALL / count**2)):
        for k in range(count):
            step[k] = allowed[k]
        for i in range(count - 1, -1, -1):
            step[i] /= triangle[i, i]
            add_multiple(step[:i], -step[i], triangle[i])
        reach, first = 1.0 if _centre(step, groups) > 1 else 0.0, -1
        for k in range(count):
            room = table[_UPPER if step[k] > 0 else _LOWER, k] - moved[k]
            if abs(room) < reach * abs(step[k]):
                reach, first = room / step[k], k
        for k in range(count):
            moved[k] = min(max(moved[k] + reach * step[k], table[_LOWER, k]), table[_UPPER, k])
            allowed[k] *= 1 - reach
            table[_FORBIDDEN + constraints, k] = k == first
        if first < 0:
            _undo_unless_better(triangle, table)
            return 0
        moved[first], groups[first] = table[_UPPER if step[first] > 0 else _LOWER, first], _HELD
        constraints = _forbid(triangle, table, constraints)
    return constraints


@helper
def _undo_unless_better(triangle: Floats, table: Floats) -> None:
    """Rounding can spoil the steps on a nearly singular block."""
    gain, image = 0.0, table[_STEP]
    for i in range(len(triangle)):
        change, image[i] = table[_MOVED, i] - table[_BETA, i], 0
        gain += change * table[_RESIDUAL, i]
        add_multiple(image[: i + 1], change, triangle[i])
    for i in range(0 if gain > dot(image, image) / 2 else len(triangle)):
        table[_MOVED, i] = table[_BETA, i]
