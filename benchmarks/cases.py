"""The benchmark's cases, and how each one's data is prepared."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

PREDICT_ROWS = 10_000


def read(folder, name):
    stored = np.load(Path(folder) / f"{name}.npz")
    if "X" in stored:
        return stored["X"].astype(float), stored["y"]
    parts = stored["X_data"].astype(float), stored["X_indices"].astype(np.int32), stored["X_indptr"]
    return sp.csr_matrix(parts, shape=tuple(stored["X_shape"])), stored["y"]


def as_is(X, y):
    return X, y


def standardised(X, y):
    return scale(X), y


def both_standardised(X, y):
    return scale(X), scale(y.astype(float))


def every_fifth(X, y):
    return scale(X)[::5].copy(), y[::5]


def divided(X, y, by):
    return X / by, y


def fours_and_nines(X, y):
    chosen = np.isin(y, (4, 9))
    return X[chosen] / 255, y[chosen]


def tf_idf(X, y):
    return TfidfTransformer().fit_transform(X), y


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    source: str
    prepare: object
    params: dict = field(default_factory=dict)
    model: str = "SVC"

    def load(self, folder):
        """X, y, and rows to predict: the training rows, evenly spaced or repeated."""
        if self.source == "cancer":
            X, _, y, _ = train_test_split(
                *load_breast_cancer(return_X_y=True), test_size=0.3, random_state=0
            )
        else:
            X, y = self.prepare(*read(folder, self.source))
        return X, y, X[np.linspace(0, len(y) - 1, PREDICT_ROWS).astype(int)]


def rbf(C, gamma, **others):
    return {"C": C, "gamma": gamma, **others}


CUBIC = {"kernel": "poly", "degree": 3, "gamma": 0.1, "coef0": 1}

CASES = [
    Case("cancer-linear", "other", "cancer", as_is, {"kernel": "linear"}),
    Case("cancer", "other", "cancer", as_is, rbf(10, 1e-4)),
    Case("a9a-linear", "other", "a9a", as_is, {"kernel": "linear"}),
    Case("a9a", "binary", "a9a", as_is, rbf(1, 0.05)),
    Case("a9a-hard", "binary", "a9a", as_is, rbf(100, 0.5)),
    Case("w8a", "binary", "w8a", as_is, rbf(10, 0.05)),
    Case("ijcnn1", "binary", "ijcnn1", as_is, rbf(32, 2)),
    Case("cod-rna", "binary", "cod_rna_standardized", as_is, rbf(10, 1)),
    Case("skin", "binary", "skin", standardised, rbf(10, 1)),
    Case("magic-poly", "binary", "magic04", standardised, CUBIC),
    Case("magic-fifth", "binary", "magic04", every_fifth, rbf(10, 0.1)),
    Case("mnist-4-9", "binary", "mnist", fours_and_nines, rbf(10, 0.02)),
    Case("pendigits", "family", "pendigits", standardised, rbf(10, 0.1)),
    Case("usps", "family", "usps", partial(divided, by=1000), rbf(10, 0.008)),
    Case("covtype", "family", "covtype_15k", standardised, rbf(100, 0.05)),
    Case("mnist", "family", "mnist", partial(divided, by=255), rbf(10, 0.02)),
    Case("news20", "family", "news20_counts", tf_idf, rbf(10, 1)),
    Case("ijcnn1-nu", "family", "ijcnn1", as_is, {"nu": 0.1, "gamma": 2}, "NuSVC"),
    Case("magic-one", "family", "magic04", standardised, {"nu": 0.1, "gamma": 0.1}, "OneClassSVM"),
    Case("cadata", "family", "cadata", both_standardised, rbf(10, 0.5, epsilon=0.1), "SVR"),
    Case("casp", "family", "casp", both_standardised, rbf(10, 1, epsilon=0.1), "SVR"),
    Case("cadata-nu", "family", "cadata", both_standardised, rbf(1, 0.5, nu=0.5), "NuSVR"),
]
