"""The column to predict: its task, and its labels in their own spelling."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from mercer.estimators.pairs import require_few_classes
from mercer.files import cells
from mercer.files.table import Table
from mercer.runtime.arrays import Floats
from mercer.selection.plan import guess_task
from mercer.tables.kinds import is_mostly_numbers
from mercer.tables.vocabulary import BLANK, UNSEEN, Texts


@dataclass(frozen=True)
class Target:
    name: str
    task: str
    labels: list[str] = field(default_factory=list)
    # The labels again, as numbers or booleans if the column had that type.
    values: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table, name: str, task: str | None, missing: Sequence[str]) -> "Target":
        task = task or _guess_task(table, name, missing)
        if task != "classify":
            return cls(name, task)
        # NA among codes such as EU and AS is one of them.
        text = table.text(name)
        codes = text.unique()
        coded = len(codes) > 2 and codes.str.contains("^([A-Z]{2})?$").all() and "NA" not in missing
        texts = Texts.of(table, name, missing, ["NA"] if coded else [])
        labels = [label for label in texts.spellings() if label != BLANK]
        require_few_classes(len(labels), 'task="regress"', f"Column {name!r}")
        if len(labels) < 2:
            has = f"only the class {labels[0]!r}" if labels else "no labels"
            raise ValueError(f"Column {name!r} has {has}, and two classes are needed.")
        numbers = cells.parse_numbers(pl.Series(labels), ".")
        labels = labels if numbers.has_nulls() else [labels[k] for k in numbers.arg_sort()]
        column, values = table.frame[name], labels
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            values = [column[text.index_of(label) or 0] for label in labels]
        return cls(name, task, labels, values)

    def texts(self, table: Table, name: str, missing: Sequence[str]) -> Texts:
        return Texts.of(table, name, missing, self.labels)

    def read(self, table: Table, name: str, missing: Sequence[str]) -> Floats:
        """Quantities, or places among the labels. NaN where a row has neither."""
        if self.task == "regress":
            return table.strict_numbers(name, missing)
        codes = self.texts(table, name, missing).codes(self.labels)
        return np.where(codes == UNSEEN, np.nan, codes)


def _guess_task(table: Table, name: str, missing: Sequence[str]) -> str:
    values, stray = table.numbers(name, missing)
    known = values[~np.isnan(values)]
    if stray.any() and is_mostly_numbers(table, name, values, stray):
        raise ValueError(
            f'{table.stray_message(name, stray)}, or task="classify" if the column holds classes.'
        )
    if stray.any() or len(np.unique(known)) <= 2:
        return "classify"
    return guess_task(known, f"Column {name!r}")
