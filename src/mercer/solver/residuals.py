"""Some variables' residuals, and how they stand to the optimality conditions.

Residuals stay on a device. The variables' numbers are on the host.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mercer.runtime.arrays import Array, Floats, Indices
from mercer.runtime.devices import Device
from mercer.runtime.jit import compiled
from mercer.solver.certificate import Ends
from mercer.solver.problem import Problem

# Given scores, the one above which they violate, the gap and a count, the places of those to take.
Choice: TypeAlias = Callable[[Device, Array, float, float, int], Indices]


@dataclass
class Residuals:
    """Of some variables, in order, with a bound on each one's error."""

    variables: Indices
    values: Array
    error: Array
    device: Device

    @classmethod
    def merged(cls, parts: Sequence["Residuals"]) -> "Residuals":
        device = parts[0].device
        joined = cls(
            np.concatenate([part.variables for part in parts]),
            device.xp.concat([part.values for part in parts]),
            device.xp.concat([part.error for part in parts]),
            device,
        )
        return joined.take(joined.variables.argsort(kind="stable"))

    def take(self, places: Indices) -> "Residuals":
        values, error = self.device.take(self.values, places), self.device.take(self.error, places)
        return Residuals(self.variables[places], values, error, self.device)


class Standing:
    """Each variable has two *scores*: its residual if it can rise, and minus that if it can fall.

    Otherwise the score is −∞. Call `changed` after any change to the residuals.
    """

    def __init__(self, problem: Problem, beta: Floats, residuals: Residuals) -> None:
        self._problem, self._beta, self.residuals = problem, beta, residuals
        self._device, self._groups = residuals.device, problem.groups_among(residuals.variables)
        self._barriers = [self._device.up(line) for line in self._barriers_of(residuals.variables)]
        self._scored: Sequence[Array] = ()

    def changed(self) -> None:
        self._scored = ()

    def moved(self, variables: Indices, places: Indices) -> None:
        for barrier, line in zip(self._barriers, self._barriers_of(variables), strict=True):
            self._device.put(barrier, places, line)
        self.changed()

    def ends(self) -> Ends:
        largest, (rising, falling) = self._device.largest, self._scores()
        return Ends(
            [largest(rising[group]) for group in self._groups],
            [-largest(falling[group]) for group in self._groups],
        )

    def count_free(self) -> int:
        return int(self._device.xp.count_nonzero(self._barriers[0] == self._barriers[1]))

    def clear(self, ends: Ends, margin: Array | float) -> Array:
        """Which lie more than `margin` outside their group's interval, on its harmless side."""
        parts, (rising, falling) = [], self._scores()
        for group, rise, fall in zip(self._groups, ends.rise, ends.fall, strict=True):
            low, high = sorted((rise, fall))
            # A group's interval may have only one finite end.
            low, high = (high if low == -math.inf else low), (low if high == math.inf else high)
            room = margin if isinstance(margin, float) else margin[group]
            parts.append((rising[group] < low - room) & (falling[group] < -high - room))
        return parts[0] if len(parts) == 1 else self._device.xp.concat(parts)

    def worst(self, ends: Ends, side: int) -> int:
        """The variable at one end of the widest gap."""
        group = self._groups[int(np.subtract(ends.rise, ends.fall).argmax())]
        place = group.start + int(self._device.xp.argmax(self._scores()[side][group]))
        return int(self.residuals.variables[place])

    def pass_over(self, places: Indices) -> None:
        """Until the next change, these variables count as unable to move."""
        for scores in self._scores():
            self._device.put(scores, places, -math.inf)

    def violators(self, ends: Ends, count: int, choose: Choice) -> Indices:
        """Up to `count`, from both ends of each group. They are passed over from then on."""
        found, share = [], count // (2 * len(self._groups))
        for group, rise, fall in zip(self._groups, ends.rise, ends.fall, strict=True):
            for scores, floor in zip(self._scores(), (fall, -rise), strict=True):
                places = choose(self._device, scores[group], floor, rise - fall, share)
                found.append(group.start + places)
                self.pass_over(found[-1])
        return self.residuals.variables.take(np.concatenate(found))

    def _scores(self) -> Sequence[Array]:
        if not self._scored:
            values = self.residuals.values
            self._scored = self._barriers[0] + values, self._barriers[1] - values
        return self._scored

    def _barriers_of(self, variables: Indices) -> tuple[Floats, Floats]:
        barriers = np.empty(len(variables)), np.empty(len(variables))
        _fill_barriers(self._beta, self._problem.lower, self._problem.upper, variables, *barriers)
        return barriers


@compiled
def _fill_barriers(
    beta: Floats, lower: Floats, upper: Floats, variables: Indices, rise: Floats, fall: Floats
) -> None:
    for k in range(len(variables)):
        v = np.uintp(variables[k])
        rise[k] = 0.0 if beta[v] < upper[v] else -np.inf
        fall[k] = 0.0 if beta[v] > lower[v] else -np.inf
