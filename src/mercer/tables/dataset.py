"""A table made ready to learn from, with an account of what was used and what was not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mercer.files.cells import MISSING_NUMBER
from mercer.files.reading import as_table
from mercer.files.table import LABEL, Table, counted, listed
from mercer.runtime.arrays import Indices, Matrix
from mercer.tables.encoder import Encoder
from mercer.tables.kinds import CATEGORY, NUMBER
from mercer.tables.schema import Findings, Schema
from mercer.tables.target import Target
from mercer.tables.vocabulary import Texts, respelling_note

Column: TypeAlias = str | int  # A name, or a place that counts from 1.
Columns: TypeAlias = Column | Sequence[Column]

COLUMN_OPTIONS = "task", "groups", "ignore", "numeric", "categorical", "missing"  # Of `prepare`.
_FOOT_ROWS = 5
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|average|mean|合计|总计):?")


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    target: Target | None
    X: Matrix  # As the schema reads it.
    y: Any  # Quantities, or places among the labels.
    groups: Indices | None
    places: Indices
    notes: list[str]

    @property
    def task(self) -> str:
        return self.target.task if self.target else "novelty"

    @property
    def named_y(self) -> Any:
        return (
            np.array(self.target.labels)[self.y] if self.target and self.target.labels else self.y
        )

    def encoder(self, scaled: bool, kernels: Sequence[Any]) -> Encoder:
        sizes = [len(known) for known in self.schema.categories.values()]
        return Encoder(sizes, scaled, centred="chi2" not in kernels)  # χ² takes no negative values.


def prepare(
    data: Any,
    target: Column | None,
    *,
    task: str | None = None,
    groups: Column | None = None,
    ignore: Columns = (),
    numeric: Columns = (),
    categorical: Columns = (),
    missing: str | Sequence[str] = (),
) -> Dataset:
    """The arguments are those of `TableModel`."""
    table, markers = as_table(data, [target] if isinstance(target, str) else []), _as_list(missing)
    width = len(table.names) if table.sparse is None else len(np.unique(table.sparse.indices)) + 1
    header = "" if table.has_header else ", without a header"
    size = f"{counted(len(table), 'row')} of {counted(width, 'column')}"
    notes = [f"Read {size} from {table.source}{header}.", *table.notes]
    target = LABEL if target is None and table.sparse is not None else target
    if target is None and task != "novelty":
        choice = listed(table.names, 12) if table.has_header else f"1 to {len(table.names)}"
        raise ValueError(f'Name the column to predict, as in target="NAME". There are {choice}.')
    name = None if target is None else table.column(target)
    group_name = None if groups is None else table.column(groups)
    given = ("ignored", ignore), (NUMBER, numeric), (CATEGORY, categorical)
    kinds = {table.column(column): kind for kind, columns in given for column in _as_list(columns)}
    task = task or {CATEGORY: "classify", NUMBER: "regress"}.get(kinds.get(name or "", ""))

    table = without_margins(table, notes)
    found, y = None, np.zeros(len(table))
    if name is not None:
        found = Target.of(table, name, task, markers)
    if found and task != "novelty":
        table, y = _labelled(table, found, markers, notes)
    schema, findings = Schema.of(table, kinds, {name or "", group_name or ""}, markers), Findings()
    X = schema.read(table, name, findings)
    notes += [*_describe(schema), *findings.notes()]
    codes = None if group_name is None else Texts.of(table, group_name, markers, []).places
    return Dataset(schema, found, X, y, codes, table.places, notes)


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | int) else list(given)


def without_margins(table: Table, notes: list[str]) -> Table:
    """At a sheet's top and foot, some rows are no data: units, a remark, the totals."""
    if table.sparse is not None:
        return table
    kept, count = np.ones(len(table), bool), len(table)
    for row in sorted({0, *range(max(0, count - _FOOT_ROWS), count)}):
        texts = ["" if cell is None else str(cell) for cell in table.frame.row(row)]
        filled = [k for k, text in enumerate(texts) if text.lower() not in MISSING_NUMBER]
        lone = len(filled) == 1 and len(texts) > 2
        totals = row > 0 and filled and _TOTAL.fullmatch(texts[filled[0]])
        if lone or totals:
            kept[row] = (table.text(table.names[filled[0]]) == texts[filled[0]]).sum() > 1
        if not (kept[row] and filled):
            kept[row], what = False, "totals" if totals else "no data"
            notes.append(f"Left out {table.unit} {table.places[row]}, which holds {what}.")
    if not kept.any():
        raise ValueError(f"{table.source} has no rows of data.")
    return table.take(kept)


def _labelled(
    table: Table, target: Target, missing: Sequence[str], notes: list[str]
) -> tuple[Table, Any]:
    y = target.read(table, target.name, missing)
    known = ~np.isnan(y)
    if not known.all():
        marks = table.text(target.name).filter(~known).unique(maintain_order=True).to_list()
        notes.append(
            f"Left out {counted(int((~known).sum()), 'row')} without a label ({listed(marks)}), "
            f"first {table.unit} {table.places[known.argmin()]}."
        )
    y = y[known]
    if target.task == "regress":
        if not len(y) or y.min() == y.max():
            raise ValueError(f"Column {target.name!r} does not vary, so there is nothing to learn.")
        notes.append(f"Target {target.name!r}: a quantity from {y.min():g} to {y.max():g}.")
        return table.take(known), y
    y = y.astype(int)
    sizes = [f"{label} ({n:,})" for label, n in zip(target.labels, np.bincount(y), strict=True)]
    more = f" and {len(sizes) - 10} more" * (len(sizes) > 10)
    notes.append(f"Target {target.name!r}: {len(sizes)} classes, {', '.join(sizes[:10])}{more}.")
    if respelt := target.texts(table, target.name, missing).respelt(target.labels):
        notes.append(respelling_note(target.name, respelt))
    return table.take(known), y


def _describe(schema: Schema) -> list[str]:
    notes = []
    if schema.numbers:
        notes.append(f"Numbers: {listed(schema.numbers, 10)}.")
    if schema.categories:
        notes.append(f"Categories: {listed(list(schema.categories), 10)}.")
    for reason in dict.fromkeys(schema.left_out.values()):
        names = [name for name, own in schema.left_out.items() if own == reason]
        notes.append(f"Left out {listed(names, 10)}: {reason}.")
    return notes
