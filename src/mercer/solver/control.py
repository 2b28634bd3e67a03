"""What the caller asks of a solve, and how one can end."""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass

from mercer.runtime.jit import shared

# Problems of up to this many rows are solved in float64 throughout, and polished to this gap.
SMALL, POLISHED = 500, 1e-12
# SMO aims at this share of the goal, to leave room for the rounding of its own residuals.
AIM = 0.9
# Residuals that were updated, not recomputed, are trusted only this far above their rounding.
CLEAR_OF_NOISE = 1e3
# Variables at their bound move with it, and free ones mostly stay. So a warm start is stretched to
# new bounds if this share of its support vectors are at the old ones.
STRETCH_FROM = 0.5

# Called once a round: the steps so far, the gap, the tolerance, and for how many problems.
Report = Callable[[int, float, float, int], None]


@dataclass(frozen=True)
class Control:
    tol: float = 1e-3
    max_steps: float = math.inf
    deadline: float = math.inf  # On `time.monotonic`.
    shrinking: bool = True
    polish: bool = True  # Whether a small problem is solved to rounding error.
    cache_bytes: float = 0
    report: Report | None = None

    def polishes(self, rows: int) -> bool:
        return self.polish and rows <= SMALL


@shared
def goal_of(tol: float, polish: bool, unit: float, noise: float) -> float:
    """The gap to stop at: the tolerance, less if polishing, more if rounding forbids it."""
    tolerance = tol * unit
    if polish:
        tolerance = min(tolerance, max(POLISHED * unit, 16 * noise))
    return max(tolerance, noise)


class Outcome(enum.IntEnum):
    OPTIMAL = enum.auto()
    MAX_STEPS = enum.auto()
    DEADLINE = enum.auto()
    ROUNDING = enum.auto()  # float64 cannot resolve the tolerance.
    STALLED = enum.auto()
