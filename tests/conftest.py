import hashlib
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Numba's cache misses an edit to a callee in another file, so it is keyed on all compiled source.
_compiled = [
    text
    for path in sorted(ROOT.glob("src/**/*.py"))
    if b"runtime.jit" in (text := path.read_bytes())
]
_key = hashlib.sha256(b"".join([*_compiled, (ROOT / "src/mercer/runtime/simd.py").read_bytes()]))
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".pytest_cache" / "numba" / _key.hexdigest()[:12])
os.environ["SCIPY_ARRAY_API"] = "1"  # Without it, scikit-learn skips one of its checks.


@pytest.fixture
def data_folder():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the benchmark's data sets beside the repository")
    return folder
