"""LIBSVM's data format: on each line a label, and then `index:value` for each value but 0."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.runtime.arrays import Floats, Indices, Matrix

LARGEST_INDEX = 2**31 - 2
_BATCH_LETTERS = 2**22
_QUERY = re.compile(r"\sqid:\S+")
_PAIRS = re.compile(r"(?:\d++:[^\s:]++\s*+)*+")
_ROW = re.compile(r"[+-]?[\d.]\S*(?:\s+(?:qid|\d+):[^\s:,;]+)*")


@dataclass(frozen=True)
class SparseRows:
    """Column k of X holds index k, so column 0 is empty in most files."""

    heads: list[str]  # What stands before each line's pairs.
    X: Matrix
    lines: Indices

    def numbers(self, source: object, width: int = 1) -> Floats:
        """The heads as (row, width) numbers."""
        words = " ".join(self.heads).split()
        return _numbers(words, self.lines.repeat(width), source).reshape(len(self.heads), width)


def _content(line: str) -> str:
    return line.partition("#")[0].strip().removeprefix("\ufeff")


def looks_sparse(lines: Iterable[str]) -> bool:
    rows = [row for row in map(_content, lines) if row]
    return 10 * sum(":" in row and bool(_ROW.fullmatch(row)) for row in rows) > len(rows)


def read_batches(
    lines: Iterable[str], source: object, first_line: int = 1, heads: int = 1
) -> Iterator[SparseRows]:
    """`heads` words stand before the pairs. Comments, blank lines and `qid` are passed over."""
    batch: list[tuple[int, str, str]] = []
    letters = 0
    for number, line in enumerate(lines, first_line):
        if not (line := _content(line)):
            continue
        words = (_QUERY.sub("", line) if "qid:" in line else line).split(None, heads)
        head, pairs = " ".join(words[:heads]), "".join(words[heads:])
        if ":" in head or len(words) < heads or not _PAIRS.fullmatch(pairs):
            wrong = next((word for word in pairs.split() if not _PAIRS.fullmatch(word)), head)
            raise ValueError(
                f"{source}, line {number}: {wrong[:40]!r} does not fit LIBSVM's format, in which a "
                "line is a label and then index:value pairs."
            )
        batch.append((number, head, pairs))
        if (letters := letters + len(line) + 32) > _BATCH_LETTERS:
            yield _parse(batch, source)
            batch, letters = [], 0
    if batch:
        yield _parse(batch, source)


def _parse(batch: Sequence[tuple[int, str, str]], source: object) -> SparseRows:
    numbers, heads, texts = zip(*batch, strict=True)
    lines, counts = np.array(numbers), np.array([text.count(":") for text in texts])
    words = " ".join(texts).replace(":", " ").split()
    indices, values = _numbers(words, lines.repeat(2 * counts), source).reshape(-1, 2).T
    if (largest := indices.max(initial=0)) > LARGEST_INDEX:
        raise ValueError(
            f"{source}, line {lines.repeat(counts)[indices.argmax()]}: the index {largest:.0f} is "
            f"past the limit of {LARGEST_INDEX:,}."
        )
    arrays = values.copy(), indices.astype(np.int32), np.append(0, counts.cumsum()).astype(np.int32)
    X = sp.csr_array(arrays, (len(lines), int(largest) + 1))
    X.sum_duplicates()
    if (repeats := np.diff(X.indptr) < counts).any():
        raise ValueError(f"{source}, line {lines[repeats.argmax()]}: an index occurs twice.")
    return SparseRows(list(heads), X, lines)


def _numbers(words: list[str], lines: Indices, source: object) -> Floats:
    try:
        values = np.array(words, float)
    except ValueError:
        values = np.array([_number_or_nan(word) for word in words])
    if not (finite := np.isfinite(values)).all():
        place = finite.argmin()
        raise ValueError(
            f"{source}, line {lines[place]}: {words[place][:40]!r} is not a finite number."
        )
    return values


def _number_or_nan(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan


def widened(X: Matrix, width: int) -> Matrix:
    return sp.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))


def stack(parts: Sequence[Matrix]) -> Matrix:
    width = max(part.shape[1] for part in parts)
    return sp.vstack([widened(part, width) for part in parts], "csr")


def take_columns(X: Matrix, columns: Indices) -> Matrix:
    """X[:, columns] for columns in order. SciPy's would make an array as long as a row."""
    places = columns.searchsorted(X.indices)
    kept = np.append(columns, -1)[places] == X.indices
    starts = np.append(0, kept.cumsum())[X.indptr]
    return sp.csr_array((X.data[kept], places[kept], starts), (X.shape[0], len(columns)))


def spell(number: float) -> str:
    """The shortest text that reads back exactly."""
    return repr(float(number) + 0.0).removesuffix(".0")


def spell_all(numbers: Any, form: str = "{}") -> Any:
    """An array of ASCII texts. Each distinct number is spelt once."""
    distinct = np.unique(numbers)
    texts = np.array([form.format(spell(number)) for number in distinct.tolist()], bytes)
    return texts.take(distinct.searchsorted(numbers))


def format_rows(heads: Floats, X: Matrix) -> Iterator[bytes]:
    """Lines of (row, word) `heads` and pairs, a batch at a time."""
    size = max(1, X.shape[0] * 2**19 // (X.nnz + heads.size + 1))
    for start in range(0, X.shape[0], size):
        part = X[start : start + size]
        pairs = _side_by_side(spell_all(part.indices, "{}:"), spell_all(part.data, "{} "))
        labels = _side_by_side(spell_all(heads[start : start + size], "{} "))
        yield b"".join(
            b"%b%b\n" % (head.tobytes(), pairs[a:b].tobytes())
            for head, (a, b) in zip(labels, pairwise(part.indptr.tolist()), strict=True)
        ).translate(None, b"\0")


def _side_by_side(*texts: Any) -> Any:
    """A line of bytes for each row of the texts, with NumPy's padding of zeros still in it."""
    return np.hstack([(own[:, None] if own.ndim == 1 else own).view(np.uint8) for own in texts])
