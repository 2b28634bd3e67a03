"""Cross-validation splits as weights on rows that are in order of class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from mercer.estimators.pair_batch import PairBatch, class_groups, group_pairs
from mercer.runtime.arrays import Floats, Indices, Mask

Split = tuple[Indices, Indices]


def make_splits(cv: Any, X: Any, y: Any, groups: Any, classifier: bool) -> list[Split]:
    """The same splits as GridSearchCV makes, as row numbers."""
    rows = np.arange(len(y))
    pairs = check_cv(cv, y, classifier=classifier).split(X, y, groups)
    splits = [(rows[train], rows[test]) for train, test in pairs]
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("cv must give at least one split, each with rows to train and to test on.")
    return splits


@dataclass(frozen=True)
class Folds:
    """A regression has targets, and one class that pairs with itself."""

    order: Indices  # Row r here is row order[r] of X.
    edges: Indices  # Class k is rows edges[k] to edges[k + 1].
    targets: Floats | None
    weights: Floats  # (fold, row), with 0 for a row that the fold does not train on.
    held_out: Sequence[Indices]

    @property
    def classes(self) -> int:
        return len(self.edges) - 1

    def only(self, fold: int) -> "Folds":
        return replace(self, weights=self.weights[[fold]], held_out=[self.held_out[fold]])

    @cached_property
    def present(self) -> Mask:
        """As (fold, class), whether there are rows to train on."""
        return np.add.reduceat(self.weights, self.edges[:-1], axis=1) > 0

    @cached_property
    def batches(self) -> list[Callable[[], PairBatch]]:
        """Made on demand, since all together they have every row once for each other class."""
        if self.targets is not None:
            return [partial(PairBatch.whole, self.targets)]
        members = np.split(np.arange(self.edges[-1]), self.edges[1:-1])
        groups = class_groups(np.diff(self.edges), np.arange(self.classes))
        pairs = group_pairs(groups)
        return [partial(PairBatch.of, members, groups[a], groups[b]) for a, b in pairs]
