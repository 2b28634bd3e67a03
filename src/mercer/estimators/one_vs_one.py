"""Training one function for each pair of classes, and laying the results out as LIBSVM does."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mercer.estimators.formulations import Fit, Formulation
from mercer.estimators.pairs import pair_classes
from mercer.estimators.probability import calibrate
from mercer.estimators.training import Support
from mercer.gram.base import Gram
from mercer.gram.cached import with_cache
from mercer.gram.shared import PairBlocks
from mercer.runtime.arrays import Floats, Indices
from mercer.solver.certificate import Certificate
from mercer.solver.control import SMALL, Control
from mercer.solver.direct import MOST_DIRECT


class OneVsOne:
    """`labels`, `weights` and the columns of `previous` go with the Gram's rows."""

    def __init__(
        self,
        formulation: Formulation,
        gram: Gram,
        labels: Indices,
        classes: int,
        weights: Floats,
        previous: Floats | None,
        calibration_seed: int | None,
    ) -> None:
        self._formulation, self._gram, self._weights = formulation, gram, weights
        self._previous, self._seed = previous, calibration_seed
        self._members = [np.flatnonzero((labels == k) & (weights > 0)) for k in range(classes)]
        self._pairs = np.column_stack(pair_classes(classes)).tolist()
        # Row r of class i has its coefficient against class j in line j, or j − 1 if j > i.
        self._coefficients = np.zeros((classes - 1, len(gram)))
        self._at_bound = np.zeros(self._coefficients.shape, bool)
        self._blocks: PairBlocks | None = None
        self._fits: dict[int, Fit] = {}
        self.sigmoids = np.zeros((2, len(self._pairs)))

    def batches(self, most_bytes: float) -> Iterator[list[int]]:
        """The pairs, largest first, in batches that must be trained one after the other."""
        sizes = [len(self._members[i]) + len(self._members[j]) for i, j in self._pairs]
        order = sorted(range(len(sizes)), key=lambda pair: -sizes[pair])
        if len(order) > 2 and self._gram.dear and min(sizes) <= MOST_DIRECT:
            yield order[:2]
            self._share_blocks(most_bytes)
            order = order[2:]
        yield order

    def _share_blocks(self, most_bytes: float) -> None:
        """Compute each class's own block once, if the pairs would need most of their blocks.

        The pairs trained so far tell. Cheap kernel values are better made again.
        """
        sizes = [len(members) for members in self._members]
        trained = sum(sizes[k] for pair in self._fits for k in self._pairs[pair])
        whole = 2 * max(sizes) <= SMALL or np.count_nonzero(self._coefficients) > trained / 4
        needed = 8 * sum(size**2 for size in sizes if size < MOST_DIRECT)
        if whole and needed <= most_bytes:
            self._blocks = PairBlocks(self._gram, self._members, MOST_DIRECT)

    def train(self, pair: int, control: Control) -> None:
        i, j = self._pairs[pair]
        first, second = self._members[i], self._members[j]
        if not (len(first) and len(second)):
            # A class without weight loses to any other, everywhere.
            exact = Certificate(np.zeros(1), np.zeros(1), np.zeros(1), True)
            self._fits[pair] = Fit(np.empty(0), float(np.sign(len(first) - len(second))), exact)
            return
        rows = np.concatenate([first, second])
        y = np.array([1.0, -1.0]).repeat([len(first), len(second)])
        start = None
        if self._previous is not None:
            start = np.concatenate([self._previous[j - 1, first], self._previous[i, second]])
        shared = self._blocks and self._blocks.pair(i, j)
        gram = shared or self._gram.subset(rows)
        if self._seed is not None:  # The folds read what the whole model has cached.
            gram = with_cache(gram, control.cache_bytes)
        arguments = gram, y, self._weights[rows], control
        fit = self._formulation.train(*arguments, start)
        if self._seed is not None:
            self.sigmoids[:, pair] = calibrate(*arguments, fit, self._seed)
        places = np.repeat([j - 1, i], [len(first), len(second)]), rows
        self._coefficients[places] = fit.coefficients
        self._at_bound[places] = fit.at_bound(arguments[2])
        self._fits[pair] = replace(fit, coefficients=np.empty(0))

    def fits(self) -> list[Fit]:
        return [self._fits[pair] for pair in range(len(self._pairs))]

    def support(self) -> Support:
        used = np.count_nonzero(self._coefficients, axis=0) > 0
        by_class = [members[used[members]] for members in self._members]
        rows, segments = np.concatenate(by_class), np.cumsum([0, *map(len, by_class)])
        coefficients = self._coefficients.take(rows, axis=1)
        return Support(rows, coefficients, segments, self._at_bound.take(rows, axis=1))
