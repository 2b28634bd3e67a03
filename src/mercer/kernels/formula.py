"""A kernel as a base and an elementwise map, in plain numbers that compiled code can take."""

from typing import Any, NamedTuple

import numpy as np

from mercer.runtime.arrays import Array, Floats

# MATCHES counts the runs in which two rows of letters agree. Letter 0 is padding.
DOT, SQUARED_DISTANCE, L1_DISTANCE, CHI_SQUARED, MATCHES = range(5)
POWER, EXP, TANH = range(3)


def whole_power(values: Array, exponent: int) -> Array:
    """By squaring: NumPy's powers are many times slower, most of all where they underflow."""
    power = values if exponent else values**0
    for bit in f"{exponent:b}"[1:]:
        power = power * power
        if bit == "1":
            power *= values
    return power


class Formula(NamedTuple):
    """K(x, z) = map(scale · base(x, z) + shift). Only POWER has a degree, and EXP has no shift."""

    base: int
    map: int
    scale: float
    shift: float = 0.0
    degree: int = 1
    longest_run: int = 0  # For MATCHES.

    def apply(self, base: Floats) -> Floats:
        """The kernel's values from its base's. The tile loop has this in vector form."""
        return np.asarray(self.mapped(self.scale * base + self.shift, np))

    def mapped(self, argument: Array, xp: Any) -> Array:
        """The map alone, in the array library `xp`."""
        if self.map == POWER:
            return whole_power(argument, self.degree)
        return xp.exp(argument) if self.map == EXP else xp.tanh(argument)

    def run_score(self, run: Floats) -> Floats:
        """What a position adds to MATCHES, when it ends a run of this many equal letters."""
        run = np.minimum(run, self.longest_run)
        return run * (2 * self.longest_run + 1 - run)

    def own_matches(self, letters: Floats) -> Floats:
        """MATCHES of each row with itself."""
        return np.asarray((letters > 0) @ self.run_score(np.arange(1.0, letters.shape[1] + 1)))

    def require_domain(self, values: Floats) -> None:
        if self.base == CHI_SQUARED and values.size and values.min() < 0:
            raise ValueError(
                "Negative values in data passed to the ChiSquared kernel, which is for counts and "
                "histograms. Scale without centring, or use Laplacian or Gaussian."
            )
