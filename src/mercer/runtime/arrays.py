"""Names for the kinds of array that pass between the layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Precision: TypeAlias = type[np.float32] | type[np.float64]
# A float64 array or CSR matrix with one row a sample. SciPy ships no types to say so.
Matrix: TypeAlias = Any
# An array on some device, from any library that follows the array API standard.
Array: TypeAlias = Any

EPSILON = float(np.finfo(np.float64).eps)
