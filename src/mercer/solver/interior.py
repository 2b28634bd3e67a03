"""Mehrotra's interior-point method, for a kernel matrix with a factor K = F Fᵀ.

It takes a few dozen iterations of O(n · rank²) however ill-conditioned K is. Its answer is only a
good start: the solver goes on from it, and certifies as ever.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from mercer.runtime.arrays import EPSILON, Floats
from mercer.runtime.threads import run_all, spans
from mercer.solver.problem import Problem

_MOST_ITERATIONS = 120
_TYPICAL_ITERATIONS = 25
_TO_BOUNDARY = 0.995
_RELATIVE_GAP = 1e-13


def affordable_rank(variables: int, work: float) -> int:
    """The largest rank at which a typical run costs no more than `work`."""
    per_variable = (work / _TYPICAL_ITERATIONS - 4e4) / variables - 60
    return int(math.sqrt(max(per_variable, 0) / 0.04))


@np.errstate(all="ignore")
def interior_point(problem: Problem, factor: Floats, stop: Callable[[], bool]) -> Floats | None:
    """A nearly optimal β, with the variables that tend to a bound put on it. None if stopped."""
    count, rank = len(problem.target), factor.shape[1]
    # The unknowns w = Fᵀβ and the groups' levels stand side by side, and so do their columns.
    columns = np.zeros((count, rank + len(problem.totals)))
    columns.reshape(-1, problem.rows, columns.shape[1])[:, :, :rank] = factor
    for k, group in enumerate(problem.groups):
        columns[group, rank + k] = 1
    is_w = np.arange(columns.shape[1]) < rank
    totals = np.append(np.zeros(rank), problem.totals)
    sign = np.array([[1.0], [-1.0]])

    # Line 0 is about the lower bounds and line 1 the upper: the distance to it, and its price.
    room = np.tile((problem.upper - problem.lower) / 2, (2, 1))
    scale = np.ptp(problem.target) or 1.0
    price = np.full((2, count), scale)
    unknowns = np.zeros(columns.shape[1])
    binding = np.zeros((2, count), bool)

    def position() -> Floats:
        beta: Floats = np.where(room[0] < room[1], problem.lower + room[0], problem.upper - room[1])
        return beta

    for _ in range(_MOST_ITERATIONS):
        if stop():
            return None
        beta, products = position(), room * price
        residual = problem.target - columns @ unknowns
        excess = beta @ columns - is_w * unknowns - totals
        w = unknowns[:rank]
        if products.sum() < _RELATIVE_GAP * (w @ w + abs(problem.target @ beta)):
            break
        ease = 1 / (price / room).sum(axis=0)
        solve = _normal_equations(columns, ease, is_w)
        if solve is None:
            break

        wanted = np.zeros_like(products)
        for corrector in False, True:
            pull = residual + (sign * wanted / room).sum(axis=0)
            shift = solve((ease * pull) @ columns + excess)
            room_step = sign * (ease * (pull - columns @ shift))
            price_step = (wanted - price * room_step) / room - price
            steepest = -min((room_step / room).min(), (price_step / price).min())
            length = 1 / max(1.0, steepest / (_TO_BOUNDARY if corrector else 1))
            if not corrector:
                reached = ((room + length * room_step) * (price + length * price_step)).mean()
                mean = products.mean()
                wanted = mean * (reached / mean) ** 3 - room_step * price_step
        if not math.isfinite(steepest):
            break
        # Of a room and its price, the one that shrinks faster is the one that tends to zero.
        binding = (room_step / room < price_step / price) & (room <= room[::-1])
        room, price = room + length * room_step, price + length * price_step
        unknowns = unknowns + length * shift

    beta = np.select(list(binding), [problem.lower, problem.upper], position())
    return problem.feasible(beta)


def _normal_equations(
    columns: Floats, ease: Floats, diagonal: Floats
) -> Callable[[Floats], Floats] | None:
    """A solver for Cᵀ diag(ease) C + diag(diagonal), unless rounding has made it singular."""
    parts = spans(len(ease), max(1024, columns.shape[1]))
    # A fixed number of partial sums, so that the total does not depend on the threads.
    partial = np.zeros((min(8, len(parts)), columns.shape[1], columns.shape[1]))
    root = np.sqrt(ease)

    def accumulate(k: int) -> None:
        for part in parts[k :: len(partial)]:
            scaled = columns[part] * root[part, None]
            partial[k] += scaled.T @ scaled

    run_all(accumulate, range(len(partial)))
    matrix = partial.sum(axis=0)
    np.fill_diagonal(matrix, (matrix.diagonal() + diagonal) * (1 + 16 * EPSILON))
    triangle, failed = lapack.dpotrf(matrix, lower=True)
    return None if failed else lambda right: lapack.dpotrs(triangle, right, lower=True)[0]
