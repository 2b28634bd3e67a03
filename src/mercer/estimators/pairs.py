"""One-vs-one arithmetic. Pair (i, j) has i < j, and its function is positive for class i."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer.runtime.arrays import Floats, Indices, Mask

# Half a million pairs of classes.
MOST_CLASSES = 1000


def require_few_classes(count: int, regression: str, name: str = "y") -> None:
    if count > MOST_CLASSES:
        raise ValueError(
            f"{name} has {count:,} classes, and the limit is {MOST_CLASSES:,}. If it is a "
            f"quantity, use regression ({regression})."
        )


@lru_cache(maxsize=8)
def pair_classes(classes: int) -> tuple[Indices, Indices]:
    first, second = np.triu_indices(classes, 1)
    return first, second


def function_places(coefficients: Floats, counts: Indices) -> Iterator[tuple[Indices, Indices]]:
    """For each function, the lines and columns of its coefficients that are not zero.

    `counts` has each class's number of support vectors, or else just their total.
    """
    classes = np.arange(len(counts)).repeat(counts)
    members = np.split(np.arange(len(classes)), np.cumsum(counts)[:-1])
    pairs = zip(*pair_classes(len(counts)), strict=True) if len(counts) > 1 else [(0, 1)]
    for i, j in pairs:
        columns = np.concatenate([members[i], *members[j : j + 1]])
        lines = np.where(classes[columns] == i, j - 1, i)
        used = coefficients[lines, columns] != 0
        yield lines[used], columns[used]


def by_function(shares: Floats) -> Floats:
    """Add each pair's two shares of an array that is (class, opponent, ...), if it has classes."""
    if len(shares) == 1:
        return np.asarray(shares[0])
    first, second = pair_classes(len(shares))
    return np.asarray(shares[first, second - 1] + shares[second, first])


def table(for_first: NDArray[Any], for_second: NDArray[Any], classes: int) -> NDArray[Any]:
    """Spread (pair, row) values into (class, opponent, row), with zeros on the diagonal."""
    first, second = pair_classes(classes)
    spread = np.zeros((classes, classes, for_first.shape[1]), for_first.dtype)
    spread[first, second], spread[second, first] = for_first, for_second
    return spread


def _votes(for_first: Mask, for_second: Mask, classes: int) -> Indices:
    return np.asarray(table(for_first, for_second, classes).sum(axis=1, dtype=np.int16))


def winners(values: Floats, error: Floats | None, classes: int) -> Indices:
    """Each row's class by vote, the first among equals; −1 where the errors could change it."""
    if classes == 2:
        best = (values[0] <= 0).astype(np.intp)
        return best if error is None else np.where(_unknown(values, error)[0], -1, best)
    if error is None:
        return np.asarray(_votes(values > 0, values <= 0, classes).argmax(axis=0))
    unknown = _unknown(values, error)
    sure = _votes((values > 0) & ~unknown, (values <= 0) & ~unknown, classes)
    open_votes = _votes(unknown, unknown, classes)
    best, rows = sure.argmax(axis=0), np.arange(values.shape[1])
    # The leader must also lead when every open vote goes against it.
    open_votes[best, rows] = 0
    return np.where((sure + open_votes).argmax(axis=0) == best, best, -1)


def one_vs_rest(values: Floats, classes: int) -> Floats:
    """(row, class): the votes, plus the summed confidences squeezed into (−⅓, ⅓)."""
    confidence = table(values, -values, classes).sum(axis=1)
    votes = _votes(values >= 0, values < 0, classes)
    return np.asarray(votes + confidence / (3 * (np.abs(confidence) + 1))).T


def _unknown(values: Floats, error: Floats) -> Mask:
    """Signs that rounding or overflow in float32 may have turned."""
    return ~(np.abs(values) > error) | np.isinf(values)
