"""Time the commands as whole processes, and LIBSVM's tools against the originals.

uv run benchmarks/commands.py DATA_FOLDER
"""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from measure import clear_blas_settings


def timed(*command, runs=2):
    """The best of a few runs, in seconds, and its peak memory in megabytes."""
    program = shutil.which(command[0], path=Path(sys.executable).parent) or command[0]
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([program, *map(str, command[1:])], **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            raise RuntimeError(f"{command} failed")
        results.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    return min(results)


def show(name, *command, runs=2):
    seconds, megabytes = timed(*command, runs=runs)
    print(f"| {name} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


def tables(files):
    print(f"mercer --help: {timed('mercer', '--help', runs=5)[0]:.2f} s\n")
    print("| command | seconds | peak memory, MB |\n|---|---|---|")
    show("`fit`, penguins", "mercer", "fit", files / "penguins.csv", "-t", 1, "-o", "model")
    show("`fit`, adult", "mercer", "fit", files / "adult.data.gz", "-t", 15, "-o", "model")
    lines = gzip.decompress((files / "adult.data.gz").read_bytes()).strip().split(b"\n")
    for count in 100, 100_000, 1_000_000, 3_000_000:
        with open("new.csv", "wb") as file:
            file.writelines(lines[k % len(lines)] + b"\n" for k in range(count))
        command = "mercer", "predict", "model", "new.csv", "-o", "out.csv"
        show(f"`predict`, {count:,} rows of adult", *command, runs=1 + (count < 10**6))


def write_a9a(folder):
    data = np.load(folder / "a9a.npz")
    X = sp.csr_array((data["X_data"], data["X_indices"], data["X_indptr"]))
    with open("a9a", "w") as file:
        for label, row in zip(data["y"], np.split(X.indices, X.indptr[1:-1]), strict=True):
            print(label, *(f"{index + 1}:1" for index in row), file=file)


def libsvm_tools(folder):
    write_a9a(folder)
    print("\n| tool | data | mercer, s | LIBSVM, s | ratio |\n|---|---|---|---|---|")
    for data in "a9a", folder / "files" / "heart_scale":
        for tool, arguments in (
            ("svm-train", [data, "model"]),
            ("svm-predict", [data, "model", "out"]),
            ("svm-scale", [data]),
        ):
            own, other = timed(f"mercer-{tool}", *arguments)[0], timed(tool, *arguments, runs=1)[0]
            print(f"| {tool} | {Path(data).name} | {own:.2f} | {other:.3f} | {other / own:.2f}× |")


if __name__ == "__main__":
    clear_blas_settings()
    folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        tables(folder / "files")
        libsvm_tools(folder)
