"""Rows in their own units, and the way from them to an SVM, whatever kind of model holds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from mercer.estimators.base import BaseSVM
from mercer.files.table import Table
from mercer.kernels.notation import formula_of
from mercer.kernels.rows import column_names, dense, take_rows
from mercer.plots.style import shown_rows
from mercer.runtime.arrays import Floats, Indices, Mask
from mercer.tables.dataset import Dataset, prepare
from mercer.tables.evaluation import target_column
from mercer.tables.model import TableModel

_MOST_COLUMNS = 20_000


@dataclass(frozen=True)
class Points:
    """The first columns of X are numbers, with `names`; any others are codes of categories."""

    X: Floats
    names: list[str]
    y: Any  # Quantities, places among the labels, or None. NaN where unknown.
    labels: list[str]
    target: str
    total: int  # Of rows, of which X may be a sample.

    @classmethod
    def of(
        cls, X: Any, names: Sequence[str], y: Any, labels: Sequence[Any], target: str
    ) -> "Points":
        """Of rows that are few enough to draw, or else a sample."""
        if not 0 < len(names) <= _MOST_COLUMNS:
            raise ValueError(
                f"A picture needs 1 to {_MOST_COLUMNS:,} columns of numbers, not {len(names):,}."
            )
        codes = np.nan_to_num(y + 1).astype(int) if len(labels) and y is not None else None
        rows = shown_rows(X.shape[0], codes)
        y, shown = None if y is None else y[rows], np.array(dense(take_rows(X, rows)), float)
        return cls(shown, list(names), y, list(map(str, labels)), target, X.shape[0])

    @classmethod
    def of_arrays(cls, X: Any, y: Any, labels: Any) -> "Points":
        names, target = column_names(X), str(getattr(y, "name", None) or "y")
        X = X if sp.issparse(X) else np.asarray(X, float)
        if X.ndim != 2 or (y is not None and len(y) != X.shape[0]):
            raise ValueError("X must be a table of numbers, with one entry of y for each row.")
        if y is not None and len(labels):
            place_of = {label: k for k, label in enumerate(np.asarray(labels).tolist())}
            y = [place_of.get(label, np.nan) for label in np.ravel(y).tolist()]
        names = names or [f"x{k + 1}" for k in range(min(X.shape[1], _MOST_COLUMNS + 1))]
        y = None if y is None else np.asarray(y, float).ravel()
        return cls.of(X, list(map(str, names)), y, labels, target)

    @classmethod
    def of_classes(cls, X: Any, y: Any, features: Any, **options: Any) -> "Points":
        """From arrays, or from a table and its target. Only two columns are kept, if named."""
        if isinstance(X, Table | str) or hasattr(X, "__fspath__") or isinstance(y, str):
            points = cls._of_dataset(prepare(X, y, task="classify", **options))
        else:
            points = cls.of_arrays(X, y, np.unique(y))
        columns = list(range(len(points.names))) if features is None else points.columns(features)
        X = points.X[:, columns]
        known = ~np.isnan(X).any(axis=1)
        return replace(
            points, X=X[known], y=points.y[known], names=[points.names[k] for k in columns]
        )

    @classmethod
    def _of_dataset(cls, data: Dataset) -> "Points":
        assert data.target is not None
        names = data.schema.numbers if data.schema.indices is None else data.schema.features
        return cls.of(data.X, names, 1.0 * data.y, data.target.labels, data.target.name)

    @property
    def numbers(self) -> Floats:
        return self.X[:, : len(self.names)]

    def columns(self, features: Sequence[str | int]) -> list[int]:
        """By name, or by place from 0."""
        for feature in features:
            if feature not in self.names and feature not in range(len(self.names)):
                known = ", ".join(map(repr, self.names[:12]))
                raise ValueError(f"{feature!r} is not among the columns of numbers: {known}.")
        if len(set(features)) < len(features):
            raise ValueError("The features to draw must differ.")
        return [self.names.index(f) if isinstance(f, str) else int(f) for f in features]

    def typical(self) -> Floats:
        """Each number's median, and each category's commonest value."""
        codes = (np.unique(c, return_counts=True) for c in self.X[:, len(self.names) :].T)
        modes = [values[counts.argmax()] for values, counts in codes]
        return np.append(np.median(self.numbers, axis=0), modes)

    @property
    def remark(self) -> str:
        return f"{len(self.X):,} of {self.total:,} rows" * (len(self.X) < self.total)


@dataclass(frozen=True)
class Scene:
    points: Points
    svm: Any
    transform: Callable[[Floats], Any]
    prepared: bool = True  # Whether the kernel sees other units than the picture.

    @classmethod
    def of(cls, model: Any, X: Any, y: Any) -> "Scene":
        if isinstance(model, TableModel):
            return cls._of_table(model, model.table(X), y)
        svm = model[-1] if hasattr(model, "steps") else model
        if not isinstance(svm, BaseSVM):
            raise ValueError(f"{type(svm).__name__} is not one of mercer's estimators.")
        check_is_fitted(svm)
        if isinstance(svm.kernel_, str) or svm.kernel_.takes == "strings":
            raise ValueError("A precomputed or string kernel has no space to draw.")
        names = column_names(X)

        def transform(rows: Any) -> Any:
            if names:
                rows = type(X)(dict(zip(names, rows.T, strict=True)))
            return model[:-1].transform(rows) if len(getattr(model, "steps", "")) > 1 else rows

        y = y if is_classifier(svm) or is_regressor(svm) else None
        return cls(
            Points.of_arrays(X, y, getattr(svm, "classes_", [])), svm, transform, svm is not model
        )

    @classmethod
    def _of_table(cls, model: TableModel, table: Table, given: Any) -> "Scene":
        schema, encoder, X = model.schema_, model.encoder_, model.read(table)
        y, labels, name = None, [], target_column(model, table, given)
        if model.task_ != "novelty" and model.target_:
            y = model.target_.read(table, name, schema.missing) if name else None
            labels = model.target_.labels
        sparse = schema.indices is not None
        points = Points.of(X, schema.features if sparse else schema.numbers, y, labels, name or "y")
        np.copyto(points.numbers, encoder.medians_, where=np.isnan(points.numbers))

        def transform(rows: Floats) -> Any:
            return encoder.transform(sp.csr_array(rows) if sparse else rows)

        return cls(points, model.estimator_, transform, model.scale)

    @property
    def title(self) -> str:
        setting = (
            f"C = {self.svm._fitted_C:g}" if not hasattr(self.svm, "nu") else f"ν = {self.svm.nu:g}"
        )
        return (
            f"K = {formula_of(self.svm.kernel_)}{' on scaled columns' * self.prepared},  {setting}"
        )

    def values(self, X: Floats, method: str) -> Any:
        """A few rows at a time, since a wide grid would not fit in memory twice."""
        parts = np.array_split(X, 1 + X.size // 2**22)
        return np.concatenate([getattr(self.svm, method)(self.transform(part)) for part in parts])

    def support(self) -> Mask:
        """Which points are support vectors. The rows need not be the training rows."""
        if not self.svm.support_vectors_.shape[1]:  # A kernel function keeps none.
            same = len(self.points.X) == self.points.total == self.svm.shape_fit_[0]
            return np.isin(np.arange(len(self.points.X)), self.svm.support_) & same
        rows = self.transform(self.points.X)
        rows = rows if sp.issparse(rows) else np.asarray(rows, float)
        probe = np.random.default_rng(0).normal(size=rows.shape[1])
        own, known = rows @ probe, np.sort(np.append(self.svm.support_vectors_ @ probe, np.inf))
        slack = 1e-12 * (abs(rows) @ np.abs(probe))
        nearest: Indices = known.searchsorted(own - slack)
        return np.asarray(known[nearest] <= own + slack)
