"""Newton steps on the free variables: what finishes a problem on which SMO only creeps."""

import numpy as np
from scipy.linalg import blas, lapack

from mercer.gram.base import Gram
from mercer.runtime.arrays import EPSILON, Floats, Indices
from mercer.runtime.jit import shared
from mercer.runtime.threads import check_cancelled
from mercer.solver.problem import Problem

MOST_VARIABLES = 2048


@shared
def newton_work(free: int) -> float:
    """The factorisation, and a step for every tenth variable."""
    return 2e5 + 0.02 * free**3 + 0.1 * free * (3e4 + 0.5 * free**2)


def newton(problem: Problem, gram: Gram, beta: Floats, free: Indices, residual: Floats) -> Floats:
    """New values for some free variables: the minimum over them, each held at a bound it meets.

    With K = L Lᵀ, the step is L⁻ᵀ times the part of L⁻¹g that no constraint forbids. Holding a
    variable adds one constraint, so K is factorised once.
    """
    count, beta, lower, upper = len(free), beta[free], problem.lower[free], problem.upper[free]
    if not 1 < count <= MOST_VARIABLES:
        return beta
    block = gram.block(free % problem.rows, free % problem.rows, np.float64)
    group = np.searchsorted(problem.edges, free, "right")
    diagonal = np.abs(block.diagonal())
    # Just enough to factorise a singular block. Along its null space, steps run to a bound.
    ridge = 4 * count * EPSILON * np.where(diagonal > 0, diagonal, diagonal.max() * EPSILON)
    triangle, failed = lapack.dpotrf(block + np.diag(ridge), lower=True, overwrite_a=True)
    if failed:
        return beta

    members = [group == k for k in np.unique(group)]
    residual = residual.copy()
    for member in members:
        residual[member] -= residual[member].mean()
    forbidden, constraints = np.empty((count + len(members), count)), 0
    allowed = blas.dtrsv(triangle, residual, lower=True)

    def forbid(normal: Floats) -> None:
        nonlocal allowed, constraints
        direction = blas.dtrsv(triangle, normal, lower=True)
        for _ in range(2):  # Once is not enough to stay orthogonal.
            direction -= forbidden[:constraints] @ direction @ forbidden[:constraints]
        forbidden[constraints] = direction = direction / np.linalg.norm(direction)
        allowed -= direction * (direction @ allowed)
        constraints += 1

    for member in members:
        forbid(member.astype(float))
    moved = beta.copy()
    while any(np.count_nonzero(member) > 1 for member in members):
        check_cancelled()
        raw, step = blas.dtrsv(triangle, allowed, lower=True, trans=True), np.zeros(count)
        for member in members:
            step[member] = raw[member] - raw[member].mean()
        bound = np.where(step > 0, upper, lower)
        reach = np.divide(bound - moved, step, out=np.full(count, np.inf), where=step != 0)
        first = int(reach.argmin())
        moved = (moved + min(reach[first], 1) * step).clip(lower, upper)
        if reach[first] >= 1:
            break
        moved[first] = bound[first]
        allowed *= 1 - reach[first]
        for member in members:
            member[first] = False
        forbid(np.eye(1, count, first)[0])
    change = moved - beta
    return moved if change @ (residual - 0.5 * block @ change) > 0 else beta
