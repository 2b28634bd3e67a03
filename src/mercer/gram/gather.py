"""Blocks and products from kernel values that are already in memory."""

import numpy as np

from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.jit import compiled, helper
from mercer.runtime.threads import run_all, spans, task_size

ENTRY_WORK = 0.7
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
def add_lines(
    matrix: Floats,
    lines: Indices,
    columns: Indices | None,
    weights: Floats,
    sums: Floats,
    start: int,
    stop: int,
) -> None:
    """Add the weighted lines to `sums[:, start:stop]`. Without `columns` it takes them all.

    Memory delivers four lines side by side half as fast again as one after another.
    """
    last = len(lines) - 1
    for j in range(0, len(lines), 4):
        p, q, r = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a, b, c, d = matrix[lines[j]], matrix[lines[p]], matrix[lines[q]], matrix[lines[r]]
        for k in range(len(weights)):
            w, total = weights[k], sums[k]
            wa, wb, wc, wd = w[j], w[p] * (p > j), w[q] * (q > p), w[r] * (r > q)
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
    weights = np.ascontiguousarray(weights, np.float64)
    whole = len(columns) > _WORTH_WHOLE * matrix.shape[1]
    chosen, count = (None, matrix.shape[1]) if whole else (columns, len(columns))
    result = np.zeros((len(weights), count))
    work = ENTRY_WORK * len(lines) * len(columns) / max(1, count)
    run_all(
        lambda span: add_lines(matrix, lines, chosen, weights, result, span.start, span.stop),
        spans(count, task_size(count, work, 256)),
    )
    return result.take(columns, axis=1) if whole else result
