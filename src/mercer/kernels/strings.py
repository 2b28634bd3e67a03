"""Kernels on strings. Each is a formula on rows of numbers, into which an encoder turns them."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.kernels.formula import DOT, MATCHES, POWER, Formula
from mercer.kernels.rows import Kind
from mercer.kernels.standard import Elementwise
from mercer.runtime.arrays import Floats, Indices, Matrix
from mercer.runtime.rules import COUNT

Encoder = Callable[[Any], Matrix]


@dataclass(frozen=True)
class StringKernel(Elementwise):
    def __post_init__(self) -> None:
        self._require(k=COUNT, degree=COUNT)

    @property
    def takes(self) -> Kind:
        return "strings"

    @abstractmethod
    def encode(self, strings: Any) -> tuple[Matrix, Encoder]:
        """These strings as rows, and an encoder for any others that are to meet them."""

    def values(self, X: Any, Z: Any) -> Floats:
        rows, encoder = self.encode(Z)
        return super().values(rows if X is Z else encoder(X), rows)

    def diagonal(self, X: Any) -> Floats:
        return super().diagonal(self.encode(X)[0])


@dataclass(frozen=True)
class Spectrum(StringKernel):
    """The number of pairs of equal substrings of length k, wherever they lie."""

    k: int = 3

    @property
    def formula(self) -> Formula:
        return Formula(DOT, POWER, 1.0)

    @property
    def complexity(self) -> float:
        return self.k

    def encode(self, strings: Any) -> tuple[Matrix, Encoder]:
        tables: list[Indices] = []
        return _count_substrings(strings, self.k, tables), SubstringCounts(self.k, tuple(tables))


@dataclass(frozen=True)
class WeightedDegree(StringKernel):
    """Equal substrings at equal positions. One of length d counts 2(D − d + 1) / (D(D + 1))."""

    degree: int = 3

    @property
    def formula(self) -> Formula:
        degree = int(self.degree)
        return Formula(MATCHES, POWER, 1 / (degree * (degree + 1)), longest_run=degree)

    @property
    def complexity(self) -> float:
        return self.degree + 0.5

    def encode(self, strings: Any) -> tuple[Matrix, Encoder]:
        encoder = Letters(max(1, *map(len, strings)))
        return encoder(strings), encoder


def _letters(strings: Any) -> tuple[Indices, Indices]:
    """All the strings' code points, end to end, and each string's length."""
    encoded = "".join(strings).encode("utf-32-le", "surrogatepass")
    return np.frombuffer(encoded, "<u4"), np.array([len(string) for string in strings])


@dataclass(frozen=True)
class Letters:
    """Code points plus one, cut or padded with zeros to a width."""

    width: int

    def __call__(self, strings: Any) -> Floats:
        letters, lengths = _letters([string[: self.width] for string in strings])
        rows = np.zeros((len(lengths), self.width))
        rows[np.arange(self.width) < lengths[:, None]] = letters + 1
        return rows


@dataclass(frozen=True)
class SubstringCounts:
    """Counts of the substrings that the tables know. No other can meet a known string's."""

    k: int
    tables: tuple[Indices, ...]

    def __call__(self, strings: Any) -> Matrix:
        return _count_substrings(strings, self.k, list(self.tables))


def _count_substrings(strings: Any, k: int, tables: list[Indices]) -> Matrix:
    """A substring's code has a digit for each letter, and is renumbered before it can overflow.

    Renumbering goes by the next of the `tables`, which is made from these strings if missing.
    """
    used = 0

    def renumber(codes: Indices) -> tuple[Indices, int]:
        """Places in the table, and its size. An unknown code gets the last place."""
        nonlocal used
        if used == len(tables):
            tables.append(np.append(np.unique(codes), -1))
        table, used = tables[used], used + 1
        places = table[:-1].searchsorted(codes)
        return np.where(table[places] == codes, places, len(table) - 1), len(table)

    letters, lengths = _letters(strings)
    digits, base = renumber(letters.astype(np.int64))
    counts = (lengths - k + 1).clip(min=0)
    edges = np.append(0, counts.cumsum())
    starts = np.arange(edges[-1]) + (lengths.cumsum() - lengths - edges[:-1]).repeat(counts)
    codes, size = digits[starts], base
    for place in range(1, k):
        if size * base >= 2**63:
            codes, size = renumber(codes)
        codes, size = codes * base + digits[starts + place], size * base
    columns, size = renumber(codes)
    rows = sp.csr_array(((columns < size - 1) * 1.0, columns, edges), (len(lengths), size))
    rows.sum_duplicates()
    return rows
