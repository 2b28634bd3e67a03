"""Fast kernel support vector machines with a certified optimum."""

from typing import TYPE_CHECKING

from mercer.runtime.lazy import exports

if TYPE_CHECKING:
    from mercer import kernels as kernels
    from mercer import libsvm as libsvm
    from mercer import plots as plots
    from mercer.estimators.classifiers import SVC as SVC
    from mercer.estimators.classifiers import NuSVC as NuSVC
    from mercer.estimators.one_class import OneClassSVM as OneClassSVM
    from mercer.estimators.regressors import SVR as SVR
    from mercer.estimators.regressors import NuSVR as NuSVR
    from mercer.estimators.reporting import IndefiniteKernelWarning as IndefiniteKernelWarning
    from mercer.files.reading import read_table as read_table
    from mercer.kernels import check_kernel as check_kernel
    from mercer.selection.comparison import Comparison as Comparison
    from mercer.selection.estimators import SVCCV as SVCCV
    from mercer.selection.estimators import SVRCV as SVRCV
    from mercer.selection.experiment import compare as compare
    from mercer.selection.grid import GridEdgeWarning as GridEdgeWarning
    from mercer.solver.certificate import Certificate as Certificate
    from mercer.storage.archive import load as load
    from mercer.storage.archive import save as save
    from mercer.tables.comparing import compare_table as compare_table
    from mercer.tables.evaluation import evaluate as evaluate
    from mercer.tables.inspection import inspect as inspect
    from mercer.tables.model import TableModel as TableModel
    from mercer.tables.predictions import predict_file as predict_file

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
    "TableModel": "tables.model",
    "read_table": "files.reading",
    "predict_file": "tables.predictions",
    "evaluate": "tables.evaluation",
    "compare_table": "tables.comparing",
    "inspect": "tables.inspection",
    "save": "storage.archive",
    "load": "storage.archive",
    "Certificate": "solver.certificate",
    "Comparison": "selection.comparison",
    "GridEdgeWarning": "selection.grid",
    "IndefiniteKernelWarning": "estimators.reporting",
    **{name: name for name in ("kernels", "libsvm", "plots")},
}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return list(__all__)
