"""What a fitted model is: its kernel, functions, support vectors and certificate."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from mercer.estimators.base import BaseSVM
from mercer.estimators.pairs import function_places
from mercer.kernels.notation import formula_of
from mercer.kernels.rows import dense
from mercer.runtime.text import aligned
from mercer.tables.model import TableModel


@dataclass(frozen=True)
class SupportVector:
    row: int  # Its line in the training file, or its row of X.
    alpha: float
    sign: int
    bounded: bool


@dataclass(frozen=True)
class Function:
    """f(x) = Σ sign · alpha · K(row, x) + b"""

    name: str
    b: float
    free: int
    bounded: int
    dual_objective: float
    kkt_gap: float
    duality_gap: float
    support_vectors: list[SupportVector]


@dataclass(frozen=True)
class Inspection:
    """Print it for a report. The fields are plain data."""

    model: str
    kernel: str
    parameters: dict[str, float]
    converged: bool
    functions: list[Function]
    scaling: dict[str, tuple[float, float]]  # Each number column's centre and scale.
    notes: list[str]

    def report(self, most: int | None = 10) -> str:
        """With up to `most` lines in each list."""
        lines = [*self.notes, self.title, f"K(x, z) = {self.kernel}"]
        if self.scaling:
            columns = [[name, f"{c:.6g}", f"{s:.6g}"] for name, (c, s) in self.scaling.items()]
            lines += ["", "x holds (value − centre) / scale:"]
            lines.append(_cut([["column", "centre", "scale"], *columns], most))
        for f in self.functions[:most]:
            vectors = [
                [str(v.row), f"{v.sign:+}", f"{v.alpha:.6g}", "bounded" if v.bounded else "free"]
                for v in f.support_vectors
            ]
            lines += [
                f"\n{f.name}: f(x) = Σ yα K(row, x) + b, with b = {f.b:.6g}",
                f"Dual objective {f.dual_objective:.8g}, KKT gap {f.kkt_gap:.2g}, duality gap "
                f"{f.duality_gap:.2g}. Support vectors: {f.free:,} free, {f.bounded:,} bounded.",
                _cut([["row", "y", "α", ""], *vectors], most),
            ]
        if most is not None and len(self.functions) > most:
            lines.append(f"\n... and {len(self.functions) - most:,} more functions")
        return "\n".join([*lines, "", self.verdict])

    @property
    def kkt_gap(self) -> float:
        return max(function.kkt_gap for function in self.functions)

    @property
    def title(self) -> str:
        return ", ".join(
            [self.model, *(f"{k} = {value:g}" for k, value in self.parameters.items())]
        )

    @property
    def verdict(self) -> str:
        certified = "Certified" if self.converged else "NOT certified"
        local = " locally (the kernel is indefinite)" * math.isnan(self.functions[0].duality_gap)
        return f"{certified} optimal{local}: the KKT gap is {self.kkt_gap:.2g}."

    def __str__(self) -> str:
        return self.report()


def _cut(lines: list[list[str]], most: int | None) -> str:
    hidden = 0 if most is None else max(0, len(lines) - 1 - most)
    shown = aligned(lines[: len(lines) - hidden], right=True)
    return shown + f"\n... and {hidden:,} more" * bool(hidden)


def inspect(model: Any) -> Inspection:
    """Of a fitted estimator, a pipeline that ends in one, or a `TableModel`."""
    svm = model.estimator_ if isinstance(model, TableModel) else model
    svm = svm[-1] if hasattr(svm, "steps") else svm
    svm = getattr(svm, "best_estimator_", svm)
    if not (isinstance(svm, BaseSVM) and hasattr(svm, "support_")):
        raise ValueError(f"{type(model).__name__} is not a fitted model of mercer's.")
    rows, labels, scaling, notes = svm.support_, getattr(svm, "classes_", []), {}, []
    if isinstance(model, TableModel):
        rows, notes, encoder = model.places_, model.notes_, model.encoder_
        labels = model.classes_ if len(labels) else []
        ends = zip(encoder.centres_.tolist(), encoder.scales_.tolist(), strict=True)
        scaling = dict(zip(model.schema_.features, ends, strict=False)) if model.scale else {}

    functions, certificate = [], svm.certificate_
    coefficients = dense(svm.dual_coef_)
    pairs = combinations(labels[:: -1 if len(labels) == 2 else 1], 2)
    names = [f"{first} (y = +1) against {second}" for first, second in pairs] or ["The function"]
    for k, (lines, places) in enumerate(function_places(coefficients, svm.n_support_)):
        beta, bounded = coefficients[lines, places], svm.at_bound_[lines, places]
        order = np.lexsort((-np.abs(beta), bounded))
        fields = rows[places], np.abs(beta), np.sign(beta).astype(int), bounded
        functions.append(
            Function(
                names[k],
                float(svm.intercept_[k]),
                int((~bounded).sum()),
                int(bounded.sum()),
                float(certificate.dual_objective[k]),
                float(certificate.kkt_gap[k]),
                float(certificate.duality_gap[k]),
                list(map(SupportVector, *(field[order].tolist() for field in fields))),
            )
        )
    parameters = {n: float(getattr(svm, n)) for n in ("C", "nu", "epsilon") if hasattr(svm, n)}
    kernel = "precomputed" if isinstance(svm.kernel_, str) else formula_of(svm.kernel_)
    kind = type(svm).__name__
    return Inspection(kind, kernel, parameters, certificate.converged, functions, scaling, notes)
