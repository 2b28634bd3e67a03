"""The line or plane through the data's space that a picture shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from mercer.plots.scene import Points
from mercer.runtime.arrays import Floats

_CENTRE_WEIGHT = 100


@dataclass(frozen=True)
class View:
    """The picture's point p stands for the row `origin` + p @ `basis`."""

    origin: Floats
    basis: Floats
    coordinates: Floats  # Of the points.
    names: list[str]
    remark: str  # Empty if the view shows everything.

    def ticks(self, count: int, margin: float = 0.06) -> list[Floats]:
        low, high = self.coordinates.min(axis=0), self.coordinates.max(axis=0)
        reach = np.where(high > low, margin * (high - low), 1)
        return list(np.linspace(low - reach, high + reach, count).T)

    def rows(self, *mesh: Floats) -> Floats:
        return np.asarray(self.origin + np.column_stack([m.ravel() for m in mesh]) @ self.basis)


def slice_along(points: Points, features: Any) -> View:
    columns, origin = points.columns(features), points.typical()
    origin[columns] = 0
    basis = 1.0 * (np.arange(len(origin)) == np.array(columns)[:, None])
    remark = "a slice, with the other columns at typical values" * (len(origin) > len(columns))
    return View(origin, basis, points.X[:, columns], [points.names[k] for k in columns], remark)


def plane(points: Points, features: Any) -> View:
    """Two columns, or else the plane in which the classes' centres, then the rows, spread most."""
    if len(points.names) < 2 or (features is not None and len(features) != 2):
        raise ValueError("This picture needs two columns of numbers.")
    if features is not None or len(points.names) == 2:
        return slice_along(points, (0, 1) if features is None else features)
    count, origin = len(points.names), points.typical()
    origin[:count], scales = points.numbers.mean(axis=0), points.numbers.std(axis=0)
    standard = (points.numbers - origin[:count]) / np.where(scales > 0, scales, 1)
    classes = [] if points.y is None else [points.y == k for k in range(len(points.labels))]
    centres = [_CENTRE_WEIGHT * standard[rows].mean(axis=0) for rows in classes if rows.any()]
    spread = np.vstack([standard / len(standard) ** 0.5, *centres])
    directions = randomized_svd(spread, 2, random_state=0)[2]
    basis = np.zeros((2, len(origin)))
    basis[:, :count] = directions * scales
    names = [f"direction {k} of the standardised columns" for k in (1, 2)]
    remark = f"a projection of {count} columns; the boundary is where it cuts this plane"
    return View(origin, basis, standard @ directions.T, names, remark)
