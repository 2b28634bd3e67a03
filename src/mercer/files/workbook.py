"""Reading a workbook's sheet as rows of text, and writing one."""

import datetime
import io
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import polars as pl

from mercer.files import cells, streams
from mercer.files.sparse_text import spell
from mercer.files.streams import FileName
from mercer.files.table import listed

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_LETTERS = 2**20, 2**14, 2**15 - 1
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Sheet:
    rows: Iterator[tuple[int, list[str]]]  # With their numbers.
    decimal: str | None
    notes: tuple[str, ...]


def read_sheet(
    path: FileName, name: str | None, expected: Collection[str], decimal: str | None
) -> Sheet:
    """Without a name: the first that has an `expected` column, or else the first with a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    keys = set(map(cells.name_key, expected))

    def promise(sheet: Any) -> tuple[bool, ...]:
        named = not keys.isdisjoint(map(cells.name_key, _texts(sheet)))
        return sheet.width > 1 and sheet.height > 1, named, sheet.height > 0

    with streams.read_bytes(path) as file:
        content = io.BytesIO(file.read())
    try:
        book = CalamineWorkbook.from_filelike(content)
        names = book.sheet_names
        if name not in (None, *names):
            raise ValueError(f"{path} has no sheet {name!r}. It has {listed(names)}.")
        merges = streams.format_suffix(path) != ".ods"  # calamine does not read that format's.
        sheets = (
            book.get_sheet_by_name(n, load_merged_cells=merges) for n in names if name in (None, n)
        )
        sheet = max(sheets, key=promise)
    except CalamineError as error:
        raise ValueError(f"{path} is not a readable workbook: {error}") from None
    mark = decimal or cells.decimal_mark(pl.Series(_texts(sheet), dtype=pl.String))

    def text(value: object) -> str:
        """A true number gets the mark of those that were typed as text."""
        if isinstance(value, float):
            return spell(value).replace(".", mark or ".")
        return value.isoformat() if isinstance(value, datetime.date) else str(value)

    grid, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    # A cell that is merged downward stands for each of its rows.
    for (first, column), (last, _) in sheet.merged_cell_ranges if merges else ():
        if top <= first and 0 <= column - left < sheet.width:
            for row in grid[first - top + 1 : last - top + 1]:
                row[column - left] = grid[first - top][column - left]
    rows = enumerate((list(map(text, row)) for row in grid), top + 1)
    note = f'Read the sheet {sheet.name!r} of {listed(names)}. sheet="NAME" picks another.'
    return Sheet(rows, mark, (note,) * (len(names) > 1 and not name))


def _texts(sheet: Any) -> list[str]:
    first = chain.from_iterable(sheet.to_python(nrows=_SAMPLE_ROWS))
    return [cell for cell in first if isinstance(cell, str)]


def write_sheet(file: IO[bytes], frames: Iterable[pl.DataFrame]) -> None:
    import xlsxwriter

    content, row = io.BytesIO(), 0
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(content, options | {"remove_timezone": True}) as book:
        sheet = book.add_worksheet()
        for frame in frames:
            if max(row, 1) + frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
                raise ValueError(
                    f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns. Write .csv "
                    "or .parquet."
                )
            for values in ([] if row else [tuple(frame.columns)]) + frame.rows():
                for column, value in enumerate(values):
                    _write_cell(sheet, row, column, value)
                row += 1
    file.write(content.getvalue())


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    """Text becomes a number only if that is shown just as the text was."""
    if value is None or value == "":
        return
    if isinstance(value, bool) or hasattr(value, "isoformat"):
        sheet.write(row, column, value)
    elif isinstance(value, float) and math.isfinite(value):
        sheet.write_number(row, column, value)
    elif _is_plain_number(text := str(value)):
        sheet.write_number(row, column, float(text))
    elif len(text) > _SHEET_LETTERS:
        raise ValueError(
            f"A sheet's cell holds {_SHEET_LETTERS:,} letters. Write .csv or .parquet."
        )
    else:
        sheet.write_string(row, column, text)


def _is_plain_number(text: str) -> bool:
    digits = text.removeprefix("-").replace(".", "", 1)
    return digits.isdecimal() and len(digits) <= 15 and spell(float(text)) == text
