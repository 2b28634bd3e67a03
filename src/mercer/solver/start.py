"""A start for a kernel so narrow that each row is like no other."""

import math

import numpy as np
from scipy.optimize import brentq

from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats
from mercer.solver.problem import Problem

_FIRST_SAMPLE = 16
_MOST_COUPLING = 0.2  # A row's kernel values with all others, as a share of its own.


def diagonal_optimum(problem: Problem, gram: Gram) -> Floats | None:
    """The optimum if K were diagonal, where it nearly is.

    Every row is then a support vector, and working sets would pass the level to and fro.
    """
    if not _nearly_diagonal(gram):
        return None
    curvature = np.tile(gram.diagonal, len(problem.target) // problem.rows)
    lines = np.array([problem.target, curvature, problem.lower, problem.upper])
    groups = zip(problem.groups, problem.totals, strict=True)
    return np.concatenate([_fill(total, *lines[:, group]) for group, total in groups])


def _nearly_diagonal(gram: Gram) -> bool:
    """The second sample has enough pairs to show one neighbour in every few rows."""
    count = len(gram)
    for size in _FIRST_SAMPLE, min(count, 4 * math.isqrt(count)):
        rows = np.arange(size) * count // size
        block = gram.block(rows, rows, np.float64)
        own = block.trace()
        if not (np.abs(block).sum() - own) * count / size < _MOST_COUPLING * own:
            return False
    return bool(gram.diagonal.min() > 0)


def _fill(total: float, target: Floats, curvature: Floats, lower: Floats, upper: Floats) -> Floats:
    """The β of the level at which they sum to `total`."""

    def beta(level: float) -> Floats:
        return np.asarray(((target - level) / curvature).clip(lower, upper))

    reach = 2 * (np.abs(target).max() + (curvature * (upper - lower)).max())
    total = min(max(total, beta(reach).sum()), beta(-reach).sum())
    return beta(brentq(lambda level: beta(level).sum() - total, -reach, reach, disp=False))
