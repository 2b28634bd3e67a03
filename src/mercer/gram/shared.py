"""Kernel values that pairs of classes share."""

from collections.abc import Sequence

import numpy as np

from mercer.gram.base import Gram
from mercer.gram.given import StoredGram
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.memory import Scratch
from mercer.runtime.threads import run_all


class PairBlocks:
    """Holds each class's own block, so that a pair computes only the block between its two."""

    def __init__(self, gram: Gram, members: Sequence[Indices], most_rows: int) -> None:
        self._gram, self._members, self._most_rows = gram, members, most_rows
        self._own: dict[int, Floats] = {}
        self._scratch = Scratch()
        smallest = min(map(len, members))

        def compute(k: int) -> None:
            if 0 < len(members[k]) <= most_rows - smallest:
                self._own[k] = gram.square(members[k])

        run_all(compute, range(len(members)))

    def pair(self, i: int, j: int) -> Gram | None:
        """Class i's rows and then class j's, unless they are too many."""
        first, second = self._members[i], self._members[j]
        if len(first) + len(second) > self._most_rows:
            return None
        return StoredGram(self.matrix(i, j), self._gram.definite)

    def matrix(self, i: int, j: int) -> Floats:
        """Of both classes, or of one if they are the same. The thread's next call overwrites it."""
        if i == j:
            return self._own[i]
        between = self._gram.block(self._members[i], self._members[j], np.float64)
        split, size = len(between), sum(between.shape)
        whole = self._scratch.square(size, np.float64)
        whole[:split, :split], whole[:split, split:] = self._own[i], between
        whole[split:, :split], whole[split:, split:] = between.T, self._own[j]
        return whole
