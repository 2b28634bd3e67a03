"""Independent jobs on a cluster, through joblib."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import joblib

from mercer.runtime.threads import using_threads


def on_cluster() -> bool:
    """Whether `joblib.parallel_config(backend="dask")` is in force."""
    return "Dask" in type(joblib.parallel.get_active_backend()[0]).__name__


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with joblib.parallel_config(backend="sequential"), using_threads(1):
        return function(*arguments)


def map_jobs(function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """`function(*job)` for each, in order: on the cluster if one is in force, or else here."""
    if not on_cluster():
        return (function(*job) for job in jobs)
    calls = (joblib.delayed(_alone)(function, *job) for job in jobs)
    results: list[Any] = joblib.Parallel(n_jobs=-1, batch_size=1, pre_dispatch="all")(calls)
    return iter(results)
