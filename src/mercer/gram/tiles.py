"""The compiled loop behind every built-in kernel.

Rows are packed, a vector's width at a time, into a transposed *panel*. A *tile* is that panel
against a few points, and goes through three stages without leaving the L1 cache: the base (a dot
product or a distance), the map (a power, exp or tanh), and a weighted sum or a store.
"""

from typing import Any, TypeAlias

import numpy as np

from mercer.gram.bases import fill_base
from mercer.gram.packing import pack, pack_all, panel_rows, prefetch
from mercer.gram.rows import Packed
from mercer.kernels.formula import DOT, EXP, POWER, Formula
from mercer.runtime import simd
from mercer.runtime.arrays import Floats, Indices, Precision
from mercer.runtime.jit import compiled, helper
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
    pack_all(tuple(rows), ids, transposed)
    offsets, line_of = rows.offsets[ids].reshape(-1, lanes), np.arange(rows.width, dtype=np.uint32)
    scratch = None if formula.base == DOT else np.empty(0, offsets.dtype)
    packed = tuple(formula), tuple(rows), ids, transposed, offsets, scratch, line_of
    return packed, np.arange(len(ids))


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
    if exponent and len(weights) == 1:  # With one sum, a whole line of `exp2` can be in flight.
        total = simd.full_like(simd.load_wide(tile, 0), 0)
        for j in range(depth):
            line = simd.exp2(simd.load_wide(tile, j * lanes) * exponent)
            total = total + line * weights[0, np.uintp(start + j)]
        simd.add_into(sums, at, total)
        return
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
    formula, rows = Formula(*formula_fields), Packed(*fields)
    point, lanes = ids[places[variable] :][:1], simd.lanes(line, simd.WIDE_BYTES)
    for start in range(0, len(line), lanes):
        k, tile = np.uintp(places[np.uintp(start)] // lanes), line[start:]
        fill_base(formula, tile, transposed[k], line_of, offsets[k], scratch, 0, rows, point)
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
        lines = 0 if dots.size else pack(rows, ids, panel, line_of)
        for segment in range(len(segments) - 1):
            for start in range(segments[segment], segments[segment + 1], DEPTH):
                depth = min(DEPTH, segments[segment + 1] - start)
                chosen = point_ids[start : start + depth]
                prefetch(rows, row_ids[ahead : min(ahead + _ROWS_AHEAD, top + 2 * lanes)])
                ahead += _ROWS_AHEAD
                if dots.size:
                    for j in range(depth):
                        dot = simd.load_wide(dots, (start + j) * len(row_ids) + top)
                        offset = simd.load_wide(offsets, 0) + points.offsets[chosen[j]]
                        simd.store(tile, j * lanes, dot + offset)
                else:
                    fill_base(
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
