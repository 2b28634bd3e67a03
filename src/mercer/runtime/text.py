"""Columns of text that line up in a terminal."""

import unicodedata
from collections.abc import Sequence


def _width(text: str) -> int:
    """Chinese letters take two places, and accents none."""
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def aligned(lines: Sequence[Sequence[str]], right: bool = False) -> str:
    """The first column is always to the left."""
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(place: int, cell: str) -> str:
        padding = " " * (widths[place] - _width(cell))
        return padding + cell if right and place else cell + padding

    return "\n".join("  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines)
