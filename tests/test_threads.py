"""Threads, forks and interrupts."""

import _thread
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits
from toys import problem_for

from mercer import SVC, SVR
from mercer.runtime import threads


def coefficients(features=4, classes=2, n_jobs=2):
    X, y = problem_for(SVC, 3500, features, classes)
    return SVC(n_jobs=n_jobs).fit(X, y).dual_coef_


def budget(n_jobs=None):
    with threads.using_threads(n_jobs):
        return threads.thread_budget()


@pytest.mark.parametrize("features", [4, 120])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_model_does_not_depend_on_the_threads(features, classes):
    assert_array_equal(coefficients(features, classes, 1), coefficients(features, classes, 5))


def test_fits_from_several_threads_agree_and_restore_blas():
    expected, before = coefficients(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: coefficients(), range(8)):
            assert_array_equal(result, expected)
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_a_fork():
    expected = coefficients()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(coefficients).get(60), expected)


def test_the_default_number_of_threads():
    assert budget(3) == 3
    assert budget(-1) == joblib.cpu_count()
    with threadpool_limits(1):
        assert budget() == 1
    for backend in "loky", "threading":
        run = joblib.Parallel(joblib.cpu_count(), backend=backend)
        assert run(joblib.delayed(budget)() for _ in range(2)) == [1, 1]


def test_an_error_in_one_task_stops_the_rest():
    done = []

    def work(task):
        if task == 3:
            raise KeyError
        done.append(np.sort(np.random.default_rng(task).random(10_000))[0])

    with threads.using_threads(3), pytest.raises(KeyError):
        threads.run_all(work, range(100_000))
    assert len(done) < 50_000


def working_threads():
    """Threads that have one of our functions on their stack."""
    found = []
    for ident, frame in sys._current_frames().items():
        while frame is not None:
            if frame.f_globals["__name__"].startswith("mercer."):
                found.append(ident)
            frame = frame.f_back
    return found


@pytest.mark.parametrize("job", ["binary", "pairs", "predict"])
def test_ctrl_c_stops_every_thread(job):
    """Each job would take many minutes."""
    coefficients()  # So that the interrupt does not land in the compiler.
    X, y = problem_for(SVC, 600_000, features=8, classes=4 if job == "pairs" else 2)
    model = SVC(C=1000, gamma=1, n_jobs=2)
    call = lambda: model.fit(X, y)  # noqa: E731
    if job == "predict":
        model = SVR(epsilon=0, gamma=1000, n_jobs=2).fit(X[:20_000], X[:20_000, 0])
        call = lambda: [model.predict(X) for _ in range(100)]  # noqa: E731
    # A process that a shell starts in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.7, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        call()
    assert not working_threads()
