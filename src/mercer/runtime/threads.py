"""One pool of threads for the whole package, with BLAS held to one thread beside it."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (its BLAS has to be loaded before threadpoolctl looks)
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 1024
_SHORTEST_TASK, _LONGEST_TASK = 2e5, 1e7  # In nanoseconds of counted work.


class _Process:
    """State that all calls share, and that a forked child must not inherit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(_MOST_THREADS, "mercer")  # Threads start on demand.
        self.callers = 0
        self.blas_threads: list[int] = []  # As they were before the first caller came.


class _Thread(threading.local):
    budget = 1
    cancelled: threading.Event | None = None


_process = _Process()
_thread = _Thread()


@cache
def _libraries(api: str) -> list[Any]:
    return list(ThreadpoolController().select(user_api=api).lib_controllers)


@cache
def core_count() -> int:
    return int(joblib.cpu_count())


def _restore_blas() -> None:
    for library, threads in zip(_libraries("blas"), _process.blas_threads, strict=True):
        library.set_num_threads(threads)


def _reset_after_fork() -> None:
    global _process
    if _process.callers:
        _restore_blas()
    _process = _Process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def _count_threads(n_jobs: int | None) -> int:
    if n_jobs is not None:
        return min(n_jobs, _MOST_THREADS) if n_jobs > 0 else max(1, core_count() + 1 + n_jobs)
    openmp_threads = [library.get_num_threads() for library in _libraries("openmp")]
    limit: int = min([core_count(), *_process.blas_threads, *openmp_threads])
    # joblib's process workers are given a limit; its thread workers are not.
    in_worker = joblib.parallel.get_active_backend()[0].nesting_level
    return 1 if in_worker and limit == core_count() else limit


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `run_all` use `n_jobs` threads in this block.

    BLAS's limit is process-wide, so the first caller in sets it and the last one out restores it.
    """
    process, budget = _process, _thread.budget
    with process.lock:
        if not process.callers:
            process.blas_threads = [library.get_num_threads() for library in _libraries("blas")]
            for library in _libraries("blas"):
                library.set_num_threads(1)
        process.callers += 1
    try:
        _thread.budget = _count_threads(n_jobs)
        yield
    finally:
        _thread.budget = budget
        with process.lock:
            process.callers -= 1
            if not process.callers:
                _restore_blas()


def thread_budget() -> int:
    return _thread.budget


def check_cancelled() -> None:
    """End this task if a task beside it has failed or was interrupted."""
    if _thread.cancelled is not None and _thread.cancelled.is_set():
        raise CancelledError


def run_all(work: Callable[[Task], object], tasks: Sequence[Task]) -> None:
    """Do every task, on this thread and its helpers.

    Threads left over go to the tasks' own calls of `run_all`. An error or Ctrl-C stops all the
    threads before it is raised.
    """
    budget = _thread.budget
    threads = min(budget, len(tasks))
    if threads <= 1:
        for task in tasks:
            check_cancelled()
            work(task)
        return

    pending = iter(tasks)
    cancelled = _thread.cancelled or threading.Event()
    errors: list[BaseException] = []

    def drain() -> None:
        before = _thread.budget, _thread.cancelled
        _thread.budget, _thread.cancelled = budget // threads, cancelled
        try:
            for task in pending:
                check_cancelled()
                work(task)
        except BaseException as error:
            errors.append(error)
            cancelled.set()
        finally:
            _thread.budget, _thread.cancelled = before

    helpers = []
    try:
        for _ in range(threads - 1):
            helpers.append(_process.pool.submit(drain))
        drain()
        for started in helpers:
            if not started.cancel():
                started.result()
    except BaseException:
        cancelled.set()
        wait(helpers)
        raise
    if errors:
        raise next((e for e in errors if not isinstance(e, CancelledError)), errors[0])


def map_all(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """As `run_all`, with the results in order."""
    results: dict[int, Result] = {}
    run_all(lambda k: results.__setitem__(k, work(tasks[k])), range(len(tasks)))
    return [results[k] for k in range(len(tasks))]


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into slices of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def task_size(count: int, item_work: float, multiple: int = 1) -> int:
    """Items a task: enough to be worth a thread, and few enough for Ctrl-C to be heard."""
    work = count * item_work
    tasks = max(1.0, work / _LONGEST_TASK)
    if _thread.budget > 1:
        tasks = max(tasks, min(work // _SHORTEST_TASK, 2 * _thread.budget))
        tasks += -tasks % min(_thread.budget, int(tasks))
    return multiple * max(1, math.ceil(count / tasks / multiple))
