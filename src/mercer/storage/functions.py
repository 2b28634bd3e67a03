"""What a fitted SVM needs beyond its public attributes, and rebuilding its functions from both."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.estimators.machine import Machine
from mercer.kernels.rows import count_rows, dense


def state_of(model: Any) -> dict[str, Any]:
    machine = model._machine
    return {
        "intercepts": machine.intercepts,
        "origin": machine.origin(getattr(model, "n_features_in_", 0)),
        "sign": model._sign,
        "C": model._fitted_C,
        "present": getattr(model, "_present", None),
    }


def restore(model: Any, state: dict[str, Any]) -> None:
    precomputed = isinstance(model.kernel_, str)
    points = model.support_.astype(np.intp) if precomputed else model.support_vectors_
    coefficients = np.ascontiguousarray(state["sign"] * dense(model.dual_coef_), float)
    classes = len(getattr(model, "classes_", "ab"))
    _require_agreement(model, state, points, coefficients, classes)
    segments = np.append(0, model.n_support_.cumsum(dtype=np.int64))
    model._machine = Machine.of(
        model.kernel_, points, coefficients, segments, state["intercepts"], state["origin"]
    )
    model._sign, model._fitted_C = state["sign"], state["C"]
    if state["present"] is not None:
        model._present = state["present"]


def _require_agreement(
    model: Any, state: dict[str, Any], points: Any, coefficients: Any, classes: int
) -> None:
    """Compiled code checks no bounds."""
    count, counts = count_rows(points), model.n_support_
    tables = [rows for rows in (points, state["origin"]) if rows is not None and rows.ndim == 2]
    agree = (
        coefficients.shape == (classes - 1, count),
        state["intercepts"].shape == (math.comb(classes, 2),),
        counts.shape == (classes if hasattr(model, "classes_") else 1,),
        counts.sum() == count and (counts >= 0).all(),
        all(rows.shape[1] == model.n_features_in_ and rows.dtype == float for rows in tables),
        state["origin"] is None or sp.issparse(state["origin"]),
        np.isfinite(coefficients).all() and np.isfinite(state["intercepts"]).all(),
    )
    if not all(agree):
        raise ValueError("its arrays do not fit together")
