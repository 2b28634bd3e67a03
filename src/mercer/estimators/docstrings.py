"""The parameters and attributes that the estimators share, described once."""

import inspect
from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_PARAMETERS = """
kernel : str, Kernel or callable, default="rbf"
    "rbf", "linear", "poly", "laplacian", "chi2", "sigmoid" or "precomputed"; an object from
    `mercer.kernels`; or a function that takes two sets of rows and returns their kernel matrix.
degree : int, default=3
    Of the polynomial kernel (γ x·z + coef0)^degree.
gamma : {"scale", "auto"} or float, default="scale"
    "scale" is 1 / (features × the variance of X), and "auto" is 1 / features.
sigma : float or None, default=None
    In place of `gamma`: γ = 1 / (2σ²).
coef0 : float, default=0.0
    The constant in the polynomial and sigmoid kernels.
shrinking : bool, default=True
    Whether settled rows are set aside until the end.
tol : float, default=1e-3
    The largest KKT gap that counts as optimal.
cache_size : float or None, default=None
    Megabytes for kernel values that are dear to compute. None allows a quarter of the memory.
verbose : bool, default=False
    Whether to show progress on standard error.
max_iter : int, default=-1
    The most SMO steps for each binary problem, or -1 for no limit.
warm_start : bool, default=False
    Whether to start from the last fit, when it had as many rows.
max_time : float or None, default=None
    Seconds after which the solver stops, and measures the gap that is left.
n_jobs : int or None, default=None
    Threads. None is all usable cores; fewer in a joblib worker or under threadpoolctl.
device : {"cpu", "cuda"} or None, default=None
    Where kernel values are computed. None is "cuda" for CuPy arrays, and otherwise "cpu"."""

_ATTRIBUTES = """

Attributes
----------
certificate_ : Certificate
    The KKT gap, duality gap and objective of each binary problem, and whether all are optimal.
kernel_ : Kernel or "precomputed"
    The kernel that was used, with a number for γ.
support_ : ndarray of shape (n_SV,)
    The support vectors' rows in X.
support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
    Empty for a precomputed or callable kernel.
n_support_ : ndarray of shape (n_classes,) or (1,)
dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV) or (1, n_SV)
at_bound_ : ndarray of bool, shaped as dual_coef_
    Which coefficients are at their bound, and not free.
intercept_ : ndarray of shape (n_pairs,) or (1,)
coef_ : ndarray or sparse matrix of shape (n_pairs, n_features) or (1, n_features)
    For the linear kernel only.
n_iter_ : ndarray of shape (n_pairs,) or int
    SMO steps.
fit_status_ : int
    0 if the fit is certified, and otherwise 1.
n_features_in_, feature_names_in_, shape_fit_
    As in scikit-learn."""

CLASSIFIER = (
    """
probability : bool, default=False
    Whether to calibrate `predict_proba` by cross-validation. `predict` then follows it.
class_weight : dict, "balanced" or None, default=None
    A factor on each class's bounds.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    One column for each class, or for each pair of classes.
break_ties : bool, default=False
    Whether a tied vote goes to the more confident class, and not to the first.
random_state : int, RandomState or None, default=None
    Seeds the folds of `probability`. None gives fixed folds.""",
    """
classes_, class_weight_ : ndarray of shape (n_classes,)
probA_, probB_ : ndarray of shape (n_pairs,)
    Each pair's sigmoid; empty without `probability`.""",
)


def documented(extra: tuple[str, str] = ("", "")) -> Callable[[Class], Class]:
    """Continue a docstring that ends in the class's own parameters."""

    def extend(cls: Class) -> Class:
        own = inspect.cleandoc(cls.__doc__ or "")
        cls.__doc__ = own + _PARAMETERS + extra[0] + _ATTRIBUTES + extra[1]
        return cls

    return extend
