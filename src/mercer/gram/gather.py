"""Blocks and products from kernel values that are already in memory."""

import numpy as np

from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.jit import compiled, helper
from mercer.runtime.threads import run_all, spans, task_size

ENTRY_WORK = 0.7
_LINES_AT_ONCE = 4
_WORTH_WHOLE = 0.1  # This share of a line's columns touches most of its memory.


@helper
def take_line(source: Floats, columns: Indices, factor: float, line: Floats) -> None:
    for i in range(len(line)):
        line[i] = factor * source[np.uintp(columns[i])]


@compiled
def _copy(matrix: Floats, lines: Indices, columns: Indices, block: Floats, places: Indices) -> None:
    for j in range(len(lines)):
        take_line(matrix[lines[j]], columns, 1.0, block[places[j]])


@compiled
def _add(
    matrix: Floats,
    lines: Indices,
    columns: Indices | None,
    weights: Floats,
    sums: Floats,
    start: int,
    stop: int,
) -> None:
    """Without `columns` it takes them all, a vector at a time."""
    for j in range(0, len(lines), _LINES_AT_ONCE):
        a, b = matrix[lines[j]], matrix[lines[j + 1]]
        c, d = matrix[lines[j + 2]], matrix[lines[j + 3]]
        for k in range(len(weights)):
            wa, wb, wc, wd = weights[k, j], weights[k, j + 1], weights[k, j + 2], weights[k, j + 3]
            total = sums[k]
            for i in range(np.uintp(start), np.uintp(stop)):
                at = i if columns is None else np.uintp(columns[i])
                total[i] += (wa * a[at] + wb * b[at]) + (wc * c[at] + wd * d[at])


def copy(matrix: Floats, lines: Indices, columns: Indices, block: Floats, places: Indices) -> None:
    """block[places] = matrix[lines][:, columns]"""
    run_all(
        lambda span: _copy(matrix, lines[span], columns, block, places[span]),
        spans(len(lines), task_size(len(lines), ENTRY_WORK * len(columns))),
    )


def sums(matrix: Floats, lines: Indices, columns: Indices, weights: Floats) -> Floats:
    """weights @ matrix[lines][:, columns], summed in float64."""
    padding = -len(lines) % _LINES_AT_ONCE
    lines = np.concatenate([lines, lines[:1].repeat(padding)])
    weights = np.hstack([weights, np.zeros((len(weights), padding))])
    whole = len(columns) > _WORTH_WHOLE * matrix.shape[1]
    chosen, count = (None, matrix.shape[1]) if whole else (columns, len(columns))
    result = np.zeros((len(weights), count))
    work = ENTRY_WORK * len(lines) * len(columns) / max(1, count)
    run_all(
        lambda span: _add(matrix, lines, chosen, weights, result, span.start, span.stop),
        spans(count, task_size(count, work, 256)),
    )
    return result.take(columns, axis=1) if whole else result
