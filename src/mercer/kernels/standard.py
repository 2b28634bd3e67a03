"""The kernels on numbers that have a formula."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Self

import numpy as np

from mercer.kernels import formula as f
from mercer.kernels import scale
from mercer.kernels.algebra import Kernel
from mercer.kernels.bases import base_matrix, own_base
from mercer.kernels.formula import Formula
from mercer.kernels.rows import as_kind, dense
from mercer.runtime.arrays import Floats
from mercer.runtime.rules import FINITE, NOT_NEGATIVE, Rule, either, is_none, one_of, real, whole

RULES: dict[str, Rule] = {
    "gamma": (
        either(one_of("scale", "auto"), NOT_NEGATIVE[0]),
        "'scale', 'auto' or a finite number, 0 or more",
    ),
    "sigma": (
        either(is_none, real(lambda value: 1e-150 < value < 1e150)),
        "None or a number between 1e-150 and 1e150",
    ),
    "degree": (whole(lambda value: value >= 0), "a whole number, 0 or more"),
    "coef0": FINITE,
}
MOST_FEATURES = 100_000  # Of an explicit feature map.


def require_one_width(gamma: float | str, sigma: float | None) -> None:
    if sigma is not None and gamma != "scale":
        raise ValueError("Give gamma or sigma, not both: gamma = 1 / (2 sigma²).")


def _gamma(gamma: float | str, sigma: float | None) -> float | str:
    return gamma if sigma is None else 0.5 / float(sigma) ** 2


@dataclass(frozen=True)
class Elementwise(Kernel):
    """A function of one number: a dot product or a distance."""

    def __post_init__(self) -> None:
        self._require(**RULES)

    @property
    @abstractmethod
    def formula(self) -> Formula: ...

    @property
    def definite(self) -> bool:
        return True

    @np.errstate(over="ignore")
    def values(self, X: Any, Z: Any) -> Floats:
        return self.formula.apply(base_matrix(self.formula, X, Z))

    @np.errstate(over="ignore")
    def diagonal(self, X: Any) -> Floats:
        return self.formula.apply(own_base(self.formula, X))

    def resolved(self, X: Any, weights: Floats, names: Sequence[Any] | None) -> Kernel:
        gamma = getattr(self, "gamma", None)
        if not isinstance(gamma, str) or getattr(self, "sigma", None):
            return self
        if gamma == "auto":
            return self.replace(gamma=1 / X.shape[1])
        by_l1 = isinstance(self, Laplacian | ChiSquared)
        measure = scale.by_deviation if by_l1 else scale.by_variance
        found: dict[str, Any] = {"gamma": measure(X, weights)}
        return replace(self, **found)


@dataclass(frozen=True)
class Linear(Elementwise):
    """x·z"""

    complexity: ClassVar[float] = 1.0

    @property
    def formula(self) -> Formula:
        return Formula(f.DOT, f.POWER, 1.0)


@dataclass(frozen=True)
class Polynomial(Elementwise):
    """(γ x·z + coef0)ᵈᵉᵍʳᵉᵉ, which by default is the textbook's (x·z + 1)ᵖ."""

    degree: int = 3
    gamma: float | str = 1.0
    coef0: float = 1.0

    @property
    def formula(self) -> Formula:
        return Formula(f.DOT, f.POWER, float(self.gamma), float(self.coef0), int(self.degree))

    @property
    def definite(self) -> bool:
        return self.coef0 >= 0

    @property
    def complexity(self) -> float:
        return self.degree + 0.1

    def monomials(self, features: int) -> list[tuple[int, ...]]:
        """For each column of `feature_map`, the input columns that it multiplies together."""
        degrees = range(0 if self.coef0 else self.degree, self.degree + 1)
        count = sum(math.comb(features + degree - 1, degree) for degree in degrees)
        if count > MOST_FEATURES:
            raise ValueError(
                f"The feature map has {count:,} columns, and the limit is {MOST_FEATURES:,}."
            )
        return [m for d in degrees for m in combinations_with_replacement(range(features), d)]

    def feature_map(self, X: Any) -> Floats:
        """φ for each row, so that K(x, z) = φ(x)·φ(z)."""
        if isinstance(self.gamma, str) or self.coef0 < 0:
            raise ValueError("A feature map needs a number for gamma, and coef0 of 0 or more.")
        X, columns = dense(as_kind(X, "numbers")), []
        for monomial in self.monomials(X.shape[1]):
            constants = self.degree - len(monomial)
            repeats = math.prod(map(math.factorial, [constants, *Counter(monomial).values()]))
            weight = math.factorial(self.degree) // repeats * self.coef0**constants
            factor = math.sqrt(weight * self.gamma ** len(monomial))
            columns.append(factor * X[:, monomial].prod(axis=1))
        return np.column_stack(columns)


@dataclass(frozen=True)
class Gaussian(Elementwise):
    """exp(−γ ‖x − z‖²), or exp(−‖x − z‖² / 2σ²)."""

    gamma: float | str = "scale"
    sigma: float | None = None
    complexity: ClassVar[float] = 100.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_width(self.gamma, self.sigma)

    @property
    def formula(self) -> Formula:
        return Formula(f.SQUARED_DISTANCE, f.EXP, -float(_gamma(self.gamma, self.sigma)))

    def replace(self, **parameters: Any) -> Self:
        """A new `gamma` displaces the old `sigma`, and a new `sigma` the old `gamma`."""
        if parameters.get("sigma") is not None or parameters.get("gamma", "scale") != "scale":
            parameters = {"gamma": "scale", "sigma": None} | parameters
        return super().replace(**parameters)

    def __repr__(self) -> str:
        width = "gamma" if self.sigma is None else "sigma"
        return f"{type(self).__name__}({width}={getattr(self, width)!r})"


@dataclass(frozen=True)
class Laplacian(Elementwise):
    """exp(−γ Σ |xₖ − zₖ|)"""

    gamma: float | str = "scale"
    complexity: ClassVar[float] = 101.0

    @property
    def formula(self) -> Formula:
        return Formula(f.L1_DISTANCE, f.EXP, -float(self.gamma))


@dataclass(frozen=True)
class ChiSquared(Elementwise):
    """exp(−γ Σ (xₖ − zₖ)² / (xₖ + zₖ)), for counts and histograms."""

    gamma: float | str = "scale"
    complexity: ClassVar[float] = 102.0

    @property
    def formula(self) -> Formula:
        return Formula(f.CHI_SQUARED, f.EXP, -float(self.gamma))


@dataclass(frozen=True)
class Sigmoid(Elementwise):
    """tanh(γ x·z + coef0), which is indefinite on most data."""

    gamma: float | str = "scale"
    coef0: float = 0.0
    complexity: ClassVar[float] = 150.0

    @property
    def formula(self) -> Formula:
        return Formula(f.DOT, f.TANH, float(self.gamma), float(self.coef0))

    @property
    def definite(self) -> bool:
        return False


NAMED: dict[str, type[Elementwise]] = {
    "linear": Linear,
    "poly": Polynomial,
    "rbf": Gaussian,
    "laplacian": Laplacian,
    "chi2": ChiSquared,
    "sigmoid": Sigmoid,
}
TEXTBOOK: dict[str, Kernel] = {
    "linear": Linear(),
    "quadratic": Polynomial(2),
    "cubic": Polynomial(3),
    "Gaussian": Gaussian(),
}


@lru_cache(typed=True)  # Making and checking one takes a tenth of a small fit.
def from_name(
    name: str,
    degree: int = 3,
    gamma: float | str = "scale",
    sigma: float | None = None,
    coef0: float = 0.0,
) -> Elementwise:
    """The kernel that an estimator with these parameters uses."""
    if name not in NAMED:
        raise ValueError(f"Unknown kernel {name!r}. The names are {', '.join(map(repr, NAMED))}.")
    given = {"degree": degree, "gamma": _gamma(gamma, sigma), "coef0": coef0}
    return NAMED[name](**{key: given[key] for key in given.keys() & NAMED[name].__match_args__})
