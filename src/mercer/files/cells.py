"""What the text in a table's cells means: a number, a missing value, or a category."""

import re
import unicodedata

import polars as pl

# In lower case. The second lot could be real categories, so they count only among numbers.
MISSING = "", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"
MISSING_NUMBER = *MISSING, "none", "n.a.", "-", "--", "–", "—", "."

_NUMBER = r"^[+-]?([1-9]\d{0,2}(GROUP\d\d)*(GROUP\d{3})+|\d*)(MARK\d*)?([eE][+-]?\d+)?$"
_WRITTEN_WITH = {
    ".": _NUMBER.replace("GROUP", ",").replace("MARK", r"\."),
    ",": _NUMBER.replace(r"(GROUP\d\d)*", "").replace("GROUP", r"\.").replace("MARK", ","),
}
_WHOLE = re.compile(r"\+?(-?\d+)(\.0*)?")


def _bare(text: pl.Series) -> pl.Series:
    """Without what a spreadsheet's number formats add, but for the points and commas."""
    text = text.str.normalize("NFKC").str.replace("−", "-").str.replace(r"^\((.*\d.*)\)$", "-$1")
    text = text.str.replace(r"^([\d.,]+)-$", "-$1").str.replace(r"\s*\p{Sc}\s*", "")
    text = text.str.replace(r"\s*%$", "")
    return text.str.replace_all(r"[ '’](\d{3})\b", "$1")


def _readings(bare: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Which cells are numbers with a decimal point, and which with a decimal comma."""
    digit = bare.str.contains(r"\d")
    point, comma = (digit & bare.str.contains(_WRITTEN_WITH[mark]) for mark in ".,")
    return point, comma


def looks_numeric(text: pl.Series) -> pl.Series:
    point, comma = _readings(_bare(text))
    return point | comma


def decimal_mark(text: pl.Series) -> str | None:
    """The one that most of the telling cells have. 1,234 could be either, and does not tell."""
    point, comma = _readings(_bare(text))
    points, commas = int((point & ~comma).sum()), int((comma & ~point).sum())
    return None if not points + commas else "." if points >= commas else ","


def first_ambiguous(text: pl.Series, marks: str) -> int | None:
    """The place of a number in which one of `marks` could mark either decimals or thousands."""
    bare = _bare(text)
    point, comma = _readings(bare)
    return (point & comma & bare.str.contains(f"[{marks}]")).index_of(True)


def parse_numbers(text: pl.Series, mark: str) -> pl.Series:
    """Null where a cell is not a number. 12% is 0.12."""
    bare = _bare(text)
    plain = bare.str.replace_all("," if mark == "." else ".", "", literal=True)
    numbers = plain.str.replace(",", ".").cast(pl.Float64, strict=False)
    numbers = numbers.zip_with(~text.str.ends_with("%"), numbers / 100)
    return numbers.set(~bare.str.contains(_WRITTEN_WITH[mark]), None)


def category_key(text: str) -> str:
    """The same for spellings of one word: Yes, yes and YES., or 1, +1 and 1.0.

    Case still counts where it often carries meaning: in codes of a letter or two, and in AaBb.
    """
    text = unicodedata.normalize("NFKC", text)
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    text = re.sub(r"(?<=\w)\.$", "", text)
    telling = (len(text) <= 2 and text.lower() != "no") or re.search("[a-z][A-Z]", text)
    return text if telling else text.casefold()


def name_key(name: str) -> str:
    """The same for "Body mass (g)" and "body_mass_g"."""
    return re.sub(r"[\s_.()'-]+", "", unicodedata.normalize("NFKC", name).casefold())
