"""Many kinds of problem on generated data, against the faster peer of each.

uv run --group bench benchmarks/survey.py [WORD ...]    # only cases whose name has a WORD
"""

import importlib
import sys
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from measure import MODULES, best_time, clear_blas_settings, installed_peers
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import kernels

NEW_ROWS = 10_000


def generate(rows, features, classes, noise):
    """Each class is two clouds. Without classes, the target is a smooth function."""
    random, count = np.random.default_rng(rows + features), rows + NEW_ROWS
    if not classes:
        X = random.normal(size=(count, features))
        return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] / 2 + noise / 5 * random.normal(
            size=count
        )
    clouds = random.integers(2 * classes, size=count)
    centres = random.normal(size=(2 * classes, features)) * min(1.5, 3 / features**0.5)
    return centres[clouds] + noise * random.normal(size=(count, features)), clouds % classes


def sparse(X):
    return sp.csr_matrix(X * (np.abs(X) > 2))


def unscaled(X):
    return X * np.logspace(-2, 2, X.shape[1]) + 100


def repeated(X):
    return X.round() + 0.0


def cubic(X, Z):
    return (X @ Z.T / X.shape[1] + 1) ** 3


def letters(X):
    return ["".join(row) for row in np.array(list("ACGT"))[np.digitize(X, [-0.7, 0, 0.7])]]


def counting(k):
    return lambda model: make_pipeline(
        CountVectorizer(analyzer="char", ngram_range=(k, k), lowercase=False), model
    )


def gaussian_plus_linear(X, Z):
    return rbf_kernel(X, Z, 0.05) + X @ Z.T


def gaussian_times_square(X, Z):
    return rbf_kernel(X, Z, 0.05) * (0.05 * X @ Z.T + 1) ** 2


def in_pipeline(model):
    return make_pipeline(StandardScaler(), model)


def in_search(model):
    return GridSearchCV(model, {"C": [1, 10], "gamma": [0.01, 0.1]}, cv=3)


@dataclass(frozen=True)
class Case:
    rows: int
    features: int = 20
    classes: int = 2
    model: str = "SVC"
    parameters: dict = field(default_factory=dict)
    form: object = None
    wrap: object = None
    noise: float = 1.0
    weighted: bool = False
    for_peers: dict = field(default_factory=dict)  # Other fields, where they lack the kernel.

    def __str__(self):
        words = [f"{self.model} {self.rows:,} × {self.features}"]
        words += [f"{self.classes} classes"] * (self.classes > 2) + ["weights"] * self.weighted
        words += [f"{k}={getattr(v, '__name__', v)}" for k, v in self.parameters.items()]
        words += [step.__name__ for step in (self.form, self.wrap) if step]
        return ", ".join(words + [f"noise {self.noise}"] * (self.noise != 1))

    def data(self):
        X, y = generate(self.rows, self.features, self.classes, self.noise)
        X = self.form(X) if self.form else X
        known, new = X[: self.rows], X[self.rows :]
        if self.parameters.get("kernel") == "precomputed":
            known, new = cubic(known, known), cubic(new, known)
        if self.form is np.asfortranarray:
            known, new = self.form(known), self.form(new)
        return known, y[: self.rows], new


def cases(rows):
    for features in 2, 20, 300:
        yield Case(rows, features)
    for classes in 3, 10, 100:
        if rows >= 10 * classes:
            yield Case(rows, classes=classes)
    for kernel in "linear", "poly", "sigmoid", "precomputed", cubic:
        yield Case(rows, parameters={"kernel": kernel})
    for parameters in (
        {"C": 0.01},
        {"C": 1e4},
        {"gamma": 1e-5},
        {"gamma": 10},
        {"probability": True},
    ):
        yield Case(rows, parameters=parameters)
    for form in np.float32, np.asfortranarray, pd.DataFrame, unscaled:
        yield Case(rows, form=form)
    yield Case(rows, 300, form=sparse)
    yield Case(rows, 3, form=repeated)
    yield Case(rows, noise=0.3)
    yield Case(rows, weighted=True)
    yield Case(rows, wrap=in_pipeline)
    yield Case(rows, wrap=in_search)
    yield Case(rows, model="NuSVC")
    yield Case(rows, model="OneClassSVM", parameters={"nu": 0.1})
    for model in "SVR", "NuSVR":
        yield Case(rows, 8, 0, model)
    yield Case(rows, 8, 0, "SVR", {"C": 100})
    yield Case(rows, classes=10, model="NuSVC", parameters={"nu": 0.2})
    gaussian = kernels.Gaussian(0.05)
    for kernel, function in (
        (kernels.Laplacian(1 / 20), laplacian_kernel),
        (gaussian + kernels.Linear(), gaussian_plus_linear),
        (gaussian * kernels.Polynomial(2, 0.05), gaussian_times_square),
    ):
        yield Case(
            rows, parameters={"kernel": kernel}, for_peers={"parameters": {"kernel": function}}
        )
    by_counts = {"parameters": {"kernel": "linear", "C": 0.01}, "wrap": counting(5)}
    spectrum = {"kernel": kernels.Spectrum(5), "C": 0.01}
    yield Case(rows, 60, parameters=spectrum, form=letters, for_peers=by_counts)


def times(case, library, X, y, new):
    """Of the fit, of 10,000 predictions and of one. Infinite where the library cannot do it."""
    case = case if library == "mercer" else replace(case, **case.for_peers)
    kind = getattr(importlib.import_module(MODULES[library]), case.model, None)
    if kind is None:
        return np.full(3, np.inf)
    model = kind(**case.parameters, **{} if library == "mercer" else {"cache_size": 2000})
    model, row = case.wrap(model) if case.wrap else model, new[:1]
    options = {"sample_weight": 1.0 + np.arange(len(y)) % 3} if case.weighted else {}
    if library == "mercer":  # It may have to compile.
        model.fit(X, y, **options).predict(new), model.predict(row)
    fit = best_time(lambda: model.fit(X, y, **options), seconds=0.3, most=20)
    many = best_time(lambda: model.predict(new), seconds=0.1)
    return np.array([fit, many, best_time(lambda: model.predict(row), seconds=0.03, most=50)])


def main():
    warnings.simplefilter("ignore")
    print(
        "| case | fit, ms | ratio | predict, ms | ratio | one row, ms | ratio |\n"
        "|---|---|---|---|---|---|---|"
    )
    summary = []
    for rows in 100, 1000, 8000:
        ratios = []
        for case in cases(rows):
            if sys.argv[1:] and not any(word in str(case) for word in sys.argv[1:]):
                continue
            data = case.data()
            own = times(case, "mercer", *data)
            ratios.append(
                np.min([times(case, peer, *data) for peer in installed_peers()], axis=0) / own
            )
            cells = (
                f"{1000 * t:.3g} | {ratio:.1f}×" for t, ratio in zip(own, ratios[-1], strict=True)
            )
            print(f"| {case} | {' | '.join(cells)} |", flush=True)
        if ratios:
            pairs = zip(np.exp(np.log(ratios).mean(axis=0)), np.min(ratios, axis=0), strict=True)
            summary.append(f"| {rows:,} | {' | '.join(f'{a:.1f}× | {b:.1f}×' for a, b in pairs)} |")
    print(
        "\n| rows | fit | worst | predict | worst | one row | worst |\n"
        "|---|---|---|---|---|---|---|"
    )
    print("\n".join(summary))


if __name__ == "__main__":
    clear_blas_settings()
    main()
