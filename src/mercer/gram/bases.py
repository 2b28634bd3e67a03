"""A tile's first stage: dot products, distances or matches of a panel and a few points."""

from typing import Any

import numpy as np

from mercer.gram.rows import Packed
from mercer.kernels.formula import L1_DISTANCE, MATCHES, SQUARED_DISTANCE, Formula
from mercer.runtime import simd
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.jit import helper, inlined


@inlined
def _fill_dots(
    tile: Floats, panel: Floats, line_of: Indices, offsets: Floats, points: Packed, ids: Indices
) -> None:
    lanes, width = simd.lanes(tile, simd.WIDE_BYTES), np.uintp(points.width)
    values, columns, starts = points.values, points.columns, points.starts
    in_fours = len(ids) // 4 * 4 if points.dense else 0
    for j in range(0, in_fours, 4):  # Each load of the panel serves four points.
        p, q = np.uintp(ids[np.uintp(j)]), np.uintp(ids[np.uintp(j + 1)])
        r, s = np.uintp(ids[np.uintp(j + 2)]), np.uintp(ids[np.uintp(j + 3)])
        for lane in range(0, lanes, simd.lanes(tile, simd.BAND_BYTES)):
            own = simd.load_band(offsets, lane)
            a, b = own + points.offsets[p], own + points.offsets[q]
            c, d = own + points.offsets[r], own + points.offsets[s]
            for k in range(width):
                line = simd.load_band(panel, np.intp(k) * lanes + lane)
                a, b = a + line * values[p * width + k], b + line * values[q * width + k]
                c, d = c + line * values[r * width + k], d + line * values[s * width + k]
            simd.store(tile, j * lanes + lane, a)
            simd.store(tile, (j + 1) * lanes + lane, b)
            simd.store(tile, (j + 2) * lanes + lane, c)
            simd.store(tile, (j + 3) * lanes + lane, d)
    for j in range(in_fours, len(ids)):
        point = np.uintp(ids[np.uintp(j)])
        start = starts[point]
        total = simd.load_wide(offsets, 0) + points.offsets[point]
        if points.dense:
            for k in range(points.width):
                total = total + simd.load_wide(panel, k * lanes) * values[np.uintp(start + k)]
        else:
            for k in range(start, starts[point + np.uintp(1)]):
                line = line_of[columns[np.uintp(k)]]
                total = total + simd.load_wide(panel, line * lanes) * values[np.uintp(k)]
        simd.store(tile, j * lanes, total)


@inlined
def _add_distance(base: int, total: Any, panel: Floats, point: Floats, first: int) -> Any:
    """A loop for each base, since a branch inside would push the sums out of their registers."""
    lanes, columns = simd.lanes(panel, simd.WIDE_BYTES), range(first, len(point))
    if base == SQUARED_DISTANCE:
        for k in columns:
            gap = point[np.uintp(k)] - simd.load_wide(panel, k * lanes)
            total = total + gap * gap
    elif base == L1_DISTANCE:
        for k in columns:
            total = total + simd.magnitude(point[np.uintp(k)] - simd.load_wide(panel, k * lanes))
    else:
        for k in columns:
            x, z = simd.load_wide(panel, k * lanes), point[np.uintp(k)]
            total = total + (z - x) * simd.where(x + z > 0, (z - x) / (x + z), 0)
    return total


@helper
def _fill_distances(
    base: int,
    tile: Floats,
    panel: Floats,
    line_of: Indices,
    scratch: Floats,
    points: Packed,
    ids: Indices,
) -> None:
    """`scratch` has one zero for each of the panel's lines, and takes each sparse point in turn."""
    lanes = simd.lanes(tile, simd.WIDE_BYTES)
    for j in range(len(ids)):
        start, stop = points.starts[ids[j]], points.starts[ids[j] + 1]
        total = simd.full_like(simd.load_wide(panel, 0), 0)
        point, first = points.values[start:stop], 0
        if not points.dense:
            for k in range(start, stop):
                line, value = line_of[points.columns[k]], points.values[k]
                scratch[line] = value
                if line == 0:
                    total = total + (value * value if base == SQUARED_DISTANCE else abs(value))
            point, first = scratch, 1
        simd.store(tile, j * lanes, _add_distance(base, total, panel, point, first))
        for k in range(0 if points.dense else start, 0 if points.dense else stop):
            scratch[line_of[points.columns[k]]] = 0


@helper
def _fill_matches(longest: int, tile: Floats, panel: Floats, points: Packed, ids: Indices) -> None:
    """Sums `Formula.run_score` over the positions of dense rows."""
    lanes, half = simd.lanes(tile, simd.WIDE_BYTES), simd.lanes(tile, simd.NARROW_BYTES)
    for j in range(len(ids)):
        start = points.starts[ids[j]]
        for lane in range(0, lanes, half):  # Narrow vectors, since each needs two registers.
            total = run = simd.full_like(simd.load(panel, 0), 0)
            for k in range(points.width):
                letter = points.values[np.uintp(start + k)]
                if letter == 0:
                    break
                gap = simd.load(panel, k * lanes + lane) - letter
                run = simd.where(gap * gap < 0.5, simd.minimum(run + 1, longest), 0)
                total = total + run * (2 * longest + 1 - run)
            simd.store(tile, j * lanes + lane, total)


@inlined
def fill_base(
    formula: Formula,
    tile: Floats,
    panel: Floats,
    line_of: Indices,
    offsets: Floats,
    scratch: Floats | None,
    lines: int,
    points: Packed,
    ids: Indices,
) -> None:
    """Dot products come without `scratch`, so that a fit with them compiles no other base."""
    simd.as_written()
    if scratch is None:
        _fill_dots(tile, panel, line_of, offsets, points, ids)
    elif formula.base == MATCHES:
        _fill_matches(formula.longest_run, tile, panel, points, ids)
    else:
        _fill_distances(formula.base, tile, panel, line_of, scratch[:lines], points, ids)
