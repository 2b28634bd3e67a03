"""Predicting one row, against scikit-learn; and what `probability=True` adds to a fit.

uv run benchmarks/latency.py DATA_FOLDER
"""

import sys

import sklearn.svm
from cases import CASES
from measure import best_time, clear_blas_settings
from sklearn.base import clone

import mercer

NAMES = "cancer", "ijcnn1", "magic-fifth", "w8a", "pendigits", "usps", "covtype", "cadata"
ROWS = 8000  # For scikit-learn's sake.


def figures(case, folder):
    X, y, new = case.load(folder)
    step, row = -(-len(y) // ROWS), new[:1]
    ours, theirs = (getattr(module, case.model)(**case.params) for module in (mercer, sklearn.svm))
    for model in ours, theirs:
        model.fit(X[::step], y[::step])
        yield f"{1000 * best_time(lambda model=model: model.predict(row), 0.5, most=500):.3f}"
    if case.model == "SVC":
        calibrated = clone(ours).set_params(probability=True).fit(X, y)
        yield f"{best_time(lambda: calibrated.fit(X, y)) / best_time(lambda: ours.fit(X, y)):.1f}×"


def main(folder):
    clear_blas_settings()
    print(
        "| case | one row, ms | scikit-learn's, ms | cost of probability |",
        "|---" * 4 + "|",
        sep="\n",
    )
    for case in CASES:
        if case.name in NAMES:
            print(f"| {case.name} | {' | '.join(figures(case, folder))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
