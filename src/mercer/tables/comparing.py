"""`compare`, on a table as it is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mercer.kernels.standard import Polynomial
from mercer.selection.comparison import Comparison
from mercer.selection.experiment import compare
from mercer.tables import tuning
from mercer.tables.dataset import COLUMN_OPTIONS, Column, prepare

POLYNOMIALS = {
    name: Polynomial(degree, "scale")
    for name, degree in {"quadratic": 2, "cubic": 3, "poly": 3}.items()
}


def compare_table(
    table: Any,
    target: Column | None = None,
    kernels: Sequence[str] = (),
    *,
    scale: bool = True,
    **options: Any,
) -> Comparison:
    """Which kernel suits a table. Filling in and scaling see each split's training rows only.

    `kernels` are names, among them "quadratic" and "cubic". The options are `TableModel`'s for
    columns, and `compare`'s.
    """
    columns = {name: options.pop(name) for name in COLUMN_OPTIONS if name in options}
    data = prepare(table, target, **columns)
    notes = list(data.notes)
    data = (
        tuning.splittable(data, notes) or data
    )  # With too few rows, `compare` says what it needs.
    result = compare(
        data.X,
        data.named_y,
        {name: POLYNOMIALS.get(name, name) for name in kernels} or None,
        task=data.task,
        groups=data.groups,
        scale=data.encoder(scale, kernels),
        **options,
    )
    return replace(result, notes=(*notes, *result.notes))
