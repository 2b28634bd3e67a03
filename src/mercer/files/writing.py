"""Writing a table, a batch at a time, in the format that its name asks for."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl

from mercer.files import streams, workbook
from mercer.files.reading import PARQUET
from mercer.files.streams import FileName
from mercer.files.table import Table, table_of

_DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
# What a spreadsheet would run as a formula, unless it is a signed number.
_FORMULA, _SIGNED_NUMBER = r"^'*[=+\-@].", r"^[+-][\d.,]+([eE][+-]?\d+)?%?$"


def has_types(path: FileName) -> bool:
    """Whether the format tells numbers from text."""
    suffix = streams.format_suffix(path)
    if suffix not in (*_DELIMITERS, *PARQUET, ".xlsx"):
        raise ValueError(f"Cannot write {path}: name it .csv, .tsv, .parquet or .xlsx.")
    return suffix not in _DELIMITERS


def write_batches(path: FileName, frames: Iterable[pl.DataFrame]) -> None:
    suffix, typed = streams.format_suffix(path), has_types(path)
    with streams.write_bytes(path) as file:
        if not typed:
            _delimited(file, frames, _DELIMITERS[suffix])
        elif suffix in PARQUET:
            _parquet(file, frames)
        else:
            workbook.write_sheet(file, frames)


def _guarded(text: pl.Series) -> pl.Series:
    formula = text.str.contains(f"(?s){_FORMULA}")
    if not formula.any():
        return text
    return ("'" + text).zip_with(formula & ~text.str.contains(_SIGNED_NUMBER), text)


def _delimited(file: IO[bytes], frames: Iterable[pl.DataFrame], delimiter: str) -> None:
    for number, frame in enumerate(frames):
        table = table_of(frame)
        if not number:
            names = _guarded(pl.Series(frame.columns))
            head = pl.DataFrame([names.to_list()], orient="row")
            file.write(head.write_csv(separator=delimiter, include_header=False).encode())
        # Polars would put an empty text in quotes.
        frame = frame.with_columns(
            _guarded(_text(table, name)).replace("", None).alias(name)
            for name, kind in frame.schema.items()
            if not kind.is_numeric()
        )
        file.write(frame.write_csv(separator=delimiter, include_header=False).encode())


def _text(table: Table, name: str) -> pl.Series:
    return table.frame[name] if table.frame[name].dtype == pl.String else table.text(name)


def _parquet(file: IO[bytes], frames: Iterable[pl.DataFrame]) -> None:
    """Polars cannot append to a file, but it joins files without loading them."""
    with tempfile.TemporaryDirectory() as folder:
        parts: list[Path] = []
        for frame in frames:
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            frame.write_parquet(parts[-1], compression="lz4")
        whole = Path(folder, "whole.parquet")
        pl.scan_parquet(parts, glob=False).sink_parquet(whole)
        with whole.open("rb") as joined:
            file.writelines(iter(lambda: joined.read(2**20), b""))
