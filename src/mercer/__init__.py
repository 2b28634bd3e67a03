"""Fast kernel support vector machines with a certified optimum."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mercer import kernels as kernels
    from mercer.estimators.classifiers import SVC as SVC
    from mercer.estimators.classifiers import NuSVC as NuSVC
    from mercer.estimators.one_class import OneClassSVM as OneClassSVM
    from mercer.estimators.regressors import SVR as SVR
    from mercer.estimators.regressors import NuSVR as NuSVR
    from mercer.estimators.reporting import IndefiniteKernelWarning as IndefiniteKernelWarning
    from mercer.kernels import check_kernel as check_kernel
    from mercer.selection.comparison import Comparison as Comparison
    from mercer.selection.estimators import SVCCV as SVCCV
    from mercer.selection.estimators import SVRCV as SVRCV
    from mercer.selection.experiment import compare as compare
    from mercer.selection.grid import GridEdgeWarning as GridEdgeWarning
    from mercer.solver.certificate import Certificate as Certificate

# Imported on first use, so that the command line can answer without loading scikit-learn.
_HOMES = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "OneClassSVM": "estimators.one_class",
    "SVCCV": "selection.estimators",
    "SVRCV": "selection.estimators",
    "compare": "selection.experiment",
    "check_kernel": "kernels",
    "Certificate": "solver.certificate",
    "Comparison": "selection.comparison",
    "GridEdgeWarning": "selection.grid",
    "IndefiniteKernelWarning": "estimators.reporting",
}
__all__ = [*_HOMES, "kernels"]


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return import_module("mercer.kernels")
    if name not in _HOMES:
        raise AttributeError(f"module 'mercer' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"mercer.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
