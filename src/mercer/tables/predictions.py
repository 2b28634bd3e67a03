"""Predicting from one file into another, in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from mercer.files import streams, writing
from mercer.files.reading import read_batches
from mercer.files.streams import FileName
from mercer.files.table import Table, counted
from mercer.tables.model import TableModel
from mercer.tables.schema import Findings


@dataclass(frozen=True)
class Predicted:
    rows: int
    unseen: dict[str, int]  # For each column, the rows with a category unseen in training.
    notes: list[str]


def predict_file(
    model: TableModel,
    source: FileName,
    output: FileName,
    *,
    probabilities: bool = False,
    progress: Callable[[int], object] | None = None,
    **dialect: Any,
) -> Predicted:
    """Write every row of `source` with a `prediction` column, in the format of the name `output`.

    With `probabilities`, each class gets a column too, and the prediction is the likeliest class.
    `progress` is told the rows done so far. The other arguments are those of `read_table`.
    """
    streams.require_writable(output, [source])
    typed, findings = writing.has_types(output), Findings()
    rows = changed = 0
    notes: tuple[str, ...] = ()

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal rows, changed, notes
        for table in read_batches(source, expected=model.expected_names(), **dialect):
            X = model.transform(table, findings)
            outputs, added = model.outputs(X), {}
            if probabilities:
                chances = model.probabilities(X)
                changed += int((chances.argmax(axis=1) != outputs).sum())
                outputs, names = chances.argmax(axis=1), model.classes_.tolist()
                added = {f"probability_{name}": p for name, p in zip(names, chances.T, strict=True)}
            elif model.task_ == "novelty":
                added = {"score": model.estimator_.decision_function(X)}
            frame = _with_numbers(model, table) if typed else table.frame
            yield _beside(
                frame, pl.DataFrame({"prediction": model.spelt(outputs), **added}), findings
            )
            rows, notes = rows + len(table), table.notes
            if progress:
                progress(rows)

    writing.write_batches(output, frames())
    said = [*notes, *findings.notes()]
    if changed:
        said.append(
            f"In {counted(changed, 'row')} the likeliest class, which is given, is not that of the "
            "decision function's sign."
        )
    return Predicted(rows, {name: own.total() for name, own in findings.unseen.items()}, said)


def _with_numbers(model: TableModel, table: Table) -> pl.DataFrame:
    """The model's number columns as numbers, where the file had them as text."""
    schema = model.schema_
    names = schema.locate(table, schema.numbers, model.target_.name if model.target_ else None)
    return table.frame.with_columns(
        pl.Series(name, table.strict_numbers(name, schema.missing), nan_to_null=True)
        for name in map(str, names)
        if table.frame[name].dtype == pl.String
    )


def _beside(frame: pl.DataFrame, added: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    for name in added.columns:
        own = name
        while own in frame:
            own += " (input)"
        if own != name:
            frame = frame.rename({name: own})
            findings.remarks[f"The input's own column {name!r} is kept as {own!r}."] = None
    return frame.hstack(added)
