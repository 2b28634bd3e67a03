"""Fast kernel support vector machines with a certified optimum."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mercer.estimators.classifiers import SVC, NuSVC
    from mercer.estimators.one_class import OneClassSVM
    from mercer.estimators.regressors import SVR, NuSVR
    from mercer.estimators.reporting import IndefiniteKernelWarning
    from mercer.solver.certificate import Certificate

__all__ = [
    "SVC",
    "SVR",
    "Certificate",
    "IndefiniteKernelWarning",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
]

# Imported on first use, so that the command line can answer without loading scikit-learn.
_HOMES = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "OneClassSVM": "estimators.one_class",
    "IndefiniteKernelWarning": "estimators.reporting",
    "Certificate": "solver.certificate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mercer' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"mercer.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
