"""The five models: how each is posed as the solver's problem, and read back from its solution."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats, Mask
from mercer.solver.certificate import Solution
from mercer.solver.control import STRETCH_FROM, Control, Outcome
from mercer.solver.decomposition import Relay
from mercer.solver.problem import MARGIN, Problem, margin_of
from mercer.solver.solve import solve

# In place of C = ∞: past this value of β·K, float64 no longer resolves the decision function.
_HARD_BOUND = 1e13
THINNEST_MARGIN = 100  # Times the rounding.


class Fit(NamedTuple):
    """One function f(x) = Σ coefficients·K(row, x) + intercept, and how it was reached."""

    coefficients: Floats
    intercept: float
    kkt_gap: float = 0.0
    duality_gap: float = 0.0
    objective: float = 0.0
    steps: int = 0
    outcome: Outcome = Outcome.OPTIMAL
    tolerance: float = 0.0
    noise: float = 0.0
    C: float = 1.0  # The bound on a coefficient, for each unit of its row's weight.
    split: float = 0.0  # Half the first group's level less the last one's: ν-SVR's ε.


# A table of fits is a structured array with every field but the coefficients.
Fits: TypeAlias = NDArray[np.void]
_FIELDS = np.dtype([(name, float) for name in Fit._fields[1:]])


def table_of(fits: Sequence[Fit]) -> Fits:
    return np.array([fit[1:] for fit in fits], _FIELDS)


def at_bound(coefficients: Floats, bounds: Floats) -> Mask:
    return np.abs(coefficients) >= (1 - 1e-12) * bounds


class Formulation(ABC):
    """Weights are positive. A classifier's `y` is ±1, with the +1 rows first."""

    @abstractmethod
    def problem(self, gram: Gram, y: Floats, weights: Floats) -> Problem: ...

    def origin(self, y: Floats) -> float:
        """What the problem's targets are measured from."""
        return 0.0

    def read(self, problem: Problem, solution: Solution, y: Floats) -> tuple[float, float]:
        """The intercept, and what the function must be divided by."""
        return sum(solution.levels.tolist()) / len(solution.levels) + self.origin(y), 1.0

    def train(
        self,
        gram: Gram,
        y: Floats,
        weights: Floats,
        control: Control,
        start: Floats | None = None,
        relay: Relay | None = None,
    ) -> Fit:
        """`start` holds the coefficients of a similar model."""
        problem = self.problem(gram, y, weights)
        guess = None
        if start is not None and start.any():
            mass = sum(map(abs, problem.totals))
            guess = np.tile(start, len(problem.target) // problem.rows)
            guess *= mass / np.abs(start).sum() if mass else 1
        solution = solve(problem, gram, control, guess, relay)
        intercept, divisor = self.read(problem, solution, y)
        return Fit(
            problem.by_row(solution.beta) / divisor,
            intercept / divisor,
            solution.ends.gap / divisor,
            solution.duality_gap,
            solution.objective,
            solution.steps,
            solution.outcome,
            solution.tolerance / divisor,
            solution.noise / divisor,
            getattr(self, "C", 1.0) / divisor,
            float(solution.levels[0] - solution.levels[-1]) / 2,
        )


def stretched(coefficients: Floats, before: float, now: float) -> Floats:
    """A start for a new C."""
    bounded = np.count_nonzero(np.abs(coefficients) >= before)
    stretch = bounded > STRETCH_FROM * np.count_nonzero(coefficients) and now < math.inf
    return coefficients * (now / before) if stretch else coefficients


def _boxed(
    rows: int,
    target: Floats,
    bounds: Floats,
    edges: tuple[int, ...],
    totals: tuple[float, ...],
    unit: float,
) -> Problem:
    """Each variable lies between zero and its signed bound."""
    return Problem(rows, target, np.minimum(bounds, 0), np.maximum(bounds, 0), edges, totals, unit)


def _bounds(C: float, weights: Floats, gram: Gram, scale: float = 1.0) -> Floats:
    if math.inf > C:
        return C * weights
    return np.full(len(weights), _HARD_BOUND * scale / (np.abs(gram.diagonal).max() or 1))


def _hits_hard_bound(C: float, problem: Problem, solution: Solution) -> bool:
    """A solve that large values of β have brought to float64's limit counts too."""
    share = 1e-3 if solution.outcome in (Outcome.ROUNDING, Outcome.STALLED) else 1
    return math.inf == C and np.abs(solution.beta).max() >= share * problem.upper.max()


class Classification(Formulation):
    """In parts that serve many pairs of classes at once, too."""

    # Whether each class has its own sum. Then the targets are zero, and the unit is the margin.
    by_class: ClassVar[bool] = False

    @property
    def unit(self) -> float:
        return MARGIN if self.by_class else 1.0

    def bounds(self, gram: Gram, weights: Floats) -> Floats:
        return weights

    def totals(self, first: Floats, second: Floats) -> Floats:
        """The groups' sums as (pair, group), from each pair's two total weights."""
        return np.zeros((len(first), 1))

    def problem(self, gram: Gram, y: Floats, weights: Floats) -> Problem:
        target, edges, totals = y, [0, len(y)], [0.0]
        if self.by_class:
            target, edges = 0 * weights, [0, int(np.count_nonzero(y > 0)), len(y)]
            (totals,) = self.totals(*np.add.reduceat(weights, edges[:2])[:, None]).tolist()
        signed = y * self.bounds(gram, weights)
        return _boxed(len(y), target, signed, tuple(edges), tuple(totals), self.unit)


@dataclass(frozen=True)
class CClassification(Classification):
    C: float

    def bounds(self, gram: Gram, weights: Floats) -> Floats:
        return _bounds(self.C, weights, gram)

    def read(self, problem: Problem, solution: Solution, y: Floats) -> tuple[float, float]:
        if _hits_hard_bound(self.C, problem, solution):
            raise ValueError(
                "C=inf asks for a hard margin, but the classes are not separable with this kernel "
                "(or only by a margin too thin for float64). Use a finite C."
            )
        return super().read(problem, solution, y)


@dataclass(frozen=True)
class NuClassification(Classification):
    nu: float
    by_class: ClassVar[bool] = True

    def totals(self, first: Floats, second: Floats) -> Floats:
        smaller, both = np.minimum(first, second), first + second
        if self.nu > (largest_nu := 2 * (smaller / both).min()) * (1 + 1e-12):
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu:g}, but the sizes of the classes "
                f"allow at most {largest_nu:.6g}. Lower nu."
            )
        return np.asarray(np.minimum(self.nu * both / 2, smaller)[:, None] * [1, -1])

    def read(self, problem: Problem, solution: Solution, y: Floats) -> tuple[float, float]:
        margin, doubt = margin_of(solution.levels), max(solution.ends.gap, solution.noise)
        if solution.outcome in (Outcome.MAX_STEPS, Outcome.DEADLINE):
            margin = max(margin, doubt)  # Cut short, it may not have found its margin yet.
        elif margin <= THINNEST_MARGIN * solution.noise or (
            solution.outcome is not Outcome.OPTIMAL and margin <= doubt
        ):
            raise ValueError(
                f"nu={self.nu:g} is so small that the margin vanishes: the classes overlap more "
                "than that with this kernel. Raise nu, or use a more flexible kernel."
            )
        return float(solution.levels.mean()), margin


@dataclass(frozen=True)
class OneClass(Formulation):
    nu: float

    def problem(self, gram: Gram, y: Floats, weights: Floats) -> Problem:
        total, rows = float(self.nu * weights.sum()), len(weights)
        unit = min(1.0, total * float(np.abs(gram.diagonal).max())) or 1.0
        return _boxed(rows, np.zeros(rows), weights, (0, rows), (total,), unit)

    def read(self, problem: Problem, solution: Solution, y: Floats) -> tuple[float, float]:
        """The highest level that the gap allows, so that rows on the boundary count as inside."""
        level = float(solution.levels[0])
        if solution.outcome is Outcome.OPTIMAL:
            level = max(level, float(solution.ends.rise[0]))
        return level + 256 * solution.noise + 1e-12 * abs(level), 1.0


class Regression(Formulation):
    def origin(self, y: Floats) -> float:
        """The median, so that the targets' offset costs no digits."""
        return float(np.partition(y, len(y) // 2)[len(y) // 2])

    def _tube(self, y: Floats, weights: Floats, epsilon: float, bounds: Floats) -> Problem:
        centred, rows = y - self.origin(y), len(y)
        target = np.concatenate([centred - epsilon, centred + epsilon])
        unit = min(1.0, deviation(centred, weights)) or 1.0
        return _boxed(rows, target, np.concatenate([bounds, -bounds]), (0, 2 * rows), (0.0,), unit)


def deviation(y: Floats, weights: Floats) -> float:
    """The weighted standard deviation."""
    shares = weights / weights.sum()
    return math.sqrt((y - y @ shares) ** 2 @ shares)


@dataclass(frozen=True)
class EpsilonRegression(Regression):
    C: float
    epsilon: float

    def problem(self, gram: Gram, y: Floats, weights: Floats) -> Problem:
        bounds = _bounds(self.C, weights, gram, float(np.ptp(y)) or 1.0)
        return self._tube(y, weights, self.epsilon, bounds)

    def read(self, problem: Problem, solution: Solution, y: Floats) -> tuple[float, float]:
        if _hits_hard_bound(self.C, problem, solution):
            raise ValueError(
                "C=inf asks for every target within epsilon, which this kernel cannot reach. Use "
                "a finite C, or a larger epsilon."
            )
        return super().read(problem, solution, y)


@dataclass(frozen=True)
class NuRegression(Regression):
    C: float
    nu: float

    def problem(self, gram: Gram, y: Floats, weights: Floats) -> Problem:
        if math.inf == self.C:
            raise ValueError("NuSVR needs a finite C.")
        half = float(self.C * self.nu * weights.sum() / 2)
        problem = self._tube(y, weights, 0.0, self.C * weights)
        return replace(problem, edges=(0, len(y), 2 * len(y)), totals=(half, -half))
