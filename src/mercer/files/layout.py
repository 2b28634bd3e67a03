"""Finding the table in a file's first rows: its delimiter, its header and its width."""

import csv
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from mercer.files import cells

Row = list[str]

# In order of preference: commas may be decimal marks, and spaces part of any text.
_DELIMITERS = "\t;|,"
_MOST_TITLE_ROWS = 50


def find_delimiter(lines: Sequence[str]) -> str:
    """The one that gives the most lines one width."""

    def agreement(delimiter: str) -> float:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if "".join(row).strip())
        most = max((count for width, count in widths.items() if width > 1), default=0)
        return most / max(1, widths.total())

    scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best] >= 0.3:
        return best
    words = pl.Series(" ".join(lines[-20:]).split(), dtype=pl.String)
    spaced = 2 * cells.looks_numeric(words).sum() > len(words) and agreement(" ") >= 0.5
    return " " if spaced else ","


@dataclass(frozen=True)
class Layout:
    titles: int  # Rows above the table.
    has_header: bool
    names: list[str]
    decimal: str | None


def find_layout(
    rows: Sequence[Row], header: bool | None, expected: Collection[str], source: object
) -> Layout:
    """From the first rows that are not blank. A row with `expected` names is the header."""
    grid = _Grid(rows)
    named = None if header is False else grid.row_with(expected)
    start = grid.start() if named is None else named
    if header is None:
        header = named is not None or grid.is_header(start, source)
    head, body = rows[start], rows[start + header :] or [rows[start]]
    usual = Counter(map(len, body)).most_common(1)[0][0]
    if header and usual == len(head) + 1 and grid.has_row_names(start + 1, usual):
        head = ["", *head]  # As R writes a table.
    # Past these, a filled cell belongs to no column.
    reach = len(head) if header else usual
    used = np.flatnonzero(grid.filled[start:, :reach].any(axis=0))
    names = _unique_names((head if header else [""] * usual)[: used.max(initial=0) + 1])
    return Layout(
        start, header, names, cells.decimal_mark(grid.text[(start + header) * grid.width :])
    )


class _Grid:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.width = width = max(map(len, rows))
        self.rows = [row + [""] * (width - len(row)) for row in rows]
        self.lengths = np.array([len(row) for row in rows])
        self.text = pl.Series(list(chain.from_iterable(self.rows)), dtype=pl.String)
        masks = (
            self.text != "",
            cells.looks_numeric(self.text),
            self.text.str.to_lowercase().is_in(cells.MISSING_NUMBER),
        )
        self.filled, self.number, missing = (m.to_numpy().reshape(-1, width) for m in masks)
        self.word = ~self.number & ~missing

    def row_with(self, names: Collection[str]) -> int | None:
        """The row that has the most of these names, unless they could as well be data."""
        keys = {cells.name_key(name) for name in names}
        rows = range(min(len(self.rows), _MOST_TITLE_ROWS))
        hits = [len(keys & {cells.name_key(self.rows[r][k]) for k in self._words(r)}) for r in rows]
        found = [row for row in rows if hits[row] == max(hits) > 0]
        if not 0 < len(found) <= 2:
            return None
        # A title may be just the target's name, and so may a label.
        widths = self.filled[found].sum(axis=1)
        return found[int((2 * widths > widths.max()).argmax())]

    def _words(self, row: int) -> list[int]:
        return np.flatnonzero(self.word[row]).tolist()

    def start(self) -> int:
        """Titles are rows with words, far emptier than the table's or no longer than a phrase."""
        counts = self.filled.sum(axis=1)
        typical, length = np.median(counts[len(counts) // 2 :]), self.lengths[-1]
        for row in range(min(len(counts) - 1, _MOST_TITLE_ROWS)):
            short = self.lengths[row] < length and counts[row] < typical - 1
            sparse = counts[row] <= typical / 2 or short or self.rows[row][0].startswith("# ")
            if not (sparse and self.word[row].any()):
                # Rows with numbers are dropped only from above a header.
                titled = not self.number[:row].any() or not self.number[row].any()
                return row if titled else 0
        return 0

    def is_header(self, row: int, source: object) -> bool:
        below = slice(row + 1, None)
        numeric = self.number[below].sum(axis=0) > self.word[below].sum(axis=0)
        words, numbers = self.word[row, numeric].sum(), self.number[row, numeric].sum()
        if len(self.rows) == row + 1:
            return not self.number[row].any()
        columns = list(zip(*self.rows[below], strict=True))
        texts = [k for k in self._words(row) if not numeric[k]]
        recurring = sum(self.rows[row][k] in columns[k] for k in texts)
        if not numbers:
            return bool(words or 2 * recurring <= len(texts))
        if self._counts_up(row):
            return True
        if words > numbers and not recurring:
            return True
        if not words or 2 * recurring > len(texts):
            return False
        raise ValueError(
            f"The first row of {source} has both words and numbers above columns of numbers. Say "
            "whether it is a header: header=True or header=False."
        )

    def _counts_up(self, row: int) -> bool:
        """Names such as 0, 1, 2, 3, or years, as no other row has."""

        def counts_up(row: int) -> bool:
            texts = [self.rows[row][k] for k in np.flatnonzero(self.number[row])]
            whole = len(texts) >= 2 and all(map(str.isdecimal, texts))
            return whole and bool((np.diff(list(map(float, texts))) == 1).all())

        below = self.text[(row + 1) * self.width :]
        unlike = self.number[row].sum() >= 4 or below.str.contains(r"^-?\d+\.\d+$").any()
        return unlike and counts_up(row) and not any(map(counts_up, range(row + 1, len(self.rows))))

    def has_row_names(self, first: int, width: int) -> bool:
        names = [row[0] for row in self.rows[first:]]
        return bool(self.filled[first:, width - 1].any()) and len(set(names)) == len(names)


def _unique_names(head: Row) -> list[str]:
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for place, cell in enumerate(head, 1):
        name = cell = cell or f"column{place}"
        while name in names:
            repeats[cell] += 1
            name = f"{cell} ({repeats[cell] + 1})"
        names[name] = None
    return list(names)
