"""The residuals g = t − Kβ of a problem's variables: updating, shrinking and certifying them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mercer.gram.base import Gram
from mercer.runtime.arrays import EPSILON, Array, Floats, Indices, Mask, Precision
from mercer.runtime.devices import Device
from mercer.solver.certificate import Ends, barriers, noise
from mercer.solver.problem import Problem

# Shrinking costs a copy of the active set, so it waits until this share can go.
_WORTH_SHRINKING = 0.15
_NEARLY_HALF = 0.47
# A generous count of the roundings in one float64 term.
_DRIFT = 1e3 * EPSILON


@dataclass
class _Residuals:
    """Some variables, in order, with their residuals and a bound on each one's error."""

    variables: Indices
    values: Array
    error: Array
    device: Device

    def __getitem__(self, mask: Mask) -> "_Residuals":
        return self.take(np.flatnonzero(mask))

    def take(self, places: Indices) -> "_Residuals":
        values, error = self.device.take(self.values, places), self.device.take(self.error, places)
        return _Residuals(self.variables[places], values, error, self.device)


@dataclass
class _Parked:
    """Residuals as they were when the rows in `support` had these weights."""

    residuals: _Residuals
    support: Indices
    weights: Floats


class Shard:
    """Only the *active* variables are kept up to date. The rest are *parked* until `restore`.

    Residuals stay on the Gram's home device. β and the variables' numbers are on the host.
    """

    def __init__(
        self,
        problem: Problem,
        gram: Gram,
        beta: Floats,
        precision: Precision,
        before: "Shard | None" = None,
    ) -> None:
        """`before` is that of a solved problem with other bounds."""
        self.problem, self.gram, self.beta, self.precision = problem, gram, beta, precision
        self.work, self._device = 0.0, gram.home
        self.norms = np.sqrt(np.abs(gram.diagonal))
        self._parked: list[_Parked] = []
        self._certified: _Parked | None = None
        if before is None or not (before.beta.any() and beta.any()):
            self._activate(self._from_scratch(np.arange(len(beta)), precision))
        else:
            self._inherit(before)

    @property
    def active(self) -> Indices:
        return self._active.variables

    def residuals(self, variables: Indices) -> Floats:
        """Of variables that are active."""
        values = self._device.take(self._active.values, self.active.searchsorted(variables))
        return np.asarray(self._device.down(values))

    def ends(self) -> Ends:
        values = self._active.values
        return Ends.of(values + self._rise, values + self._fall, self._groups, self._device.xp)

    def violators(
        self,
        ends: Ends,
        count: int,
        taken: Indices,
        choose: Callable[[Device, Array, float, int], Indices],
    ) -> Indices:
        """Up to `count` more violators, from both ends of each group.

        `choose(device, violations, gap, count)` returns the places of those to take at one end.
        """
        device, values = self._device, self._active.values + 0.0
        found, share = [self.active.searchsorted(taken)], count // (2 * len(self._groups))
        limits = zip(self._groups, ends.rise.tolist(), ends.fall.tolist(), strict=True)
        for group, rise, fall in limits:
            for sign, barrier, end in (1, self._rise, fall), (-1, self._fall, rise):
                device.put(values, found[-1], math.nan)
                violation = sign * (values[group] + barrier[group] - end)
                found.append(group.start + choose(device, violation, rise - fall, share))
        self.work += 10 * len(self.active)
        return self.active.take(np.concatenate(found[1:]))

    def count_free(self) -> int:
        return int(self._device.xp.count_nonzero(self._rise == self._fall))

    def contenders(self, ends: Ends, taken: Indices) -> tuple[Indices, Indices]:
        """The other variables that are free or on the wrong side of the middle; the worst two."""
        device, slack = self._device, self._slack(self._active, ends, self._rise, self._fall)
        places = self.active.searchsorted(taken)
        worst = taken[device.down(device.take(slack, places)).argsort()[:2]]
        device.put(slack, places, 0.0)
        return self.active[device.down(slack < -_NEARLY_HALF * ends.gap)], worst

    def move(self, variables: Indices, beta: Floats) -> None:
        """Give some active variables new values."""
        change = beta - self.beta[variables]
        self.beta[variables] = beta
        places, (rise, fall) = (
            self.active.searchsorted(variables),
            barriers(self.problem, self.beta, variables),
        )
        self._device.put(self._rise, places, rise)
        self._device.put(self._fall, places, fall)
        points = variables % self.problem.rows
        if len(self.beta) > self.problem.rows:  # A row's two changes may be large, and cancel.
            points, row_of = np.unique(points, return_inverse=True)
            change = np.bincount(row_of, change).astype(float, copy=False)
        moved = change != 0
        self._subtract(self._active, self._rows, points[moved], change[moved], self.precision)

    def shrink(self, ends: Ends, keep: Indices) -> None:
        """Park the variables that lie at a bound, and outside the interval of violators."""
        far = self._slack(self._active, ends, self._rise, self._fall) > 0
        self._device.put(far, self.active.searchsorted(keep), False)
        if int(self._device.xp.count_nonzero(far)) > _WORTH_SHRINKING * len(self.active):
            far = self._device.down(far)
            self._parked.append(self._park(self._active[far]))
            self._activate(self._active[~far])

    def restore(self, ends: Ends | None = None, margin: float = 0.0) -> bool:
        """Bring parked variables up to date and make them active. Returns whether any were.

        Given the ends, a variable stays parked if it is zero and provably `margin` from violating.
        """
        woken, parked, self._parked = [], self._parked, []
        for batch in parked:
            residuals, change = batch.residuals, self._change_since(batch)
            if ends is not None and self.gram.definite:
                safe = self._out_of_reach(residuals, change, ends, margin)
                if safe.any():
                    self._parked.append(_Parked(residuals[safe], batch.support, batch.weights))
                    residuals = residuals[~safe]
            if len(residuals.variables):
                woken.append(self._catch_up(residuals, change, self.precision))
        if woken:
            self._activate(_merge([self._active, *woken]))
            self._match_twins()
        return bool(woken)

    def certify(self) -> Ends:
        """Recompute in float64 every active residual that its error bound does not excuse."""
        active, known = self._active, self._certified
        done = np.zeros(len(active.variables), bool)
        while True:
            ends = self.ends()
            slack = self._slack(active, ends, self._rise, self._fall)
            doubtful = ~self._device.down(slack > active.error) & ~done
            if not doubtful.any():
                self._certified = self._park(active[done])
                return ends
            done |= doubtful
            exact = []
            if known is not None and self.precision is np.float32:
                again = np.isin(known.residuals.variables, active.variables[doubtful], kind="table")
                change = self._change_since(known)
                exact.append(self._catch_up(known.residuals[again], change, np.float64))
                doubtful[active.variables.searchsorted(exact[0].variables)] = False
            exact.append(self._from_scratch(active.variables[doubtful], np.float64))
            for part in exact:
                places = active.variables.searchsorted(part.variables)
                self._device.put(active.values, places, part.values)
                self._device.put(active.error, places, 0.0)
            self._match_twins()

    def noise(self) -> float:
        return noise(self.beta, self.problem.target, self.norms)

    def _match_twins(self) -> None:
        """Give both of a row's variables the better known of their two values of K·β.

        Moving them against each other costs nothing, so SMO would chase any difference for ever.
        """
        device, active, rows = self._device, self._active, self.problem.rows
        if (split := self.active.searchsorted(rows)) == len(self.active):
            return
        sides = self.active[:split], self.active[split:] - rows
        _, first, second = np.intersect1d(*sides, assume_unique=True, return_indices=True)
        error, both = device.down(active.error), np.array([first, second + split])
        better, worse = np.where(error[both[0]] <= error[both[1]], both, both[::-1])
        apart = self.problem.target[self.active[worse]] - self.problem.target[self.active[better]]
        device.put(active.values, worse, device.take(active.values, better) + device.up(apart))
        device.put(active.error, worse, error[better])

    def _inherit(self, before: "Shard") -> None:
        """Take over its residuals, which costs little if β is mostly a multiple of its β."""
        factor = float(np.abs(self.beta).max() / np.abs(before.beta).max())
        weights = self.problem.by_row(self.beta)

        def scaled(batch: _Parked) -> _Parked:
            old, weights = batch.residuals, factor * batch.weights
            target = self._device.up(self.problem.target[old.variables])
            drift = self._drift(old.variables % self.problem.rows, batch.support, weights)
            values, error = target + factor * (old.values - target), factor * old.error + drift
            return _Parked(replace(old, values=values, error=error), batch.support, weights)

        *self._parked, last = map(scaled, [*before._parked, before._park(before._active)])
        change = self._change_since(last)
        change[np.abs(change) <= 8 * EPSILON * np.abs(weights)] = 0  # The drift covers it.
        self._activate(self._catch_up(last.residuals, change, self.precision))

    def _activate(self, residuals: _Residuals) -> None:
        self._active, self._rows = residuals, self._rows_of(residuals.variables)
        self._groups = self.problem.groups_among(self.active)
        self._rise, self._fall = self._barriers(self.active)

    def _barriers(self, variables: Indices) -> tuple[Array, Array]:
        rise, fall = barriers(self.problem, self.beta, variables)
        return self._device.up(rise), self._device.up(fall)

    def _slack(self, residuals: _Residuals, ends: Ends, rise: Array, fall: Array) -> Array:
        """How far each residual lies outside its group's interval, on its harmless side."""
        xp = self._device.xp
        slack = xp.empty_like(rise)
        for k, group in enumerate(self.problem.groups_among(residuals.variables)):
            low, high = sorted((float(ends.rise[k]), float(ends.fall[k])))
            # A group's interval may have only one finite end.
            low, high = (high if low == -np.inf else low), (low if high == np.inf else high)
            values = residuals.values[group]
            slack[group] = xp.minimum(low - values - rise[group], values + fall[group] - high)
        return slack

    def _out_of_reach(
        self, residuals: _Residuals, change: Floats, ends: Ends, margin: float
    ) -> Mask:
        """By Cauchy-Schwarz, a residual has moved by at most √K(x, x) times w's own move."""
        variables, points = residuals.variables, np.flatnonzero(change != 0)
        safe: Mask = self.beta[variables] == 0
        if np.count_nonzero(safe) < 4 * len(points):
            return np.zeros_like(safe)
        down = self._device.down
        values, error = map(down, self._product(points, points, change[points], self.precision))
        moved = math.sqrt(max(float(change[points] @ values + abs(change[points]) @ error), 0))
        slack = self._slack(residuals, ends, *self._barriers(variables)) - residuals.error
        safe &= down(slack) > moved * self.norms[variables % self.problem.rows] + margin
        return safe

    def _park(self, residuals: _Residuals) -> _Parked:
        weights = self.problem.by_row(self.beta)
        support = np.flatnonzero(weights != 0)
        return _Parked(residuals, support, weights[support])

    def _change_since(self, parked: _Parked) -> Floats:
        change = self.problem.by_row(self.beta)
        change[parked.support] -= parked.weights
        return change

    def _catch_up(self, residuals: _Residuals, change: Floats, precision: Precision) -> _Residuals:
        points = np.flatnonzero(change != 0)
        if len(points) >= np.count_nonzero(self.beta):
            return self._from_scratch(residuals.variables, precision)
        rows = self._rows_of(residuals.variables)
        self._subtract(residuals, rows, points, change[points], precision)
        return residuals

    def _from_scratch(self, variables: Indices, precision: Precision) -> _Residuals:
        target = self._device.up(self.problem.target[variables])
        residuals = _Residuals(variables, target, self._device.xp.zeros_like(target), self._device)
        weights = self.problem.by_row(self.beta)
        support = np.flatnonzero(weights != 0)
        self._subtract(residuals, self._rows_of(variables), support, weights[support], precision)
        return residuals

    def _rows_of(self, variables: Indices) -> tuple[Indices, Array | slice]:
        """The kernel rows to evaluate, each once, and every variable's place among them."""
        if len(self.beta) == self.problem.rows:
            return variables, slice(None)
        rows, used = variables % self.problem.rows, np.zeros(self.problem.rows, bool)
        used[rows] = True
        return np.flatnonzero(used), self._device.up(used.cumsum()[rows] - 1)

    def _subtract(
        self,
        residuals: _Residuals,
        rows: tuple[Indices, Array | slice],
        points: Indices,
        weights: Floats,
        precision: Precision,
    ) -> None:
        if len(points) and len(residuals.variables):
            values, error = self._product(rows[0], points, weights, precision)
            residuals.values -= values[rows[1]]
            residuals.error += error[rows[1]]

    def _product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Array, Array]:
        self.work += self.gram.product_work(len(rows), len(points))
        values, error = self.gram.product_at_home(rows, points, weights, precision)
        return values, self._drift(rows, points, weights) if error is None else error

    def _drift(self, rows: Indices, points: Indices, weights: Floats) -> Array:
        return self._device.up(_DRIFT * (np.abs(weights) @ self.norms[points]) * self.norms[rows])


def _merge(parts: list[_Residuals]) -> _Residuals:
    device = parts[0].device
    merged = _Residuals(
        np.concatenate([part.variables for part in parts]),
        device.xp.concat([part.values for part in parts]),
        device.xp.concat([part.error for part in parts]),
        device,
    )
    return merged.take(merged.variables.argsort(kind="stable"))
