"""A search's scores over C and γ."""

from typing import Any

import numpy as np

from mercer.plots import style


def heatmap(search: Any, *, ax: Any = None) -> Any:
    """Draw the scores of an `SVCCV`, `SVRCV`, `TableModel` or GridSearchCV. Returns the axes."""
    search = search[-1] if hasattr(search, "steps") else search
    if not (results := getattr(search, "cv_results_", None)):
        raise ValueError("This model was not tuned, so it has no grid of scores to draw.")
    points = [{k.split("__")[-1]: v for k, v in point.items()} for point in results["params"]]
    if not all("C" in point and point.keys() <= {"C", "gamma"} for point in points):
        raise ValueError("The heat map is for a search over C, or over C and gamma.")
    Cs, rows = np.unique([point["C"] for point in points], return_inverse=True)
    gammas, columns = np.unique([point.get("gamma", 0) for point in points], return_inverse=True)
    scores = np.full((len(Cs), len(gammas)), np.nan)
    scores[rows, columns] = results["mean_test_score"]

    ax = style.axes(ax)
    # The colours are spent on the better scores, among which the choice is made.
    floor, best = np.nanquantile(scores, 0.25), np.nanmax(scores)
    image = ax.imshow(scores, origin="lower", aspect="auto", cmap="viridis", vmin=floor, vmax=best)
    ax.figure.colorbar(image, ax=ax, extend="min", label="cross-validated score")
    for (row, column), score in np.ndenumerate(scores) if max(scores.shape) <= 12 else ():
        ink = "white" if image.norm(score) < 0.6 else "black"
        ax.text(
            column, row, f"{score:.3f}"[:6], ha="center", va="center", color=ink, size="x-small"
        )
    top = int(np.argmin(results["rank_test_score"]))
    corners = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) / 2 + [[columns[top]], [rows[top]]]
    ax.fill(*corners, fill=False, edgecolor="#d55e00", lw=2.5, clip_on=False)
    searched = "gamma" in points[0]
    labels = [f"{g:.3g}" if isinstance(g, float) else str(g) for g in gammas.tolist()]
    ax.set_xticks(range(len(gammas) * searched), labels * searched, size="x-small")
    ax.set_yticks(range(len(Cs)), [f"{C:g}" for C in Cs], size="small")
    chosen = f"C = {Cs[rows[top]]:g}" + f", γ = {labels[columns[top]]}" * searched
    return style.finish(ax, f"best: {best:.4g} at {chosen}", "γ" * searched, "C")
