"""The ways to name some columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def column_tuple(columns: Any) -> tuple[int | str, ...]:
    """From a number, a name, a list of them, a mask, or a slice that gives its end."""
    given = columns
    if isinstance(columns, slice) and isinstance(columns.stop, int):
        start = columns.start or 0
        columns = range(start, columns.stop, columns.step or 1) if start * columns.stop >= 0 else ()
    items = np.array(columns, dtype=object, ndmin=1).tolist()
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    if all(isinstance(item, bool) for item in items):
        items = np.flatnonzero(items).tolist()
    if not items or not all(type(item) in (int, str) for item in items):
        raise ValueError(
            "columns must be one or more column numbers or names, a mask, or a slice with an end. "
            f"Got {given!r} instead."
        )
    return tuple(items)


def column_numbers(
    columns: Sequence[int | str], width: int, names: Sequence[Any] | None
) -> tuple[int, ...]:
    numbers: dict[Any, int] = {name: number for number, name in enumerate(names or ())}
    for column in columns:
        if isinstance(column, str) and column not in numbers:
            has = "no column of that name" if names else "no column names"
            raise ValueError(f"The kernel is restricted to column {column!r}, but X has {has}.")
        if isinstance(column, int) and not -width <= column < width:
            raise ValueError(f"The kernel is restricted to column {column}, but X has {width}.")
    return tuple(numbers[c] if isinstance(c, str) else c % width for c in columns)
