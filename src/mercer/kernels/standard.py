"""The kernels that have a formula."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from mercer.kernels.formula import DOT, EXP, POWER, SQUARED_DISTANCE, TANH, Formula


class Elementwise(ABC):
    """A function of one number: a dot product or a distance."""

    @property
    @abstractmethod
    def formula(self) -> Formula: ...

    @property
    def definite(self) -> bool:
        """Whether it is positive semi-definite on any data."""
        return True


@dataclass(frozen=True)
class Linear(Elementwise):
    """x·z"""

    @property
    def formula(self) -> Formula:
        return Formula(DOT, POWER, 1.0)


@dataclass(frozen=True)
class Polynomial(Elementwise):
    """(γ x·z + coef0)ᵈᵉᵍʳᵉᵉ"""

    degree: int = 3
    gamma: float = 1.0
    coef0: float = 1.0

    @property
    def formula(self) -> Formula:
        return Formula(DOT, POWER, float(self.gamma), float(self.coef0), int(self.degree))

    @property
    def definite(self) -> bool:
        return self.coef0 >= 0


@dataclass(frozen=True)
class Gaussian(Elementwise):
    """exp(−γ ‖x − z‖²)"""

    gamma: float = 1.0

    @property
    def formula(self) -> Formula:
        return Formula(SQUARED_DISTANCE, EXP, -float(self.gamma))


@dataclass(frozen=True)
class Sigmoid(Elementwise):
    """tanh(γ x·z + coef0)"""

    gamma: float = 1.0
    coef0: float = 0.0

    @property
    def formula(self) -> Formula:
        return Formula(DOT, TANH, float(self.gamma), float(self.coef0))

    @property
    def definite(self) -> bool:
        return False
