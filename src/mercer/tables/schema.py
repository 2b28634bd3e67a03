"""A model's columns, and reading them from any table as one matrix."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mercer.files.sparse_text import take_columns
from mercer.files.table import Table, counted, listed
from mercer.runtime.arrays import Indices, Matrix
from mercer.tables.kinds import CATEGORY, NUMBER, kind_of
from mercer.tables.vocabulary import Texts, respelling_note

MOST_CATEGORIES = 10_000  # In one column.


@dataclass
class Findings:
    """What the user should hear about the cells that were read. It adds up over batches."""

    missing: Counter[str] = field(default_factory=Counter)
    unseen: dict[str, Counter[str]] = field(default_factory=dict)
    remarks: dict[str, None] = field(default_factory=dict)
    unseen_indices: int = 0

    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if missing := +self.missing:
            notes.append(
                f"Filled in {counted(missing.total(), 'missing number')} with the training "
                f"median, in {listed(list(missing))}."
            )
        for name, unseen in self.unseen.items():
            notes.append(
                f"Column {name!r} has categories unseen in training, in "
                f"{counted(unseen.total(), 'row')}: {listed([t for t, _ in unseen.most_common()])}."
            )
        if self.unseen_indices:
            notes.append(f"Ignored {counted(self.unseen_indices, 'value')} at unseen indices.")
        return notes


@dataclass(frozen=True)
class Schema:
    """Its matrix has the numbers, with NaN where missing, and then each category's code."""

    columns: list[str]  # All of the training table's, in order.
    has_header: bool
    numbers: list[str]
    categories: dict[str, list[str]]
    left_out: dict[str, str]  # With the reasons.
    missing: list[str]
    indices: Indices | None = None  # Of LIBSVM's format, in place of the columns.

    @classmethod
    def of(
        cls, table: Table, kinds: Mapping[str, str], reserved: Collection[str], missing: list[str]
    ) -> "Schema":
        """`kinds` has those that the user has settled. The `reserved` columns are no features."""
        empty = cls(table.names, table.has_header, [], {}, {}, missing)
        if table.sparse is not None:
            if kinds:
                raise ValueError(f"{table.source} is in LIBSVM's format, which names no columns.")
            schema = replace(empty, indices=np.unique(table.sparse.indices))
        else:
            names = [name for name in table.names if name not in reserved]
            kinds = {n: kinds.get(n) or kind_of(table, n, missing, len(names) == 1) for n in names}
            schema = replace(
                empty,
                numbers=[name for name in names if kinds[name] == NUMBER],
                categories={
                    n: _categories(table, n, missing) for n in names if kinds[n] == CATEGORY
                },
                left_out={n: kind for n, kind in kinds.items() if kind not in (NUMBER, CATEGORY)},
            )
        if not schema.features:
            reasons = "; ".join(f"{n!r}: {why}" for n, why in list(schema.left_out.items())[:6])
            raise ValueError(
                f"{table.source} has no column to learn from"
                + (
                    f' ({reasons}). numeric="NAME" or categorical="NAME" keeps one.'
                    if reasons
                    else "."
                )
            )
        return schema

    @property
    def features(self) -> list[str]:
        if self.indices is not None:
            return [f"index {index}" for index in self.indices.tolist()]
        return [*self.numbers, *self.categories]

    def locate(self, table: Table, names: Sequence[str], target: str | None) -> list[str | None]:
        """These columns' names in `table`. Without a header, their order is the training one."""
        if table.has_header:
            return [table.find(name) for name in names]
        used = {*self.numbers, *self.categories}
        layouts = (
            self.columns,
            [name for name in self.columns if name != target],
            [name for name in self.columns if name in used],
        )
        for layout in layouts:
            if len(layout) == len(table.names):
                return list(map(dict(zip(layout, table.names, strict=True)).get, names))
        raise ValueError(
            f"{table.source} has no header and {counted(len(table.names), 'column')}, where the "
            f"training table had {len(self.columns)}. If it has a header, pass header=True."
        )

    def read(self, table: Table, target: str | None, findings: Findings) -> Matrix:
        if (self.indices is None) != (table.sparse is None):
            formats = ("a table", "in LIBSVM's format")[:: 1 if table.sparse is None else -1]
            raise ValueError(
                f"{table.source} is {formats[0]}, but the model's training file was {formats[1]}."
            )
        if self.indices is not None and table.sparse is not None:
            X = take_columns(table.sparse, self.indices)
            dropped = np.count_nonzero(table.sparse.data) - np.count_nonzero(X.data)
            findings.unseen_indices += int(dropped)
            return X
        names = self.features
        found = self.locate(table, names, target)
        if lacking := [name for name, own in zip(names, found, strict=True) if own is None]:
            hint = "" if self.has_header else " Its training file had no header: try header=False."
            raise ValueError(
                f"{table.source} lacks the column{'s' * (len(lacking) > 1)} {listed(lacking)}, "
                f"which the model needs.{hint}"
            )
        if self.has_header and not table.has_header:
            findings.remarks[f"{table.source} has no header, so columns go by position."] = None
        X = np.empty((len(table), len(names)), order="F")
        for k, (name, own) in enumerate(zip(names, map(str, found), strict=True)):
            if name in self.categories:
                X[:, k] = self._codes(table, own, self.categories[name], findings)
            else:
                X[:, k] = table.strict_numbers(own, self.missing)
                findings.missing[own] += int(np.isnan(X[:, k]).sum())
        return X

    def _codes(self, table: Table, name: str, known: list[str], findings: Findings) -> Indices:
        texts = Texts.of(table, name, self.missing, known)
        if unseen := texts.unseen(known):
            findings.unseen.setdefault(name, Counter()).update(unseen)
        if respelt := texts.respelt(known):
            findings.remarks[respelling_note(name, dict(sorted(respelt.items())))] = None
        return texts.codes(known)


def _categories(table: Table, name: str, missing: Sequence[str]) -> list[str]:
    if (count := table.text(name).n_unique()) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {count:,} categories, and the limit is {MOST_CATEGORIES:,}. "
            f'Leave it out with ignore="{name}".'
        )
    return Texts.of(table, name, missing, []).spellings()
