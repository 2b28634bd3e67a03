"""What svm-scale does, and its range file."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from mercer.files import sparse_text
from mercer.files.sparse_text import spell, take_columns
from mercer.files.streams import STANDARD, FileName, read_text, require_writable, write_bytes
from mercer.libsvm.data import read_data
from mercer.runtime.arrays import Floats, Indices, Matrix

Limits = tuple[float, float]

_BATCH_NUMBERS = 2**20


def _stretch(values: Floats, least: Floats | float, most: Floats | float, limits: Limits) -> Floats:
    lower, upper = limits
    return np.where(
        values == most, upper, lower + (upper - lower) * (values - least) / (most - least)
    )


@dataclass(frozen=True)
class Ranges:
    """Each feature that varies goes from `least`..`most` to `limits`. The others are dropped."""

    limits: Limits
    indices: Indices
    least: Floats
    most: Floats
    y_limits: Limits | None = None
    y_range: Limits = (0.0, 1.0)

    def __post_init__(self) -> None:
        for flags, limits in ("-l and -u", self.limits), ("-y", self.y_limits):
            if limits and not -math.inf < limits[0] < limits[1] < math.inf:
                raise ValueError(f"{flags} must give a lower limit below the upper one.")

    @classmethod
    def of(
        cls, X: Matrix, y: Floats, limits: Limits = (-1.0, 1.0), y_limits: Limits | None = None
    ) -> "Ranges":
        indices = np.unique(X.indices)
        least = most = np.empty(0)
        if len(indices):
            used = take_columns(X, indices)
            least, most = used.min(axis=0).toarray().ravel(), used.max(axis=0).toarray().ravel()
        varies, y_range = least < most, (float(y.min()), float(y.max()))
        return cls(limits, indices[varies], least[varies], most[varies], y_limits, y_range)

    def scale(self, X: Matrix) -> Matrix:
        """Only where 0 does not stay 0 is a column filled in."""
        X = take_columns(X, self.indices)
        zeros = _stretch(np.zeros(len(self.indices)), self.least, self.most, self.limits)
        values = _stretch(X.data, self.least[X.indices], self.most[X.indices], self.limits)
        filled = sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(zeros[None])
        stored = sp.csr_array((zeros[X.indices], X.indices, X.indptr), X.shape)
        X = filled - stored + sp.csr_array((values, X.indices, X.indptr), X.shape)
        X.sort_indices()
        shape = X.shape[0], self.indices.max(initial=0) + 1
        return sp.csr_array((X.data, self.indices[X.indices], X.indptr), shape)

    def scale_targets(self, y: Floats) -> Floats:
        if self.y_limits is None:
            return y
        if self.y_range[0] == self.y_range[1]:
            return np.full(len(y), self.y_limits[0])
        return _stretch(y, *self.y_range, self.y_limits)

    def write(self, path: FileName) -> None:
        def line(*numbers: float) -> str:
            return " ".join(map(spell, numbers))

        lines = ["y", line(*self.y_limits), line(*self.y_range)] if self.y_limits else []
        lines += ["x", line(*self.limits), *map(line, self.indices, self.least, self.most), ""]
        with write_bytes(path) as file:
            file.write("\n".join(lines).encode())

    @classmethod
    def read(cls, path: FileName) -> "Ranges":
        with read_text(path, errors="replace") as file:
            words = file.read().split()
        try:
            start = words.index("x")
            if (words[0], start) not in (("x", 0), ("y", 5)):
                raise ValueError
            y, x = np.array(words[1:start], float).tolist(), np.array(words[start + 1 :], float)
            table = x[2:].reshape(-1, 3)
            table = table[np.unique(table[:, 0], return_index=True)[1]]
            indices, least, most = table[table[:, 1] != table[:, 2]].T
            if not np.isfinite([*x, *y]).all():
                raise ValueError
            of_y = ((y[0], y[1]), (y[2], y[3])) if y else ()
            return cls((x[0], x[1]), indices.astype(int), least, most, *of_y)
        except (ValueError, IndexError):
            raise ValueError(f"{path} is damaged, or not a range file of svm-scale's.") from None


def scale_file(
    source: FileName,
    output: FileName = STANDARD,
    *,
    limits: Limits = (-1.0, 1.0),
    y_limits: Limits | None = None,
    save: FileName | None = None,
    restore: FileName | None = None,
) -> Ranges:
    """`save` and `restore` name a range file. Restored ranges bring their own limits."""
    if save and restore:
        raise ValueError("-s and -r cannot be used together.")
    for path in filter(None, (output, save)):
        require_writable(path, [source, restore])
    X, y = read_data(source)
    ranges = own = Ranges.of(X, y, limits, y_limits)
    if restore:
        ranges = Ranges.read(restore)
        if y_limits and not ranges.y_limits:
            raise ValueError(f"-y is given, but {restore} has no range for the targets.")
        if len(unknown := np.setdiff1d(own.indices, ranges.indices)):
            warnings.warn(
                f"{len(unknown):,} feature indices of {source} are not in {restore}, and are "
                f"scaled to 0. The first is {unknown[0]}.",
                stacklevel=2,
            )
    if save:
        ranges.write(save)
    filled = ranges.scale(sp.csr_array((1, 1))).nnz
    size, written = max(1, _BATCH_NUMBERS // (filled + X.nnz // len(y) + 1)), 0
    with write_bytes(output) as file:
        for start in range(0, len(y), size):
            part, targets = X[start : start + size], ranges.scale_targets(y[start : start + size])
            written += (part := ranges.scale(part)).nnz
            file.writelines(sparse_text.format_rows(targets[:, None], part))
    if written > 2 * X.nnz:
        warnings.warn(
            f"The {X.nnz:,} stored values have become {written:,}. -l 0 keeps features that are "
            "never negative sparse.",
            stacklevel=2,
        )
    return ranges
