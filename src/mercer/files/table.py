"""A table as it was read, and its columns as numbers or as text."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mercer.files import cells, sparse_text
from mercer.runtime.arrays import Floats, Indices, Mask, Matrix

MOST_COLUMNS = 100_000
LABEL = "label"  # The one named column of a file in LIBSVM's format.
_WIDE = 64  # Columns.


@dataclass(frozen=True)
class Table:
    """`frame` holds a text file's cells as they were written, and Parquet's in their own types."""

    frame: pl.DataFrame
    places: Indices  # Each row's number in the file.
    source: str = "the table"
    unit: str = "row"  # What the places count.
    has_header: bool = True
    decimal: str | None = None  # As the user gave it.
    likely_decimal: str | None = None  # For columns that do not tell. "?" doubts even 1.234.
    sparse: Matrix | None = None  # The features of a file in LIBSVM's format.
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> list[str]:
        return self.frame.columns

    @classmethod
    def join(cls, parts: Sequence["Table"]) -> "Table":
        last = parts[-1]
        return replace(
            last,
            frame=pl.concat([part.frame for part in parts]),
            places=np.concatenate([part.places for part in parts]),
            sparse=None if last.sparse is None else sparse_text.stack([p.sparse for p in parts]),
        )

    def take(self, rows: Mask) -> "Table":
        if rows.all():
            return self
        sparse = None if self.sparse is None else self.sparse[np.flatnonzero(rows)]
        return replace(self, frame=self.frame.filter(rows), places=self.places[rows], sparse=sparse)

    def where(self, row: int, name: str) -> str:
        cell = self.text(name)[row][:40]
        return f"{self.source}, {self.unit} {self.places[row]}: {cell!r} in column {name!r}"

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(cells.name_key(name), []).append(name)
        return found

    def find(self, name: str) -> str | None:
        """The column of this name, or the only one that differs just in case and spacing."""
        alike = self._by_key.get(cells.name_key(name), [])
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def column(self, given: str | int) -> str:
        """The name of a column that a user gave by name, or by its place from 1 or from -1."""
        names = self.names
        if isinstance(given, str) and (found := self.find(given)):
            return found
        if str(given).removeprefix("-").isdecimal() and 0 < abs(place := int(given)) <= len(names):
            return names[place - (place > 0)]
        close = difflib.get_close_matches(str(given), names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(names, 12)}."
        if not self.has_header:
            hint = f"It has no header, so give a number from 1 to {len(names)}, or header=True."
        raise ValueError(f"{self.source} has no column {given!r}. {hint}")

    def text(self, name: str) -> pl.Series:
        column = self.frame[name]
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
            column = pl.Series([None if v is None else str(v) for v in column], dtype=pl.String)
        return column.cast(pl.String).fill_null("").str.strip_chars()

    def numbers(self, name: str, missing: Sequence[str] = ()) -> tuple[Floats, Mask]:
        """The values, with NaN for any other cell; and which of those are not just missing."""
        column = self.frame[name]
        if column.dtype.is_numeric():
            values = column.cast(pl.Float64).to_numpy(writable=True)
            stray = np.isinf(values)
        else:
            plain, unread = self._plain_numbers.get(name) or _plain_numbers(self.text(name))
            values, stray = plain.copy(), unread.copy()
            if missing and stray.any():
                text = self.text(name).str.to_lowercase()
                stray &= ~text.is_in(list(map(str.lower, missing))).to_numpy()
            if stray.any() or (self.decimal or self.likely_decimal) in (",", "?"):
                blank = ~np.isfinite(values) & ~stray
                values = self._formatted_numbers(name, self.text(name))
                stray = ~np.isfinite(values) & ~blank
                values[blank] = np.nan
        if missing:
            codes = pl.Series(missing).cast(pl.Float64, strict=False).to_numpy()
            coded = np.isin(values, codes)
            values[coded], stray[coded] = np.nan, False
        values[stray] = np.nan
        return values, stray

    @cached_property
    def _plain_numbers(self) -> dict[str, tuple[Floats, Mask]]:
        """Of all the columns of a wide table at once, since each call of Polars takes a while."""
        columns = [column for column in self.frame.get_columns() if column.dtype == pl.String]
        found: dict[str, tuple[Floats, Mask]] = {}
        for start in range(0, len(columns), _WIDE) if len(columns) >= _WIDE else ():
            part = columns[start : start + _WIDE]
            flat = _plain_numbers(pl.concat(part).fill_null("").str.strip_chars())
            pairs = zip(*(array.reshape(len(part), -1) for array in flat), strict=True)
            found |= zip((column.name for column in part), pairs, strict=True)
        return found

    def _formatted_numbers(self, name: str, text: pl.Series) -> Floats:
        distinct = text.unique(maintain_order=True)
        mark = self.decimal or cells.decimal_mark(distinct) or self.likely_decimal
        if mark in (None, "?"):
            place = cells.first_ambiguous(distinct, ".," if mark else ",")
            if place is not None:
                raise ValueError(
                    f"{self.where(text.index_of(distinct[place]) or 0, name)} could have decimals "
                    'or thousands. Say what marks decimals: decimal="." or decimal=",".'
                )
        parsed = cells.parse_numbers(distinct, "," if mark == "," else ".")
        return text.replace_strict(distinct, parsed).to_numpy(writable=True)

    def strict_numbers(self, name: str, missing: Sequence[str] = ()) -> Floats:
        values, stray = self.numbers(name, missing)
        if stray.any():
            raise ValueError(self.stray_message(name, stray) + ".")
        return values

    def stray_message(self, name: str, stray: Mask) -> str:
        row, others = int(stray.argmax()), np.count_nonzero(stray) - 1
        more = f" (nor {'is' if others == 1 else 'are'} {others:,} more)" if others else ""
        return (
            f"{self.where(row, name)} is not a number{more}. Mend it, or pass "
            f'missing="{self.text(name)[row][:40]}" if it means no value'
        )

    def distinct(self, name: str) -> tuple[list[str], Indices]:
        """The column's texts in order of appearance, and each row's place among them."""
        text = self.text(name)
        distinct = text.unique(maintain_order=True)
        places = text.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
        return distinct.to_list(), places.to_numpy()


def _plain_numbers(text: pl.Series) -> tuple[Floats, Mask]:
    """The values, and which cells are neither plain numbers nor missing."""
    values = text.cast(pl.Float64, strict=False).to_numpy(writable=True)
    unread = ~np.isfinite(values)
    if unread.any():
        lowered = text.filter(unread).str.to_lowercase()
        unread[unread] = ~lowered.is_in(cells.MISSING_NUMBER).to_numpy()
    return values, unread


def listed(names: Sequence[object], most: int = 6) -> str:
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def require_few_columns(count: int, source: object) -> None:
    if count > MOST_COLUMNS:
        raise ValueError(
            f"{source} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. LIBSVM's format "
            "takes wider data."
        )


def table_of(data: Any) -> Table:
    """From a pandas or Polars data frame, or a dict of columns."""
    if hasattr(data, "iloc"):
        if not data.columns.is_unique:
            raise ValueError("The data frame has two columns of one name.")
        data = {name: _from_pandas(column) for name, column in data.items()}
    if isinstance(data, Mapping):
        data = pl.DataFrame({str(name): column for name, column in data.items()}, strict=False)
    if not isinstance(data, pl.DataFrame):
        raise TypeError(
            f"Expected a file's name, a data frame or a dict of columns; got {type(data).__name__}."
        )
    require_few_columns(data.width, "The table")
    if not data.height:
        raise ValueError("The table has no rows.")
    return Table(data, np.arange(1, data.height + 1))


def _from_pandas(column: Any) -> Any:
    """Without `polars.from_pandas`, which needs PyArrow."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    return column.astype(object).where(column.notna(), None).tolist()
