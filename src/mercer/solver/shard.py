"""The residuals g = t − Kβ of a problem's variables: updating, shrinking and certifying them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mercer.gram.base import Gram
from mercer.runtime.arrays import EPSILON, Floats, Indices, Mask, Precision
from mercer.solver.certificate import Ends, barriers, noise
from mercer.solver.problem import Problem

# Shrinking costs a copy of the active set, so it waits until this share can go.
_WORTH_SHRINKING = 0.15
# A generous count of the roundings in one float64 term.
_DRIFT = 1e3 * EPSILON


@dataclass
class _Residuals:
    """Some variables, in order, with their residuals and a bound on each one's error."""

    variables: Indices
    values: Floats
    error: Floats

    def __getitem__(self, chosen: Mask | Indices) -> "_Residuals":
        return _Residuals(self.variables[chosen], self.values[chosen], self.error[chosen])


@dataclass
class _Parked:
    """Residuals as they were when the rows in `support` had these weights."""

    residuals: _Residuals
    support: Indices
    weights: Floats


class Shard:
    """Only the *active* variables are kept up to date. The rest are *parked* until `restore`."""

    def __init__(self, problem: Problem, gram: Gram, beta: Floats, precision: Precision) -> None:
        self.problem, self.gram, self.beta, self.precision = problem, gram, beta, precision
        self.work = 0.0
        self._norms = np.sqrt(np.abs(gram.diagonal))
        self._parked: list[_Parked] = []
        self._certified: _Parked | None = None
        self._activate(self._from_scratch(np.arange(len(beta)), precision))

    @property
    def active(self) -> Indices:
        return self._active.variables

    def residuals(self, variables: Indices) -> Floats:
        """Of variables that are active."""
        return self._active.values[self.active.searchsorted(variables)]

    def ends(self) -> Ends:
        values = self._active.values
        return Ends.of(values + self._rise, values + self._fall, self._groups)

    def violators(
        self,
        ends: Ends,
        count: int,
        taken: Indices,
        choose: Callable[[Floats, float, int], Indices],
    ) -> Indices:
        """Up to `count` more violators, from both ends of each group.

        `choose(violations, gap, count)` returns the places of those to take at one end.
        """
        values = self._active.values.copy()
        values[self.active.searchsorted(taken)] = np.nan
        share = count // (2 * len(self._groups))
        found = []
        for group, rise, fall in zip(self._groups, ends.rise, ends.fall, strict=True):
            for sign, barrier, end in (1, self._rise, fall), (-1, self._fall, rise):
                violation = sign * (values[group] + barrier[group] - end)
                found.append(group.start + choose(violation, rise - fall, share))
                values[found[-1]] = np.nan
        self.work += 10 * len(values)
        return self.active.take(np.concatenate(found))

    def move(self, variables: Indices, beta: Floats) -> None:
        """Give some active variables new values."""
        change = beta - self.beta[variables]
        self.beta[variables] = beta
        places = self.active.searchsorted(variables)
        self._rise[places], self._fall[places] = barriers(self.problem, self.beta, variables)
        moved = change != 0
        points = variables[moved] % self.problem.rows
        self._subtract(self._active, self._rows, points, change[moved], self.precision)

    def shrink(self, ends: Ends, keep: Indices) -> None:
        """Park the variables that lie at a bound, and outside the interval of violators."""
        far = self._slack(self._active, ends, self._rise, self._fall) > 0
        far[self.active.searchsorted(keep)] = False
        if np.count_nonzero(far) > _WORTH_SHRINKING * len(far):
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
        return bool(woken)

    def certify(self) -> Ends:
        """Recompute in float64 every active residual that its error bound does not excuse."""
        active, known = self._active, self._certified
        done = np.zeros(len(active.variables), bool)
        while True:
            ends = self.ends()
            slack = self._slack(active, ends, self._rise, self._fall)
            doubtful = ~(slack > active.error) & ~done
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
                active.values[places], active.error[places] = part.values, 0

    def noise(self) -> float:
        return noise(self.problem, self.beta, self._norms)

    def _activate(self, residuals: _Residuals) -> None:
        self._active, self._rows = residuals, self._rows_of(residuals.variables)
        self._groups = self.problem.groups_among(self.active)
        self._rise, self._fall = barriers(self.problem, self.beta, self.active)

    def _slack(self, residuals: _Residuals, ends: Ends, rise: Floats, fall: Floats) -> Floats:
        """How far each residual lies outside its group's interval, on its harmless side."""
        slack = np.empty(len(rise))
        for k, group in enumerate(self.problem.groups_among(residuals.variables)):
            low, high = sorted((ends.rise[k], ends.fall[k]))
            # A group's interval may have only one finite end.
            low, high = (high if low == -np.inf else low), (low if high == np.inf else high)
            values = residuals.values[group]
            slack[group] = np.minimum(low - values - rise[group], values + fall[group] - high)
        return slack

    def _out_of_reach(
        self, residuals: _Residuals, change: Floats, ends: Ends, margin: float
    ) -> Mask:
        """By Cauchy-Schwarz, a residual has moved by at most √K(x, x) times w's own move."""
        variables, points = residuals.variables, np.flatnonzero(change != 0)
        safe: Mask = self.beta[variables] == 0
        if np.count_nonzero(safe) < 4 * len(points):
            return np.zeros_like(safe)
        values, error = self._product(points, points, change[points], self.precision)
        moved = math.sqrt(max(float(change[points] @ values + abs(change[points]) @ error), 0))
        reach = residuals.error + moved * self._norms[variables % self.problem.rows] + margin
        slack = self._slack(residuals, ends, *barriers(self.problem, self.beta, variables))
        safe &= slack > reach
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
        residuals = _Residuals(variables, self.problem.target[variables], np.zeros(len(variables)))
        weights = self.problem.by_row(self.beta)
        support = np.flatnonzero(weights != 0)
        self._subtract(residuals, self._rows_of(variables), support, weights[support], precision)
        return residuals

    def _rows_of(self, variables: Indices) -> tuple[Indices, Indices | slice]:
        """The kernel rows to evaluate, each once, and every variable's place among them."""
        if len(self.beta) == self.problem.rows:
            return variables, slice(None)
        rows, used = variables % self.problem.rows, np.zeros(self.problem.rows, bool)
        used[rows] = True
        return np.flatnonzero(used), used.cumsum()[rows] - 1

    def _subtract(
        self,
        residuals: _Residuals,
        rows: tuple[Indices, Indices | slice],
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
    ) -> tuple[Floats, Floats]:
        self.work += self.gram.product_work(len(rows), len(points))
        values, error = self.gram.product(rows, points, weights, precision)
        if error is None:
            error = _DRIFT * (np.abs(weights) @ self._norms[points]) * self._norms[rows]
        return values, error


def _merge(parts: list[_Residuals]) -> _Residuals:
    merged = _Residuals(
        np.concatenate([part.variables for part in parts]),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.error for part in parts]),
    )
    return merged[merged.variables.argsort(kind="stable")]
