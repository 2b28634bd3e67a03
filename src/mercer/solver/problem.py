"""The problem: minimise ½ βᵀKβ − tᵀβ, with lower ≤ β ≤ upper and a fixed sum in each group."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mercer.runtime.arrays import EPSILON, Floats, Indices

# The share of Σ|β| that the rounding of a solve can leave over.
DUST = 1e-13


@dataclass(frozen=True)
class Problem:
    """Variable v belongs to kernel row v mod `rows`, so a row may have several."""

    rows: int
    target: Floats
    lower: Floats
    upper: Floats
    edges: tuple[int, ...]  # Group k is variables edges[k] to edges[k + 1].
    totals: tuple[float, ...]
    # What `tol` is a fraction of, given the groups' levels.
    unit: Callable[[Floats], float] = lambda levels: 1.0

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

    def without_dust(self, beta: Floats) -> Floats | None:
        """If only rounding keeps a group's last free variables off a bound, β with them on it."""
        free, swept = self.free(beta), None
        values, lower, upper = beta[free], self.lower[free], self.upper[free]
        nearest = np.where(values - lower < upper - values, lower, upper)
        dust = np.abs(values - nearest) <= DUST * np.abs(beta).sum()
        for group in self.groups_among(free):
            if group.stop > group.start and dust[group].all():
                swept = beta.copy() if swept is None else swept
                swept[free[group]] = nearest[group]
        return swept

    def admits(self, beta: Floats) -> bool:
        """Whether β meets the constraints, but for the rounding of a long solve."""
        drift = np.abs(np.add.reduceat(beta, self.edges[:-1]) - self.totals).max()
        within = (beta >= self.lower) & (beta <= self.upper)
        return bool(within.all() and drift <= 1e-9 * np.abs(beta).sum())

    def feasible(self, guess: Floats | None = None) -> Floats:
        """A feasible β near the guess, or near zero.

        Each group's sum is mended by filling variables up to a bound one after another: the free
        ones first, then the other support vectors, so that few new ones are made.
        """
        if guess is None and not any(self.totals):
            return np.zeros(len(self.target))
        beta = np.zeros(len(self.target)) if guess is None else guess.clip(self.lower, self.upper)
        for bound in self.lower, self.upper:  # A rescaled guess misses its bounds by a rounding.
            np.copyto(beta, bound, where=np.abs(beta - bound) <= 1e-12 * np.abs(bound))
        for group, total in zip(self.groups, self.totals, strict=True):
            part = beta[group]
            missing = total - part.sum()
            dust = 4 * EPSILON * (abs(total) + np.abs(part).sum())
            if abs(missing) <= dust:
                continue
            bound = (self.upper if missing > 0 else self.lower)[group]
            free = (part > self.lower[group]) & (part < self.upper[group])
            # Shuffled, because neighbouring rows are often alike.
            order = np.random.default_rng(0).permutation(len(part))
            order = order[np.argsort(((part == 0) * 1 - free)[order], kind="stable")]
            whole = np.searchsorted(np.abs(bound - part)[order].cumsum(), abs(missing), "right")
            part[order[:whole]] = bound[order[:whole]]
            missing = total - part.sum()
            if whole < len(part) and abs(missing) > dust:
                last = order[whole]
                fills = abs(bound[last] - part[last]) <= abs(missing) + dust
                part[last] = bound[last] if fills else part[last] + missing
        return beta.clip(self.lower, self.upper)
