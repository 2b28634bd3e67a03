"""Two classes in the plane, lifted into space, where a plane separates them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer.estimators.classifiers import SVC
from mercer.kernels.standard import Polynomial
from mercer.plots import style
from mercer.plots.scene import Points
from mercer.plots.views import plane
from mercer.runtime.arrays import Floats

_C = 100.0


def lift(
    X: Any,
    y: Any,
    *,
    feature_map: Callable[[Floats], Floats] | None = None,
    features: Any = None,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw the lifted rows and the plane between them, on 3-D axes. Returns the axes.

    By default the height is the second-degree part of a quadratic kernel's decision function, so
    the plane is exactly that kernel's boundary. `feature_map` gives three coordinates of your own,
    as `Polynomial(2, coef0=0).feature_map` does. The other arguments are as for `kernels`.
    """
    points = Points.of_classes(X, y, features, **options)
    if len(points.labels) != 2:
        raise ValueError(f"The lift is for two classes, and there are {len(points.labels)}.")
    view, y = plane(points, None), points.y.astype(int)
    if feature_map is None:
        lifted, normal, offset, formula = _by_quadratic(view.coordinates, y)
        names = [*(name.split(" of ")[0] if view.remark else name for name in view.names), "height"]
    else:
        lifted = np.asarray(feature_map(view.coordinates), float)
        if lifted.shape != (len(y), 3):
            raise ValueError(f"feature_map must give three columns; got shape {lifted.shape}.")
        normal, offset = _separating_plane(lifted, y)
        names, formula = ["φ₁", "φ₂", "φ₃"], "lifted by φ"

    ax = style.axes(ax, projection="3d")
    if ax.name != "3d":
        raise ValueError('The lift needs axes made with projection="3d".')
    low, high = lifted.min(axis=0), lifted.max(axis=0)
    low, high = low - 0.05 * (high - low) - 1e-9, high + 0.05 * (high - low) + 1e-9
    _draw_plane(ax, normal, offset, low, high)
    size, dots = style.dot_size(len(y)), []
    for k, colour in enumerate(style.colours(2)):
        dots.append(ax.scatter(*lifted[y == k].T, s=size, color=colour, lw=0, depthshade=False))
        if feature_map is None:  # The rows as they were, on the floor.
            ax.scatter(*lifted[y == k, :2].T, low[2], s=size / 2, color=colour, lw=0, alpha=0.25)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    # Nearly along the plane, where the gap between the classes shows.
    tilt = normal * (high - low)
    ax.view_init(
        elev=10, azim=np.degrees(np.arctan2(tilt[1], tilt[0])) + 78 if tilt[:2].any() else -60
    )
    ax.locator_params(nbins=5)
    style.legend(ax, dots, points.labels)
    right = np.mean((lifted @ normal + offset > 0) == y)
    return style.finish(ax, f"{formula}\nthe plane gets {right:.1%} of these rows right", *names)


def _by_quadratic(X: Floats, y: Any) -> tuple[Floats, Floats, float, str]:
    scaler, kernel = StandardScaler().fit(X), Polynomial(2)
    standard = scaler.transform(X)
    svm = SVC(C=_C, kernel=kernel).fit(standard, y)
    # Each monomial's factor in the decision function: 1, u, v, u², uv, v².
    factors = (svm.dual_coef_ @ kernel.feature_map(svm.support_vectors_))[0]
    factors *= kernel.feature_map(np.ones((1, 2)))[0]
    unit = factors[3 + np.abs(factors[3:]).argmax()] or 1.0
    (u, v), (a, b, c) = standard.T, factors[3:] / unit
    normal = np.append(factors[1:3] / scaler.scale_, unit)
    offset = float(svm.intercept_[0] + factors[0] - normal[:2] @ scaler.mean_)
    formula = f"{a:.2f} u² {b:+.2f} uv {c:+.2f} v²".replace("+", "+ ").replace(" -", " − ")
    lifted = np.column_stack([X, a * u * u + b * u * v + c * v * v])
    return lifted, normal, offset, f"height = {formula}, for standardised u and v"


def _separating_plane(X: Floats, y: Any) -> tuple[Floats, float]:
    scaler, svm = make_pipeline(StandardScaler(), SVC(C=_C, kernel="linear")).fit(X, y)
    normal = svm.coef_[0] / scaler.scale_
    return normal, float(svm.intercept_[0] - normal @ scaler.mean_)


def _draw_plane(ax: Any, normal: Floats, offset: float, low: Floats, high: Floats) -> None:
    """As the polygon in which it cuts the box."""
    from mpl_toolkits.mplot3d.art3d import Poly3DCollection

    corners = np.array([[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)], float)
    sides = (low + corners * (high - low)) @ normal + offset
    edges = [(i, i | bit) for i in range(8) for bit in (1, 2, 4) if not i & bit]
    cuts = np.array([
        corners[i] + (corners[j] - corners[i]) * sides[i] / (sides[i] - sides[j])
        for i, j in edges
        if (sides[i] > 0) != (sides[j] > 0)
    ])  # fmt: skip
    if len(cuts):
        flat = np.linalg.svd(cuts - cuts.mean(axis=0), full_matrices=False)[0]
        polygon = low + cuts[np.arctan2(flat[:, 1], flat[:, 0]).argsort()] * (high - low)
        shade = {"facecolor": "#88888840", "edgecolor": style.INK, "lw": 0.6}
        ax.add_collection3d(Poly3DCollection([polygon], **shade))
