"""Reading a table from a file, whole or in batches of bounded size."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from mercer.files import sparse_text, streams, workbook
from mercer.files.layout import Layout, Row, find_delimiter, find_layout
from mercer.files.streams import FileName
from mercer.files.table import LABEL, Table, counted, require_few_columns, table_of

PARQUET = ".parquet", ".pq"
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_SPARSE = ".libsvm", ".svm", ".svmlight"
_BATCH_CELLS, _FEWEST_BATCH_ROWS = 2**20, 256
_SAMPLE_ROWS, _SAMPLE_CELLS = 300, 2**17
_LONGEST_CELL = 2**24
_PADDING = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always tell about itself. None is UTF-8, or leaves it to be found."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f'delimiter="{self.delimiter}" must be one character, or "tab".')
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'decimal="{self.decimal}" must be "." or ",".')


def read_table(path: FileName, *, expected: Collection[str] = (), **dialect: Any) -> Table:
    """Read CSV, TSV, Parquet, a workbook or LIBSVM's format, compressed or not.

    Parameters
    ----------
    expected : names of columns, which help to find the header.
    encoding : str, default UTF-8.
    delimiter, decimal : characters, by default found from the file.
    header : bool, by default found from the file. Without one, the names are column1, column2, ...
    sheet : a workbook's sheet, by default the first with an expected name, or else with a table.
    """
    return Table.join(list(read_batches(path, expected=expected, **dialect)))


def as_table(data: Any, expected: Collection[str] = ()) -> Table:
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        return read_table(data, expected=expected)
    return data if isinstance(data, Table) else table_of(data)


def read_batches(
    path: FileName, *, expected: Collection[str] = (), **dialect: Any
) -> Iterator[Table]:
    """As `read_table`. There is at least one batch, and the last has all the notes."""
    suffix, given, empty = streams.format_suffix(path), Dialect(**dialect), True
    read = _parquet if suffix in PARQUET else _workbook if suffix in _WORKBOOKS else _text
    for batch in read(path, given, expected):
        if len(batch):
            empty = False
            yield replace(batch, source=str(path), decimal=given.decimal)
    if empty:
        raise ValueError(f"{path} has no rows of data.")


def _parquet(path: FileName, dialect: Dialect, expected: Collection[str]) -> Iterator[Table]:
    with streams.read_bytes(path) as file:
        try:
            rows = pl.scan_parquet(file if isinstance(file, io.BufferedReader) else file.read())
            width, count = len(rows.collect_schema()), rows.select(pl.len()).collect().item()
            require_few_columns(width, path)
            size = 4 * _batch_rows(width)
            for start in range(0, count, size):
                frame = rows.slice(start, size).collect()
                yield Table(frame, start + 1 + np.arange(frame.height))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise ValueError(f"{path} is not a readable Parquet file: {error}") from None


def _workbook(path: FileName, dialect: Dialect, expected: Collection[str]) -> Iterator[Table]:
    sheet = workbook.read_sheet(path, dialect.sheet, expected, dialect.decimal)
    for batch in _batches(sheet.rows, dialect, expected, path, "row"):
        yield replace(batch, likely_decimal=sheet.decimal, notes=sheet.notes + batch.notes)


def _text(path: FileName, dialect: Dialect, expected: Collection[str]) -> Iterator[Table]:
    with streams.read_text(path, dialect.encoding) as file:
        head = file.readlines(_SAMPLE_CELLS)
        head += islice(file, max(0, 20 - len(head)))
        lines, sample = chain(head, file), head[:_SAMPLE_ROWS]
        sparse = streams.format_suffix(path) in _SPARSE or sparse_text.looks_sparse(sample)
        if sparse and not dialect.delimiter:
            for rows in sparse_text.read_batches(lines, path):
                frame = pl.DataFrame({LABEL: rows.heads})
                yield Table(frame, rows.lines, unit="line", sparse=rows.X)
            return
        if "".join(sample).count("\0") > sum(map(len, sample)) / 4:
            raise UnicodeError  # UTF-16 can pass for UTF-8.
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        if head:
            head[0] = head[0].removeprefix("\ufeff")
        delimiter = dialect.delimiter or find_delimiter(sample)
        records = _records(lines, delimiter, path)
        for batch in _batches(records, dialect, expected, path, "line"):
            doubtful = delimiter == ";" and not batch.likely_decimal
            yield replace(batch, likely_decimal="?") if doubtful else batch


def _records(lines: Iterable[str], delimiter: str, source: object) -> Iterator[tuple[int, Row]]:
    """Strictly, since an open quote would swallow the rows after it. Padding is let through."""
    padded = re.compile(rf'" +(?={re.escape(delimiter)}|\r|$)')
    if delimiter != " ":
        lines = (padded.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line}: a quote is not closed properly ({error})."
        ) from None


def _batch_rows(width: int) -> int:
    return max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // (width + 8))


def _batches(
    rows: Iterator[tuple[int, Row]],
    dialect: Dialect,
    expected: Collection[str],
    source: object,
    unit: str,
) -> Iterator[Table]:
    sample: list[tuple[int, Row]] = []
    for place, row in rows:
        if any(row := [cell.strip(_PADDING) for cell in row]):
            require_few_columns(len(row), source)
            sample.append((place, row))
        if len(sample) >= np.clip(_SAMPLE_CELLS // (len(row) + 1), 10, _SAMPLE_ROWS):
            break
    if not sample:
        return
    layout = find_layout([row for _, row in sample], dialect.header, expected, source)
    notes = []
    if layout.titles:
        notes.append(f"Passed over {counted(layout.titles, unit)} above the table.")
    rows = chain(sample[layout.titles + layout.has_header :], rows)
    width, short = len(layout.names), []
    while True:
        places, texts = [], []
        for place, row in islice(rows, _batch_rows(width)):
            if len(row) != width:
                if "".join(row[width:]).strip(_PADDING):
                    raise ValueError(
                        f"{source}, {unit} {place} has {len(row)} cells, where the table has "
                        f"{width} columns. Quote text and numbers that hold the delimiter, or name "
                        'the right one, as in delimiter=";".'
                    )
                if len(row) < width and "".join(row).strip(_PADDING):
                    short.append(place)
                row = row[:width] + [""] * (width - len(row))
            places.append(place)
            texts += row
        if not places:
            return
        padding = []
        if short:
            padding = [
                f"{counted(len(short), unit)} ended early, first {unit} {short[0]}. The last cells "
                "count as missing."
            ]
        yield replace(_table(texts, places, layout, unit), notes=(*notes, *padding))


def _table(texts: list[str], places: list[int], layout: Layout, unit: str) -> Table:
    width = len(layout.names)
    text = pl.Series(texts, dtype=pl.String).str.strip_chars(_PADDING)
    # Undo the guard that keeps a spreadsheet from taking text for a formula. Sheets need none.
    if unit == "line" and text.str.starts_with("'").any():
        text = text.str.replace(r"^'('*[=+\-@])", "$1")
    frame = pl.DataFrame({name: text.gather_every(width, k) for k, name in enumerate(layout.names)})
    table = Table(
        frame,
        np.array(places),
        unit=unit,
        has_header=layout.has_header,
        likely_decimal=layout.decimal,
    )
    return table.take(np.count_nonzero((text != "").to_numpy().reshape(-1, width), axis=1) > 0)
