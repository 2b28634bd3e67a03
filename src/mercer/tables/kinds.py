"""Deciding whether a column holds numbers or categories, or is of no use."""

import re
from collections.abc import Sequence

import numpy as np

from mercer.files import cells
from mercer.files.table import Table
from mercer.runtime.arrays import Floats, Mask

NUMBER, CATEGORY = "number", "category"

_IDENTIFIER_NAME = re.compile(
    r"(?i:^(index|no|nr|row|row.?n(o|um|umber|ames?)|unnamed: \d+|#|编号|序号)\.?$"
    r"|(^|[\W_])(id|uuid|key)$|^id[\W_])|[a-z](Id|ID)$"
)
_DATE = r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4}))([T ]\d.*)?$"
_WITH_UNIT = r"^[+-]?\d[\d.,]*\s*([^\d.,]{1,12})$"
_MANY = 20


def kind_of(table: Table, name: str, missing: Sequence[str], alone: bool) -> str:
    """NUMBER, CATEGORY, or the reason to leave it out. `alone` is for a table's only feature."""
    values, stray = table.numbers(name, missing)
    known = values[~np.isnan(values)]
    if not stray.any():
        return _kind_of_numbers(table, name, known, alone)
    text = table.text(name)
    text = text.filter(~text.str.to_lowercase().is_in([*cells.MISSING, *map(str.lower, missing)]))
    distinct = text.unique()
    own = len(distinct) > max(4, 0.9 * len(text)) or len(distinct) > max(50, len(text) / 2)
    if distinct.str.contains(_DATE).all():
        return "dates"
    # Codes such as ticket numbers are often digits alone.
    codes = own and stray.sum() > max(_MANY, len(text) / 10) and (known == known.round()).all()
    if not codes and is_mostly_numbers(table, name, values, stray):
        raise ValueError(
            f'{table.stray_message(name, stray)}, or categorical="{name}" if the column holds '
            "categories."
        )
    units = distinct.str.extract(_WITH_UNIT).drop_nulls()
    if len(units) > max(_MANY, len(distinct) / 2) and units.n_unique() <= 3:
        raise ValueError(
            f"{table.where(int(stray.argmax()), name)} is a number with a unit or a word, as are "
            f'most. Leave just the numbers, or pass ignore="{name}" or categorical="{name}".'
        )
    if own:
        return "identifier or free text"
    return "constant" if len(distinct) == 1 and len(text) == len(table) else CATEGORY


def is_mostly_numbers(table: Table, name: str, values: Floats, stray: Mask) -> bool:
    """By its cells, or else by its distinct values: one word may stand for all that is unknown."""
    known = values[~np.isnan(values)]
    if len(known) >= stray.sum():
        return True
    return len(np.unique(known)) > max(4, 2 * table.text(name).filter(stray).n_unique())


def _kind_of_numbers(table: Table, name: str, known: Floats, alone: bool) -> str:
    if not len(known):
        return "empty"
    if known.min() == known.max():
        return "constant" if len(known) == len(table) else CATEGORY  # A tick, or a blank.
    if alone or (known != known.round()).any():
        return NUMBER
    distinct = len(np.unique(known))
    if _IDENTIFIER_NAME.search(name):
        return "identifier" if distinct > len(known) / 2 else CATEGORY
    if distinct < len(table):
        return NUMBER
    # It may have gaps, where rows were left out. A few rows could count up by chance.
    enough = len(table) >= (10 if name == table.names[0] else 30)
    counts = enough and 0 <= known.min() <= 1 + len(table) / 20 and known.max() < 1.5 * len(table)
    unnamed = table.has_header and name == "column1"  # A data frame's index.
    return "row number" if counts or unnamed else NUMBER
