"""Data files whose labels are numbers."""

from collections.abc import Iterator

import numpy as np

from mercer.files import sparse_text
from mercer.files.streams import FileName, read_text
from mercer.runtime.arrays import Floats, Matrix


def read_batches(path: FileName) -> Iterator[tuple[Matrix, Floats]]:
    empty = True
    # The data are ASCII, so a comment in any encoding does no harm.
    with read_text(path, errors="replace") as file:
        for rows in sparse_text.read_batches(file, path):
            empty = False
            yield rows.X, rows.numbers(path)[:, 0]
    if empty:
        raise ValueError(f"{path} is empty: it has no rows of data.")


def read_data(path: FileName) -> tuple[Matrix, Floats]:
    """Sparse rows and their labels. Column k holds index k, so column 0 is mostly empty."""
    parts, labels = zip(*read_batches(path), strict=True)
    return sparse_text.stack(parts), np.concatenate(labels)
