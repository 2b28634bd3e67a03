"""The boundary with its margins and support vectors, alone or for kernels side by side."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from sklearn.base import is_regressor
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from mercer.estimators.classifiers import SVC
from mercer.kernels.standard import TEXTBOOK
from mercer.plots import style
from mercer.plots.scene import Points, Scene
from mercer.plots.views import View, plane
from mercer.runtime.arrays import Floats
from mercer.selection.estimators import SVCCV
from mercer.selection.grid import GridEdgeWarning

_GRID, _MOST_NUMBERS = 240, 2**25


def boundary(model: Any, X: Any, y: Any = None, *, features: Any = None, ax: Any = None) -> Any:
    """Draw a classifier's or one-class model's regions in the data's own units. Returns the axes.

    `model` is an estimator, a pipeline that ends in one, or a `TableModel`, for which X is a table.
    Past two columns the picture is a projection, or a slice along the two `features`.
    """
    scene = Scene.of(model, X, y)
    if is_regressor(scene.svm):
        raise ValueError("A regression has no boundary. Draw its tube.")
    view = plane(scene.points, features)
    return _draw(scene, view, style.axes(ax), scene.title)


def _draw(scene: Scene, view: View, ax: Any, title: str, with_legend: bool = True) -> Any:
    points, support = scene.points, scene.support()
    mesh = np.meshgrid(*view.ticks(min(_GRID, int((_MOST_NUMBERS / len(view.origin)) ** 0.5))))
    colours = style.colours(max(len(points.labels), 1))
    keys = _regions(scene, view.rows(*mesh), mesh, colours, ax)

    size = style.dot_size(len(points.X))
    handles: dict[Any, str] = {}
    codes = np.full(len(points.X), np.nan) if points.y is None else points.y
    groups = [(label, codes == k, colours[k]) for k, label in enumerate(points.labels)]
    for label, rows, colour in [*groups, ("", np.isnan(codes), "#777777")]:
        if rows.any():
            dots = ax.scatter(*view.coordinates[rows].T, size, color=colour, lw=0, zorder=3)
            handles |= {dots: label} if label and len(groups) <= style.MOST_IN_LEGEND else {}
    if support.any():
        ring = {"facecolors": "none", "edgecolors": style.INK, "lw": 0.6, "zorder": 4}
        handles[ax.scatter(*view.coordinates[support].T, 2.6 * size, **ring)] = "support vector"
    if with_legend:
        style.legend(ax, [*handles, *keys], [*handles.values(), *keys.values()])
    remark = "; ".join(filter(None, (view.remark, points.remark)))
    return style.finish(ax, f"{title}\n{remark}".strip(), *view.names)


def _regions(scene: Scene, rows: Floats, mesh: Any, colours: Any, ax: Any) -> dict[Any, str]:
    """Returns the lines' entries for the legend."""
    classes, shape = len(scene.points.labels), mesh[0].shape
    keys = {Line2D([], [], color=style.INK): "boundary"}
    if classes > 2:
        winners = scene.svm.classes_.searchsorted(scene.values(rows, "predict")).reshape(shape)
        for k in np.unique(winners):
            inside = 1.0 * (winners == k)
            ax.contourf(*mesh, inside, [0.5, 1.5], colors=[colours[k]], alpha=0.16)
            ax.contour(*mesh, inside, [0.5], colors=style.INK, linewidths=0.9)
        return keys
    f = scene.values(rows, "decision_function").reshape(shape)
    far = 2 + np.abs(f).max()
    if classes:
        shades = colours[[0, 0, 1, 1]] * np.array([[1, 1, 1, a] for a in (0.2, 0.08, 0.08, 0.2)])
        ax.contourf(*mesh, f, [-far, -1, 0, 1, far], colors=shades)
        ax.contour(*mesh, f, [-1, 1], colors=style.INK, linewidths=0.7, linestyles="dashed")
        keys[Line2D([], [], color=style.INK, lw=0.7, ls="dashed")] = "margin"
    else:
        ax.contourf(*mesh, f, [0, far], colors=colours, alpha=0.16)
    ax.contour(*mesh, f, [0], colors=style.INK, linewidths=1.4)
    return keys


def kernels(
    X: Any, y: Any, kernels: Any = None, *, features: Any = None, ax: Any = None, **options: Any
) -> Any:
    """Tune and draw several kernels on the same two coordinates. Returns an array of axes.

    X and y are arrays, or a table and its target, with `TableModel`'s `options` for columns.
    `kernels` is a list or a dict by name, and `ax` has an entry for each. Past two columns, the
    models are fitted to the two `features`, or else to a projection.
    """
    named = kernels or TEXTBOOK
    named = named if isinstance(named, Mapping) else {str(kernel): kernel for kernel in named}
    points = Points.of_classes(X, y, features, **options)
    seen = plane(points, None)
    points = replace(points, X=seen.coordinates, names=seen.names)
    view, scaler, y = plane(points, None), StandardScaler().fit(points.X), points.y.astype(int)
    if ax is None:
        from matplotlib import pyplot

        ax = panels(pyplot.figure(), len(named))
    if np.size(ax) != len(named):
        raise ValueError(f"ax must hold {len(named)} axes, one for each kernel.")
    folds = min(5, np.bincount(y)[np.unique(y)].min())
    for k, (panel, (name, kernel)) in enumerate(zip(np.ravel(ax), named.items(), strict=True)):
        svm: Any = SVC(kernel=kernel)
        if folds > 1:
            svm = SVCCV(kernel=kernel, cv=StratifiedKFold(folds, shuffle=True, random_state=0))
        with warnings.catch_warnings(action="ignore", category=GridEdgeWarning):
            svm.fit(scaler.transform(points.X), y)
        score = f": {svm.best_score_:.1%} cross-validated" if folds > 1 else ""
        # A projection has seen the labels, which would flatter the score.
        score = ", on a projection" if seen.remark else score
        _draw(Scene(points, svm, scaler.transform), view, panel, name + score, not k)
        panel.set_ylabel("" if k else panel.get_ylabel())
    return ax


def panels(figure: Any, count: int) -> Any:
    figure.set(layout_engine="constrained", size_inches=(3.4 * count + 0.4, 3.8))
    return figure.subplots(1, count, sharey=True, squeeze=False)[0]
