"""Checking what the user gives: parameters, rows and weights."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import column_or_1d, validate_data

from mercer.runtime.arrays import Floats, Matrix
from mercer.runtime.threads import spans

_QUICK_CHECK = 2**17  # Numbers.

Rule = tuple[Callable[[Any], bool], str]


def _real(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Real) and holds(value)


def _whole(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Integral) and holds(value)


def _one_of(*names: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, str) and value in names


def _either(*tests: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: any(test(value) for test in tests)


def _is_none(value: Any) -> bool:
    return value is None


_positive = _real(lambda value: value > 0)
_finite_positive = _real(lambda value: 0 < value < math.inf)
_finite_not_negative = _real(lambda value: 0 <= value < math.inf)
_FLAG: Rule = (
    _either(lambda value: isinstance(value, np.bool_), _whole(lambda value: value in (0, 1))),
    "True or False",
)
_RULES: dict[str, Rule] = {
    "C": (_positive, "a number above 0"),
    "nu": (_real(lambda value: 0 < value <= 1), "a number above 0 and at most 1"),
    "epsilon": (_finite_not_negative, "a finite number, 0 or more"),
    "kernel": (
        _either(_one_of("linear", "poly", "rbf", "sigmoid", "precomputed"), callable),
        "'linear', 'poly', 'rbf', 'sigmoid', 'precomputed' or a function",
    ),
    "degree": (_whole(lambda value: value >= 0), "a whole number, 0 or more"),
    "gamma": (
        _either(_one_of("scale", "auto"), _finite_not_negative),
        "'scale', 'auto' or a finite number, 0 or more",
    ),
    "sigma": (
        _either(_is_none, _real(lambda value: 1e-150 < value < 1e150)),
        "None or a number between 1e-150 and 1e150",
    ),
    "coef0": (_real(math.isfinite), "a finite number"),
    "tol": (_finite_positive, "a finite number above 0"),
    "cache_size": (_either(_is_none, _finite_positive), "None or a number of megabytes above 0"),
    "class_weight": (
        _either(_is_none, _one_of("balanced"), lambda value: isinstance(value, Mapping)),
        "None, 'balanced' or a dict from class to weight",
    ),
    "max_iter": (_whole(lambda value: value >= -1), "-1 or a whole number of steps"),
    "max_time": (_either(_is_none, _positive), "None or a number of seconds above 0"),
    "n_jobs": (
        _either(_is_none, _whole(lambda value: value != 0)),
        "None or a whole number, not 0",
    ),
    "verbose": (_either(_FLAG[0], _whole(lambda value: value >= 0)), "True, False or a level"),
    "decision_function_shape": (_one_of("ovr", "ovo"), "'ovr' or 'ovo'"),
    "random_state": (
        _either(
            _is_none,
            _whole(lambda value: 0 <= value < 2**32),
            lambda value: isinstance(value, np.random.RandomState),
        ),
        "None, a seed or a RandomState",
    ),
    **dict.fromkeys(("shrinking", "probability", "break_ties", "warm_start"), _FLAG),
}


def check_parameters(estimator: Any) -> None:
    parameters, name = vars(estimator), type(estimator).__name__
    for parameter, (holds, wanted) in _RULES.items():
        if parameter in parameters and not holds(parameters[parameter]):
            raise ValueError(
                f"The {parameter!r} parameter of {name} must be {wanted}. "
                f"Got {parameters[parameter]!r} instead."
            )
    if estimator.sigma is not None and estimator.gamma != "scale":
        raise ValueError("Give gamma or sigma, not both: gamma = 1 / (2 sigma²).")


def check_rows(estimator: Any, X: Any, reset: bool, precomputed: bool) -> Matrix:
    """X as float64, C-ordered or canonical CSR. It is copied only if it has to change."""
    if precomputed and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    if not reset and _needs_no_change(estimator, X):
        return X
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, order="C")
    if sp.issparse(X):
        # SciPy records the format on the matrix that is asked, so ask a new one.
        X = type(X)((X.data, X.indices, X.indptr), X.shape)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    if precomputed and reset and X.shape[0] != X.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} "
            "matrix."
        )
    return X


def _needs_no_change(estimator: Any, X: Any) -> bool:
    """scikit-learn's checks take longer than predicting a row, so the plain case skips them."""
    if type(X) is not np.ndarray or hasattr(estimator, "feature_names_in_"):
        return False
    fits = X.shape[1:] == (estimator.n_features_in_,) and 0 < X.size < _QUICK_CHECK
    return bool(fits and X.dtype == np.float64 and np.isfinite(X).all())


def check_targets(y: Any, count: int, dtype: Any = None) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = column_or_1d(y, dtype=dtype, warn=True)
    assert_all_finite(y, input_name="y")
    if len(y) != count:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {count}, but y has {len(y)}."
        )
    return y


def check_weights(weights: Any, count: int, name: str = "sample_weight") -> Floats:
    if weights is None:
        return np.ones(count)
    weights = np.asarray(weights, np.float64)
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


@np.errstate(over="ignore", invalid="ignore")
def scale_gamma(X: Matrix, weights: Floats) -> float:
    """1 / (features × the variance of all entries), with each row repeated by its weight.

    The mean is taken out first: the one-pass formula cancels to nothing on offset data.
    """
    count, width = X.shape
    weights = weights / weights.sum()
    mean = (weights @ X).sum() / width
    if sp.issparse(X):
        stored = np.diff(X.indptr)
        spread = weights.repeat(stored) @ (X.data - mean) ** 2
        spread += (weights @ (width - stored)) * mean**2
    else:
        spread = 0.0
        for span in spans(count, 1 + 2**16 // width):
            centred = X[span] - mean
            spread += weights[span] @ np.einsum("ij,ij->i", centred, centred)
    if not np.isfinite(spread):
        raise ValueError("The variance of X overflows float64. Scale the features.")
    # The mean of equal entries can be off by a rounding, which is no variance.
    constant = spread <= (1e-12 * mean) ** 2 * width and X.min() == X.max()
    return 1.0 if constant or spread < 1e-300 else 1 / float(spread)
