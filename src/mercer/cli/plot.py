"""`mercer plot`"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from click import option

import mercer
from mercer.cli import options
from mercer.cli.console import Group, say, working
from mercer.cli.models import DATA, MODEL, table_for, table_model

_OUTPUT = option("-o", "--output", metavar="FILE", required=True, help=".png, .svg, .pdf or .jpg")
_FEATURES = option("--features", nargs=2, metavar="X Y", help="The two columns to draw.")


@click.group(cls=Group)
def plot() -> None:
    """Draw a model or a table.

    \b
    Examples:
      mercer plot boundary model train.csv -o boundary.png
      mercer plot kernels moons.csv --target label -o kernels.png
      mercer plot lift rings.csv --target label -o lift.png
      mercer plot heatmap model -o grid.png
      mercer plot tube model train.csv --feature age -o tube.png
    """


@contextmanager
def _figure(output: str, *inputs: str) -> Iterator[Any]:
    from matplotlib.figure import Figure

    from mercer.files.streams import require_writable

    require_writable(output, inputs)
    with working("Drawing"):
        mercer.plots.style.picture_format(output)
        figure = Figure((7, 5.4), layout="constrained")
        yield figure
        mercer.plots.save(figure, output)
    say(f"Wrote {output}.")


@plot.command()
@options.together(MODEL, DATA, _OUTPUT, _FEATURES, options.reading)
def boundary(model: str, data: str, output: str, features: Any, **given: Any) -> None:
    """The boundary, margins and support vectors.

    Past two columns it is a projection, or with --features a slice.
    """
    with _figure(output, model, data) as figure:
        table = table_for(fitted := table_model(model), data, given)
        mercer.plots.boundary(fitted, table, features=features, ax=figure.add_subplot())


@plot.command()
@options.together(DATA, options.target, _OUTPUT, _FEATURES, options.columns, options.reading)
def kernels(data: str, output: str, **given: Any) -> None:
    """Linear, quadratic, cubic and Gaussian, side by side."""
    with _figure(output, data) as figure:
        from mercer.plots.regions import panels

        table = options.read(data, given)
        mercer.plots.kernels(table, given.pop("target"), ax=panels(figure, 4), **given)


@plot.command()
@options.together(DATA, options.target, _OUTPUT, _FEATURES, options.columns, options.reading)
@option("--textbook", is_flag=True, help="Lift by (x², √2 xy, y²), and not by a fitted height.")
def lift(data: str, output: str, textbook: bool, **given: Any) -> None:
    """Two classes lifted into 3-D, and the plane between them."""
    with _figure(output, data) as figure:
        table, ax = options.read(data, given), figure.add_subplot(projection="3d")
        if textbook:
            given["feature_map"] = mercer.kernels.Polynomial(2, coef0=0).feature_map
        mercer.plots.lift(table, given.pop("target"), ax=ax, **given)


@plot.command()
@options.together(MODEL, _OUTPUT)
def heatmap(model: str, output: str) -> None:
    """The cross-validated score over C and gamma."""
    with _figure(output, model) as figure:
        mercer.plots.heatmap(mercer.load(model), ax=figure.add_subplot())


@plot.command()
@options.together(MODEL, DATA, _OUTPUT)
@option("--feature", metavar="COLUMN", help="Draw a slice along this column.")
@options.reading
def tube(model: str, data: str, output: str, feature: str | None, **given: Any) -> None:
    """A regression and its tube."""
    with _figure(output, model, data) as figure:
        table = table_for(fitted := table_model(model), data, given)
        mercer.plots.tube(fitted, table, feature=feature, ax=figure.add_subplot())
