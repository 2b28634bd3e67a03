"""A Gram and a fitted model whose kernel values are made on a device."""

import copy
from typing import Any

import numpy as np

from mercer.gram.array_tiles import ArrayTiles, DeviceRows
from mercer.gram.base import Expansion, Extension, Gram, Source, Subset
from mercer.gram.linear import LinearExpansion, LinearGram
from mercer.gram.tiled import TiledExpansion, TiledGram
from mercer.runtime.arrays import Array, Floats, Indices, Matrix, Precision
from mercer.runtime.devices import HOST, Device

# Below this, launching each small operation on a device would cost more than doing it on the host.
FEWEST_RESIDENT = 50_000
_SPEED_UP = 100  # Roughly, over one core. It only sizes the chunks of a prediction.


class DeviceGram(Subset, Source):
    """The tuned Gram still prepares the rows, finds copies and factors, and makes the model."""

    round_size = 1000, 1984

    def __init__(self, tuned: TiledGram, device: Device) -> None:
        super().__init__(tuned, np.arange(len(tuned)))
        self._tuned, self._tiles = tuned, ArrayTiles(device, tuned.frame.formula)
        self._rows = DeviceRows(device, tuned.rows)
        self.precision = self.precision if device.multiplies_in_float32() else np.float64
        self._last: tuple[Indices | None, Array] = None, None

    @property
    def device(self) -> Device:
        return self._tiles.device

    @property
    def home(self) -> Device:
        return self.device if len(self) >= FEWEST_RESIDENT else HOST

    @property
    def dear(self) -> bool:
        return False

    def panels(self, rows: Indices, precision: Precision) -> None:
        return None

    def subset(self, rows: Indices) -> Gram:
        part = copy.copy(self)
        part._ids, part.diagonal, part._last = self._ids[rows], self.diagonal[rows], (None, None)
        return part

    def _row_ids(self, rows: Indices) -> Array:
        """The solver asks for the same rows round after round."""
        if (last := self._last)[0] is not rows:
            last = self._last = rows, self.device.up(self._ids[rows])
        return last[1]

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        self._tiles.fill(block, self._rows, self._ids[rows], self.device.up(self._ids[points]))

    def _product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Array, Array | None]:
        data, row_ids, point_ids = self._rows, self._row_ids(rows), self._ids[points]
        if isinstance(self._tuned, LinearGram):
            normal = self.device.up(self._tuned.normal(point_ids, weights))
            return self.device.xp.take(data.double[:, : data.width] @ normal, row_ids), None
        segments = np.array([0, len(points)])
        sums, error = self._tiles.sums(
            data, row_ids, data, point_ids, weights[None], segments, precision
        )
        return sums[0, 0, :], None if error is None else error[0, :]

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        return _down(self.device, *self._product(rows, points, weights, precision))

    def product_at_home(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Array, Array | None]:
        operands = rows, points, weights, precision
        return self.product(*operands) if self.home is HOST else self._product(*operands)

    def extension(self, points: Indices) -> Extension:
        return self._tuned.extension(self._ids[points])

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        return self._tuned.expansion(self._ids[points], weights, segments)


def on_device(expansion: Expansion, device: Device) -> Expansion:
    """For one call. A linear model stays: moving a row costs more than its dot product."""
    if isinstance(expansion, LinearExpansion):
        return expansion
    assert isinstance(expansion, TiledExpansion)
    return _DeviceExpansion(expansion, device)


class _DeviceExpansion:
    def __init__(self, tuned: TiledExpansion, device: Device) -> None:
        if tuned.extension.frame.layout.kept is not None:
            raise ValueError('The model\'s rows are too wide for the device. Use device="cpu".')
        self._tuned, self._tiles = tuned, ArrayTiles(device, tuned.extension.frame.formula)
        self._points, self.row_work = (
            DeviceRows(device, tuned.extension.points),
            tuned.row_work / _SPEED_UP,
        )
        self._single = tuned.precision is np.float32 and device.multiplies_in_float32()

    def sums(self, X: Matrix, precision: Precision) -> tuple[Floats, Floats | None]:
        tuned, device = self._tuned, self._tiles.device
        rows, row_ids = (
            DeviceRows(device, tuned.extension.frame.pack(X)),
            device.xp.arange(X.shape[0]),
        )
        point_ids, precision = (
            np.arange(tuned.weights.shape[1]),
            precision if self._single else np.float64,
        )
        operands = rows, row_ids, self._points, point_ids, tuned.weights, tuned.segments
        return _down(device, *self._tiles.sums(*operands, precision))


def _down(device: Device, sums: Array, error: Array | None) -> tuple[Any, Any]:
    return device.down(sums), None if error is None else device.down(error)
