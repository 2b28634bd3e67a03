"""Checking what the user gives: parameters, rows and weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import column_or_1d, validate_data

from mercer.kernels import standard
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import canonical
from mercer.runtime.arrays import Floats, Matrix
from mercer.runtime.devices import Device, on_host
from mercer.runtime.rules import (
    NOT_NEGATIVE,
    POSITIVE,
    Rule,
    check_rules,
    either,
    is_none,
    one_of,
    real,
    whole,
)

_QUICK_CHECK = 2**17  # Numbers.
# These go with a kernel's name, and have these defaults.
_KERNEL_PARAMETERS = {"degree": 3, "gamma": "scale", "sigma": None, "coef0": 0}

_above_zero = real(lambda value: value > 0)
FLAG: Rule = (
    either(lambda value: isinstance(value, np.bool_), whole(lambda value: value in (0, 1))),
    "True or False",
)
RULES: dict[str, Rule] = {
    **standard.RULES,
    "C": (_above_zero, "a number above 0"),
    "nu": (real(lambda value: 0 < value <= 1), "a number above 0 and at most 1"),
    "epsilon": NOT_NEGATIVE,
    "kernel": (
        either(
            one_of(*standard.NAMED, "precomputed"),
            lambda value: callable(value) and not isinstance(value, type),
        ),
        f"{', '.join(map(repr, standard.NAMED))}, 'precomputed', a kernel object or a function",
    ),
    "tol": POSITIVE,
    "cache_size": (either(is_none, POSITIVE[0]), "None or a number of megabytes above 0"),
    "class_weight": (
        either(is_none, one_of("balanced"), lambda value: isinstance(value, Mapping)),
        "None, 'balanced' or a dict from class to weight",
    ),
    "max_iter": (whole(lambda value: value >= -1), "-1 or a whole number of steps"),
    "max_time": (either(is_none, _above_zero), "None or a number of seconds above 0"),
    "n_jobs": (either(is_none, whole(lambda value: value != 0)), "None or a whole number, not 0"),
    "device": (
        either(is_none, one_of("cpu", "cuda"), lambda value: isinstance(value, Device)),
        "None, 'cpu' or 'cuda'",
    ),
    "verbose": (either(FLAG[0], whole(lambda value: value >= 0)), "True, False or a level"),
    "decision_function_shape": (one_of("ovr", "ovo"), "'ovr' or 'ovo'"),
    "random_state": (
        either(
            is_none,
            whole(lambda value: 0 <= value < 2**32),
            lambda value: isinstance(value, np.random.RandomState),
        ),
        "None, a seed or a RandomState",
    ),
    **dict.fromkeys(("shrinking", "probability", "break_ties", "warm_start"), FLAG),
}


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    parameters = vars(estimator)
    check_rules(type(estimator).__name__, parameters, rules)
    standard.require_one_width(estimator.gamma, estimator.sigma)
    for name, default in _KERNEL_PARAMETERS.items():
        if isinstance(estimator.kernel, Kernel) and getattr(estimator, name) != default:
            raise ValueError(
                f"{name} goes with a kernel's name, and would not affect {estimator.kernel!r}. "
                f"Give it to the kernel, or tune it as kernel__{name}."
            )


def check_rows(estimator: Any, X: Any, reset: bool, precomputed: bool) -> Matrix:
    """X as float64, C-ordered or canonical CSR. It is copied only if it has to change."""
    if precomputed and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    if not reset and _needs_no_change(estimator, X):
        return canonical(X)
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, order="C")
    if precomputed and reset and X.shape[0] != X.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} "
            "matrix."
        )
    return canonical(X)


def note_columns(estimator: Any, like: Any, width: int) -> None:
    """As `check_rows` does, for rows that are not at hand. `like` has their columns' names."""
    validate_data(estimator, like, skip_check_array=True)
    estimator.n_features_in_ = width


def _needs_no_change(estimator: Any, X: Any) -> bool:
    """scikit-learn's checks take longer than predicting a row, so the plain case skips them."""
    csr = type(X) in (sp.csr_array, sp.csr_matrix)
    if not (csr or type(X) is np.ndarray) or hasattr(estimator, "feature_names_in_"):
        return False
    values = X.data if csr else X
    fits = X.shape[1:] == (estimator.n_features_in_,) and X.shape[0] and values.size < _QUICK_CHECK
    return bool(fits and X.dtype == np.float64 and np.isfinite(values).all())


def check_targets(y: Any, count: int, dtype: Any = None, name: str = "y") -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = column_or_1d(on_host(y), dtype=dtype, warn=True)
    assert_all_finite(y, input_name=name)
    if len(y) != count:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {count}, but {name} has "
            f"{len(y)}."
        )
    return y


def check_weights(weights: Any, count: int, name: str = "sample_weight") -> Floats:
    if weights is None:
        return np.ones(count)
    weights = np.asarray(on_host(weights), np.float64)
    if weights.ndim == 0:
        weights = np.full(count, weights)
    if weights.shape != (count,):
        raise ValueError(f"{name} has shape {weights.shape}, but ({count},) is needed.")
    if not np.isfinite(weights).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    if (weights < 0).any():
        raise ValueError(f"{name} contains negative weights; use 0 to leave a row out.")
    if not weights.any():
        raise ValueError(f"Every weight in {name} is zero.")
    return np.asarray(weights)
