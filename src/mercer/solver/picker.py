"""Choosing each round's working set."""

from functools import cached_property
from typing import Any

import numpy as np

from mercer.runtime.arrays import Array, Indices, Mask
from mercer.runtime.devices import HOST, Device
from mercer.solver.certificate import Ends
from mercer.solver.shard import Shard

_FRESH = 320  # Violators in a set, at least; half as many where kernel values are dear.
_LARGEST = 1984  # Just under a power of two, whose stride would crowd the processor's cache.
_CHEAP_BLOCK = 1e6  # Work: about that of a round.
# The share of a spread pick that is drawn at random.
_DRAWN = 0.9
# Neighbourhoods take over from this many free variables, once each has moved a few times.
_MANY_FREE, _MOVES_EACH = 2000, 3
_NEIGHBOURHOOD, _FROM_AFAR = 1280, 0.1  # Its size, and the share that may lie anywhere.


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
        self._moved_share = [1.0, 0.45]  # Without spreading, and with.

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def pick(self, shard: Shard, ends: Ends) -> Indices:
        active, gram = len(shard.active), shard.gram
        # A round's own cost grows with the active set, and is spread over more picks.
        fresh = _FRESH // 2 if gram.dear else min(max(_FRESH, active // 32), 2 * _FRESH)
        fresh, largest = gram.round_size or (fresh, _LARGEST)
        size = min(2 * len(self.kept) + fresh, largest)
        if active <= min(size * 3 // 2, largest) or active**2 * gram.entry_work < _CHEAP_BLOCK:
            return shard.active
        if _MANY_FREE < shard.count_free() < self._moves / _MOVES_EACH:
            return self._neighbourhood(shard, ends, largest if gram.round_size else _NEIGHBOURHOOD)
        kept = self.kept[: size // 2]
        fresh_ones = shard.violators(ends, size - len(kept), kept, self._choose)
        return np.sort(np.concatenate([kept, fresh_ones]))

    def _neighbourhood(self, shard: Shard, ends: Ends, size: int) -> Indices:
        """A few violators, and the contenders whose rows are most like the worst one's."""
        afar = shard.violators(ends, int(_FROM_AFAR * size), self.kept[:0], self._choose)
        near, worst = shard.contenders(ends, afar)
        if len(near) > size - len(afar):
            rows, centre = (
                near % shard.problem.rows,
                self._random.choice(worst, 1) % shard.problem.rows,
            )
            likeness, _ = shard.gram.product(rows, centre, np.ones(1), np.float64)
            likeness /= np.where(shard.norms[rows] > 0, shard.norms[rows], np.inf)
            near = near[HOST.top(likeness, size - len(afar))]
        return np.sort(np.concatenate([afar, near]))

    def _choose(self, device: Device, violation: Array, gap: float, count: int) -> Any:
        xp = device.xp
        (places,) = xp.nonzero(violation > 0)
        if places.shape[0] <= count:
            return device.down(places)
        violation = xp.take(violation, places)
        if self._spread and (clear := xp.nonzero(violation > gap / 2)[0]).shape[0] > count:
            places, violation = xp.take(places, clear), xp.take(violation, clear)
            drawn = self._random.choice(clear.shape[0], int(_DRAWN * count), replace=False)
            device.put(violation, drawn, device.take(violation, drawn) + gap)
        return device.down(xp.take(places, device.top(violation, count)))

    def learn(self, picked: Indices, moved: Mask, free: Indices) -> None:
        """Take note of a round: which of the picked variables moved, and which are now free."""
        self._moves += int(np.count_nonzero(moved))
        self._was_kept[self.kept] = True
        fresh, old = moved[~self._was_kept[picked]], self._was_kept[free]
        self._was_kept[self.kept] = False
        # The newest come first, so that a long queue of free variables takes turns.
        self.kept = np.concatenate([free[~old], free[old]])
        self._moved_share[self._spread] = np.count_nonzero(fresh) / max(1, len(fresh))
        self._moved_share[not self._spread] += 0.01  # So that it gets another try.
        self._spread = bool(self._moved_share[True] > self._moved_share[False] + 0.05)
