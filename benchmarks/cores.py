"""What the serial part of a fit would leave of 16 cores. A projection, from one core's times.

uv run benchmarks/cores.py DATA_FOLDER
"""

import heapq
import sys
import time

from cases import CASES
from measure import clear_blas_settings
from scale import generated

import mercer
from mercer.runtime import threads

CORES = 16
NAMES = "a9a-hard", "ijcnn1", "cod-rna", "mnist-4-9", "casp"


class Schedule:
    """Stands in for `run_all`: runs the tasks in turn, and notes what the cores would save."""

    def __init__(self):
        self.saved, self.shared = 0.0, 0.0

    def __call__(self, work, tasks):
        if len(tasks) == 1:
            work(tasks[0])
            return
        free_at = [0.0] * CORES
        for task in tasks:
            started = time.perf_counter()
            with threads.using_threads(1):
                work(task)
            heapq.heapreplace(free_at, free_at[0] + time.perf_counter() - started)
        self.shared += sum(free_at)
        self.saved += sum(free_at) - max(free_at)


def show(name, model, X, y):
    model.set_params(n_jobs=CORES)
    users = [m for key, m in sys.modules.items() if "mercer." in key and "run_all" in vars(m)]
    for _ in range(2):  # The first loads compiled code.
        schedule = Schedule()
        for module in users:
            module.run_all = schedule
        started = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - started
    serial, gain = 1 - schedule.shared / seconds, seconds / (seconds - schedule.saved)
    print(f"| {name} | {seconds:.3g} | {serial:.0%} | {gain:.1f}× |", flush=True)


if __name__ == "__main__":
    clear_blas_settings()
    print(f"| case | one core, s | serial share | gain on {CORES} |\n|---|---|---|---|")
    for case in CASES:
        if case.name in NAMES:
            X, y, _ = case.load(sys.argv[1])
            show(case.name, getattr(mercer, case.model)(**case.params), X, y)
    show("400,000 × 20", mercer.SVC(), *generated(400_000))
