"""Fit and predict against the faster of scikit-learn and intelex, and print a Markdown table.

uv run --group bench benchmarks/run.py DATA_FOLDER [--case NAME ...] [--peer NAME]
"""

import argparse
import multiprocessing
import os
import sys
from statistics import geometric_mean

import numpy as np
import scipy.sparse as sp
from cases import CASES
from measure import Variant, best_time, clear_blas_settings, installed_peers, measure

TOL = 1e-3
HEADER = (
    "| case | fit, s | peer, s | ratio | predict, s | peer, s | ratio | one row, ms | KKT gap "
    "| peer's | support vectors | peer's | agreement | added memory, MB | floor, s | faster peer |"
)


def variants(case, X, peers):
    """Each peer's ways to take the data, the likeliest to be fastest first."""
    stored = X.nnz if sp.issparse(X) else np.count_nonzero(X)
    size = X.shape[0] * X.shape[1]
    containers = [False] * (size < 2**27) + [True] * bool(stored < size / 4)
    if "intelex" in peers and case.model != "OneClassSVM":
        yield from (Variant("intelex", "float32", sparse) for sparse in containers)
        yield Variant("intelex", "float64", containers[0])
    if "scikit-learn" in peers:
        yield from (Variant("scikit-learn", "float64", sparse) for sparse in containers)


def run(case, variant, folder, limit=None):
    """The result, or None if the process dies or its fit takes longer than `limit`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=measure, args=(case, variant, folder, sender))
    process.start()
    sender.close()
    try:
        receiver.recv()
        result, outcome = None, f"stopped after {limit or 0:.3g} s"
        if receiver.poll(limit):
            receiver.recv()
            result = receiver.recv()
            outcome = f"fit {result.fit:.3g} s, predict {result.predict:.3g} s"
    except EOFError:
        result, outcome = None, "failed"
    finally:
        process.kill()
        process.join()
    print(f"{case.name}, {variant}: {outcome}", file=sys.stderr, flush=True)
    return result


def machine_rates():
    """Seconds for one float32 multiply-add in BLAS, and for one exp, on all cores."""
    matrix = np.random.default_rng(0).random((2048, 2048), np.float32)
    values, out = -matrix[:8].copy(), np.empty((8, 2048), np.float32)
    exp = best_time(lambda: np.exp(values, out=out), most=2000) / values.size / os.cpu_count()
    return best_time(lambda: matrix @ matrix, most=20) / 2048**3, exp


def agreement(case, ours, theirs):
    if case.model.endswith("SVR"):
        return f"±{np.abs(ours - theirs).max():.1g}"
    return f"{(ours == theirs).mean():.2%}"


def compare(case, options, rates):
    """A line of the table, and the fit and predict ratios if there are any."""
    X, _, _ = case.load(options.folder)
    ours, peers = run(case, Variant("mercer"), options.folder), {}
    for variant in variants(case, X, options.peer):
        limit = max(options.patience, min(r.fit for r in peers.values())) if peers else None
        if result := run(case, variant, options.folder, limit):
            peers[variant] = result
    if ours is None or ours.gap > TOL or not peers:
        detail = ours and f"fit {ours.fit:.3g} s, KKT gap {ours.gap:.1e}"
        return f"| {case.name} | no ratio: {detail} |", None

    fastest = min(peers, key=lambda variant: peers[variant].fit)
    peer, predict = peers[fastest], min(result.predict for result in peers.values())
    per_row = X.nnz / X.shape[0] if sp.issparse(X) else X.shape[1]
    floor = X.shape[0] * ours.support * max(per_row * rates[0], rates[1])
    ratios = peer.fit / ours.fit, predict / ours.predict
    cells = [
        case.name,
        *(f"{ours.fit:.3g}", f"{peer.fit:.3g}", f"**{ratios[0]:.1f}×**"),
        *(f"{ours.predict:.2g}", f"{predict:.2g}", f"**{ratios[1]:.1f}×**"),
        *(f"{ours.one_row * 1e3:.2f}", f"{ours.gap:.1e}", f"{peer.gap:.1e}"),
        *(f"{ours.support:,}", f"{peer.support:,}"),
        agreement(case, ours.predictions, peer.predictions),
        *(f"{ours.extra_megabytes:.0f}", f"{floor:.2g}", str(fastest)),
    ]
    return f"| {' | '.join(cells)} |", ratios


def main():
    installed = installed_peers()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="the folder of .npz data sets")
    names = [case.name for case in CASES] + sorted({case.group for case in CASES})
    parser.add_argument("--case", nargs="+", choices=names, help="cases or groups (default: all)")
    parser.add_argument("--peer", nargs="*", choices=installed, default=installed)
    parser.add_argument(
        "--patience",
        type=float,
        default=5,
        help="seconds after which a peer that is already behind another is stopped (default: 5)",
    )
    options = parser.parse_args()
    clear_blas_settings()

    rates, groups = machine_rates(), {}
    print(f"sgemm: {2e-9 / rates[0]:.0f} GFLOP/s on {os.cpu_count()} cores\n")
    print(HEADER, "|---" * (HEADER.count("|") - 1) + "|", sep="\n", flush=True)
    for case in CASES:
        if not options.case or {case.name, case.group} & set(options.case):
            line, ratios = compare(case, options, rates)
            print(line, flush=True)
            if ratios:
                groups.setdefault(case.group, []).append(ratios)
    for group, ratios in groups.items():
        for job, column in zip(("fit", "predict"), zip(*ratios, strict=True), strict=True):
            print(f"{group}, {job}: {geometric_mean(column):.1f}×, and at worst {min(column):.1f}×")


if __name__ == "__main__":
    main()
