"""Draw the manual's pictures, from generated data.

uv run benchmarks/pictures.py
"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import make_circles, make_moons

from mercer import plots
from mercer.plots.regions import panels

FOLDER = Path(__file__).parent.parent / "docs" / "pictures"

if __name__ == "__main__":
    X, y = make_moons(200, noise=0.2, random_state=0)
    plots.kernels(X, y, ax=panels(figure := Figure(), 4))
    plots.save(figure, FOLDER / "kernels.png")

    X, y = make_circles(300, noise=0.08, factor=0.5, random_state=0)
    figure, names = Figure((6, 5), layout="constrained"), pd.Series(["outer", "inner"])
    plots.lift(X, names[y], ax=figure.add_subplot(projection="3d"))
    plots.save(figure, FOLDER / "lift.png")
