"""Many pairs of small classes laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer.runtime.arrays import Floats, Indices

GROUP_ROWS = 400  # The kernel matrix of two groups fits the processor's cache.


def class_groups(sizes: Indices, chosen: Indices, rows: int = GROUP_ROWS) -> list[Indices]:
    """The chosen classes, in runs of under twice `rows` rows. A larger class stands alone."""
    groups: list[list[int]] = []
    filled = rows
    for k, size in zip(chosen.tolist(), sizes[chosen].tolist(), strict=True):
        if filled >= rows or size >= rows:
            groups.append([])
            filled = 0
        groups[-1].append(k)
        filled += size
    return list(map(np.array, groups))


def group_pairs(groups: Sequence[Indices]) -> list[tuple[int, int]]:
    """Those that hold a pair of classes: two groups, or one with itself."""
    both = combinations_with_replacement(range(len(groups)), 2)
    return [(a, b) for a, b in both if a < b or len(groups[a]) > 1]


@dataclass(frozen=True)
class PairBatch:
    """A pair's variables are its first class's rows and then its second's, and any padding."""

    rows: Indices  # Of both groups, each once.
    sizes: Indices  # Of the classes that those rows make up.
    first: Indices  # Each pair's classes.
    second: Indices
    numbers: Indices  # Each pair's place among all.
    edges: Indices  # Pair p's second class starts at edges[2p + 1], and ends at edges[2p + 2].
    places: Indices  # Each variable's place among the rows.
    y: Floats  # 0 for padding.
    lines: Indices  # Each variable's line of `dual_coef_`.

    @classmethod
    def of(
        cls, members: Sequence[Indices], a: Indices, b: Indices, lanes: tuple[int, int] = (1, 1)
    ) -> "PairBatch":
        """With a class from each of two groups, which are the same or else in order.

        The first class is padded to a multiple of `lanes[0]`, and the pair to one of `lanes[1]`.
        """
        classes = a if a[0] == b[0] else np.concatenate([a, b])
        rows, sizes = [members[k] for k in classes], np.array([len(members[k]) for k in classes])
        left, right = np.nonzero((a[:, None] < classes) & (classes >= b[0]))
        i, j = classes[left], classes[right]
        between = -sizes[left] % lanes[0]
        after = -(sizes[left] + between + sizes[right]) % lanes[1]
        lengths = np.array([sizes[left], between, sizes[right], after]).T.ravel()
        ends, starts = lengths.cumsum(), (sizes.cumsum() - sizes)[np.array([left, right]).T]
        places = np.arange(ends[-1]) + (starts.repeat(2) - ends + lengths).repeat(lengths)
        return cls(
            np.concatenate(rows),
            sizes,
            i,
            j,
            i * (2 * len(members) - i - 3) // 2 + j - 1,
            np.append(0, ends[1::2]),
            places % sizes.sum(),
            np.array([1.0, 0.0, -1.0, 0.0] * len(i)).repeat(lengths),
            np.array([j - 1, i]).T.repeat(2).repeat(lengths),
        )

    @classmethod
    def whole(cls, y: Floats) -> "PairBatch":
        """A regression, as one class that pairs with itself."""
        rows, zero, count = np.arange(len(y)), np.zeros(1, int), len(y)
        return cls(
            rows, zero + count, zero, zero, zero, np.array([0, count, count]), rows, y, 0 * rows
        )

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """From one value a pair to one a variable."""
        return values.repeat(self.edges[2::2] - self.edges[:-2:2], axis=-1)

    def class_sums(self, values: Floats) -> Floats:
        """Of the variables' values, as (pair, class)."""
        return np.add.reduceat(values, self.edges[:-1]).reshape(-1, 2)
