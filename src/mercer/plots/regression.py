"""A regression's function, with the tube in which errors cost nothing."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor

from mercer.plots import style
from mercer.plots.scene import Scene
from mercer.plots.views import slice_along


def tube(model: Any, X: Any, y: Any = None, *, feature: Any = None, ax: Any = None) -> Any:
    """Draw a regression in the data's own units. Returns the axes.

    The arguments are as for `boundary`. Past one column, the picture is of the targets against the
    predictions, or a slice along `feature`.
    """
    scene = Scene.of(model, X, y)
    points, svm = scene.points, getattr(scene.svm, "best_estimator_", scene.svm)
    if not is_regressor(svm) or points.y is None:
        raise ValueError("The tube needs a regression, and rows with their targets.")
    support, predicted = scene.support(), scene.values(points.X, "predict")
    if feature is None and points.X.shape[1] > 1:
        x, name, remark = predicted, f"predicted {points.target}", ""
        line = curve = np.array([x.min(), x.max()])
    else:
        view = slice_along(points, [feature or 0])
        x, name, remark, line = (
            view.coordinates[:, 0],
            view.names[0],
            view.remark,
            view.ticks(400)[0],
        )
        curve = scene.values(view.rows(line), "predict")

    ax, (blue, orange), size = style.axes(ax), style.colours(2), style.dot_size(len(x))
    epsilon = getattr(svm, "epsilon", None)
    if epsilon is None:  # NuSVR finds its own: the support vectors nearest the function lie on it.
        used = support & ~np.isnan(points.y)
        free = ~svm.at_bound_
        epsilon = np.abs(points.y - predicted)[used].min() if used.any() and free.any() else 0
    handles = {
        ax.plot(line, curve, color=style.INK, zorder=4)[0]: "prediction",
        ax.fill_between(line, curve - epsilon, curve + epsilon, color=blue, alpha=0.2, lw=0): (
            f"tube, ε = {epsilon:.3g}"
        ),
    }
    for rows, colour, label in (~support, blue, "other rows"), (support, orange, "support vector"):
        if rows.any():
            handles[ax.scatter(x[rows], points.y[rows], size, color=colour, lw=0, zorder=3)] = label
    style.legend(ax, list(handles), list(handles.values()))
    remark = "; ".join(filter(None, (remark, points.remark)))
    return style.finish(ax, f"{scene.title}\n{remark}".strip(), name, points.target)
