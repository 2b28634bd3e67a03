"""LIBSVM's tools as functions, with its defaults and its files.

Nothing here imports scikit-learn, which would take longer than most fits.
"""

from typing import TYPE_CHECKING

from mercer.runtime.lazy import exports

if TYPE_CHECKING:
    from mercer.libsvm.data import read_data as read_data
    from mercer.libsvm.model import Model as Model
    from mercer.libsvm.model_file import read_model as read_model
    from mercer.libsvm.model_file import write_model as write_model
    from mercer.libsvm.options import Options as Options
    from mercer.libsvm.predictions import Scores as Scores
    from mercer.libsvm.predictions import predict_file as predict_file
    from mercer.libsvm.scaling import Ranges as Ranges
    from mercer.libsvm.scaling import scale_file as scale_file
    from mercer.libsvm.training import cross_validate as cross_validate
    from mercer.libsvm.training import train as train

_HOMES = {
    "read_data": "data",
    "Model": "model",
    "read_model": "model_file",
    "write_model": "model_file",
    "Options": "options",
    "Scores": "predictions",
    "predict_file": "predictions",
    "Ranges": "scaling",
    "scale_file": "scaling",
    "cross_validate": "training",
    "train": "training",
}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
