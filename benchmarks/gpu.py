"""Fit and predict on the GPU, beside the same machine's CPU.

uv run --extra cuda benchmarks/gpu.py DATA_FOLDER [--no-cpu]
"""

import argparse
import os

import cupy
import numpy as np
from cases import CASES
from measure import best_time, clear_blas_settings

import mercer

NAMES = "mnist", "cod-rna", "casp"


def generated(rows, features, seed=0):
    """A curved boundary in five of the features, with noise on it."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    score = X[:, 0] + X[:, 1] + X[:, 2] + 0.3 * X[:, 3] * X[:, 4] + 0.1 * random.normal(size=rows)
    return X, score > 0


def cases(folder):
    for case in CASES:
        if case.name in NAMES:
            yield case.name, getattr(mercer, case.model)(**case.params), *case.load(folder)[:2]
    for rows in 100_000, 1_000_000:
        yield "generated", mercer.SVC(), *generated(rows, 50)


def gap_on_gpu(model, X, y):
    """Of a binary Gaussian SVC, in plain float64 code that shares nothing with the solver."""
    X, vectors, beta = map(cupy.asarray, (X, model.support_vectors_, model.dual_coef_[0]))
    f, gamma = cupy.empty(len(X)), model.kernel_.gamma
    for start in range(0, len(X), 2000):
        rows = X[start : start + 2000]
        distances = (rows**2).sum(1)[:, None] + (vectors**2).sum(1) - 2 * rows @ vectors.T
        f[start : start + 2000] = cupy.exp(-gamma * distances) @ beta
    sign, full = np.where(y == model.classes_[1], 1.0, -1.0), np.zeros(len(X))
    full[model.support_] = model.dual_coef_[0]
    residual = sign - f.get()
    rises, falls = full < (sign > 0) * model.C, full > (sign < 0) * -model.C
    return residual[rises].max() - residual[falls].min()


def seconds(model, device, X, y):
    model.set_params(device=device).fit(X[:: len(y) // 3000], y[:: len(y) // 3000])
    fit = best_time(lambda: model.fit(X, y), seconds=5, most=3)
    return f"{fit:.3g}", f"{best_time(lambda: model.predict(X[:100_000]), seconds=2, most=3):.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="the folder of .npz data sets")
    parser.add_argument("--no-cpu", action="store_true")
    options = parser.parse_args()
    clear_blas_settings()
    print(
        cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), f"and {os.cpu_count()} cores\n"
    )
    print(
        "| case | shape | CPU fit, s | CPU predict, s | GPU fit, s | GPU predict, s "
        "| support vectors | KKT gap |"
    )
    print("|---" * 8 + "|")
    for name, model, X, y in cases(options.folder):
        cpu = ("", "") if options.no_cpu else seconds(model, "cpu", X, y)
        gpu = seconds(model, "cuda", X, y)
        binary = len(getattr(model, "classes_", ())) == 2
        gap = gap_on_gpu(model, X, y) if binary else model.certificate_.kkt_gap.max()
        cells = (
            name,
            f"{len(X):,} × {X.shape[1]}",
            *cpu,
            *gpu,
            f"{len(model.support_):,}",
            f"{gap:.1e}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
