"""The results of a comparison, with intervals and a verdict that admits a tie."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from mercer.runtime.arrays import Floats
from mercer.runtime.text import aligned

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Trial:
    """One kernel's results. `scores` and `chosen` have an entry for each split."""

    name: str
    scores: Floats
    chosen: list[dict[str, float]] = field(default_factory=list)
    support_vectors: float = 0.0
    seconds: float = 0.0  # To tune and fit on one split.

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def parameters(self) -> dict[str, float]:
        """The point of the grid that was chosen most often."""
        points = Counter(tuple(point.items()) for point in self.chosen)
        return dict(points.most_common(1)[0][0]) if points else {}


@dataclass(frozen=True, repr=False)
class Comparison:
    """Print it for a table and the verdict. `comparison[name]` is a kernel's trial."""

    trials: list[Trial]  # The simplest kernel first.
    baseline: Trial  # The commonest class, or the mean.
    test_to_train: float  # The ratio of a split's sizes.
    scoring: str = "score"
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Trial:
        return {trial.name: trial for trial in self.trials}[name]

    def _error(self, values: Floats) -> float:
        """Nadeau and Bengio's standard error of a mean over splits.

        The splits share rows, so the plain one would find any difference, given enough of them.
        """
        return math.sqrt((1 / len(values) + self.test_to_train) * values.var(ddof=1))

    def interval(self, trial: Trial) -> tuple[float, float]:
        """The 95% interval of the score."""
        reach = stdtrit(len(trial.scores) - 1, 1 - SIGNIFICANCE / 2) * self._error(trial.scores)
        highest = 1.0 if self.scoring in ("accuracy", "balanced_accuracy", "r2") else math.inf
        lowest = 0.0 if self.scoring in ("accuracy", "balanced_accuracy") else -math.inf
        return float(max(trial.score - reach, lowest)), float(min(trial.score + reach, highest))

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.score)

    def p_value(self, trial: Trial) -> float:
        """Of the difference from the best, by the corrected paired t-test."""
        differences = self.best.scores - trial.scores
        if (error := self._error(differences)) == 0:
            return float(differences.mean() == 0)
        return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / error))

    @property
    def leaders(self) -> list[Trial]:
        """The best kernel and those that cannot be told from it, the simplest first."""
        return [trial for trial in self.trials if self.p_value(trial) >= SIGNIFICANCE]

    @property
    def choice(self) -> Trial:
        return self.leaders[0]

    @property
    def beats_baseline(self) -> bool:
        return self.best.score > self.baseline.score and self.p_value(self.baseline) < SIGNIFICANCE

    @property
    def verdict(self) -> str:
        names = [trial.name for trial in self.leaders]
        if not self.beats_baseline:
            return "a tie with the baseline at best; no kernel has clearly learnt anything."
        if len(names) == 1:
            return (
                f"{names[0]} wins." if len(self.trials) > 1 else f"{names[0]} beats the baseline."
            )
        return f"a tie between {', '.join(names[:-1])} and {names[-1]}; {names[0]} is the simplest."

    def records(self) -> list[dict[str, Any]]:
        """The table as plain data, such as `pandas.DataFrame` takes. The baseline comes last."""
        return [
            {
                "kernel": trial.name,
                "score": trial.score,
                "spread": float(trial.scores.std(ddof=1)),
                "interval": self.interval(trial),
                "p_value": self.p_value(trial),
                "parameters": trial.parameters,
                "support_vectors": trial.support_vectors,
                "seconds": trial.seconds,
            }
            for trial in [*self.trials, self.baseline]
        ]

    def table(self) -> str:
        lines = [["kernel", self.scoring, "spread", "95% interval", "p", "chosen", "SVs", "ms"]]
        digits = ".3f" if abs(self.best.score) < 100 and np.ptp(self.best.scores) > 1e-3 else ".4g"
        for record in self.records():
            fitted = record["kernel"] != self.baseline.name
            lines.append(
                [
                    record["kernel"],
                    *(format(record[name], digits) for name in ("score", "spread")),
                    " to ".join(format(end, digits) for end in record["interval"]),
                    "best" if record["kernel"] == self.best.name else f"{record['p_value']:.3f}",
                    ", ".join(f"{name}={value:g}" for name, value in record["parameters"].items()),
                    f"{record['support_vectors']:.0f}" * fitted,
                    f"{1000 * record['seconds']:.0f}" * fitted,
                ]
            )
        return aligned(lines)

    def __repr__(self) -> str:
        return "\n".join([self.table(), *self.notes, f"Verdict: {self.verdict}"])
