"""Pictures of models, as matplotlib functions that take `ax=`."""

from mercer.plots.grid import heatmap
from mercer.plots.lifting import lift
from mercer.plots.regions import boundary, kernels
from mercer.plots.regression import tube
from mercer.plots.style import save

__all__ = ["boundary", "heatmap", "kernels", "lift", "save", "tube"]
