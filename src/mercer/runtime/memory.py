"""How much memory a cache may take, and arrays laid out for vector loads."""

import ctypes
import math
import threading
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from mercer.runtime.arrays import Floats, Precision
from mercer.runtime.threads import core_count, thread_budget

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_CACHE_LINE = 64


@cache
def usable_bytes() -> int:
    """The machine's memory, or its container's limit.

    Free memory would be a better guide, but it varies, and the model must not.
    """
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    return min([int(psutil.virtual_memory().total), *map(int, filter(str.isdigit, limits))])


def cache_bytes(megabytes: float | None) -> float:
    """By default a quarter of the memory, less for a fit that has only some of the cores."""
    if megabytes is not None:
        return megabytes * 2**20
    return usable_bytes() / 4 * min(1, thread_budget() / core_count())


def aligned_empty(shape: tuple[int, ...], dtype: Precision) -> Floats:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _CACHE_LINE
    return np.ndarray(shape, dtype, raw, start)


class Scratch(threading.local):
    """Memory that each thread uses again: fresh pages cost more than cheap kernel values."""

    _bytes: Floats = np.empty(0)

    def square(self, side: int, dtype: Precision, largest_side: int = 0) -> Floats:
        """It overwrites the last one. Room for `largest_side` takes up memory only when used."""
        if self._bytes.nbytes < side**2 * np.dtype(dtype).itemsize:
            self._bytes = aligned_empty((max(side, largest_side) ** 2,), dtype)
        return np.ndarray((side, side), dtype, self._bytes)
