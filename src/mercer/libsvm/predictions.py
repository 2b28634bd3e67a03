"""What svm-predict does."""

import math
from dataclasses import dataclass

import numpy as np

from mercer.files.sparse_text import spell, spell_all
from mercer.files.streams import FileName, require_writable, write_bytes
from mercer.libsvm.data import read_batches
from mercer.libsvm.model import Model
from mercer.runtime.arrays import Floats


@dataclass(frozen=True)
class Scores:
    rows: int
    right: int
    squared_error: float  # The mean.
    squared_correlation: float

    @classmethod
    def of(cls, y: Floats, predicted: Floats) -> "Scores":
        a, b = y - y.mean(), predicted - predicted.mean()
        spread = float(a @ a) * float(b @ b)
        correlation = float(a @ b) ** 2 / spread if spread else math.nan
        return cls(
            len(y), int((y == predicted).sum()), float(np.mean((y - predicted) ** 2)), correlation
        )

    @property
    def accuracy(self) -> float:
        return self.right / self.rows


def predict_file(
    model: Model, source: FileName, output: FileName, probabilities: bool = False
) -> Scores:
    """Write a prediction a line, and with `probabilities` those of the classes beside it."""
    require_writable(output, [source])
    if probabilities and not model.has_probabilities:
        raise ValueError("The model does not support probability estimates. Train it with -b 1.")
    by_class, results = probabilities and model.options.classifies, []
    with write_bytes(output) as file:
        if by_class:
            file.write(f"labels {' '.join(map(spell, model.labels))}\n".encode())
        for X, y in read_batches(source):
            if by_class:
                chances = model.probabilities(X)
                predicted, form = model.labels[chances.argmax(axis=1)], b" %g" * len(model.labels)
                lines = np.char.add(
                    spell_all(predicted), [form % tuple(row) for row in chances.tolist()]
                )
            else:
                lines = spell_all(predicted := model.predict(X))
            file.write(b"\n".join([*lines.tolist(), b""]))
            results.append((y, predicted))
    return Scores.of(*map(np.concatenate, zip(*results, strict=True)))
