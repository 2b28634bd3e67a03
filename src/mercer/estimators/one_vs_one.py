"""Training one function for each pair of classes, and laying the results out as LIBSVM does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mercer.estimators.formulations import Classification, Fit, Formulation, at_bound, table_of
from mercer.estimators.pairs import pair_classes
from mercer.estimators.probability import calibrate
from mercer.estimators.small_pairs import SmallPairs
from mercer.estimators.training import Support, Task
from mercer.gram.base import Gram
from mercer.gram.cached import with_cache
from mercer.gram.shared import PairBlocks
from mercer.runtime.arrays import Floats, Indices
from mercer.solver.control import SMALL, Control
from mercer.solver.direct import MOST_DIRECT

# With this share of support vectors, decomposition would evaluate as much as a shared block does.
_WORTH_SHARING = 0.06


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
        assert isinstance(formulation, Classification)
        self._formulation, self._gram, self._weights = formulation, gram, weights
        self._previous, self._seed = previous, calibration_seed
        counted = np.where(weights > 0, labels, -1)
        self._members = [(counted == k).nonzero()[0] for k in range(classes)]
        self._pairs = np.column_stack(pair_classes(classes))
        # Row r of class i has its coefficient against class j in line j, or j − 1 if j > i.
        self._coefficients = np.zeros((classes - 1, len(gram)))
        self._at_bound = np.zeros(self._coefficients.shape, bool)
        self._blocks: PairBlocks | None = None
        self.fits = table_of([Fit(np.empty(0), 0.0)]).repeat(len(self._pairs))
        self.sigmoids = np.zeros((2, len(self._pairs)))
        self._done = np.zeros(len(self._pairs), bool)

    def batches(self, most_bytes: float) -> Iterator[Sequence[Task]]:
        """Lists of tasks, which must be run one after the other."""
        if len(self._pairs) == 1:
            yield [partial(self.train, 0)]
            return
        given = self._formulation, self._gram, self._members, self._weights, self._previous
        small = SmallPairs(*given, self._seed)
        yield [partial(self._train_small, small, batch) for batch in small.batches]
        sizes = np.array([len(members) for members in self._members])[self._pairs].sum(axis=1)
        left = np.flatnonzero(~self._done)
        order = left[(-sizes[left]).argsort(kind="stable")].tolist()
        tasks = [partial(self.train, pair) for pair in order]
        if len(order) > 2 and self._gram.dear and sizes[order[-1]] <= MOST_DIRECT:
            yield tasks[:2]
            self._share_blocks(order[:2], most_bytes)
            tasks = tasks[2:]
        yield tasks

    def _share_blocks(self, trained: list[int], most_bytes: float) -> None:
        """Compute each class's own block once, if the pairs would need most of their blocks.

        The pairs trained so far tell. Cheap kernel values are better made again.
        """
        sizes = np.array([len(members) for members in self._members])
        pairs = self._pairs[trained].tolist()
        support = sum(np.count_nonzero(self._coefficients[self._places(*p)]) for p in pairs)
        used = support > sizes[self._pairs[trained]].sum() * _WORTH_SHARING
        needed = 8 * np.square(sizes[sizes < MOST_DIRECT]).sum()
        if (2 * sizes.max() <= SMALL or used) and needed <= most_bytes:
            self._blocks = PairBlocks(self._gram, self._members, MOST_DIRECT)

    def _places(self, i: int, j: int) -> tuple[Indices, Indices]:
        """The lines and rows of a pair's coefficients."""
        both = self._members[i], self._members[j]
        return np.array([j - 1, i]).repeat([len(both[0]), len(both[1])]), np.concatenate(both)

    def _own(self, control: Control) -> Control:
        """A small pair of a large fit is not polished."""
        return control if len(self._gram) <= SMALL else replace(control, polish=False)

    def _train_small(self, small: SmallPairs, batch: tuple[int, int], control: Control) -> None:
        """The pairs that it does not settle are left for `train`."""
        if (found := small.train(batch, self._own(control))) is not None:
            self._coefficients[found.places] = found.coefficients
            self._at_bound[found.places] = found.at_bound
            self.fits[found.pairs], self.sigmoids[:, found.pairs] = found.fits, found.sigmoids
            self._done[found.pairs] = True

    def train(self, pair: int, control: Control) -> None:
        i, j = self._pairs[pair].tolist()
        first, second = self._members[i], self._members[j]
        if not (len(first) and len(second)):
            # A class without weight loses to any other, everywhere.
            self.fits["intercept"][pair] = np.sign(len(first) - len(second))
            return
        _, rows = places = self._places(i, j)
        y = np.array([1.0, -1.0]).repeat([len(first), len(second)])
        start = None if self._previous is None else self._previous[places]
        shared = self._blocks and self._blocks.pair(i, j)
        gram = shared or self._gram.subset(rows)
        if self._seed is not None:  # The folds read what the whole model has cached.
            gram = with_cache(gram, control.cache_bytes)
        arguments = gram, y, self._weights[rows], self._own(control)
        fit = self._formulation.train(*arguments, start)
        if self._seed is not None:
            self.sigmoids[:, pair] = calibrate(*arguments, fit, self._seed)
        self._coefficients[places] = fit.coefficients
        self._at_bound[places] = at_bound(fit.coefficients, fit.C * arguments[2])
        self.fits[pair] = fit[1:]

    def support(self) -> Support:
        used = np.count_nonzero(self._coefficients, axis=0) > 0
        by_class = [members[used[members]] for members in self._members]
        rows, segments = np.concatenate(by_class), np.cumsum([0, *map(len, by_class)])
        coefficients = self._coefficients.take(rows, axis=1)
        return Support(rows, coefficients, segments, self._at_bound.take(rows, axis=1))
