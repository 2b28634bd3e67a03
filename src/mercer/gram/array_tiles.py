"""Tiles of an elementwise kernel in array-API code, which on CuPy is the GPU path."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mercer.gram.rounding import bounded_sums
from mercer.gram.tiled import Rows
from mercer.gram.tiles import DEPTH
from mercer.kernels.formula import DOT, EXP, L1_DISTANCE, SQUARED_DISTANCE, Formula
from mercer.runtime.arrays import Array, Floats, Indices, Precision
from mercer.runtime.devices import Device
from mercer.runtime.threads import check_cancelled, spans

_TILE_SHARE = 1 / 256  # Of the device's memory. A few tiles are alive at once.
_TILE_POINTS = 4096
_ALIGNMENT = 4  # Of a row's length, for the matrix product.


class DeviceRows:
    """Dense rows on a device. Each ends in its offset and a 1, which fold into the dot product."""

    def __init__(self, device: Device, rows: Rows) -> None:
        xp, packed = device.xp, rows.double
        count, self.width = len(packed.offsets), packed.width
        padded = self.width + 2 + -(self.width + 2) % _ALIGNMENT
        if 20 * count * padded > device.memory:
            raise ValueError(
                f"{count:,} rows of {self.width:,} features are too many for the device, which "
                f'holds them dense and has {device.memory / 2**30:.0f} GB. Use device="cpu".'
            )
        flat = xp.zeros(count * padded, dtype=xp.float64)
        if not packed.dense:
            starts = (np.arange(count) * padded).repeat(np.diff(packed.starts))
            device.put(flat, starts + packed.columns, packed.values)
        self.double = xp.reshape(flat, (count, padded))
        if packed.dense:
            self.double[:, : self.width] = device.up(packed.matrix())
        self.double[:, -2], self.double[:, -1] = device.up(packed.offsets), 1.0
        self.single = xp.astype(self.double, xp.float32)
        self.sensitivity = rows.sensitivity
        self.device_sensitivity = device.up(rows.sensitivity)

    def __getitem__(self, precision: Precision) -> Array:
        return self.single if precision is np.float32 else self.double


class ArrayTiles:
    """`row_ids` are on the device, and `point_ids` on the host."""

    def __init__(self, device: Device, formula: Formula) -> None:
        self.device, self.formula, self._xp = device, formula, device.xp

    def fill(self, block: Floats, data: DeviceRows, point_ids: Indices, row_ids: Array) -> None:
        """Write K[points, rows] into an array on the host."""
        precision = block.dtype.type
        with self.device.lock:
            rows = self._xp.take(data[precision], row_ids, axis=0)
            for span in spans(len(point_ids), self._side(block.shape[1], precision)):
                points = self._points(data, point_ids[span], precision)
                self.device.down_into(block[span], self._values(points, rows, data.width))

    def sums(
        self,
        rows: DeviceRows,
        row_ids: Array,
        points: DeviceRows,
        point_ids: Indices,
        weights: Floats,
        segments: Indices,
        precision: Precision,
    ) -> tuple[Array, Array | None]:
        """As `Expansion.sums`, with the results on the device."""
        xp = self._xp

        def run(weights: Floats) -> Array:
            sums = xp.zeros((len(segments) - 1, len(weights), row_ids.shape[0]), dtype=xp.float64)
            with self.device.lock:
                for k, (start, stop) in enumerate(pairwise(segments.tolist())):
                    own = point_ids[start:stop], weights[:, start:stop]
                    for span, part in self._parts(rows, row_ids, points, *own, precision):
                        sums[k, :, span] += part
            return sums

        if precision is np.float64:
            return run(weights), None
        sensitivities = points.sensitivity[point_ids], xp.take(rows.device_sensitivity, row_ids)
        relative = self.formula.map == EXP
        return bounded_sums(run, weights, segments, *sensitivities, relative, self.device)

    def _parts(
        self,
        rows: DeviceRows,
        row_ids: Array,
        points: DeviceRows,
        point_ids: Indices,
        weights: Floats,
        precision: Precision,
    ) -> Iterator[tuple[slice, Array]]:
        """Some rows at a time, weights @ K over some of the points."""
        xp, count = self._xp, row_ids.shape[0]
        padding = -len(point_ids) % DEPTH
        point_ids = np.concatenate([point_ids, point_ids[:1].repeat(padding)])
        weights = np.hstack([weights, np.zeros((len(weights), padding))]).astype(precision)
        for strip in spans(len(point_ids), max(_TILE_POINTS, self._side(count, precision))):
            chosen = self._points(points, point_ids[strip], precision)
            # The bound on float32's error needs sums that go no deeper than the tile loop's.
            depth = DEPTH if precision is np.float32 else chosen.shape[0]
            stacked = weights[:, strip].reshape(len(weights), -1, depth).transpose(1, 0, 2)
            stacked = self.device.up(stacked.copy())
            for span in spans(count, self._side(chosen.shape[0], precision)):
                check_cancelled()
                some = xp.take(rows[precision], row_ids[span], axis=0)
                tile = self._values(chosen, some, rows.width)
                parts = stacked @ xp.reshape(tile, (stacked.shape[0], depth, -1))
                yield span, xp.sum(parts, axis=0, dtype=xp.float64)

    def _side(self, other_side: int, precision: Precision) -> int:
        entries = _TILE_SHARE * self.device.memory / np.dtype(precision).itemsize
        return DEPTH * max(1, int(entries / DEPTH / max(1, other_side)))

    def _points(self, data: DeviceRows, ids: Indices, precision: Precision) -> Array:
        """For a dot product, in the form whose product with a row is the map's argument."""
        xp, formula = self._xp, self.formula
        if formula.base != DOT:
            return self.device.take(data[precision], ids)
        points = self.device.take(data.double, ids) * formula.scale
        points[:, -1] = points[:, -2] + formula.shift
        points[:, -2] = formula.scale
        return xp.astype(points, data[precision].dtype, copy=False)

    def _values(self, points: Array, rows: Array, width: int) -> Array:
        xp, formula = self._xp, self.formula
        if formula.base == DOT:
            return formula.mapped(points @ rows.T, xp)
        total = xp.zeros((points.shape[0], rows.shape[0]), dtype=rows.dtype)
        for k in range(width):
            x, z = points[:, k : k + 1], rows[:, k]
            gap = x - z
            if formula.base == SQUARED_DISTANCE:
                total += gap * gap
            elif formula.base == L1_DISTANCE:
                total += xp.abs(gap)
            else:
                total += gap * (gap / xp.where(x + z > 0, x + z, xp.ones_like(x)))
        return formula.mapped(total * formula.scale, xp)
