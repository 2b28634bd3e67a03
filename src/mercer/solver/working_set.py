"""A round's variables and their block of K, laid out for SMO."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mercer.gram.base import Gram
from mercer.gram.packing import panel_rows
from mercer.gram.tiles import Panels
from mercer.runtime.arrays import Floats, Indices, Precision
from mercer.runtime.jit import compiled
from mercer.runtime.memory import aligned_empty
from mercer.runtime.threads import thread_budget
from mercer.solver.problem import Problem
from mercer.solver.smo import DIAGONAL, descend

_MOST_LAZY_THREADS = 2


@dataclass(frozen=True)
class WorkingSet:
    """Some variables, each group padded to whole panels with repeats that are fixed at zero."""

    variables: Indices
    rows: Indices
    real: Indices  # The places that are no padding.
    edges: Indices
    beta: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(
        cls, problem: Problem, chosen: Indices, beta: Floats, precision: Precision
    ) -> "WorkingSet":
        """`chosen` is in order. Groups with none of them are left out."""
        lanes, old = panel_rows(precision), sorted(set(chosen.searchsorted(problem.edges).tolist()))
        edges = [0]
        for start, stop in pairwise(old):
            edges.append(edges[-1] + stop - start + (start - stop) % lanes)
        numbers, box = np.empty((3, edges[-1]), np.intp), np.zeros((3, edges[-1]))
        whole, both = (beta, problem.lower, problem.upper), np.array([old, edges])
        _gather(chosen, whole, problem.rows, both, numbers, box)
        return cls(numbers[0], numbers[1], numbers[2, : len(chosen)], both[1], *box)


@compiled
def _gather(
    chosen: Indices,
    whole: tuple[Floats, Floats, Floats],
    rows: int,
    edges: Indices,
    numbers: Indices,
    box: Floats,
) -> None:
    for group in range(edges.shape[1] - 1):
        for place in range(edges[1, group], edges[1, group + 1]):
            k = place - edges[1, group] + edges[0, group]
            v = chosen[min(k, edges[0, group + 1] - 1)]
            numbers[0, place], numbers[1, place] = v, v if v < rows else v - rows
            if k < edges[0, group + 1]:
                numbers[2, k] = place
                box[0, place], box[1, place], box[2, place] = whole[0][v], whole[1][v], whole[2][v]


@dataclass(frozen=True)
class Block:
    """K[rows, rows]. Given panels, it may have only the lines that SMO has asked for so far."""

    rows: Indices
    values: Floats
    diagonal: Floats
    line_of: Indices  # Its last entry counts the lines made.
    panels: Panels | None

    @classmethod
    def of(cls, gram: Gram, rows: Indices, space: Floats) -> "Block":
        """SMO leaves most lines unread, but more threads share a whole block. The values agree."""
        panels = (
            gram.panels(rows, space.dtype.type) if thread_budget() <= _MOST_LAZY_THREADS else None
        )
        line_of = np.arange(len(rows) + 1)
        if panels:
            line_of[:-1], line_of[-1] = -1, 0
        else:
            gram.fill(space, rows, rows)
        return cls(rows, space, gram.diagonal[rows], line_of, panels)


def smo(
    chosen: WorkingSet, block: Block, residual: Floats, gap: float, goal: float, most_steps: float
) -> int:
    """Bring the KKT gap from `gap` down to `goal`, changing `chosen.beta`. Returns the steps."""
    state = aligned_empty((5, len(block.rows)), block.values.dtype.type)
    state[DIAGONAL] = block.diagonal
    lines = block.values, block.line_of
    variables = chosen.beta, chosen.lower, chosen.upper, chosen.edges
    limits = gap, goal, int(most_steps)
    return descend(lines, block.panels, None, state, residual, variables, *limits)
