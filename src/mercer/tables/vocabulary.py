"""Numbering a column's categories, so that spellings of one word get one number."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mercer.files import cells
from mercer.files.table import Table
from mercer.runtime.arrays import Indices

BLANK = ""  # Stands for every way to say that a value is missing.
UNSEEN = -1


@dataclass(frozen=True)
class Texts:
    """A column's distinct texts, their keys, and each row's place among them."""

    texts: list[str]
    keys: list[str]
    places: Indices

    @classmethod
    def of(cls, table: Table, name: str, missing: Sequence[str], known: Sequence[str]) -> "Texts":
        """A text that is `known` as a category is not missing, whatever it looks like."""
        texts, places = table.distinct(name)
        blanks = {*cells.MISSING, *map(str.lower, missing)} - set(map(str.lower, known))
        keys = [BLANK if text.lower() in blanks else cells.category_key(text) for text in texts]
        return cls(texts, keys, places)

    @property
    def counts(self) -> Indices:
        return np.bincount(self.places, minlength=len(self.texts))

    def spellings(self) -> list[str]:
        """Each category's commonest spelling, in the order of their keys."""
        order = self.counts.argsort(kind="stable").tolist()
        commonest = {self.keys[k]: self.texts[k] if self.keys[k] else BLANK for k in order}
        return [commonest[key] for key in sorted(commonest)]

    def _codes(self, categories: Sequence[str]) -> list[int]:
        code_of = {cells.category_key(text): code for code, text in enumerate(categories)}
        return [code_of.get(key, UNSEEN) for key in self.keys]

    def codes(self, categories: Sequence[str]) -> Indices:
        return np.array(self._codes(categories))[self.places]

    def unseen(self, categories: Sequence[str]) -> dict[str, int]:
        found = zip(self.texts, self._codes(categories), self.counts.tolist(), strict=True)
        return {text: count for text, code, count in found if code == UNSEEN}

    def respelt(self, categories: Sequence[str]) -> dict[str, str]:
        """The texts that were taken for a category which is spelt otherwise."""
        found = zip(self.texts, self.keys, self._codes(categories), strict=True)
        return {
            text: categories[code]
            for text, key, code in found
            if key and code != UNSEEN and text != categories[code]
        }


def respelling_note(name: str, respelt: dict[str, str]) -> str:
    pairs = [f"{text!r} as {category!r}" for text, category in respelt.items()]
    more = f" and {len(pairs) - 4} more" * (len(pairs) > 4)
    return f"In column {name!r}, read {', '.join(pairs[:4])}{more}."
