"""Finding rows that repeat, with a hash table."""

from typing import Any

import numpy as np

from mercer.gram.rows import Packed
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.jit import compiled

_MIX = np.uint64(0x9E3779B97F4A7C15)


def first_copies(data: Packed, rows: Indices, tags: Floats) -> Indices:
    table = np.full(2 << len(rows).bit_length(), -1)
    first = np.empty(len(rows), np.intp)
    bits = data._replace(values=data.values.view(np.uint64))
    _look_up(tuple(bits), rows, np.ascontiguousarray(tags).view(np.uint64), table, first)
    return first


@compiled
def _look_up(
    fields: tuple[Any, ...], rows: Indices, tags: Indices, table: Indices, first: Indices
) -> None:
    data, last = Packed(*fields), len(table) - 1
    for i in range(len(rows)):
        start = data.starts[rows[i]]
        length = data.starts[rows[i] + 1] - start
        code = tags[i]
        for k in range(length):  # A sum, so that no term waits for the one before.
            column = np.uint64(k) if data.dense else np.uint64(data.columns[np.uintp(start + k)])
            term = data.values[np.uintp(start + k)] + column * _MIX
            term = (term ^ (term >> np.uint64(32))) * _MIX
            code += term ^ (term >> np.uint64(29))
        slot = np.intp((((code >> np.uint64(32)) ^ code) * _MIX) >> np.uint64(32)) & last
        while table[slot] >= 0:
            other = rows[table[slot]]
            shift = data.starts[other] - start
            same = tags[table[slot]] == tags[i] and data.starts[other + 1] - shift == start + length
            k = start
            while same and k < start + length:
                same = data.values[k] == data.values[k + shift]
                same &= data.dense or data.columns[k] == data.columns[k + shift]
                k += 1
            if same:
                break
            slot = (slot + 1) & last
        if table[slot] < 0:
            table[slot] = i
        first[i] = table[slot]
