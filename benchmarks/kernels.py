"""Kernels that scikit-learn's SVC lacks, against computing their matrix and passing it in.

uv run benchmarks/kernels.py DATA_FOLDER
"""

import sys

import numpy as np
import sklearn.svm
from cases import read
from measure import best_time, clear_blas_settings
from reference import dense, kkt_gap
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel, linear_kernel, rbf_kernel
from sklearn.preprocessing import minmax_scale

from mercer import SVC
from mercer.kernels import ChiSquared, Gaussian, Laplacian, Linear

SETS = ("magic04", 2000), ("magic04", 15_000), ("pendigits", 7000), ("usps", 5000)
KERNELS = {
    "Laplacian": (Laplacian(), lambda k, X: laplacian_kernel(X, gamma=k.gamma)),
    "χ²": (ChiSquared(), lambda k, X: chi2_kernel(X, gamma=k.gamma)),
    "Gaussian + linear": (
        Gaussian() + Linear(),
        lambda k, X: rbf_kernel(X, gamma=k.k1.gamma) + linear_kernel(X),
    ),
}


def compare(kernel, matrix, X, y):
    ours, theirs = SVC(kernel=kernel, C=10), sklearn.svm.SVC(kernel="precomputed", C=10)
    seconds = best_time(lambda: ours.fit(X, y), seconds=5)
    peer = best_time(lambda: theirs.fit(matrix(ours.kernel_, X), y), seconds=2)
    gap = kkt_gap(ours.set_params(kernel=ours.kernel_), X, y)
    return f"{seconds:.3g} | {peer:.3g} | **{peer / seconds:.1f}×** | {gap:.1e}"


def main(folder):
    clear_blas_settings()
    print(
        "| kernel | data | fit, s | matrix and fit, s | ratio | KKT gap |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for name, (kernel, matrix) in KERNELS.items():
        for source, rows in SETS:
            X, y = read(folder, source)
            chosen = np.random.default_rng(0).permutation(len(y))[:rows]
            figures = compare(kernel, matrix, minmax_scale(dense(X[chosen])).clip(0), y[chosen])
            print(f"| {name} | {source}, {rows:,} rows | {figures} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
