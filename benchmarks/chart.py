"""Draw the manual's chart from its own table of fits and predictions.

uv run benchmarks/chart.py
"""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
LINE = re.compile(r"^\| (\S+) \|.*?\*\*([\d.]+)×\*\*.*?\*\*([\d.]+)×\*\*", re.MULTILINE)

if __name__ == "__main__":
    names, *ratios = zip(*LINE.findall((DOCS / "benchmarks.md").read_text("utf-8")), strict=True)
    figure, places = Figure((7, 6), layout="constrained"), np.arange(len(names))
    ax = figure.add_subplot(xscale="log", xlabel="times as fast as the faster peer")
    for own, label, marker in zip(ratios, ("fit", "predict"), "os", strict=True):
        ax.plot(np.array(own, float), places, marker, label=label)
    ax.set_yticks(places, names)
    ax.set_xticks(ticks := [1, 2, 3, 5, 10, 20, 50, 100, 200], ticks)
    ax.invert_yaxis()
    ax.grid(alpha=0.3)
    ax.legend()
    figure.savefig(DOCS / "pictures" / "speed.png", dpi=110)
