"""A 6 × 6 grid with 5 folds, against GridSearchCV(n_jobs=-1) on scikit-learn and on intelex.

uv run --group bench benchmarks/search.py DATA_FOLDER [--case NAME ...] [--peer NAME]
"""

import argparse
import importlib
import math
import time
import warnings
from dataclasses import dataclass

import numpy as np
from cases import read
from measure import MODULES, best_time, clear_blas_settings, installed_peers
from reference import dense
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import mercer


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    rows: int
    model: str = "SVC"
    pixels: int = 0  # What to divide by, in place of standardising.

    def load(self, folder):
        """Shuffled rows, and a grid of γ from 0.03 to 10 times 1 / the total variance."""
        X, y = read(folder, self.source)
        chosen = np.random.default_rng(0).permutation(len(y))[: self.rows]
        X, y = dense(X[chosen]), y[chosen]
        X = X / self.pixels if self.pixels else scale(X)
        gammas = np.logspace(-1.5, 1, 6) / X.var(axis=0).sum()
        if self.model == "SVR":
            return X, scale(y.astype(float)), {"C": np.logspace(-1, 1.5, 6), "gamma": gammas}
        return X, y, {"C": np.logspace(-1, 3, 6), "gamma": gammas}


CASES = [
    Case("magic-2k", "magic04", 2000),
    Case("pendigits-2k", "pendigits", 2000),
    Case("usps-2k", "usps", 2000, pixels=1000),
    Case("cadata-2k", "cadata", 2000, "SVR"),
    Case("ijcnn1-20k", "ijcnn1", 20_000),
    Case("covtype-15k", "covtype_15k", 20_000),
    Case("cadata-20k", "cadata", 20_000, "SVR"),
]


def peer_search(case, library, X, y, grid, limit):
    """The seconds and mean scores, or None if it takes longer than `limit`.

    A long search goes a value of C at a time, so that a peer that has lost can be stopped. Unlike
    ours, it is not charged for a refit.
    """
    model = getattr(importlib.import_module(MODULES[library]), case.model)(cache_size=2000)
    X = X.astype(np.float32) if library == "intelex" else X
    GridSearchCV(model, {"C": [1, 2]}, n_jobs=-1).fit(X[:300], y[:300])  # Starts the workers.
    started, scores = time.perf_counter(), []
    for Cs in np.array_split(grid["C"], 1 if len(y) < 5000 else len(grid["C"])):
        if time.perf_counter() - started > limit:
            return None
        search = GridSearchCV(model, grid | {"C": Cs}, n_jobs=-1, refit=False).fit(X, y)
        scores.extend(search.cv_results_["mean_test_score"])
    return time.perf_counter() - started, scores


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="the folder of .npz data sets")
    parser.add_argument("--case", nargs="+", choices=[case.name for case in CASES])
    parser.add_argument("--peer", nargs="*", choices=installed_peers(), default=installed_peers())
    options = parser.parse_args()
    clear_blas_settings()
    warnings.simplefilter("ignore", mercer.GridEdgeWarning)

    print("| case | mercer, s | peers, s | ratio | largest difference in a mean score |")
    print("|---" * 5 + "|")
    for case in CASES:
        if options.case and case.name not in options.case:
            continue
        X, y, grid = case.load(options.folder)
        ours = getattr(mercer, case.model + "CV")(Cs=grid["C"], gammas=grid["gamma"])
        ours.fit(X, y)  # Compiles what it needs.
        seconds = best_time(lambda ours=ours, X=X, y=y: ours.fit(X, y))
        cells, times, fastest = [case.name, f"{seconds:.3g}"], [], (math.inf, None)
        for library in sorted(options.peer):
            result = peer_search(case, library, X, y, grid, fastest[0])
            times.append(f"{library} {result[0]:.3g}" if result else f"{library} slower")
            fastest = result if result and result[0] < fastest[0] else fastest
        if times:
            difference = np.abs(fastest[1] - ours.cv_results_["mean_test_score"]).max()
            cells += [", ".join(times), f"**{fastest[0] / seconds:.1f}×**", f"{difference:.1g}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
