"""Choosing each round's working set."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from mercer.runtime.arrays import Array, Floats, Indices, Mask
from mercer.runtime.devices import HOST, Device
from mercer.runtime.jit import compiled
from mercer.solver.certificate import Ends
from mercer.solver.shard import Shard
from mercer.solver.working_set import WorkingSet

_FRESH = 320  # Violators in a set, at least; half as many where kernel values are dear.
LARGEST = 1984  # Just under a power of two, whose stride would crowd the processor's cache.
_CHEAP_BLOCK = 1e6  # Work: about that of a round.
# The share of a spread pick that is drawn at random.
_DRAWN = 0.9
# Neighbourhoods take over from this many free variables, once each has moved a few times.
_MANY_FREE, _MOVES_EACH = 2000, 3
_NEIGHBOURHOOD, _FROM_AFAR = 1280, 0.1  # Its size, and the share that may lie anywhere.
_NEARLY_HALF = 0.47


class Picker:
    """Keeps the last set's free variables, up to half the set, and fills up with violators.

    The worst violators are best when many variables are free. While the model is still growing
    they tend to be alike, a few steps settle them all, and a random *spread* of clear violators
    gets more done. Each round takes the way that lately moved more of its picks.

    Where far more variables are free than a set holds, what is left to settle lies between rows
    that are alike, and scattered picks seldom bring those together. A *neighbourhood* does.
    """

    def __init__(self, variables: int) -> None:
        self.kept: Indices = np.empty(0, np.intp)
        self._was_kept = np.zeros(variables, bool)
        self._spread = False
        self._moves = 0
        # The share of fresh picks that moved: without spreading, and with.
        self._success = [1.0, 0.45]

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def pick(self, shard: Shard, ends: Ends) -> Indices:
        active, gram = len(shard.active), shard.gram
        # A round's own cost grows with the active set, and is spread over more picks.
        fresh = _FRESH // 2 if gram.dear else min(max(_FRESH, active // 32), 2 * _FRESH)
        fresh, largest = gram.round_size or (fresh, LARGEST)
        size = min(2 * len(self.kept) + fresh, largest)
        if active <= min(size * 3 // 2, largest) or active**2 * gram.entry_work < _CHEAP_BLOCK:
            return shard.active
        shard.work += 10 * active
        most_free = self._moves / _MOVES_EACH
        if most_free > _MANY_FREE and _MANY_FREE < shard.standing.count_free() < most_free:
            return self._neighbourhood(shard, ends, largest if gram.round_size else _NEIGHBOURHOOD)
        kept = self.kept[: size // 2]
        shard.standing.pass_over(shard.place_of[kept])
        fresh_ones = shard.standing.violators(ends, size - len(kept), self._choose)
        return np.sort(np.concatenate([kept, fresh_ones]))

    def _neighbourhood(self, shard: Shard, ends: Ends, size: int) -> Indices:
        """A few violators, and the contenders whose rows are most like the worst one's.

        A *contender* is free, or on the wrong side of the middle.
        """
        standing, count = shard.standing, shard.problem.rows
        centre = np.array([standing.worst(ends, int(self._random.integers(2))) % count])
        afar = standing.violators(ends, int(_FROM_AFAR * size), self._choose)
        clear = shard.gram.home.down(standing.clear(ends, -_NEARLY_HALF * ends.gap))
        near = shard.active[(~clear).nonzero()[0]]
        if len(near) > size - len(afar):
            rows = near % count
            likeness, _ = shard.gram.product(rows, centre, np.ones(1), np.float64)
            likeness /= np.where((norms := shard.norms[rows]) > 0, norms, np.inf)
            near = near[HOST.top(likeness, size - len(afar))]
        return np.sort(np.concatenate([afar, near]))

    def _choose(self, device: Device, scores: Array, floor: float, gap: float, count: int) -> Any:
        xp = device.xp
        if self._spread and (places := xp.nonzero(scores > floor + gap / 2)[0]).shape[0] > count:
            scores = scores[places]
            drawn = self._random.choice(places.shape[0], int(_DRAWN * count), False, shuffle=False)
            device.put(scores, drawn, math.inf)
        elif (places := xp.nonzero(scores > floor)[0]).shape[0] > count:
            scores = scores[places]
        else:
            return device.down(places)
        return device.down(places[device.top(scores, count)])

    def learn(self, chosen: WorkingSet, before: Floats) -> None:
        """Take note of which variables have moved from `before`, and which are now free."""
        free = np.empty((2, len(chosen.variables)), np.intp)
        box = chosen.beta, chosen.lower, chosen.upper
        new, old, moved, fresh, fresh_moved = _tally(
            chosen.variables, chosen.real, box, before, self.kept, self._was_kept, free
        )
        self._moves += moved
        # The newest come first, so that a long queue of free variables takes turns.
        self.kept = np.concatenate([free[0, :new], free[1, :old]])
        self._success[self._spread] = fresh_moved / max(1, fresh)
        self._success[not self._spread] += 0.01  # So that it gets another try.
        self._spread = self._success[True] > self._success[False] + 0.05


@compiled
def _tally(
    variables: Indices,
    places: Indices,
    box: tuple[Floats, Floats, Floats],
    before: Floats,
    kept: Indices,
    was_kept: Mask,
    free: Indices,
) -> tuple[int, int, int, int, int]:
    """Lists the free variables that are fresh, and the others. Counts those, and the moves."""
    beta, lower, upper = box
    new = old = moved = fresh = fresh_moved = 0
    for v in kept:
        was_kept[v] = True
    for k in places:
        v = free[0, new] = free[1, old] = variables[k]
        is_free, is_fresh = (lower[k] < beta[k]) & (beta[k] < upper[k]), not was_kept[v]
        new, old = new + (is_free & is_fresh), old + (is_free & was_kept[v])
        moved, fresh = moved + (beta[k] != before[v]), fresh + is_fresh
        fresh_moved += is_fresh & (beta[k] != before[v])
    for v in kept:
        was_kept[v] = False
    return new, old, moved, fresh, fresh_moved
