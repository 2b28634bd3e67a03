"""Grams of kernels that differ only in γ, sharing one stored matrix of distances where it pays."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mercer.gram import gather, sweep
from mercer.gram.base import Gram
from mercer.gram.build import gram_of
from mercer.gram.tiled import TiledGram
from mercer.gram.tiles import apply_map
from mercer.kernels.algebra import Kernel
from mercer.kernels.formula import DOT, POWER, Formula
from mercer.kernels.standard import Elementwise
from mercer.runtime.arrays import Floats, Indices, Precision
from mercer.runtime.jit import compiled
from mercer.runtime.threads import run_all, spans, task_size

_PIECE = 2048  # Of a line, mapped at once.
_ENTRY_WORK = gather.ENTRY_WORK + 0.5


def family(kernels: Sequence[Kernel], X: Any, most_bytes: float) -> Iterator[Sequence[Gram]]:
    """Each kernel's Gram, in lists that fit in memory together. γ rises along the kernels."""
    # The narrowest kernel is the most exacting of the distances.
    last = gram_of(kernels[-1], X, centred=True)
    grams = chain((gram_of(kernel, X, centred=True) for kernel in kernels[:-1]), [last])
    rows = np.arange(len(last))
    stored = last.dear and 8 * len(rows) ** 2 <= most_bytes
    if stored and isinstance(last, TiledGram) and len(kernels) > 1:
        formula, packed = last.frame.formula, last.rows.double
        base = np.empty((len(rows), len(rows)))
        identity = formula._replace(map=POWER, scale=1.0, shift=0.0, degree=1)
        sweep.fill(identity, base, packed, rows, packed, rows)
        scales = [kernel.formula.scale for kernel in kernels if isinstance(kernel, Elementwise)]
        formulas = [formula._replace(scale=formula.scale * s / scales[-1]) for s in scales]
        yield [MappedGram(base, each, last) for each in formulas]
    elif stored:
        values = np.empty((len(rows), len(rows)))
        for gram in grams:
            gram.square(rows, values)
            yield [MappedGram(values, Formula(DOT, POWER, 1.0), gram)]
    elif last.dear:
        yield from ([gram] for gram in grams)
    else:
        yield list(grams)


class MappedGram(Gram):
    """A formula's map of a stored matrix. Products are in float64 whatever is asked."""

    def __init__(self, base: Floats, formula: Formula, like: Gram) -> None:
        self._base, self._formula, self._like = base, formula, like
        self.diagonal, self.entry_work = formula.apply(base.diagonal()), _ENTRY_WORK
        self.definite, self.precision = like.definite, like.precision

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        def fill_lines(span: slice) -> None:
            operands = rows[span], points, np.empty(0), np.empty(0), block[span], np.zeros(_PIECE)
            _map_lines(tuple(self._formula), self._base, *operands)

        run_all(fill_lines, spans(len(rows), task_size(len(rows), _ENTRY_WORK * len(points))))

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        sums, weights = np.zeros(len(rows)), np.ascontiguousarray(weights)

        def add_lines(span: slice) -> None:
            operands = points, rows[span], weights, sums[span], np.empty((0, 0)), np.zeros(_PIECE)
            _map_lines(tuple(self._formula), self._base, *operands)

        run_all(add_lines, spans(len(rows), task_size(len(rows), _ENTRY_WORK * len(points), 256)))
        return sums, None

    def first_copies(self, rows: Indices, tags: Floats) -> Indices:
        return self._like.first_copies(rows, tags)


@compiled
def _map_lines(
    formula_fields: tuple[Any, ...],
    base: Floats,
    lines: Indices,
    columns: Indices,
    weights: Floats,
    sums: Floats,
    block: Floats,
    piece: Floats,
) -> None:
    """Write the values into `block`, or else add them to `sums` with a weight for each line."""
    for j in range(len(lines)):
        source = base[lines[j]]
        for start in range(0, len(columns), len(piece)):
            chosen = columns[start : start + len(piece)]
            gather.take_line(source, chosen, 1.0, piece[: len(chosen)])
            apply_map(piece, len(chosen), Formula(*formula_fields))
            if block.size:
                target = block[j, start:]
                for i in range(len(chosen)):
                    target[i] = piece[i]
            else:
                total, weight = sums[start:], weights[j]
                for i in range(len(chosen)):
                    total[i] += weight * piece[i]
