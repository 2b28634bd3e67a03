"""Checking what the user gives: parameters, rows and weights."""

import inspect
import math
from collections.abc import Mapping
from functools import cache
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
from mercer.runtime.threads import map_all, spans

# These go with a kernel's name, and have these defaults.
_KERNEL_PARAMETERS = {"degree": 3, "gamma": "scale", "sigma": None, "coef0": 0}

_NUMBERS_A_TASK = 2**20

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


@cache
def parameter_names(kind: type) -> list[str]:
    given = inspect.signature(kind).parameters.values()
    return sorted(own.name for own in given if own.kind is not own.VAR_KEYWORD)


@cache
def _sound_defaults(kind: Any) -> dict[str, Any]:
    """These need no check at each fit."""
    defaults = {name: own.default for name, own in inspect.signature(kind).parameters.items()}
    return {n: v for n, v in defaults.items() if n in kind._rules and kind._rules[n][0](v)}


def check_parameters(estimator: Any) -> None:
    kind: Any = type(estimator)
    sound = _sound_defaults(kind)
    given = {name: v for name, v in vars(estimator).items() if v is not sound.get(name, ...)}
    check_rules(kind.__name__, given, kind._rules)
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
    if (plain := _plain_rows(estimator, X, reset)) is not None:
        if reset and hasattr(X, "iloc") and isinstance(X.columns[0], str):
            estimator.feature_names_in_ = np.array(X.columns, object)
        X, estimator.n_features_in_ = plain, plain.shape[1]
    else:
        options = {"accept_sparse": "csr", "dtype": np.float64, "order": "C"}
        X = validate_data(estimator, X, reset=reset, **options)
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


def _plain_rows(estimator: Any, X: Any, reset: bool) -> Matrix | None:
    """scikit-learn's checks take longer than a small fit, so what plainly passes skips them."""
    known = getattr(estimator, "feature_names_in_", None)
    names, known = None, None if known is None else known.tolist()
    if hasattr(X, "iloc") and X.ndim == 2:
        kinds = set(map(type, columns := X.columns.tolist()))
        if kinds not in ({str}, {int}) or len(set(columns)) < len(columns):
            return None
        if not all(isinstance(dtype, np.dtype) for dtype in X.dtypes.tolist()):
            return None
        X, names = X.to_numpy(), columns if kinds == {str} else None
    if names != known and not (reset and known is None):
        return None
    csr = type(X) in (sp.csr_array, sp.csr_matrix)
    if not ((csr or type(X) is np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub"):
        return None
    if 0 in X.shape or not (reset or X.shape[1] == estimator.n_features_in_):
        return None
    X = X.astype(float, copy=False) if csr else np.ascontiguousarray(X, float)
    values = X.data if csr else X.ravel()
    if len(values) <= _NUMBERS_A_TASK:
        return X if _is_finite(values) else None
    parts = [values[span] for span in spans(len(values), _NUMBERS_A_TASK)]
    return X if all(map_all(_is_finite, parts)) else None


@np.errstate(over="ignore", invalid="ignore")
def _is_finite(values: Floats) -> bool:
    """A sum of squares is finite only if every entry is, and BLAS takes it fastest."""
    return math.isfinite(values @ values)


def check_targets(y: Any, count: int, dtype: Any = None, name: str = "y") -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"
    if plain and np.isfinite(y).all():
        y = np.ascontiguousarray(y, dtype)
    else:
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
