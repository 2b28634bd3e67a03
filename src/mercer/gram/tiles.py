"""The compiled loop behind every built-in kernel.

Rows are packed, a vector's width at a time, into a transposed *panel*. A *tile* is that panel
against a few points, and goes through three stages without leaving the L1 cache: the base (a dot
product or a distance), the map (a power, exp or tanh), and a weighted sum or a store.
"""

from typing import Any, TypeAlias

import numpy as np

from mercer.gram.rows import Packed
from mercer.kernels.formula import DOT, EXP, L1_DISTANCE, MATCHES, POWER, SQUARED_DISTANCE, Formula
from mercer.runtime import simd
from mercer.runtime.arrays import Floats, Indices, Precision
from mercer.runtime.jit import compiled, helper, inlined
from mercer.runtime.memory import aligned_empty

Workspace: TypeAlias = tuple[Floats, Floats, Floats, Floats | None, Indices]
# Packed rows, and each variable's place among them. A panel's worth of variables shares a panel.
Panels: TypeAlias = tuple[
    tuple[tuple[Any, ...], tuple[Any, ...], Indices, Floats, Floats, Floats | None, Indices],
    Indices,
]

# Points in a tile. float32 sums go no deeper, which keeps their error bound small.
DEPTH = 32
_ROWS_AHEAD = 8  # Of the next panel, fetched during each tile.

_LOG2_E = 1 / np.log(2)


def workspace(formula: Formula, rows: Packed, width: int, precision: Precision) -> Workspace:
    """Scratch space for one call of `evaluate` on some of these rows."""
    lanes = panel_rows(precision)
    lines = width if rows.dense else min(width, rows.longest * lanes) + 1
    space = aligned_empty(((lines + DEPTH + 1) * lanes + lines,), precision)
    # Unused lanes are computed too, and stray bits in them could be slow denormals.
    space[: (DEPTH + 1 + (lines if rows.dense else 1)) * lanes] = 0
    space[len(space) - lines :] = 0
    panel, scratch = (DEPTH + 1) * lanes, len(space) - lines
    line_of = np.zeros(0 if rows.dense else width, np.uint32)
    spare = None if formula.base == DOT else space[scratch:]
    return space[panel:scratch], space[lanes:panel], space[:lanes], spare, line_of


def panels(formula: Formula, rows: Packed, ids: Indices) -> Panels:
    """What `fill_line` needs, for a multiple of `panel_rows` ids. Distances need dense rows."""
    lanes = panel_rows(rows.values.dtype.type)
    transposed = aligned_empty((len(ids) // lanes, rows.width * lanes), rows.values.dtype.type)
    _pack_all(tuple(rows), ids, transposed)
    offsets, line_of = rows.offsets[ids].reshape(-1, lanes), np.arange(rows.width, dtype=np.uint32)
    scratch = None if formula.base == DOT else np.empty(0, offsets.dtype)
    packed = tuple(formula), tuple(rows), ids, transposed, offsets, scratch, line_of
    return packed, np.arange(len(ids))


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
def _prefetch(rows: Packed, ids: Indices) -> None:
    """The start of each row, since scattered rows come late from memory."""
    line = simd.lanes(rows.values, simd.NARROW_BYTES)
    for row in ids:
        start = row * rows.width if rows.dense else rows.starts[row]
        for k in range(0, min(rows.longest + line, 8 * line), line):
            simd.prefetch(rows.values, start + k)


@compiled
def _pack_all(fields: tuple[Any, ...], ids: Indices, panels: Floats) -> None:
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
def _pack(rows: Packed, ids: Indices, panel: Floats, line_of: Indices, offsets: Floats) -> int:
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
def _fill_base(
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


@helper
def apply_map(tile: Floats, size: int, formula: Formula) -> None:
    if formula.map == EXP:
        for k in range(0, size, simd.lanes(tile, simd.QUAD_BYTES)):
            simd.store(tile, k, simd.exp2(simd.load_quad(tile, k) * (formula.scale * _LOG2_E)))
    elif formula.map == POWER:
        for k in range(0, size, simd.lanes(tile, simd.WIDE_BYTES)):
            factor = simd.load_wide(tile, k) * formula.scale + formula.shift
            power = simd.full_like(factor, 1)
            for _ in range(formula.degree):
                power = power * factor
            simd.store(tile, k, power)
    else:
        for k in range(0, size, simd.lanes(tile, simd.NARROW_BYTES)):
            x = simd.load(tile, k) * formula.scale + formula.shift
            decay = simd.exp2(simd.magnitude(x) * (-2 * _LOG2_E))
            magnitude = (1 - decay) / (1 + decay)
            simd.store(tile, k, simd.where(x < 0, 0 - magnitude, magnitude))


@helper
def _add_sums(
    tile: Floats, exponent: float, weights: Floats, start: int, depth: int, sums: Floats, at: int
) -> None:
    """Two weight vectors at a time. Given an `exponent`, it sums 2 to the tile times that."""
    lanes = simd.lanes(tile, simd.WIDE_BYTES)
    for c in range(0, len(weights), 2):
        one, other = weights[c, start:], weights[min(c + 1, len(weights) - 1), start:]
        for lane in range(0, lanes, simd.lanes(tile, simd.QUAD_BYTES)):
            a = b = simd.full_like(simd.load_quad(tile, 0), 0)
            for j in range(depth):
                value = simd.load_quad(tile, j * lanes + lane)
                if exponent:
                    value = simd.exp2(value * exponent)
                a, b = a + value * one[j], b + value * other[j]
            simd.add_into(sums, at + c * sums.shape[1] + lane, a)
            if c + 1 < len(weights):
                simd.add_into(sums, at + (c + 1) * sums.shape[1] + lane, b)


@helper
def _store(tile: Floats, depth: int, count: int, block: Floats, top: int, left: int) -> None:
    lanes = simd.lanes(tile, simd.WIDE_BYTES)
    for j in range(depth):
        if count == lanes:
            corner = (top + j) * block.shape[1] + left
            simd.store(block, corner, simd.load_wide(tile, j * lanes))
            # The next tile's lines lie too far apart for the processor to foresee them.
            for lane in range(0, lanes, simd.lanes(tile, simd.NARROW_BYTES)):
                simd.prefetch(block, corner + DEPTH * block.shape[1] + lane)
        else:
            for lane in range(count):
                block[np.uintp(top + j), np.uintp(left + lane)] = tile[np.uintp(j * lanes + lane)]


@helper
def fill_line(panels: Panels, variable: int, line: Floats) -> None:
    """One line of the variables' kernel matrix. It must have whole panels."""
    simd.as_written()
    (formula_fields, fields, ids, transposed, offsets, scratch, line_of), places = panels
    rows, point, lanes = (
        Packed(*fields),
        ids[places[variable] :][:1],
        simd.lanes(line, simd.WIDE_BYTES),
    )
    formula = Formula(*formula_fields)
    for start in range(0, len(line), lanes):
        k, tile = np.uintp(places[np.uintp(start)] // lanes), line[start:]
        _fill_base(formula, tile, transposed[k], line_of, offsets[k], scratch, 0, rows, point)
    apply_map(line, len(line), formula)


@compiled
def evaluate(
    formula_fields: tuple[Any, ...],
    row_fields: tuple[Any, ...],
    row_ids: Indices,
    point_fields: tuple[Any, ...],
    point_ids: Indices,
    dots: Floats,
    weights: Floats,
    segments: Indices,
    sums: Floats,
    block: Floats,
    first: int,
    space: Workspace,
) -> None:
    """Evaluate K[points, rows], writing from column `first` of `block` or else of `sums`.

    `sums[s * len(weights) + c]` gains `weights[c] @ K` over the points in `segments[s : s + 2]`,
    and must have room for a whole last panel. `dots`, unless empty, holds the dot products
    already, and must be followed by a panel's worth of readable memory. The named tuples come as
    plain ones, which Numba dispatches on many times faster.
    """
    formula, rows, points = Formula(*formula_fields), Packed(*row_fields), Packed(*point_fields)
    panel, tile, offsets, scratch, line_of = space
    lanes = simd.lanes(tile, simd.WIDE_BYTES)
    # Values that are summed only once need never be stored.
    exponent = formula.scale * _LOG2_E if formula.map == EXP and 0 < len(weights) <= 2 else 0.0
    for top in range(0, len(row_ids), lanes):
        ids = row_ids[top : top + lanes]
        for lane in range(len(ids)):
            offsets[lane] = rows.offsets[ids[lane]]
        ahead = top + lanes
        lines = 0 if dots.size else _pack(rows, ids, panel, line_of, offsets)
        for segment in range(len(segments) - 1):
            for start in range(segments[segment], segments[segment + 1], DEPTH):
                depth = min(DEPTH, segments[segment + 1] - start)
                chosen = point_ids[start : start + depth]
                _prefetch(rows, row_ids[ahead : min(ahead + _ROWS_AHEAD, top + 2 * lanes)])
                ahead += _ROWS_AHEAD
                if dots.size:
                    for j in range(depth):
                        dot = simd.load_wide(dots, (start + j) * len(row_ids) + top)
                        offset = simd.load_wide(offsets, 0) + points.offsets[chosen[j]]
                        simd.store(tile, j * lanes, dot + offset)
                else:
                    _fill_base(
                        formula, tile, panel, line_of, offsets, scratch, lines, points, chosen
                    )
                if not exponent:
                    apply_map(tile, depth * lanes, formula)
                if block.size:
                    _store(tile, depth, len(ids), block, start, first + top)
                at = segment * len(weights) * sums.shape[1] + first + top
                _add_sums(tile, exponent, weights, start, depth, sums, at)
        if not rows.dense:
            for row in ids:
                for k in range(rows.starts[row], rows.starts[row + 1]):
                    line_of[rows.columns[np.uintp(k)]] = 0
