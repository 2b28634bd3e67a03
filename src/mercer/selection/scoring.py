"""Scoring held-out predictions, without the estimators that scikit-learn's scorers expect."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mercer.runtime.arrays import Floats, Indices

Metric = Callable[[Any, Any, Floats], Floats]


def _accuracy(truth: Indices, predicted: Indices, weights: Floats) -> Floats:
    return np.asarray(((predicted == truth) * weights).sum(axis=-1) / weights.sum())


def _balanced_accuracy(truth: Indices, predicted: Indices, weights: Floats) -> Floats:
    totals = np.bincount(truth, weights)
    return _accuracy(truth, predicted, weights / np.where(totals > 0, totals, 1)[truth])


def _r2(truth: Floats, predicted: Floats, weights: Floats) -> Floats:
    """As in scikit-learn: 1 or 0 for a constant target, and undefined for one row."""
    error = np.square(predicted - truth) @ weights
    spread = np.square(truth - np.average(truth, weights=weights)) @ weights
    if len(truth) < 2:
        return np.full(error.shape, np.nan)
    return np.asarray(1 - error / spread if spread else (error == 0) * 1.0)


# These take all values of C at once. A scikit-learn scorer takes longer than a small fit.
CLASSIFICATION: dict[str | None, Metric] = {
    None: _accuracy,
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
}
REGRESSION: dict[str | None, Metric] = {None: _r2, "r2": _r2}


def call_scorer(scorer: Any, model: Any, X: Any, y: Any, weights: Floats | None) -> float:
    """With the weights, if there are any and the scorer takes them."""
    if weights is not None and "sample_weight" in inspect.signature(scorer).parameters:
        return float(scorer(model, X, y, sample_weight=weights))
    return float(scorer(model, X, y))


class HeldOutModel:
    """Stands for a fold's estimator, whose answers on the held-out rows are known already.

    Asked for anything else, it fits the real one.
    """

    def __init__(
        self, unfitted: Any, fit: Callable[[Any], Any], X: Any, answers: Mapping[str, Any]
    ) -> None:
        self._unfitted, self._fit, self._X, self._answers = unfitted, fit, X, answers

    @cached_property
    def _fitted(self) -> Any:
        return self._fit(self._unfitted)

    def __sklearn_tags__(self) -> Any:
        return self._unfitted.__sklearn_tags__()

    def __getattr__(self, name: str) -> Any:
        if name not in self._answers:
            real = not name.startswith("_") and (
                name.endswith("_") or hasattr(self._unfitted, name)
            )
            return getattr(self._fitted if real else self._unfitted, name)
        if name.endswith("_"):
            return self._answers[name]

        def answer(X: Any) -> Any:
            return self._answers[name] if X is self._X else getattr(self._fitted, name)(X)

        answer.__name__ = name  # scikit-learn tells the methods apart by it.
        return answer
