"""How far float32 can put a kernel value from its true value, at worst.

Each row gets a *sensitivity* ρ. With K in float32, and summed as the tiles sum it,

    |error of K(x, z)| ≤ ρ(x) ρ(z) K(x, z)    for the exponential kernels,
    |error of K(x, z)| ≤ ρ(x) ρ(z)            for the others.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mercer.gram.tiles import DEPTH
from mercer.kernels.formula import DOT, EXP, SQUARED_DISTANCE, TANH, Formula
from mercer.runtime.arrays import Array, Floats, Indices
from mercer.runtime.devices import HOST, Device

# float32's unit of rounding, with room for the second-order terms.
_UNIT = 1.25 * 2.0**-24
# Roundings after the base: the map, the weight and a tile's sum.
_LATER_ROUNDINGS = DEPTH + 8
# Past this exponent exp is cut off, far below float64's rounding.
_LARGEST_EXPONENT = 42
# The bounds are first-order, and hold while the relative error is small.
_LARGEST_ERROR = 0.05
# Squared norms and kernel values in here leave float32 room for products and sums.
_SMALLEST, _LARGEST = 1e-15, 1e15


@dataclass(frozen=True)
class Rounding:
    sensitivity: Floats
    relative: bool  # Whether the bound has the factor K(x, z).

    def take(self, rows: Indices) -> "Rounding":
        return Rounding(self.sensitivity[rows], self.relative)

    def bound(self, rows: Indices, points: Indices, weights: Floats) -> Floats:
        """On the error of K[rows, points] @ weights. A relative one's K is at most 1."""
        return np.asarray(np.abs(weights) @ self.sensitivity[points] * self.sensitivity[rows])


def roundings(formula: Formula, squared_norms: Floats, terms: Floats | int) -> Floats:
    """Each row's share of an exponential kernel's relative error, in units of rounding."""
    radius2 = abs(formula.scale) * squared_norms
    if formula.base == DOT:
        exponent = (terms + 6) * radius2
    elif formula.base == SQUARED_DISTANCE:
        exponent = 2 * np.sqrt(_LARGEST_EXPONENT * radius2) + _LARGEST_EXPONENT * (terms + 4)
    else:
        # The other distances are at most ‖x‖₁ + ‖z‖₁, and move at most thrice as fast as x.
        reach = abs(formula.scale) * np.sqrt(terms * squared_norms)
        most = np.minimum(reach, _LARGEST_EXPONENT) if np.isscalar(terms) else _LARGEST_EXPONENT
        exponent = 3 * reach + most * (terms + 8)
    return np.asarray(exponent + _LATER_ROUNDINGS / 2)


def sensitivity(
    formula: Formula, squared_norms: Floats, terms: Floats | int, typical: float
) -> Floats:
    """ρ for rows of `terms` stored values. `typical` is the training rows' mean `roundings`."""
    if formula.map == EXP:
        # a + b ≤ 2 max(a, m) max(b, m) / m, which is tight for typical rows.
        shares = np.maximum(roundings(formula, squared_norms, terms), typical)
        return np.asarray(shares * np.sqrt(2 * _UNIT / typical))
    reach = abs(formula.scale) * squared_norms + abs(formula.shift) + (formula.map == TANH)
    count = formula.degree * (terms + 6) + _LATER_ROUNDINGS
    return np.asarray(np.sqrt(_UNIT * count * reach**formula.degree))


def combined(
    combine: Callable[..., Floats], diagonals: Sequence[Floats], parts: Sequence[Rounding | None]
) -> Rounding | None:
    """Of a polynomial f in definite kernels, with no negative coefficient, if float32 suits it.

    By Cauchy-Schwarz its error is at most √(g(x) g(z)), where g = f(diagonals + ρ²) − f(diagonals).
    """
    known = [part.sensitivity for part in parts if part]
    if len(known) < len(parts) or not _SMALLEST < (exact := combine(*diagonals)).max() < _LARGEST:
        return None
    worst = combine(*(own + rho**2 for own, rho in zip(diagonals, known, strict=True)))
    if not worst.max() < (1 + _LARGEST_ERROR) * exact.max():
        return None
    return Rounding(np.sqrt(worst - exact + _UNIT * _LATER_ROUNDINGS * worst), relative=False)


def bounded_sums(
    run: Callable[[Floats], Array],
    weights: Floats,
    segments: Indices,
    point_sensitivity: Floats,
    row_sensitivity: Array,
    relative: bool,
    device: Device = HOST,
) -> tuple[Array, Array]:
    """The sums that `run(weights)` takes in float32, and a bound as (segment, row)."""
    # Scaled by a power of two, weights of any size fit float32.
    sizes = np.abs(weights).max(axis=0)
    unit = 2.0 ** math.frexp(sizes.max(initial=0))[1]
    risk = sizes * point_sensitivity
    if relative:
        sums = unit * run(np.concatenate([weights, risk[None]]) / unit)
        return sums[:, :-1, :], sums[:, -1, :] * row_sensitivity
    totals = np.diff(np.append(0, risk.cumsum())[segments])
    return unit * run(weights / unit), device.up(totals[:, None]) * row_sensitivity


def suits_float32(
    formula: Formula, squared_norms: Floats, shares: Floats, diagonal: Floats
) -> bool:
    """`shares` are the rows' `roundings`."""
    sizes = squared_norms.max(), np.abs(diagonal).max(), abs(formula.scale)
    if not all(_SMALLEST < size < _LARGEST for size in sizes):
        return False
    if formula.map != EXP:
        return True
    return bool(_UNIT * shares.max() < _LARGEST_ERROR)
