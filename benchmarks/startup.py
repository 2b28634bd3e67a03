"""Time what a user waits for before the first model: importing, compiling, loading the cache.

uv run benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile

IMPORT = "import sklearn.svm", "from mercer import SVC"
FIT = """
import numpy as np
from mercer import SVC
random = np.random.default_rng(0)
X = random.normal(size=({rows}, 20)) * (random.random(({rows}, 20)) < {density})
y = X.sum(axis=1) > 0
"""


def seconds(setup, statement, cache):
    clock = "import time; start = time.perf_counter()"
    code = f"{setup}\n{clock}\n{statement}\nprint(time.perf_counter() - start)"
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def main():
    imports = min(seconds(*IMPORT, "") for _ in range(5))
    print(f"importing, after scikit-learn: {imports:.2f} s")
    for rows, density in (400, 1), (5000, 1), (5000, 0.2):
        with tempfile.TemporaryDirectory() as cache:
            setup = FIT.format(rows=rows, density=density)
            first, later = (seconds(setup, "SVC().fit(X, y)", cache) for _ in range(2))
        print(f"{rows} rows, density {density}: first fit ever {first:.1f} s, later {later:.2f} s")


if __name__ == "__main__":
    main()
