"""Estimators that fit one function: the regressions and the one-class model."""

import time
from typing import Any, Self

import numpy as np

from mercer.estimators import inputs
from mercer.estimators.base import BaseSVM
from mercer.estimators.formulations import Fit, table_of
from mercer.estimators.training import Support
from mercer.kernels.rows import count_rows
from mercer.runtime.arrays import Floats
from mercer.solver.control import Control


class SingleFunctionSVM(BaseSVM):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to rows X, with targets y for a regression. A weight of k counts a row k times."""
        started = time.monotonic()
        fits: list[Fit] = []
        with self._fitting(X) as device, self._training_rows(X, device) as X:
            count = count_rows(X)
            targets, weights = self._targets(y, count), inputs.check_weights(sample_weight, count)
            previous = self._previous_coefficients(count)
            training = self._training(X, weights, device)
            used = np.flatnonzero(weights[training.rows])
            gram, rows = training.gram.subset(used), training.rows[used]
            start = None if previous is None else previous[0, rows]

            def train(control: Control) -> None:
                model = self._formulation()
                fits.append(model.train(gram, targets[rows], weights[rows], control, start))

            self._solve_all(started, 1, [[train]])
            self._keep(training, Support.of(fits[0], used, weights[rows]), table := table_of(fits))
            self.n_iter_ = fits[0].steps
        self._warn(table)
        return self

    def _targets(self, y: Any, count: int) -> Floats:
        return np.asarray(inputs.check_targets(y, count, np.float64))

    def _function(self, X: Any) -> Floats:
        return self._apply(X, lambda values: values[0])
