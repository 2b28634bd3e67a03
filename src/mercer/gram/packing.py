"""Transposing rows into panels, so that each lane of a vector is one row."""

from typing import Any

import numpy as np

from mercer.gram.rows import Packed
from mercer.runtime import simd
from mercer.runtime.arrays import Floats, Indices, Precision
from mercer.runtime.jit import compiled, helper


def panel_rows(precision: Precision) -> int:
    return simd.WIDE_BYTES // np.dtype(precision).itemsize


@helper
def _transpose(values: Floats, width: int, ids: Indices, panel: Floats) -> None:
    simd.as_written()
    lanes, side = simd.lanes(panel, simd.WIDE_BYTES), simd.SQUARE
    in_squares = len(ids) // side * side if width >= side else 0
    for lane in range(0, in_squares, side):
        for left in range(0, width, side):
            column = min(left, width - side)  # The last square overlaps the one before.
            simd.transpose(panel, column * lanes + lane, lanes, values, column, width, ids[lane:])
    for lane in range(in_squares, len(ids)):
        for column in range(width):
            panel[np.uintp(column * lanes + lane)] = values[np.uintp(ids[lane] * width + column)]


@helper
def prefetch(rows: Packed, ids: Indices) -> None:
    """The start of each row, since scattered rows come late from memory."""
    line = simd.lanes(rows.values, simd.NARROW_BYTES)
    for row in ids:
        start = row * rows.width if rows.dense else rows.starts[row]
        for k in range(0, min(rows.longest + line, 8 * line), line):
            simd.prefetch(rows.values, start + k)


@compiled
def pack_all(fields: tuple[Any, ...], ids: Indices, panels: Floats) -> None:
    """Here sparse rows get a line for every column too."""
    simd.as_written()
    rows, lanes = Packed(*fields), simd.lanes(panels, simd.WIDE_BYTES)
    for p in range(len(panels)):
        panel, own = panels[p], ids[p * lanes : (p + 1) * lanes]
        if rows.dense:
            _transpose(rows.values, rows.width, own, panel)
            continue
        for k in range(len(panel)):
            panel[k] = 0
        for lane in range(lanes):
            for k in range(rows.starts[own[lane]], rows.starts[own[lane] + 1]):
                panel[np.uintp(rows.columns[k] * lanes + lane)] = rows.values[k]


@helper
def pack(rows: Packed, ids: Indices, panel: Floats, line_of: Indices) -> int:
    """Transpose the rows into the panel, and return its number of lines.

    Sparse rows get a line only for the columns that they use. The rest share line 0, all zeros.
    """
    lanes = simd.lanes(panel, simd.WIDE_BYTES)
    if rows.dense:
        _transpose(rows.values, rows.width, ids, panel)
        return rows.width
    lines = 1
    for lane in range(len(ids)):
        start = rows.starts[ids[lane]]
        for k in range(start, rows.starts[ids[lane] + 1]):
            column = rows.columns[np.uintp(k)]
            if line_of[column] == 0:
                line_of[column] = lines
                simd.store(panel, lines * lanes, simd.load_wide(panel, 0))
                lines += 1
            panel[np.uintp(line_of[column] * lanes + lane)] = rows.values[np.uintp(k)]
    return lines
