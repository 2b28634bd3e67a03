"""How well a model does on a table whose targets are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer.files.table import Table, counted, listed
from mercer.runtime.arrays import Floats
from mercer.runtime.text import aligned
from mercer.tables.dataset import Column, without_margins
from mercer.tables.model import TableModel
from mercer.tables.schema import Findings
from mercer.tables.vocabulary import respelling_note

_WIDEST_MATRIX = 20  # Classes.


@dataclass(frozen=True)
class Evaluation:
    """Print it for a report. The fields are plain data."""

    rows: int  # Those that were scored.
    notes: list[str]


@dataclass(frozen=True)
class ClassEvaluation(Evaluation):
    accuracy: float
    balanced_accuracy: float
    baseline: float  # The accuracy of always giving these rows' commonest class.
    labels: list[str]
    confusion: list[list[int]]  # A line for each true class.
    recall: dict[str, float | None]
    unseen_labels: dict[str, int]

    def __str__(self) -> str:
        shown = len(self.labels) <= _WIDEST_MATRIX
        lines = [
            ["true \\ predicted" if shown else "class", *self.labels * shown, "rows", "recall"]
        ]
        for label, counts in zip(self.labels, self.confusion, strict=True):
            recall = self.recall[label]
            cells = [f"{count:,}" for count in [*counts * shown, sum(counts)]]
            lines.append([label, *cells, "" if recall is None else f"{recall:.1%}"])
        summary = (
            f"Accuracy {self.accuracy:.2%} on {counted(self.rows, 'row')}; baseline "
            f"{self.baseline:.2%} (always the commonest class). Balanced accuracy "
            f"{self.balanced_accuracy:.2%}."
        )
        return "\n".join([*self.notes, summary, "", aligned(lines, right=True)])


@dataclass(frozen=True)
class RegressionEvaluation(Evaluation):
    r2: float | None  # None if the targets do not vary.
    rmse: float
    mae: float
    largest_error: float
    baseline_rmse: float  # Of always giving these rows' mean.

    def __str__(self) -> str:
        r2 = "undefined" if self.r2 is None else f"{self.r2:.4f}"
        lines = [
            ["root mean squared error", f"{self.rmse:.4g}"],
            ["  baseline (always the mean)", f"{self.baseline_rmse:.4g}"],
            ["mean absolute error", f"{self.mae:.4g}"],
            ["largest error", f"{self.largest_error:.4g}"],
        ]
        return "\n".join([*self.notes, f"R² {r2} on {counted(self.rows, 'row')}.", aligned(lines)])


@dataclass(frozen=True)
class NoveltyEvaluation(Evaluation):
    novel: int
    by_label: dict[str, tuple[int, int]]  # Each label's novel rows, and all its rows.

    def __str__(self) -> str:
        summary = f"Novel rows: {self.novel:,} of {self.rows:,} ({self.novel / self.rows:.1%})."
        lines = [[k, f"{n:,}", f"{of:,}", f"{n / of:.1%}"] for k, (n, of) in self.by_label.items()]
        table = ["", aligned([["label", "novel", "rows", "share"], *lines], right=True)]
        return "\n".join([*self.notes, summary, *table * bool(lines)])


def target_column(model: TableModel, table: Table, given: Column | None = None) -> str | None:
    if given is not None:
        return table.column(given)
    if model.target_ is None:
        return None
    return model.schema_.locate(table, [model.target_.name], model.target_.name)[0]


def evaluate(model: TableModel, table: Any, target: Column | None = None) -> Evaluation:
    """`target` is for a table in which that column has another name."""
    table, findings = model.table(table), Findings()
    table = without_margins(table, notes := list(table.notes))
    outputs = model.outputs(model.transform(table, findings))
    notes += findings.notes()
    name = target_column(model, table, target)
    if model.task_ == "novelty":
        return _novelty(table, name, outputs == 0, notes)
    assert model.target_ is not None
    if name is None:
        raise ValueError(
            f"{table.source} lacks the column {model.target_.name!r} to compare with. If it has "
            'another name, pass target="NAME".'
        )
    y, labels = model.target_.read(table, name, model.schema_.missing), model.target_.labels
    known, unseen = ~np.isnan(y), {}
    if labels:
        texts = model.target_.texts(table, name, model.schema_.missing)
        blanks = {text for text, key in zip(texts.texts, texts.keys, strict=True) if not key}
        unseen = {text: n for text, n in texts.unseen(labels).items() if text not in blanks}
        if respelt := texts.respelt(labels):
            notes.append(f"Some labels were never seen so spelt. {respelling_note(name, respelt)}")
    if unseen:
        notes.append(
            f"Not scored: {counted(sum(unseen.values()), 'row')} with labels that the model never "
            f"saw, {listed(list(unseen))}. It knows {listed(labels)}."
        )
    if blank := int((~known).sum()) - sum(unseen.values()):
        notes.append(f"Not scored: {counted(blank, 'row')} without a label.")
    if not known.any():
        raise ValueError(
            f"No row of {table.source} can be scored. {notes[-1 - bool(blank and unseen)]}"
        )
    if labels:
        return _classes(y[known].astype(int), outputs[known], labels, unseen, notes)
    return _regression(y[known], outputs[known], notes)


def _classes(
    y: Any, predicted: Any, labels: list[str], unseen: dict[str, int], notes: list[str]
) -> ClassEvaluation:
    count = len(labels)
    confusion = np.bincount(y * count + predicted, minlength=count**2).reshape(count, count)
    sizes, right = confusion.sum(axis=1).tolist(), confusion.diagonal().tolist()
    recall = {
        k: n / size if size else None for k, n, size in zip(labels, right, sizes, strict=True)
    }
    return ClassEvaluation(
        rows=len(y),
        notes=notes,
        accuracy=sum(right) / len(y),
        balanced_accuracy=float(np.mean([share for share in recall.values() if share is not None])),
        baseline=max(sizes) / len(y),
        labels=labels,
        confusion=confusion.tolist(),
        recall=recall,
        unseen_labels=unseen,
    )


def _regression(y: Floats, predicted: Floats, notes: list[str]) -> RegressionEvaluation:
    errors = np.abs(y - predicted)
    rmse, spread = float(np.sqrt(np.mean(errors**2))), float(y.std())
    r2 = 1 - (rmse / spread) ** 2 if np.ptp(y) else None
    sizes = rmse, float(errors.mean()), float(errors.max()), spread
    return RegressionEvaluation(len(y), notes, r2, *sizes)


def _novelty(table: Table, name: str | None, novel: Any, notes: list[str]) -> NoveltyEvaluation:
    by_label = {}
    if name is not None:
        labels, places = table.distinct(name)
        counts = np.bincount(places[novel], minlength=len(labels)), np.bincount(places)
        by_label = {k: (int(n), int(of)) for k, n, of in zip(labels, *counts, strict=True)}
    return NoveltyEvaluation(len(novel), notes, int(novel.sum()), by_label)
