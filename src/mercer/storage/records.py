"""The classes that a model file can hold, as their fields. No other class is ever made."""

import dataclasses
import inspect
from typing import Any

import numpy as np
from sklearn import model_selection as splitters
from sklearn import preprocessing
from sklearn.pipeline import Pipeline

from mercer import kernels
from mercer.estimators.base import BaseSVM
from mercer.estimators.classifiers import SVC, NuSVC
from mercer.estimators.one_class import OneClassSVM
from mercer.estimators.regressors import SVR, NuSVR
from mercer.selection.estimators import SVCCV, SVRCV
from mercer.selection.tuning import TunedSVM
from mercer.solver.certificate import Certificate
from mercer.storage import functions
from mercer.tables.encoder import Encoder
from mercer.tables.model import TableModel
from mercer.tables.schema import Schema
from mercer.tables.target import Target
from mercer.tables.tuning import Score

_KERNELS = (
    "Linear Polynomial Gaussian Laplacian ChiSquared Sigmoid Spectrum WeightedDegree "
    "Sum Product Scaled Power Normalized OnColumns"
)
# Their public attributes are all that they need.
_SCALERS = "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler Normalizer"
_SPLITTERS = (
    "KFold StratifiedKFold GroupKFold StratifiedGroupKFold RepeatedKFold RepeatedStratifiedKFold "
    "ShuffleSplit StratifiedShuffleSplit GroupShuffleSplit TimeSeriesSplit PredefinedSplit "
    "LeaveOneOut LeavePOut LeaveOneGroupOut LeavePGroupsOut"
)
_CLASSES: dict[str, Any] = {
    **{
        cls.__name__: cls
        for cls in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVCCV, SVRCV, Certificate)
    },
    **{cls.__name__: cls for cls in (TableModel, Schema, Target, Encoder, Score, Pipeline)},
    **{name: getattr(kernels, name) for name in _KERNELS.split()},
    **{name: getattr(preprocessing, name) for name in _SCALERS.split()},
    **{name: getattr(splitters, name) for name in _SPLITTERS.split()},
}


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def fields_of(value: Any) -> dict[str, Any]:
    if _CLASSES.get(type(value).__name__) is not type(value):
        what = getattr(value, "__name__", type(value).__name__)
        raise ValueError(
            f"A model file holds data only, and cannot hold {what!r}. It takes mercer's estimators "
            "and built-in kernels, and scikit-learn's scalers and splitters. In place of a kernel "
            'function use "precomputed"; of a search with a scorer, save best_estimator_.'
        )
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    known = vars(value) | getattr(value, "cvargs", {})  # Where repeated splitters keep theirs.
    fields = {
        "parameters": {name: known[name] for name in inspect.signature(type(value)).parameters}
    }
    fitted = {name: part for name, part in vars(value).items() if _is_fitted_name(name)}
    if isinstance(value, TunedSVM) and fitted:
        shared = value._adopted()
        fitted = {name: part for name, part in fitted.items() if name not in shared}
    elif isinstance(value, BaseSVM) and fitted:
        fields["functions"] = functions.state_of(value)
    if output := getattr(value, "_sklearn_output_config", None):
        fields["output"] = output
    return fields | ({"fitted": fitted} if fitted else {})


def build(kind: str, fields: dict[str, Any]) -> Any:
    cls = _CLASSES[kind]
    if hasattr(cls, "__dataclass_fields__"):
        return cls(**fields)
    # A later scikit-learn may have dropped a parameter.
    taken = inspect.signature(cls).parameters
    value: Any = cls(
        **{name: given for name, given in fields["parameters"].items() if name in taken}
    )
    fitted = fields.get("fitted", {})
    state: dict[str, Any] = value.__dict__
    state.update({name: part for name, part in fitted.items() if _is_fitted_name(name)})
    if isinstance(value, TunedSVM) and fitted:
        state.update(value._adopted())
    elif isinstance(value, BaseSVM) and fitted:
        functions.restore(value, fields["functions"])
    elif isinstance(value, TableModel) and fitted:  # So that a missing part shows now.
        value.encoder_.transform(np.zeros((1, len(value.schema_.features))))
    return value.set_output(**fields["output"]) if "output" in fields else value
