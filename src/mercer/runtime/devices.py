"""Where arrays live: the host, a GPU, or any library that follows the array API standard."""

import math
import threading
from functools import cache
from typing import Any

import numpy as np

from mercer.runtime.arrays import Array, Floats, Indices

_SMALL_COPY = 2**20  # Bytes.


class Device:
    """Moving arrays, and the few operations for which the standard has no fast form.

    Places are always given on the host. Values may be on either side.
    """

    def __init__(self, xp: Any, memory: int = 2**31) -> None:
        self.xp, self.memory = xp, memory
        self.lock = threading.Lock()  # Held while tiles take up memory.

    def up(self, array: Array) -> Array:
        return self.xp.asarray(array)

    def down(self, array: Array) -> Any:
        return np.from_dlpack(array)

    def down_into(self, target: Floats, array: Array) -> None:
        target[...] = self.down(array)

    def take(self, array: Array, places: Indices) -> Array:
        return self.xp.take(array, self.up(places), axis=0)

    def put(self, array: Array, places: Indices, values: Any) -> None:
        """array[places] = values, for places that differ."""
        mask = np.zeros(array.shape[0], bool)
        mask[places] = True
        if not np.isscalar(values):
            values = self.take(self.up(values), places.argsort())
        array[self.up(mask)] = values

    def largest(self, values: Array) -> float:
        return float(self.xp.max(values)) if values.shape[0] else -math.inf

    def top(self, values: Array, count: int) -> Array:
        """The places of the largest values, in any order."""
        return self.xp.argsort(values)[-count:]

    def multiplies_in_float32(self) -> bool:
        """Not if matrix products round their inputs to TF32, whose error no bound could use."""
        fine = self.up(np.full((256, 256), 1 + 2.0**-20, np.float32))
        return bool(self.xp.all(fine @ self.up(np.eye(256, dtype=np.float32)) == fine))


class _Host(Device):
    def up(self, array: Array) -> Array:
        return array

    def down(self, array: Array) -> Any:
        return array

    def take(self, array: Array, places: Indices) -> Array:
        return array.take(places, axis=0)

    def put(self, array: Array, places: Indices, values: Any) -> None:
        array[places] = values

    def largest(self, values: Array) -> float:
        return float(np.maximum.reduce(values, initial=-math.inf))

    def top(self, values: Array, count: int) -> Array:
        return values.argpartition(-count)[-count:]


class _Cuda(Device):
    def up(self, array: Array) -> Array:
        if not isinstance(array, np.ndarray) or array.nbytes < _SMALL_COPY:
            return self.xp.asarray(array)
        # `asarray` would first copy all of it to pinned memory, which is slow to get.
        copy = self.xp.empty(array.shape, array.dtype)
        copy.set(np.ascontiguousarray(array))
        return copy

    def down(self, array: Array) -> Any:
        return array.get()

    def down_into(self, target: Floats, array: Array) -> None:
        array.get(out=target)

    def put(self, array: Array, places: Indices, values: Any) -> None:
        array[self.up(places)] = values if np.isscalar(values) else self.up(values)


HOST = _Host(np)


@cache
def _cuda() -> Device:
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            'device="cuda" needs CuPy. Install mercer with the extra "cuda", as in '
            f'pip install ".[cuda]". ({error})'
        ) from None
    try:
        _, memory = cupy.cuda.runtime.memGetInfo()
    except RuntimeError as error:
        raise RuntimeError(f'device="cuda" was asked for, but no GPU answers: {error}') from None
    return _Cuda(cupy, memory)


def is_on_gpu(array: Any) -> bool:
    return type(array).__module__.partition(".")[0] in ("cupy", "cupyx")


def is_lazy(array: Any) -> bool:
    """Whether it is a Dask collection."""
    return hasattr(type(array), "__dask_graph__")


def on_host(array: Any) -> Any:
    array = array.compute() if is_lazy(array) else array
    return array.get() if is_on_gpu(array) else array


def choose_device(asked: str | Device | None, X: Any) -> Device:
    """None goes by where X is."""
    if isinstance(asked, Device):
        return asked
    if asked == "cpu" or (asked is None and not is_on_gpu(X)):
        return HOST
    device = _cuda()
    # Each thread has a current GPU, and new threads start with the first.
    if device.xp.cuda.runtime.getDevice():
        raise RuntimeError("mercer uses the first visible GPU. Choose it by CUDA_VISIBLE_DEVICES.")
    return device


def beside(X: Any, answer: Any) -> Any:
    """The answer on the GPU, if X is there and the answer is numbers."""
    return _cuda().up(answer) if is_on_gpu(X) and answer.dtype.kind in "biuf" else answer
