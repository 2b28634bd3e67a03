"""The problem: minimise ½ βᵀKβ − tᵀβ, with lower ≤ β ≤ upper and a fixed sum in each group."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mercer.runtime.arrays import EPSILON, Floats, Indices, Mask
from mercer.runtime.jit import shared

# The share of Σ|β| that the rounding of a solve can leave over.
DUST = 1e-13
# As a unit: half the distance between two groups' levels, up to 1.
MARGIN = -1.0
_GOLDEN = (5**0.5 - 1) / 2


@shared
def margin_of(levels: Floats) -> float:
    return float(levels[1] - levels[0]) / 2


@shared
def unit_at(unit: float, levels: Floats) -> float:
    return min(max(margin_of(levels), 0.0), 1.0) if unit == MARGIN else unit


@dataclass(frozen=True)
class Problem:
    """Variable v belongs to kernel row v mod `rows`, so a row may have several."""

    rows: int
    target: Floats
    lower: Floats
    upper: Floats
    edges: tuple[int, ...]  # Group k is variables edges[k] to edges[k + 1].
    totals: tuple[float, ...]
    unit: float = 1.0  # What `tol` is a fraction of, or else MARGIN.

    @property
    def groups(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.edges)]

    def groups_among(self, variables: Indices) -> list[slice]:
        """Each group's places among some variables, which are in order."""
        return [slice(*ends) for ends in pairwise(variables.searchsorted(self.edges).tolist())]

    def by_row(self, values: Floats) -> Floats:
        """Each row's sum over its variables."""
        return np.asarray(values.reshape(-1, self.rows).sum(axis=0))

    def free(self, beta: Floats) -> Indices:
        return np.flatnonzero((beta > self.lower) & (beta < self.upper))

    def nearest_bounds(self, beta: Floats, groups: Mask) -> Floats:
        """β with the variables of some groups put on a bound."""
        nearest = np.where(beta - self.lower < self.upper - beta, self.lower, self.upper)
        return np.where(groups.repeat(np.diff(self.edges)), nearest, beta)

    def feasible(self, guess: Floats | None = None) -> Floats:
        """A feasible β near the guess, or near zero.

        Each group's sum is mended by filling variables up to a bound one after another: the free
        ones first, then the other support vectors, so that few new ones are made.
        """
        if guess is None and not any(self.totals):
            return np.zeros(len(self.target))
        beta = np.zeros(len(self.target)) if guess is None else guess.clip(self.lower, self.upper)
        # A rescaled guess misses its bounds by a rounding.
        for bound in () if guess is None else (self.lower, self.upper):
            np.copyto(beta, bound, where=np.abs(beta - bound) <= 1e-12 * np.abs(bound))
        for group, total in zip(self.groups, self.totals, strict=True):
            part = beta[group]
            missing = total - part.sum()
            dust = 4 * EPSILON * (abs(total) + np.abs(part).sum())
            if abs(missing) <= dust:
                continue
            bound = (self.upper if missing > 0 else self.lower)[group]
            rank = np.arange(len(part)) * _GOLDEN % 1  # Neighbouring rows are often alike.
            if guess is not None:
                free = (part > self.lower[group]) & (part < self.upper[group])
                rank += (part == 0) * 1.0 - free
            order = rank.argsort()
            whole = np.abs(bound - part)[order].cumsum().searchsorted(abs(missing), "right")
            part[order[:whole]] = bound[order[:whole]]
            missing = total - part.sum()
            if whole < len(part) and abs(missing) > dust:
                last = order[whole]
                fills = abs(bound[last] - part[last]) <= abs(missing) + dust
                part[last] = bound[last] if fills else part[last] + missing
        return beta if guess is None else beta.clip(self.lower, self.upper)
