"""The residuals g = t − Kβ of a problem's variables: updating, shrinking and certifying them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mercer.gram.base import Gram
from mercer.runtime.arrays import EPSILON, Array, Floats, Indices, Mask, Precision
from mercer.runtime.jit import compiled
from mercer.solver.certificate import Ends, noise
from mercer.solver.problem import Problem
from mercer.solver.residuals import Residuals, Standing

# Shrinking costs a copy of the active set, so it waits until this share can go.
_WORTH_SHRINKING = 0.15
# A generous count of the roundings in one float64 term.
_DRIFT = 1e3 * EPSILON


@dataclass
class _Parked:
    """Residuals as they were when the rows in `support` had these weights."""

    residuals: Residuals
    support: Indices
    weights: Floats


class Shard:
    """Only the *active* variables are kept up to date. The rest are *parked* until `restore`."""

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
        self.place_of = np.empty(len(beta), np.intp)  # Among the active variables, or else −1.
        self._weights = problem.by_row(beta)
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
        values = self._device.take(self._active.values, self.place_of[variables])
        return np.asarray(self._device.down(values))

    def move(self, variables: Indices, beta: Floats) -> None:
        """Give some active variables new values."""
        points, change = np.empty(len(variables), np.intp), np.empty(len(variables))
        moved = _assign(variables, beta, self.beta, self._weights, points, change)
        self._subtract(self._active, self._rows, points[:moved], change[:moved], self.precision)
        self.standing.moved(variables, self.place_of[variables])

    def shrink(self, ends: Ends, keep: Indices) -> None:
        """Park the variables that lie at a bound, and outside the interval of violators."""
        far = self.standing.clear(ends, 0.0)
        if int(self._device.xp.count_nonzero(far)) > _WORTH_SHRINKING * len(self.active):
            far = np.array(self._device.down(far))
            far[self.place_of[keep]] = False
            self._parked.append(self._park(self._active.take(far.nonzero()[0])))
            self._activate(self._active.take((~far).nonzero()[0]))

    def restore(self, ends: Ends | None = None, margin: float = 0.0) -> bool:
        """Bring parked variables up to date and make them active. Returns whether any were.

        Given the ends, a variable stays parked if it is zero and provably `margin` from violating.
        """
        woken, parked, self._parked = [], self._parked, []
        for batch in parked:
            residuals, (points, change) = batch.residuals, self._change_since(batch)
            if ends is not None and self.gram.definite:
                safe = self._out_of_reach(residuals, points, change, ends, margin)
                if safe.any():
                    self._parked.append(replace(batch, residuals=residuals.take(safe.nonzero()[0])))
                    residuals = residuals.take((~safe).nonzero()[0])
            if len(residuals.variables):
                woken.append(self._catch_up(residuals, points, change, self.precision))
        if woken:
            self._activate(Residuals.merged([self._active, *woken]))
            self._match_twins()
        return bool(woken)

    def certify(self) -> Ends:
        """Recompute in float64 every active residual that its error bound does not excuse."""
        active, known = self._active, self._certified
        done = np.zeros(len(active.variables), bool)
        while True:
            self.standing.changed()
            ends = self.standing.ends()
            doubtful = ~(self._device.down(self.standing.clear(ends, active.error)) | done)
            if not doubtful.any():
                self._certified = self._park(active.take(done.nonzero()[0]))
                return ends
            done |= doubtful
            exact = []
            if known is not None and self.precision is np.float32:
                places = self.place_of[known.residuals.variables]
                (again,) = (doubtful[places] & (places >= 0)).nonzero()
                since = self._change_since(known)
                exact.append(self._catch_up(known.residuals.take(again), *since, np.float64))
                doubtful[places[again]] = False
            exact.append(self._from_scratch(active.variables[doubtful], np.float64))
            for part in exact:
                places = self.place_of[part.variables]
                self._device.put(active.values, places, part.values)
                self._device.put(active.error, places, 0.0)
            self._match_twins()

    def noise(self) -> float:
        return noise(self.beta, self.problem.target, self.norms)

    def _match_twins(self) -> None:
        """Give both of a row's variables the better known of their two values of K·β.

        Moving them against each other costs nothing, so SMO would chase any difference for ever.
        """
        if len(self.beta) == self.problem.rows:
            return
        device, active, places = self._device, self._active, self.place_of.reshape(2, -1)
        error, both = device.down(active.error), places.compress((places >= 0).all(axis=0), axis=1)
        better, worse = np.where(error[both[0]] <= error[both[1]], both, both[::-1])
        apart = self.problem.target[self.active[worse]] - self.problem.target[self.active[better]]
        device.put(active.values, worse, device.take(active.values, better) + device.up(apart))
        device.put(active.error, worse, error[better])

    def _inherit(self, before: "Shard") -> None:
        """Take over its residuals, which costs little if β is mostly a multiple of its β."""
        factor = float(np.abs(self.beta).max() / np.abs(before.beta).max())

        def scaled(batch: _Parked) -> _Parked:
            old, weights = batch.residuals, factor * batch.weights
            target = self._device.up(self.problem.target[old.variables])
            drift = self._drift(old.variables % self.problem.rows, batch.support, weights)
            values, error = target + factor * (old.values - target), factor * old.error + drift
            return _Parked(replace(old, values=values, error=error), batch.support, weights)

        *self._parked, last = map(scaled, [*before._parked, before._park(before._active)])
        points, change = self._change_since(last)
        # Drift covers the smaller changes.
        real = np.abs(change) > 8 * EPSILON * np.abs(self._weights[points])
        self._activate(self._catch_up(last.residuals, points[real], change[real], self.precision))

    def _activate(self, residuals: Residuals) -> None:
        self._active, self._rows = residuals, self._rows_of(residuals.variables)
        self.standing = Standing(self.problem, self.beta, residuals)
        self.place_of[:] = -1
        self.place_of[self.active] = np.arange(len(self.active))

    def _out_of_reach(
        self, residuals: Residuals, points: Indices, change: Floats, ends: Ends, margin: float
    ) -> Mask:
        """By Cauchy-Schwarz, a residual has moved by at most √K(x, x) times w's own move."""
        device, variables = self._device, residuals.variables
        safe: Mask = self.beta[variables] == 0
        if np.count_nonzero(safe) < 4 * len(points):
            return np.zeros_like(safe)
        values, error = map(device.down, self._product(points, points, change, self.precision))
        moved = math.sqrt(max(float(change @ values + abs(change) @ error), 0))
        reach = (
            device.up(moved * self.norms.take(variables, mode="wrap") + margin) + residuals.error
        )
        safe &= device.down(Standing(self.problem, self.beta, residuals).clear(ends, reach))
        return safe

    def _park(self, residuals: Residuals) -> _Parked:
        return _Parked(residuals, *_nonzero(self._weights))

    def _change_since(self, parked: _Parked) -> tuple[Indices, Floats]:
        change = self._weights.copy()
        change[parked.support] -= parked.weights
        return _nonzero(change)

    def _catch_up(
        self, residuals: Residuals, points: Indices, change: Floats, precision: Precision
    ) -> Residuals:
        if len(points) >= np.count_nonzero(self._weights != 0):
            return self._from_scratch(residuals.variables, precision)
        self._subtract(residuals, self._rows_of(residuals.variables), points, change, precision)
        return residuals

    def _from_scratch(self, variables: Indices, precision: Precision) -> Residuals:
        target = self._device.up(self.problem.target[variables])
        residuals = Residuals(variables, target, self._device.xp.zeros_like(target), self._device)
        if len(variables):
            self._subtract(residuals, self._rows_of(variables), *_nonzero(self._weights), precision)
        return residuals

    def _rows_of(self, variables: Indices) -> tuple[Indices, Array | slice]:
        """The kernel rows to evaluate, each once, and every variable's place among them."""
        if len(self.beta) == self.problem.rows:
            return variables, slice(None)
        rows, place_of = variables.copy(), np.zeros(self.problem.rows, np.intp)
        rows[variables.searchsorted(self.problem.rows) :] -= self.problem.rows
        place_of[rows] = 1
        (used,) = (place_of > 0).nonzero()
        place_of[used] = np.arange(len(used))
        return used, self._device.up(place_of[rows])

    def _subtract(
        self,
        residuals: Residuals,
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


def _nonzero(values: Floats) -> tuple[Indices, Floats]:
    (places,) = (values != 0).nonzero()
    return places, values[places]


@compiled
def _assign(
    variables: Indices,
    values: Floats,
    beta: Floats,
    weights: Floats,
    points: Indices,
    change: Floats,
) -> int:
    """Lists each changed row once: its two variables' changes may be large, and cancel."""
    for k in range(len(variables)):
        beta[np.uintp(variables[k])] = values[k]
    rows, count = len(weights), 0
    for v in variables:
        row = v if v < rows else v - rows
        weight = beta[row] + (beta[row + rows] if len(beta) > rows else 0.0)
        points[count], change[count] = row, weight - weights[row]
        count += weight != weights[row]
        weights[row] = weight
    return count
