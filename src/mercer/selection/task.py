"""What a search needs to know of classification or regression, and how it scores a fold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from mercer.estimators.formulations import Formulation
from mercer.kernels.rows import take_rows
from mercer.runtime.arrays import Floats, Indices
from mercer.selection.folds import Folds, Split
from mercer.selection.scoring import HeldOutModel, Metric, call_scorer

Point = Mapping[str, float]


@dataclass(frozen=True)
class Task:
    labels: Indices  # All 0 in a regression.
    truth: Any  # The labels, or the targets.
    target_size: float | None  # None for classes.
    model_at: Callable[[float], Formulation]
    # A fold's factors on the bounds, from its rows' sample weights.
    bounds: Callable[[Floats], Floats]
    # From (function, column) decisions, the prediction and then anything else that is wanted.
    finish: Callable[[Floats], Floats]
    # From what `finish` made, an estimator's answers by the names of its methods.
    answers: Callable[[Floats], Mapping[str, Any]]
    metric: Metric | None  # None if the scorer has to be called.

    def folds(self, splits: Sequence[Split], weights: Floats) -> Folds:
        order = self.labels.argsort(kind="stable")
        place_of = order.argsort()
        counts = (np.bincount(train, minlength=len(order)) for train, _ in splits)
        return Folds(
            order,
            np.append(0, np.bincount(self.labels).cumsum()),
            None if self.target_size is None else self.truth,
            np.array([self.bounds(count * weights)[order] for count in counts]),
            [place_of[test] for _, test in splits],
        )


@dataclass(frozen=True)
class FoldScorer:
    task: Task
    scoring: Any
    estimator_at: Callable[[Point], Any]
    X: Any
    y: Any
    weights: Floats | None

    def __call__(self, outputs: Floats, split: Split, points: Sequence[Point]) -> Floats:
        """`outputs` has what `Task.finish` made of the held-out rows, at each of the points."""
        train, test = split
        train_weights, test_weights = (
            None if self.weights is None else self.weights[rows] for rows in split
        )
        if self.task.metric:
            counted = np.ones(len(test)) if test_weights is None else test_weights
            return self.task.metric(self.task.truth[test], outputs[:, :, 0], counted)

        estimators = [self.estimator_at(point) for point in points]

        def rows(chosen: Indices) -> Any:
            precomputed = estimators[0].kernel == "precomputed"
            return self.X[np.ix_(chosen, train)] if precomputed else take_rows(self.X, chosen)

        def fit(estimator: Any) -> Any:
            return estimator.fit(rows(train), self.y[train], train_weights)

        held_out, scorer, scores = rows(test), check_scoring(estimators[0], self.scoring), []
        for estimator, own in zip(estimators, outputs, strict=True):
            model = HeldOutModel(estimator, fit, held_out, self.task.answers(own))
            scores.append(call_scorer(scorer, model, held_out, self.y[test], test_weights))
        return np.array(scores)
