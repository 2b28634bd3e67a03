"""LIBSVM's tools as functions, with its defaults and its files.

Nothing here imports scikit-learn, which would take longer than most fits.
"""

from mercer.libsvm.data import read_data
from mercer.libsvm.model import Model
from mercer.libsvm.model_file import read_model, write_model
from mercer.libsvm.options import Options
from mercer.libsvm.predictions import Scores, predict_file
from mercer.libsvm.scaling import Ranges, scale_file
from mercer.libsvm.training import cross_validate, train

__all__ = [
    "Model",
    "Options",
    "Ranges",
    "Scores",
    "cross_validate",
    "predict_file",
    "read_data",
    "read_model",
    "scale_file",
    "train",
    "write_model",
]
