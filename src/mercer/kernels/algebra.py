"""Kernels, and the ways to make one from others that keep it positive semi-definite."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mercer.kernels.columns import column_numbers, column_tuple
from mercer.kernels.formula import whole_power
from mercer.kernels.parameters import Parameters
from mercer.kernels.rows import (
    Kind,
    SpreadRows,
    as_kind,
    column_names,
    count_rows,
    dense,
    take_rows,
)
from mercer.runtime.arrays import Floats, Matrix
from mercer.runtime.rules import COUNT, POSITIVE
from mercer.runtime.threads import spans

KernelFunction = Callable[[Any, Any], Any]

_DIAGONAL_BLOCK = 64


@dataclass(frozen=True)
class Kernel(Parameters, ABC):
    """A kernel of your own is a frozen dataclass that derives from this and defines `values`."""

    @abstractmethod
    def values(self, X: Any, Z: Any) -> Any:
        """The matrix of K(x, z), with a line for each row of X and a column for each row of Z."""

    @property
    def takes(self) -> Kind:
        """What `values` is given: float64 rows, an array of strings, or whatever the user gave."""
        return "numbers"

    @property
    def definite(self) -> bool:
        """Whether it is known to be positive semi-definite on any data."""
        return False

    @property
    def complexity(self) -> float:
        """Of two kernels that score alike, a comparison prefers the lower."""
        return 200.0

    def __call__(self, X: Any, Z: Any = None) -> Floats:
        """K(X, Z), or K(X, X). A γ of "scale" is taken from Z, which stands for training rows."""
        names = column_names(X if Z is None else Z)
        X = as_kind(X, self.takes)
        Z = X if Z is None else as_kind(Z, self.takes)
        if self.takes == "numbers" and X.shape[1] != Z.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but Z has {Z.shape[1]}.")
        return self.resolved(Z, np.ones(count_rows(Z)), names).checked_values(X, Z)

    def checked_values(self, X: Any, Z: Any) -> Floats:
        values: Floats = np.asarray(dense(self.values(X, Z)), np.float64)
        if values.shape != (shape := (count_rows(X), count_rows(Z))):
            raise ValueError(
                f"The kernel function returned shape {values.shape} for {shape[0]} and {shape[1]} "
                f"rows; it must return the matrix of shape {shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        return values

    def diagonal(self, X: Any) -> Floats:
        """K(x, x) for each row."""
        rows = np.arange(count_rows(X))
        parts = (take_rows(X, rows[span]) for span in spans(len(rows), _DIAGONAL_BLOCK))
        return np.concatenate([self.checked_values(x, x).diagonal().copy() for x in parts])

    def resolved(self, X: Any, weights: Floats, names: Sequence[Any] | None) -> "Kernel":
        """With numbers in place of what depends on the training rows: "scale", column names."""
        return self

    def leaves(self) -> Iterator["Kernel"]:
        """The kernels that this one is built from."""
        yield self

    def __add__(self, other: KernelFunction) -> "Kernel":
        return Sum(self, as_kernel(other)) if callable(other) else NotImplemented

    def __radd__(self, other: KernelFunction | int) -> "Kernel":
        if callable(other):
            return as_kernel(other) + self
        return self if other == 0 else NotImplemented  # `sum` starts from 0.

    def __mul__(self, other: KernelFunction | float) -> "Kernel":
        if isinstance(other, Real):
            return Scaled(self, float(other))
        return Product(self, as_kernel(other)) if callable(other) else NotImplemented

    __rmul__ = __mul__

    def __pow__(self, exponent: int) -> "Kernel":
        return Power(self, exponent)

    def normalized(self) -> "Kernel":
        return Normalized(self)

    def on(self, columns: Any) -> "Kernel":
        """This kernel on some columns only: numbers, names, a mask or a slice."""
        return OnColumns(self, columns)


@dataclass(frozen=True)
class Function(Kernel):
    """A function that takes two sets of rows, as the user gave them, and returns their matrix."""

    function: KernelFunction

    def values(self, X: Any, Z: Any) -> Any:
        return self.function(X, Z)

    @property
    def takes(self) -> Kind:
        return "objects"


def as_kernel(kernel: KernelFunction) -> Kernel:
    return kernel if isinstance(kernel, Kernel) else Function(kernel)


@dataclass(frozen=True)
class Composite(Kernel):
    def __post_init__(self) -> None:
        for name in self.parts:
            self._require(**{name: (lambda part: isinstance(part, Kernel), "a kernel object")})
        if {"numbers", "strings"} <= {part.takes for part in self.parts.values()}:
            raise ValueError("A kernel on strings cannot be combined with one on numbers.")

    @property
    def parts(self) -> dict[str, Kernel]:
        return {name: part for name, part in vars(self).items() if name in ("kernel", "k1", "k2")}

    @property
    def takes(self) -> Kind:
        kinds = (part.takes for part in self.parts.values())
        return next((kind for kind in kinds if kind != "objects"), "objects")

    @property
    def definite(self) -> bool:
        return all(part.definite for part in self.parts.values())

    @property
    def complexity(self) -> float:
        return 0.5 + sum(part.complexity for part in self.parts.values())

    def resolved(self, X: Any, weights: Floats, names: Sequence[Any] | None) -> Kernel:
        parts = {name: part.resolved(X, weights, names) for name, part in self.parts.items()}
        same = all(part is vars(self)[name] for name, part in parts.items())
        return self if same else self.replace(**parts)

    def leaves(self) -> Iterator[Kernel]:
        for part in self.parts.values():
            yield from part.leaves()


@dataclass(frozen=True)
class Pointwise(Composite):
    """A function of its parts' values."""

    @abstractmethod
    def combine(self, *values: Floats) -> Floats: ...

    def values(self, X: Any, Z: Any) -> Floats:
        return self.combine(*(part.checked_values(X, Z) for part in self.parts.values()))

    def diagonal(self, X: Any) -> Floats:
        return self.combine(*(part.diagonal(X) for part in self.parts.values()))


def _operand(kernel: Kernel, *loose: type) -> str:
    return f"({kernel!r})" if isinstance(kernel, loose) else repr(kernel)


@dataclass(frozen=True)
class Sum(Pointwise):
    """`k1 + k2`"""

    k1: Kernel
    k2: Kernel

    def combine(self, *values: Floats) -> Floats:
        return values[0] + values[1]

    def __repr__(self) -> str:
        return f"{self.k1!r} + {_operand(self.k2, Sum)}"


@dataclass(frozen=True)
class Product(Pointwise):
    """`k1 * k2`"""

    k1: Kernel
    k2: Kernel

    def combine(self, *values: Floats) -> Floats:
        return values[0] * values[1]

    def __repr__(self) -> str:
        return f"{_operand(self.k1, Sum)} * {_operand(self.k2, Sum, Product, Scaled)}"


@dataclass(frozen=True)
class Scaled(Pointwise):
    """`factor * kernel`"""

    kernel: Kernel
    factor: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(factor=POSITIVE)

    def combine(self, *values: Floats) -> Floats:
        return self.factor * values[0]

    def __repr__(self) -> str:
        return f"{self.factor} * {_operand(self.kernel, Sum, Product, Scaled)}"


@dataclass(frozen=True)
class Power(Pointwise):
    """`kernel ** exponent`"""

    kernel: Kernel
    exponent: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(exponent=COUNT)

    @property
    def complexity(self) -> float:
        return self.exponent * super().complexity

    def combine(self, *values: Floats) -> Floats:
        return np.asarray(whole_power(values[0], self.exponent))

    def __repr__(self) -> str:
        return f"{_operand(self.kernel, Pointwise)} ** {self.exponent}"


@dataclass(frozen=True)
class Normalized(Composite):
    """K(x, z) / √(K(x, x) K(z, z)): the cosine in feature space, or 0 where a row is 0 there."""

    kernel: Kernel

    @staticmethod
    def factors(diagonal: Floats) -> Floats:
        if not (np.isfinite(diagonal) & (diagonal >= 0)).all():
            raise ValueError("Cannot normalise a kernel whose K(x, x) is negative or overflows.")
        return np.asarray((diagonal > 0) / np.sqrt(np.where(diagonal > 0, diagonal, 1)))

    def values(self, X: Any, Z: Any) -> Floats:
        left, right = (self.factors(self.kernel.diagonal(rows)) for rows in (X, Z))
        return self.kernel.checked_values(X, Z) * left[:, None] * right

    def diagonal(self, X: Any) -> Floats:
        return np.sign(self.factors(self.kernel.diagonal(X)))

    def __repr__(self) -> str:
        return f"{_operand(self.kernel, Pointwise)}.normalized()"


@dataclass(frozen=True)
class OnColumns(Composite):
    """A kernel that sees only some of the columns."""

    kernel: Kernel
    columns: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel.takes == "strings":
            raise ValueError("A string kernel has no columns: give it the column of strings as X.")
        object.__setattr__(self, "columns", column_tuple(self.columns))

    @property
    def takes(self) -> Kind:
        return "numbers"

    def select(self, X: Matrix) -> Matrix:
        if isinstance(X, SpreadRows):
            return X.mapped(self.select, len(self.columns))
        return X.take(self.columns, axis=1) if isinstance(X, np.ndarray) else X[:, self.columns]

    def resolved(self, X: Any, weights: Floats, names: Sequence[Any] | None) -> Kernel:
        numbered = self.replace(columns=column_numbers(self.columns, X.shape[1], names))
        names = names and [names[column] for column in numbered.columns]
        return numbered.replace(kernel=self.kernel.resolved(numbered.select(X), weights, names))

    def values(self, X: Any, Z: Any) -> Floats:
        return self.kernel.checked_values(self.select(X), self.select(Z))

    def diagonal(self, X: Any) -> Floats:
        return self.kernel.diagonal(self.select(X))

    def __repr__(self) -> str:
        return f"{_operand(self.kernel, Pointwise)}.on({list(self.columns)})"
