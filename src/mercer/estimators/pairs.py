"""One-vs-one arithmetic. Pair (i, j) has i < j, and its function is positive for class i."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.jit import compiled, shared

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
    values: Floats = shares[first, second - 1]
    values += shares[second, first]
    return values


@compiled
def _count_votes(values: Floats, error: Floats | None, sure: Indices, unsure: Indices) -> None:
    pair = 0
    for i in range(len(sure)):
        for j in range(i + 1, len(sure)):
            for row in range(values.shape[1]):
                value, known = values[pair, row], True
                if error is not None:
                    known = _is_known(value, error[i, row] + error[j, row])
                    unsure[i, row] += not known
                    unsure[j, row] += not known
                sure[i, row] += known & (value > 0)
                sure[j, row] += known & (value <= 0)
            pair += 1


@shared
def _is_known(values: Any, error: Any) -> Any:
    """Whether the sign is beyond the reach of rounding or overflow in float32."""
    return (abs(values) > error) & (abs(values) < np.inf)


def winners(values: Floats, error: Floats | None, classes: int) -> Indices:
    """Each row's class by vote, the first among equals; −1 where the errors could change it.

    A pair's error is the sum of its classes' lines of `error`, unless there is only one.
    """
    if classes == 2:
        side = (values[0] <= 0).astype(np.intp)
        return side if error is None else np.where(_is_known(values[0], error[0]), side, -1)
    sure, unsure = np.zeros((2, classes, values.shape[1]), np.int32)
    error = None if error is None else np.ascontiguousarray(error)
    _count_votes(np.ascontiguousarray(values), error, sure, unsure)
    best: Indices = sure.argmax(axis=0)
    if error is None:
        return best
    # The leader must also lead when every open vote goes against it.
    unsure[best, np.arange(len(best))] = 0
    return np.where((sure + unsure).argmax(axis=0) == best, best, -1)


@compiled
def _add_confidence(values: Floats, votes: Floats, confidence: Floats) -> None:
    pair = 0
    for i in range(len(votes)):
        for j in range(i + 1, len(votes)):
            for row in range(values.shape[1]):
                value = values[pair, row]
                votes[i, row] += value >= 0
                votes[j, row] += value < 0
                confidence[i, row] += value
                confidence[j, row] -= value
            pair += 1


def one_vs_rest(values: Floats, classes: int) -> Floats:
    """(row, class): the votes, plus the summed confidences squeezed into (−⅓, ⅓)."""
    votes, confidence = np.zeros((2, classes, values.shape[1]))
    _add_confidence(np.ascontiguousarray(values), votes, confidence)
    return np.asarray(votes + confidence / (3 * (np.abs(confidence) + 1))).T
