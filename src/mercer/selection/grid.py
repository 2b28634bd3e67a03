"""The values of C and γ to try, and the results laid out as GridSearchCV lays them out."""

import math
import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from mercer.kernels import scale
from mercer.kernels.algebra import Kernel
from mercer.kernels.standard import ChiSquared, Gaussian, Laplacian
from mercer.runtime.arrays import Floats, Matrix
from mercer.runtime.rules import COUNT, Rule, either, is_none

# Default ranges, as powers of ten around the data's own scale, with their numbers of values.
_CLASSIFICATION_C, _REGRESSION_C = (-1, 3, 5), (-1, 2, 4)
_DISTANCE_GAMMA, _DOT_GAMMA = (-2.5, 1.5, 9), (-2, 0.5, 6)


class GridEdgeWarning(UserWarning):
    """The best point lies on the edge of the grid, so a better one may lie outside."""


def _is_axis(values: Any) -> bool:
    array = np.asarray(values)
    listed = array.ndim == 1 and array.size > 0 and array.dtype.kind in "iuf"
    return listed and bool(((array > 0) & (array < math.inf)).all())


AXIS: Rule = (
    either(is_none, COUNT[0], _is_axis),
    "None, a count, or a list of finite numbers above 0",
)


def is_listed(axis: Any) -> bool:
    return not (axis is None or isinstance(axis, Integral))


def _around(centre: float, span: tuple[float, float, int], count: int | None) -> Floats:
    """Rounded to three digits, so that the chosen value can be typed."""
    factors = np.ones(1) if count == 1 else np.logspace(*span[:2], count or span[2])
    return np.array([float(f"{value:.3g}") for value in centre * factors])


def gamma_axis(given: Any, kernel: Kernel, X: Matrix, weights: Floats) -> Floats | None:
    """None for a kernel that has no γ, or has its own and was given no others."""
    parameters = kernel.get_params(deep=False)
    if "gamma" not in parameters and given is not None:
        raise ValueError(f"gammas is given, but the kernel {kernel!r} has no gamma of its own.")
    if given is None and (parameters.get("gamma") != "scale" or parameters.get("sigma")):
        return None
    if is_listed(given):
        return np.array(given, float)
    if isinstance(kernel, Laplacian | ChiSquared):
        return _around(scale.by_deviation(X, weights), _DISTANCE_GAMMA, given)
    if isinstance(kernel, Gaussian):  # It does not see the columns' means.
        return _around(scale.by_variance(X, weights, pooled=False), _DISTANCE_GAMMA, given)
    return _around(scale.by_variance(X, weights), _DOT_GAMMA, given)


def c_axis(count: int | None, kernel_size: float, target_size: float | None) -> Floats:
    """Around the power of ten at which one support vector can move f by the targets' spread."""
    centre = 10.0 ** round(math.log10((target_size or 1) / (kernel_size or 1)))
    return _around(centre, _CLASSIFICATION_C if target_size is None else _REGRESSION_C, count)


@dataclass(frozen=True)
class Grid:
    """Results as (C, γ, fold), along the axes as the user ordered them."""

    axes: dict[str, Floats]
    scores: Floats
    fit_seconds: Floats
    score_seconds: Floats

    def results(self) -> dict[str, Any]:
        results: dict[str, Any] = {}
        folds = self.scores.shape[2]
        for name, seconds in ("fit", self.fit_seconds), ("score", self.score_seconds):
            results[f"mean_{name}_time"] = seconds.mean(axis=2).ravel()
            results[f"std_{name}_time"] = seconds.std(axis=2).ravel()
        mesh = np.meshgrid(*self.axes.values(), indexing="ij")
        for name, values in zip(self.axes, mesh, strict=True):
            results[f"param_{name}"] = np.ma.MaskedArray(values.ravel(), mask=False)
        points = np.stack(mesh, axis=-1).reshape(-1, len(mesh)).tolist()
        results["params"] = [dict(zip(self.axes, point, strict=True)) for point in points]
        scores = self.scores.reshape(-1, folds)
        results |= {f"split{k}_test_score": scores[:, k] for k in range(folds)}
        results["mean_test_score"], results["std_test_score"] = scores.mean(1), scores.std(1)
        losses = -self._means().ravel()
        results["rank_test_score"] = (np.sort(losses).searchsorted(losses) + 1).astype(np.int32)
        return results

    def _means(self) -> Floats:
        means = self.scores.mean(axis=2)
        if np.isnan(means).all():
            raise ValueError(
                "Every point of the grid scored NaN. Is the score undefined on a fold, such as R² "
                "on one row or ROC AUC on one class?"
            )
        return np.where(np.isnan(means), -np.inf, means)

    def warn_if_on_edge(self) -> None:
        """Unless a point inside scores the same: then the score has levelled off."""
        means, edges = self._means(), []
        best = np.unravel_index(means.argmax(), means.shape)
        for axis, (name, values) in enumerate(self.axes.items()):
            winners = values[(means == means.max()).any(axis=1 - axis)]
            value, inside = values[best[axis]], (values.min() < winners) & (winners < values.max())
            if values.min() < values.max() and not inside.any():
                end = "lowest" if value == values.min() else "highest"
                edges.append(f"{name}={value:g} is the {end} tried")
        if edges:
            warnings.warn(
                f"The best point lies on the grid's edge: {' and '.join(edges)}. A better one may "
                "lie beyond it.",
                GridEdgeWarning,
                stacklevel=3,
            )
