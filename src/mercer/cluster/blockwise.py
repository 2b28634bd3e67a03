"""A fitted model's methods on Dask collections: lazy, and a chunk at a time."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from mercer.runtime.devices import is_lazy

Method = TypeVar("Method", bound=Callable[..., Any])


def whole_rows(X: Any) -> Any:
    """With each row in one chunk."""
    if hasattr(X, "to_dask_array"):
        return X
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, got {X.ndim}D. Reshape it with X.reshape(-1, 1).")
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def _on_chunk(chunk: Any, model: Any, name: str, sample: Any) -> Any:
    return getattr(model, name)(chunk) if chunk.shape[0] else sample[:0]


def blockwise(method: Method) -> Method:
    @functools.wraps(method)
    def wrapped(self: Any, X: Any) -> Any:
        if not is_lazy(X):
            return method(self, X)
        import dask.array as da
        from dask import delayed

        X, model = whole_rows(X), copy.copy(self)  # A later fit must not change the answer.
        model.n_jobs = 1  # Dask runs a task on each of its threads.
        if hasattr(X, "to_dask_array"):
            row = X._meta.reindex([0], fill_value=0)
        else:
            row = (sp.csr_array if sp.issparse(X._meta) else np.zeros)((1, X.shape[1]))
        sample = method(model, row)  # For its shape and type, and so that mistakes show now.
        arguments = delayed(model, traverse=False), method.__name__, sample
        if hasattr(X, "to_dask_array"):
            blocks = (delayed(_on_chunk)(part, *arguments) for part in X.to_delayed())
            shape = np.nan, *sample.shape[1:]
            return da.concatenate([da.from_delayed(b, shape, meta=sample[:0]) for b in blocks])
        shape_options: dict[str, Any] = {"drop_axis": 1}
        if sample.ndim == 2:
            shape_options = {"chunks": (X.chunks[0], sample.shape[1:])}
        return X.map_blocks(_on_chunk, *arguments, meta=sample[:0], **shape_options)

    return cast(Method, wrapped)
