"""Comparing models over repeated splits, with a verdict that admits a tie."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr
from sklearn.model_selection import ShuffleSplit, cross_validate
from sklearn.pipeline import Pipeline

from mercer.runtime.arrays import Floats

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Trial:
    """One model's results: a score for each split, and means over the splits."""

    name: str
    scores: Floats
    support_vectors: float
    fit_seconds: float


@dataclass(frozen=True)
class Comparison:
    trials: list[Trial]  # The simplest model first.
    test_share: float

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.scores.mean())

    def p_value(self, trial: Trial) -> float:
        """Against the best, by Nadeau and Bengio's corrected paired t-test.

        The splits share rows, so the plain test would find any difference, given enough of them.
        """
        differences = self.best.scores - trial.scores
        overlap = self.test_share / (1 - self.test_share)
        error = math.sqrt((1 / len(differences) + overlap) * differences.var(ddof=1))
        if error == 0:
            return float(differences.mean() == 0)
        return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / error))

    @property
    def leaders(self) -> list[Trial]:
        """The best model and those that cannot be told from it, the simplest first."""
        return [trial for trial in self.trials if self.p_value(trial) >= SIGNIFICANCE]

    @property
    def verdict(self) -> str:
        names = [trial.name for trial in self.leaders]
        if len(names) == 1:
            return f"{names[0]} wins."
        return f"a tie between {', '.join(names[:-1])} and {names[-1]}; {names[0]} is the simplest."


def compare_models(
    models: Mapping[str, Any], X: Any, y: Any, splits: int, test_share: float
) -> Comparison:
    """Fit each SVM, or pipeline that ends in one, on the same seeded random splits."""
    trials = []
    for name, model in models.items():
        splitter = ShuffleSplit(splits, test_size=test_share, random_state=0)
        runs = cross_validate(model, X, y, cv=splitter, return_estimator=True, error_score="raise")
        svms = [fit[-1] if isinstance(fit, Pipeline) else fit for fit in runs["estimator"]]
        support = float(np.mean([len(svm.support_) for svm in svms]))
        # The median, since the very first fit may have had to compile.
        trials.append(Trial(name, runs["test_score"], support, float(np.median(runs["fit_time"]))))
    return Comparison(trials, test_share)
