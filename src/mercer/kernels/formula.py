"""A kernel as a base and an elementwise map, in plain numbers that compiled code can take."""

from typing import NamedTuple

DOT, SQUARED_DISTANCE = range(2)
POWER, EXP, TANH = range(3)


class Formula(NamedTuple):
    """K(x, z) = map(scale · base(x, z) + shift). Only POWER has a degree, and EXP has no shift."""

    base: int
    map: int
    scale: float
    shift: float = 0.0
    degree: int = 1
