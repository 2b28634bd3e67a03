"""Time one library on one case, in a process of its own."""

import importlib.util
import os
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np
import psutil
import scipy.sparse as sp
from reference import dense, kkt_gap

MODULES = {"mercer": "mercer", "scikit-learn": "sklearn.svm", "intelex": "sklearnex.svm"}


def installed_peers():
    return ["scikit-learn"] + ["intelex"] * bool(importlib.util.find_spec("sklearnex"))


def clear_blas_settings():
    """These would slow BLAS, which reads them as it loads. So start again without them."""
    removed = [os.environ.pop(name, None) for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")]
    if any(removed):
        sys.exit(subprocess.call([sys.executable, *sys.argv]))


@dataclass(frozen=True)
class Variant:
    library: str
    dtype: str = "float64"
    sparse: bool | None = None  # None leaves the data as it came.

    def __str__(self):
        container = {None: "", True: " CSR", False: " dense"}[self.sparse]
        return f"{self.library} {self.dtype}{container}"

    def convert(self, X):
        if self.sparse is not None:
            X = sp.csr_matrix(X) if self.sparse else dense(X)
        return X.astype(self.dtype, copy=False)


@dataclass(frozen=True)
class Result:
    fit: float
    predict: float
    one_row: float
    extra_megabytes: float
    gap: float
    support: int
    predictions: np.ndarray


def best_time(call, seconds=3.0, most=7):
    """The best of a few runs, or of one if it is long."""
    times = []
    while len(times) < most and sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def added_megabytes(call):
    """The most by which the process grows during the call, sampled every few milliseconds."""
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        while not wait([running], timeout=0.005).done:
            peak = max(peak, process.memory_info().rss)
    running.result()
    return (max(peak, process.memory_info().rss) - before) / 2**20


def measure(case, variant, folder, pipe):
    """Sends None as the first whole fit starts and as it ends, and then the result."""
    warnings.simplefilter("ignore")
    X, y, new = case.load(folder)
    given, new = variant.convert(X), variant.convert(new)
    module = importlib.import_module(MODULES[variant.library])
    options = {} if variant.library == "mercer" else {"cache_size": 2000}
    model = getattr(module, case.model)(**case.params, **options)
    if variant.library != "scikit-learn":  # Loads compiled code, and starts threads.
        step = max(1, len(y) // 1500)
        model.fit(given[::step], y[::step]).predict(new[:300])

    # Apart from the timed fits, which the sampling would slow.
    extra = added_megabytes(lambda: model.fit(given, y)) if variant.library == "mercer" else 0
    pipe.send(None)
    fit = best_time(lambda: model.fit(given, y), most=1)
    pipe.send(None)
    if fit < 5:
        fit = min(fit, best_time(lambda: model.fit(given, y)))
    outputs, row = [], new[:1]
    predict = best_time(lambda: outputs.append(model.predict(new)), seconds=1.5)
    model.predict(row)  # One row has compiled code of its own.
    one_row = best_time(lambda: model.predict(row), seconds=0.5, most=200)
    gap = kkt_gap(model, X, y, slack=1e-11 if variant.library == "mercer" else 1e-5)
    pipe.send(Result(fit, predict, one_row, extra, gap, len(model.support_), outputs[0]))
