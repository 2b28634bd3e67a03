"""How to compare fairly on given targets: the task, the score and the splits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection as splitters

from mercer.estimators.labels import encode_labels
from mercer.runtime.arrays import Indices
from mercer.selection.folds import Split, make_splits

_FOLDS, _INNER_FOLDS = 5, 3
# Each class needs a row to test on, and two to tune with.
FEWEST = 3
# Up to this many rows the folds are drawn three times, since one drawing is so noisy.
_REPEAT_UP_TO, _REPEATS = 2000, 3
# Whole numbers with up to this many values are classes. With more, how common each is decides.
_FEW_VALUES, _COMMON = 20, 10
IMBALANCE = 3


def guess_task(y: Any, name: str = "y") -> str:
    if y.dtype.kind not in "iuf":
        return "classify"
    values, counts = np.unique(y, return_counts=True)
    if (values != values.round()).any() or 2 * len(values) > len(y):
        return "regress"
    numbered = values[0] in (0, 1) and (np.diff(values) == 1).all() and counts.min() >= _COMMON
    if len(values) <= _FEW_VALUES or numbered:
        return "classify"
    if np.median(counts) < _COMMON:
        return "regress"
    raise ValueError(
        f"{name} has {len(values)} whole numbers, which could be classes or a quantity. Pass "
        'task="classify" or task="regress".'
    )


@dataclass(frozen=True)
class Plan:
    y: Any
    labels: Indices | None  # None in a regression.
    groups: Any
    seed: int

    @classmethod
    def of(cls, y: Any, task: str, groups: Any, seed: int) -> "Plan":
        plan = cls(y, encode_labels(y)[1] if task == "classify" else None, groups, seed)
        rows = np.arange(len(y))
        if (units := plan._units(rows)).min() < FEWEST:
            unit = "rows" if groups is None else "groups"
            lack = f"has too few {unit} to both tune and test on"
            if plan.labels is None:
                raise ValueError(f"X {lack}.")
            raise ValueError(
                f"Class {np.unique(y).tolist()[units.argmin()]!r} {lack}: {units.min()}, where "
                f'{FEWEST} are needed. Merge or drop it; or pass task="regress" for a quantity.'
            )
        return plan

    @property
    def scoring(self) -> str:
        if self.labels is None:
            return "r2"
        sizes = np.bincount(self.labels)
        return "balanced_accuracy" if sizes.max() > IMBALANCE * sizes.min() else "accuracy"

    def _units(self, rows: Indices) -> Indices:
        """For each class, how many rows or groups can be dealt out. R² needs rows in twos."""
        labels = np.zeros(len(rows), int) if self.labels is None else self.labels[rows]
        if self.groups is not None:
            labels = np.unique(np.column_stack([labels, self.groups[rows]]), axis=0)[:, 0]
        counts = np.bincount(labels)
        return counts[counts > 0] // (2 if self.labels is None and self.groups is None else 1)

    def _folds(self, rows: Indices, most: int, seed: int) -> list[Split]:
        count = int(np.clip(self._units(rows).min(), 2, most))
        if self.groups is None:
            kind = splitters.KFold if self.labels is None else splitters.StratifiedKFold
        else:
            kind = splitters.GroupKFold if self.labels is None else splitters.StratifiedGroupKFold
        groups = None if self.groups is None else self.groups[rows]
        return list(kind(count, shuffle=True, random_state=seed).split(rows, self.y[rows], groups))

    def outer_splits(self, cv: Any) -> list[Split]:
        rows = np.arange(len(self.y))
        if cv is None or isinstance(cv, int | np.integer):
            repeats = _REPEATS if cv is None and len(rows) <= _REPEAT_UP_TO else 1
            drawn = (self._folds(rows, int(cv or _FOLDS), self.seed + k) for k in range(repeats))
            return [split for splits in drawn for split in splits]
        splits = make_splits(cv, rows, self.y, self.groups, self.labels is not None)
        if len(splits) < 2:
            raise ValueError("cv must give at least two splits, or a score has no interval.")
        for train, test in splits if self.groups is not None else ():
            if np.isin(self.groups[test], self.groups[train]).any():
                raise ValueError("cv puts a group on both sides of a split. Use a group splitter.")
        return splits

    def tuning_splits(self, rows: Indices, most_rows: int) -> tuple[Indices, list[Split]]:
        """The places among `rows` to tune on, and folds of those."""
        labels = None if self.labels is None else self.labels[rows]
        places = sample(len(rows), labels, most_rows, self.seed)
        return places, self._folds(rows[places], _INNER_FOLDS, self.seed)


def sample(count: int, labels: Indices | None, most_rows: int, seed: int) -> Indices:
    """Classes come in proportion, but a rare one keeps enough rows for every fold."""
    if count <= most_rows:
        return np.arange(count)
    places = np.random.default_rng(seed).permutation(count)
    labels = np.zeros(count, int) if labels is None else labels[places]
    shares = np.diff(np.bincount(labels).cumsum() * most_rows // count, prepend=0)
    quotas = np.maximum(shares, 10 * _INNER_FOLDS)
    return np.sort(np.concatenate([places[labels == k][:quota] for k, quota in enumerate(quotas)]))
