"""Running the tile loop over many rows: cutting the work up, threads, and BLAS for wide rows."""

from collections.abc import Callable

import numpy as np

from mercer.gram import tiles
from mercer.gram.packing import panel_rows
from mercer.gram.rows import Packed
from mercer.kernels.formula import CHI_SQUARED, DOT, L1_DISTANCE, MATCHES, SQUARED_DISTANCE, Formula
from mercer.runtime import simd
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.threads import check_cancelled, run_all, spans, task_size

# From this width on, BLAS makes the dot products of dense rows. With registers enough, the tiles
# are faster for as long as a panel stays in the cache.
BLAS_WIDTH = 2048 if simd.MANY_REGISTERS else 64
_BLAS_ROWS, _BLAS_ENTRIES = 256, 2**17
_STRIP_BYTES, _FEWEST_IN_STRIP, _STRIP_ROWS = 2**18, 2048, 512
_VALUE_WORK = {
    DOT: 0.025,
    SQUARED_DISTANCE: 0.04,
    L1_DISTANCE: 0.05,
    CHI_SQUARED: 0.2,
    MATCHES: 0.2,
}
_NO_SUMS = np.empty((0, 0))


def entry_work(formula: Formula, rows: Packed) -> float:
    values = len(rows.values) / max(1, len(rows.offsets))
    if rows.dense:
        return 0.4 + _VALUE_WORK[formula.base] * values
    if formula.base == DOT:
        return 0.4 + 0.045 * values
    # A sparse distance runs over every column that any row of the panel uses.
    return 0.4 + _VALUE_WORK[formula.base] * min(rows.width, 16 * values)


def sums(
    formula: Formula,
    rows: Packed,
    row_ids: Indices,
    points: Packed,
    point_ids: Indices,
    weights: Floats,
    segments: Indices,
) -> Floats:
    """weights @ K[points, rows] over each segment of points, as (segment, weight vector, row)."""
    dtype = rows.values.dtype
    padded = len(row_ids) + -len(row_ids) % panel_rows(dtype.type)
    result = np.zeros(((len(segments) - 1) * len(weights), padded))
    weights = np.ascontiguousarray(weights, dtype)
    no_block = np.empty((0, 0), dtype)
    _sweep(formula, rows, row_ids, points, point_ids, weights, segments, result, no_block)
    return result.reshape(len(segments) - 1, len(weights), padded)[:, :, : len(row_ids)]


def fill(
    formula: Formula,
    block: Floats,
    rows: Packed,
    row_ids: Indices,
    points: Packed,
    point_ids: Indices,
) -> None:
    """Write K[points, rows]."""
    no_weights, segments = np.empty((0, 0), block.dtype), np.array([0, len(point_ids)])
    _sweep(formula, rows, row_ids, points, point_ids, no_weights, segments, _NO_SUMS, block)


def _sweep(
    formula: Formula,
    rows: Packed,
    row_ids: Indices,
    points: Packed,
    point_ids: Indices,
    weights: Floats,
    segments: Indices,
    sums: Floats,
    block: Floats,
) -> None:
    """Tasks split the rows, so no sum depends on how many threads there are."""
    precision = rows.values.dtype.type
    lanes = panel_rows(precision)
    row_work = len(point_ids) * entry_work(formula, points) * rows.values.itemsize / 4
    work: Callable[[slice], None]

    def evaluate(span: slice, strip: slice, dots: Floats, space: tiles.Workspace) -> None:
        whole = strip.stop - strip.start == len(point_ids)
        tiles.evaluate(
            tuple(formula),
            tuple(rows),
            row_ids[span],
            tuple(points),
            point_ids[strip],
            dots,
            weights if whole else np.ascontiguousarray(weights[:, strip]),
            segments if whole else segments.clip(strip.start, strip.stop) - strip.start,
            sums,
            block[strip],
            span.start,
            space,
        )

    if rows.dense and formula.base == DOT and rows.width >= BLAS_WIDTH:
        right = _gather(points, point_ids)
        # Not by the threads: BLAS's rounding depends on the shapes.
        size = _BLAS_ROWS * int(np.clip(_BLAS_ENTRIES / _BLAS_ROWS // max(1, len(right)), 1, 4))

        def work(span: slice) -> None:
            left, space = _gather(rows, row_ids[span]), tiles.workspace(formula, rows, 0, precision)
            length = _BLAS_ENTRIES // len(left)
            buffer = np.empty(min(len(right), length) * len(left) + lanes, precision)
            buffer[-lanes:] = 0
            for strip in spans(len(right), length):
                check_cancelled()
                dots = buffer[: len(right[strip]) * len(left)].reshape(-1, len(left))
                evaluate(span, strip, np.matmul(right[strip], left.T, out=dots), space)

    else:
        size, strips = task_size(len(row_ids), row_work, lanes), [slice(0, len(point_ids))]
        point_bytes = points.values.nbytes / max(1, len(points.offsets)) + 16
        length = max(_FEWEST_IN_STRIP, int(_STRIP_BYTES / point_bytes) // tiles.DEPTH * tiles.DEPTH)
        if len(point_ids) > length and len(row_ids) >= _STRIP_ROWS:
            # Every panel reads all the points, so they lie together and come a cacheful at a time.
            if len(point_ids) < len(points.offsets):
                points, point_ids = points.take(point_ids), np.arange(len(point_ids))
            size, strips = max(size, _STRIP_ROWS), spans(len(point_ids), length)

        def work(span: slice) -> None:
            space = tiles.workspace(formula, rows, max(rows.width, points.width), precision)
            for strip in strips:
                check_cancelled()
                evaluate(span, strip, np.empty((0, 0), precision), space)

    run_all(work, spans(len(row_ids), size))


def _gather(rows: Packed, ids: Indices) -> Floats:
    """The rows as a matrix, which is a view if they are consecutive."""
    if len(ids) and ids[-1] - ids[0] == len(ids) - 1 and (ids[1:] > ids[:-1]).all():
        return np.asarray(rows.matrix()[ids[0] : ids[-1] + 1])
    return np.asarray(rows.matrix().take(ids, axis=0))
