"""From the user's checked rows to the Gram that a fit runs on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer.gram.base import Source
from mercer.gram.build import device_gram, gram_of, require_device_kernel
from mercer.gram.given import StoredGram
from mercer.gram.validity import proves_indefinite, require_symmetric
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import take_rows
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.devices import HOST, Device


@dataclass(frozen=True)
class Support:
    """The support vectors as rows of the Gram, in segments, with LIBSVM's coefficients."""

    rows: Indices
    coefficients: Floats
    segments: Indices


class Training:
    """Rows without weight are left out of the Gram, unless it was given as a matrix.

    `resolve(rows, weights)` gives the kernel; without it, X is the kernel matrix. Given `labels`,
    each class's rows lie together, so that pairs of classes need not gather them.
    """

    def __init__(
        self,
        X: Any,
        weights: Floats,
        resolve: Callable[[Any, Floats], Kernel] | None,
        centred: bool,
        device: Device,
        labels: Indices | None,
    ) -> None:
        self.X, self.rows = X, np.arange(len(weights))  # The Gram's rows, as rows of X.
        self.kernel: Kernel | str = "precomputed"
        self.gram: Source
        if resolve is None:
            if device is not HOST:
                require_device_kernel(self.kernel)
            require_symmetric(X)
            self.gram = StoredGram(X)
        else:
            rows = np.flatnonzero(weights)
            if labels is not None:
                rows = rows[labels[rows].argsort(kind="stable")]
            present = X if np.array_equal(rows, self.rows) else take_rows(X, rows)
            self.rows, self.kernel = rows, resolve(present, weights[rows])
            if device is HOST:
                self.gram = gram_of(self.kernel, present, centred)
            else:
                self.gram = device_gram(self.kernel, present, centred, device)
        # Before the fit, since it also refuses a function that is not symmetric.
        self._indefinite = proves_indefinite(self.gram, np.arange(len(self.gram)))

    def proves_indefinite(self, support: Support) -> bool:
        """Negative curvature draws the solver, so it shows best among the support vectors."""
        return self._indefinite or proves_indefinite(self.gram, support.rows)
