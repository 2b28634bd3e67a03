"""Many rows: time and memory as they grow, and the same fit on a Dask cluster.

uv run --extra dask benchmarks/scale.py growth
uv run --extra dask benchmarks/scale.py cluster
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from measure import clear_blas_settings

from mercer import SVC


def generated(rows, features=20, noise=0.1):
    """A curved boundary in a few directions. About a tenth of a million rows support it."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, features))
    score = X[:, 0] + X[:, 1] * X[:, 2] / 2 + (X[:, 3] ** 2 - 1) / 4
    return X, score + noise * random.normal(size=rows) > 0


def timed_fit(X, y, **parameters):
    start = time.perf_counter()
    model = SVC(**parameters).fit(X, y)
    assert model.certificate_.converged
    return time.perf_counter() - start, model


def one_size(rows):
    timed_fit(*generated(5000))
    seconds, model = timed_fit(*generated(rows))
    support, megabytes = (
        len(model.support_),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )
    return (
        f"| {rows:,} | {support:,} | {seconds:.3g} | {1e9 * seconds / rows / support:.2f} | "
        f"{megabytes:,.0f} | {model.certificate_.kkt_gap[0]:.1e} |"
    )


def growth():
    square = np.ones((3000, 3000), np.float32)
    starts = [time.perf_counter() for _ in range(4) if (square @ square).size]
    print(f"sgemm: {2 * 3000**3 / np.diff(starts).min() / 1e9:.0f} GFLOP/s\n")
    print("| rows | support vectors | seconds | ns an entry | peak memory, MB | KKT gap |")
    print("|---|---|---|---|---|---|")
    for rows in 10_000, 100_000, 1_000_000:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(one_size, rows).result(), flush=True)


def on_cluster(client, X, y):
    """The best seconds, and of that run the client's own seconds, the rounds and the bytes."""
    import dask.array as da
    from distributed.sizeof import safe_sizeof

    from mercer.cluster.part import Part
    from mercer.cluster.rows import ClusterRows

    call, runs = ClusterRows.call, []

    def counted(rows, function, arguments):
        start, results = time.perf_counter(), call(rows, function, arguments)
        tally[:] += (
            time.perf_counter() - start,
            function is Part.product,
            safe_sizeof([arguments, results]),
        )
        return results

    lazy = da.concatenate(
        [da.from_array(X[k : k + 10_000]).persist() for k in range(0, len(y), 10_000)]
    )
    ClusterRows.call = counted
    for _ in range(3):
        tally = np.zeros(3)
        seconds, _ = timed_fit(lazy, y)
        runs.append((seconds, seconds - tally[0], tally[1], tally[2]))
    ClusterRows.call = call
    return min(runs)


def cluster():
    from distributed import Client

    print(
        "| features | 1 thread | 2 threads | 1 worker | 2 workers | client | rounds | MB a round |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for features in 20, 100:
        X, y = generated(100_000, features, noise=0.5)
        times = [min(timed_fit(X, y, n_jobs=threads)[0] for _ in range(2)) for threads in (1, 2)]
        for workers in 1, 2:
            with Client(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            ) as client:
                seconds, own, rounds, size = on_cluster(client, X, y)
            times.append(seconds)
        cells = " | ".join(f"{seconds:.2f}" for seconds in [*times, own])
        print(f"| {features} | {cells} | {rounds:.0f} | {size / rounds / 1e6:.1f} |", flush=True)


if __name__ == "__main__":
    clear_blas_settings()
    {"growth": growth, "cluster": cluster}[sys.argv[1]]()
