"""The tuned CPU path: the Gram of an elementwise kernel, evaluated tile by tile."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mercer.gram import sweep, tiles
from mercer.gram.base import DEAR_ENTRY, LARGEST_VALUE, Expansion, Source
from mercer.gram.copies import first_copies
from mercer.gram.rounding import Rounding, bounded_sums, roundings, sensitivity, suits_float32
from mercer.gram.rows import Layout, Packed
from mercer.kernels.formula import DOT, EXP, L1_DISTANCE, MATCHES, SQUARED_DISTANCE, Formula
from mercer.kernels.standard import Elementwise
from mercer.runtime.arrays import Floats, Indices, Matrix, Precision
from mercer.runtime.jit import compiled

# ‖x‖² − 2x·z + ‖z‖² cancels, so past these values of γ‖x‖² distances come from differences.
# Those cost little more on narrow dense rows, and far more on the others.
_EXPAND_NARROW, _EXPAND_WIDE, _NARROW = 2.0**9, 2.0**20, 64
# Rows this many kernel widths apart have no useful centre, and subtracting one only rounds them.
_CENTRE_BELOW = 2.0**40
_PANEL_WIDTH = 512


@dataclass(frozen=True)
class Rows:
    """Packed rows in both precisions, and their sensitivity to the lower one."""

    double: Packed  # In float32 already, for new rows that are wanted in no other.
    sensitivity: Floats

    @cached_property
    def single(self) -> Packed:
        with np.errstate(over="ignore"):  # Such a row's bound overflows too, so it is redone.
            return self.double.astype(np.float32)

    @cached_property
    def matrix(self) -> Matrix:
        return self.double.matrix()

    def __getitem__(self, precision: Precision) -> Packed:
        return self.single if precision is np.float32 else self.double

    def __getstate__(self) -> dict[str, object]:
        return {"double": self.double, "sensitivity": self.sensitivity}


@dataclass(frozen=True)
class Frame:
    """A kernel and the coordinates in which it is evaluated, for training rows and new ones."""

    formula: Formula
    layout: Layout
    typical_roundings: float

    def rows(self, packed: Packed, squared_norms: Floats) -> Rows:
        self.formula.require_domain(packed.values)
        if self.formula.base == DOT and self.formula.map == EXP:
            packed = packed._replace(offsets=-0.5 * squared_norms)
        terms = _terms(packed)
        rho = sensitivity(self.formula, squared_norms, terms, self.typical_roundings)
        return Rows(packed, rho)

    def pack(self, X: Matrix, precision: Precision = np.float64) -> Rows:
        is_dense = self.layout.dense and isinstance(X, np.ndarray)
        if precision is np.float32 and is_dense and self.formula.base == DOT:
            return self.rows(*self.layout.pack_single(X))
        packed = self.layout.pack(X)
        return self.rows(packed, _squared_norms(self.formula, packed))

    def sums(
        self,
        rows: Rows,
        row_ids: Indices,
        points: Rows,
        point_ids: Indices,
        weights: Floats,
        segments: Indices,
        precision: Precision,
    ) -> tuple[Floats, Floats | None]:
        """As `Expansion.sums`."""
        operands = self.formula, rows[precision], row_ids, points[precision], point_ids
        run = partial(sweep.sums, *operands, segments=segments)
        if precision is np.float64:
            return run(weights), None
        sensitivities = points.sensitivity.take(point_ids), rows.sensitivity.take(row_ids)
        return bounded_sums(run, weights, segments, *sensitivities, self.formula.map == EXP)


def _terms(packed: Packed) -> Floats | int:
    return packed.width if packed.dense else np.diff(packed.starts).astype(float)


def _squared_norms(formula: Formula, packed: Packed) -> Floats:
    """MATCHES is a dot product too, of features that are never made."""
    if formula.base == MATCHES:
        return formula.own_matches(packed.matrix())
    return packed.squared_norms()


class TiledGram(Source):
    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, kernel: Elementwise, X: Matrix, layout: Layout | None = None) -> None:
        """Without a `layout`, kernels of x − z are centred and the others are not."""
        formula = kernel.formula
        of_differences = formula.base in (SQUARED_DISTANCE, L1_DISTANCE)
        layout = layout or Layout.of(X, centred=of_differences)
        layout = replace(layout, dense=True) if formula.base == MATCHES else layout
        packed = layout.pack(X)
        norms = _squared_norms(formula, packed)
        if of_differences:
            squared = formula.base == SQUARED_DISTANCE
            radius2 = np.abs(formula.scale) ** (1 if squared else 2) * norms.max()
            narrow = packed.dense and packed.width < _NARROW
            if squared and radius2 < (_EXPAND_NARROW if narrow else _EXPAND_WIDE):
                formula = Formula(DOT, EXP, -2 * formula.scale)
            elif not radius2 < _CENTRE_BELOW:
                layout = Layout.of(X, centred=False)
                packed = layout.pack(X)

        self.diagonal = _diagonal(formula, norms)
        shares = roundings(formula, norms, _terms(packed))
        single = suits_float32(formula, norms, shares, self.diagonal)
        self.precision = np.float32 if single else np.float64
        self.definite, self.entry_work = kernel.definite, sweep.entry_work(formula, packed)
        typical = float(shares.sum()) / len(shares)
        self.frame = Frame(formula, layout, typical)
        self.rows = self.frame.rows(packed, norms)

    @property
    def rounding(self) -> Rounding | None:
        if self.precision is np.float64:
            return None
        return Rounding(self.rows.sensitivity, self.frame.formula.map == EXP)

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        packed = self.rows[block.dtype.type]
        sweep.fill(self.frame.formula, block, packed, points, packed, rows)

    def panels(self, rows: Indices, precision: Precision) -> tiles.Panels | None:
        formula, packed = self.frame.formula, self.rows[precision]
        # BLAS would round the same values otherwise.
        suited = packed.width < sweep.BLAS_WIDTH if packed.dense else formula.base == DOT
        suited &= packed.width <= _PANEL_WIDTH
        if not suited or self.entry_work >= (DEAR_ENTRY if formula.base == DOT else 4 * DEAR_ENTRY):
            return None
        return tiles.panels(formula, packed, rows)

    def first_copies(self, rows: Indices, tags: Floats) -> Indices:
        return first_copies(self.rows.double, rows, tags)

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        return self._product(rows, self.rows, points, weights, precision)

    def sums(self, rows: Indices, points: Indices, weights: Floats, segments: Indices) -> Floats:
        return self.frame.sums(self.rows, rows, self.rows, points, weights, segments, np.float64)[0]

    def product_with(
        self, rows: Indices, points: Matrix, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        """As `product`, for points that are not among its rows."""
        ids = np.arange(len(weights))
        return self._product(rows, self.frame.pack(points), ids, weights, precision)

    def _product(
        self, rows: Indices, points: Rows, ids: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        operands = weights[None], np.array([0, len(ids)]), precision
        sums, error = self.frame.sums(self.rows, rows, points, ids, *operands)
        return sums[0, 0], None if error is None else error[0]

    def extension(self, points: Indices) -> "TiledExtension":
        if self.rows.double.dense and np.array_equal(points, np.arange(len(self))):
            return TiledExtension(self.frame, self.rows)
        kept = Rows(self.rows.double.take(points), self.rows.sensitivity[points])
        return TiledExtension(self.frame, kept)

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        return TiledExpansion(self.extension(points), weights, segments, self.precision)


def _diagonal(formula: Formula, squared_norms: Floats) -> Floats:
    if formula.map == EXP:
        return np.ones(len(squared_norms))
    reach = abs(formula.scale) * squared_norms.max() + abs(formula.shift)
    if not reach**formula.degree < LARGEST_VALUE:
        raise ValueError(
            "The kernel's values overflow float64. Scale the features (for instance with "
            "StandardScaler), or lower degree or gamma."
        )
    return formula.apply(squared_norms)


@dataclass(frozen=True)
class TiledExtension:
    frame: Frame
    points: Rows

    @property
    def row_work(self) -> float:
        packed = self.points.double
        return len(packed.offsets) * sweep.entry_work(self.frame.formula, packed) + packed.longest

    def values(self, X: Matrix) -> Floats:
        formula, points = self.frame.formula, self.points.double
        if X.shape[0] == 1 and formula.base == DOT:
            return self._one_row(self.frame.layout.pack(X))[:, None]
        row_ids, point_ids = np.arange(X.shape[0]), np.arange(len(points.offsets))
        block, rows = np.empty((len(point_ids), len(row_ids))), self.frame.pack(X).double
        if len(row_ids) == 1:  # Along a panel it would leave all lanes but one idle.
            sweep.fill(formula, block.reshape(1, -1), points, point_ids, rows, row_ids)
        else:
            sweep.fill(formula, block, rows, row_ids, points, point_ids)
        return block

    def _one_row(self, packed: Packed) -> Floats:
        """By a matrix-vector product, since a tile would compute a whole panel for it."""
        formula, points = self.frame.formula, self.points.double
        row = packed.values
        if not packed.dense:
            row = np.bincount(packed.columns, row, points.width).astype(float, copy=False)
        base = self.points.matrix @ row[: points.width] + points.offsets
        if formula.map == EXP:
            base -= 0.5 * packed.values @ packed.values
        return formula.apply(base)


@compiled
def _sum_segments(weights: Floats, values: Floats, segments: Indices, sums: Floats) -> None:
    for s in range(len(sums)):
        for c in range(len(weights)):
            total = 0.0
            for k in range(segments[s], segments[s + 1]):
                total += weights[c, np.uintp(k)] * values[np.uintp(k)]
            sums[s, c, 0] = total


@dataclass(frozen=True)
class TiledExpansion:
    extension: TiledExtension
    weights: Floats
    segments: Indices
    precision: Precision

    @property
    def row_work(self) -> float:
        return self.extension.row_work

    def sums(self, X: Matrix, precision: Precision) -> tuple[Floats, Floats | None]:
        frame, points = self.extension.frame, self.extension.points
        if X.shape[0] == 1:
            sums = np.empty((len(self.segments) - 1, len(self.weights), 1))
            _sum_segments(self.weights, self.extension.values(X).ravel(), self.segments, sums)
            return sums, None
        row_ids, point_ids = np.arange(X.shape[0]), np.arange(self.weights.shape[1])
        precision = np.float64 if self.precision is np.float64 else precision
        rows = frame.pack(X, precision)
        return frame.sums(rows, row_ids, points, point_ids, self.weights, self.segments, precision)
