"""The tuned CPU path: the Gram of an elementwise kernel, evaluated tile by tile."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mercer.gram import sweep, tiles
from mercer.gram.base import DEAR_ENTRY, Expansion, Source
from mercer.gram.copies import first_copies
from mercer.gram.rounding import Rounding, roundings, sensitivity, suits_float32
from mercer.gram.rows import Layout, Packed
from mercer.kernels.formula import DOT, EXP, SQUARED_DISTANCE, Formula
from mercer.kernels.standard import Elementwise
from mercer.runtime.arrays import Floats, Indices, Matrix, Precision

# ‖x‖² − 2x·z + ‖z‖² cancels, so past these values of γ‖x‖² distances come from differences.
# Those cost little more on narrow dense rows, and far more on the others.
_EXPAND_NARROW, _EXPAND_WIDE = 2.0**9, 2.0**20
# Rows this many kernel widths apart have no useful centre, and subtracting one only rounds them.
_CENTRE_BELOW = 2.0**40
_PANEL_WIDTH = 512


@dataclass(frozen=True)
class Rows:
    """Packed rows in both precisions, and their sensitivity to the lower one."""

    double: Packed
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
        if self.formula.base == DOT and self.formula.map == EXP:
            packed = packed._replace(offsets=-0.5 * squared_norms)
        terms = _terms(packed)
        rho = sensitivity(self.formula, squared_norms, terms, self.typical_roundings)
        return Rows(packed, rho)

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
        if precision is np.float64:
            return sweep.sums(*operands, weights, segments), None
        # Scaled by a power of two, weights of any size fit float32.
        sizes = np.abs(weights).max(axis=0)
        unit = 2.0 ** int(np.frexp(sizes.max(initial=0))[1])
        risk = sizes * points.sensitivity[point_ids]
        if self.formula.map == EXP:
            sums = unit * sweep.sums(*operands, np.vstack([weights, risk]) / unit, segments)
            sums, risk = sums[:, :-1], sums[:, -1]
        else:
            sums = unit * sweep.sums(*operands, weights / unit, segments)
            risk = np.diff(np.append(0, risk.cumsum())[segments])[:, None]
        return sums, risk * rows.sensitivity[row_ids]


def _terms(packed: Packed) -> Floats | int:
    return packed.width if packed.dense else np.diff(packed.starts).astype(float)


class TiledGram(Source):
    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, kernel: Elementwise, X: Matrix, centred: bool = False) -> None:
        """Distance kernels are always centred; `centred` asks it of a dot product too."""
        formula = kernel.formula
        layout = Layout.of(X, centred or formula.base == SQUARED_DISTANCE)
        packed = layout.pack(X)
        norms = packed.squared_norms()
        radius2 = abs(formula.scale) * norms.max()
        if formula.base == SQUARED_DISTANCE:
            narrow = packed.dense and packed.width < sweep.BLAS_WIDTH
            if radius2 < (_EXPAND_NARROW if narrow else _EXPAND_WIDE):
                formula = Formula(DOT, EXP, -2 * formula.scale)
            elif not radius2 < _CENTRE_BELOW:
                layout = Layout.of(X, centred=False)
                packed = layout.pack(X)

        self.diagonal = _diagonal(formula, norms)
        terms = _terms(packed)
        single = suits_float32(formula, norms, terms, self.diagonal)
        self.precision = np.float32 if single else np.float64
        self.definite, self.entry_work = kernel.definite, sweep.entry_work(packed)
        typical = float(roundings(formula, norms, terms).mean())
        self.frame = Frame(formula, layout, typical)
        self.rows = self.frame.rows(packed, norms)

    @property
    def rounding(self) -> Rounding | None:
        if self.precision is np.float64:
            return None
        return Rounding(self.rows.sensitivity, self.frame.formula.map == EXP)

    def fill(self, block: Floats, rows: Indices, points: Indices) -> None:
        sweep.fill(self.frame.formula, block, self.rows[block.dtype.type], rows, points)

    def panels(self, rows: Indices) -> tiles.Panels | None:
        formula, packed = self.frame.formula, self.rows.double
        if formula.base != DOT or self.entry_work >= DEAR_ENTRY or packed.width > _PANEL_WIDTH:
            return None
        return tiles.panels(formula, packed, rows)

    def first_copies(self, rows: Indices, tags: Floats) -> Indices:
        return first_copies(self.rows.double, rows, tags)

    def product(
        self, rows: Indices, points: Indices, weights: Floats, precision: Precision
    ) -> tuple[Floats, Floats | None]:
        segments = np.array([0, len(points)])
        sums, error = self.frame.sums(
            self.rows, rows, self.rows, points, weights[None], segments, precision
        )
        return sums[0, 0], None if error is None else error[0]

    def expansion(self, points: Indices, weights: Floats, segments: Indices) -> Expansion:
        kept = Rows(self.rows.double.take(points), self.rows.sensitivity[points])
        return TiledExpansion(self.frame, kept, weights, segments, self.precision)


def _diagonal(formula: Formula, squared_norms: Floats) -> Floats:
    if formula.map == EXP:
        return np.ones(len(squared_norms))
    reach = abs(formula.scale) * squared_norms.max() + abs(formula.shift)
    if not reach**formula.degree < 1e290:
        raise ValueError(
            "The kernel's values overflow float64. Scale the features (for instance with "
            "StandardScaler), or lower degree or gamma."
        )
    return formula.apply(squared_norms)


@dataclass(frozen=True)
class TiledExpansion:
    frame: Frame
    points: Rows
    weights: Floats
    segments: Indices
    precision: Precision

    @property
    def row_work(self) -> float:
        packed = self.points.double
        return len(packed.offsets) * sweep.entry_work(packed) + packed.longest

    def sums(self, X: Matrix, precision: Precision) -> tuple[Floats, Floats | None]:
        packed = self.frame.layout.pack(X)
        if X.shape[0] == 1 and self.frame.formula.base == DOT:
            return self._one_row(packed), None
        rows = self.frame.rows(packed, packed.squared_norms())
        row_ids, point_ids = np.arange(X.shape[0]), np.arange(self.weights.shape[1])
        precision = np.float64 if self.precision is np.float64 else precision
        return self.frame.sums(
            rows, row_ids, self.points, point_ids, self.weights, self.segments, precision
        )

    def _one_row(self, packed: Packed) -> Floats:
        """By a matrix-vector product, since a tile would compute a whole panel for it."""
        formula, points = self.frame.formula, self.points.double
        row = (
            packed.values
            if packed.dense
            else np.bincount(packed.columns, packed.values, points.width)
        )
        base = self.points.matrix @ row[: points.width] + points.offsets
        if formula.map == EXP:
            base -= 0.5 * packed.values @ packed.values
        terms = self.weights * formula.apply(base)
        sums = np.zeros((len(self.segments) - 1, len(terms), 1))
        filled = self.segments[1:] > self.segments[:-1]
        sums[filled, :, 0] = np.add.reduceat(terms, self.segments[:-1][filled], axis=1).T
        return sums
