"""Writing a table, a batch at a time, in the format that its name asks for."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl

from mercer.files import streams, workbook
from mercer.files.reading import PARQUET
from mercer.files.streams import FileName
from mercer.files.table import table_of

_DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
# What a spreadsheet would run as a formula, unless it is a signed number.
_FORMULA, _SIGNED_NUMBER = r"(?s)^'*[=+\-@].", r"^[+-][\d.,]+([eE][+-]?\d+)?%?$"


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


def _guarded(frame: pl.DataFrame) -> pl.DataFrame:
    texts, text = [c for c in frame.get_columns() if c.dtype == pl.String], pl.col(pl.String)
    if not texts:
        return frame
    # One look at all the cells, since each column's own takes a while and most need no change.
    cells = pl.concat(texts, rechunk=True)
    if (cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)).any():
        formula = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
        frame = frame.with_columns(pl.when(formula).then("'" + text).otherwise(text).name.keep())
    # Polars would put an empty text in quotes.
    return frame.with_columns(text.replace("", None)) if (cells == "").any() else frame


def _delimited(file: IO[bytes], frames: Iterable[pl.DataFrame], delimiter: str) -> None:
    for number, frame in enumerate(frames):
        table, kinds = table_of(frame), frame.schema.items()
        others = [name for name, kind in kinds if not (kind.is_numeric() or kind == pl.String)]
        frame = frame.with_columns(table.text(name).alias(name) for name in others)
        head = [] if number else [pl.DataFrame([frame.columns], orient="row")]
        for part in *head, frame:
            file.write(_guarded(part).write_csv(separator=delimiter, include_header=False).encode())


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
            shutil.copyfileobj(joined, file)
