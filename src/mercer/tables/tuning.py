"""Choosing a table's C and γ, and estimating how well the choice does on new rows."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from mercer.files.table import listed
from mercer.selection.experiment import compare
from mercer.selection.grid import GridEdgeWarning
from mercer.selection.plan import FEWEST, Plan, sample
from mercer.tables.dataset import Dataset
from mercer.tables.encoder import Encoder

_FOLDS = 5
_SCORE_ROWS = 20_000


@dataclass(frozen=True)
class Score:
    """A cross-validated score, with its 95% interval, and that of the trivial model."""

    name: str
    value: float
    rows: int
    interval: tuple[float, float] | None = None
    baseline: float | None = None


def _take(data: Dataset, rows: Any) -> Dataset:
    groups = None if data.groups is None else data.groups[rows]
    return replace(data, X=data.X[rows], y=data.y[rows], groups=groups, places=data.places[rows])


def splittable(data: Dataset, notes: list[str]) -> Dataset | None:
    """Without the classes that have too few rows to cross-validate. None if too little is left."""
    if not (data.target and data.target.labels):
        return data if len(data.y) >= 2 * _FOLDS else None
    enough = np.bincount(data.y) >= FEWEST
    if np.count_nonzero(enough) < 2:
        return None
    if not enough.all():
        rare = [data.target.labels[k] for k in np.flatnonzero(~enough)]
        notes.append(
            f"Too few rows to cross-validate, so neither tuned nor scored: {listed(rare)}."
        )
    return data if enough.all() else _take(data, np.flatnonzero(enough[data.y]))


def tune(data: Dataset, encoder: Encoder, tuner: Any, most_rows: int, seed: int) -> Any:
    """The fitted search."""
    plan = Plan.of(data.named_y, data.task, data.groups, seed)
    places, folds = plan.tuning_splits(np.arange(len(data.y)), most_rows)
    with warnings.catch_warnings(action="ignore", category=GridEdgeWarning):
        return (
            clone(tuner).set_params(cv=folds).fit(encoder.transform(data.X[places]), data.y[places])
        )


def score(data: Dataset, encoder: Encoder, model: Any, name: str, seed: int) -> Score:
    """The encoder, and a `model` that tunes itself, see only each fold's training rows."""
    labels = data.y if data.task == "classify" else None
    data = _take(data, sample(len(data.y), labels, _SCORE_ROWS, seed + 1))
    if data.task == "novelty":
        flagged, pipeline = 0, make_pipeline(clone(encoder), clone(model))
        for train, test in KFold(_FOLDS, shuffle=True, random_state=seed).split(data.y):
            flagged += int((pipeline.fit(data.X[train]).predict(data.X[test]) < 0).sum())
        return Score("share of novel rows", flagged / len(data.y), len(data.y))
    result = compare(
        data.X,
        data.named_y,
        {"model": model},
        task=data.task,
        groups=data.groups,
        cv=_FOLDS,
        scoring=name,
        scale=encoder,
        tune_rows=len(data.y),
        random_state=seed,
    )
    trial = result["model"]
    return Score(name, trial.score, len(data.y), result.interval(trial), result.baseline.score)
