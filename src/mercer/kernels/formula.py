"""A kernel as a base and an elementwise map, in plain numbers that compiled code can take."""

from typing import NamedTuple

import numpy as np

from mercer.runtime.arrays import Floats

DOT, SQUARED_DISTANCE = range(2)
POWER, EXP, TANH = range(3)


class Formula(NamedTuple):
    """K(x, z) = map(scale · base(x, z) + shift). Only POWER has a degree, and EXP has no shift."""

    base: int
    map: int
    scale: float
    shift: float = 0.0
    degree: int = 1

    def apply(self, base: Floats) -> Floats:
        """The kernel's values from its base's. The tile loop has this in vector form."""
        argument = self.scale * base + self.shift
        if self.map == POWER:
            return argument**self.degree
        return np.exp(argument) if self.map == EXP else np.tanh(argument)
