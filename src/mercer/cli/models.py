"""The commands that use a stored model: `predict`, `evaluate` and `inspect`."""

from typing import Any

import click
from click import option

import mercer
from mercer.cli import options
from mercer.cli.console import say, say_json, working

MODEL = click.argument("model", type=click.Path(exists=True, dir_okay=False))
DATA = click.argument("data", type=options.INPUT)


def table_model(path: str) -> Any:
    model = mercer.load(path)
    if not isinstance(model, mercer.TableModel):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which knows no columns. Use it from Python, "
            "or make a model with mercer fit."
        )
    return model


def table_for(model: Any, data: str, given: dict[str, Any]) -> Any:
    return mercer.read_table(data, expected=model.expected_names(), **options.pop_dialect(given))


@click.command()
@MODEL
@DATA
@option("-o", "--output", metavar="FILE", default="-", help="[default: CSV on standard output]")
@option(
    "-p",
    "--probabilities",
    is_flag=True,
    help="Add each class's probability, and predict the likeliest.",
)
@options.reading
@options.as_json
def predict(model: str, data: str, output: str, as_json: bool, **given: Any) -> None:
    """Add a prediction to every row of a table.

    Columns are matched by name, in any order. The output is .csv, .tsv, .parquet or .xlsx, as its
    name says.

    \b
    Examples:
      mercer predict model new.csv -o predictions.csv
      mercer predict model new.xlsx --probabilities -o predictions.xlsx
    """
    from mercer.files.streams import require_writable

    require_writable(output, [model, data])
    with working("Predicting") as update:
        given["progress"] = lambda rows: update(f"Predicting: {rows:,} rows")
        done = mercer.predict_file(table_model(model), data, output, **given)
    streamed = output in ("-", "/dev/stdout")
    if as_json:
        say_json(vars(done) | {"output": output}, err=streamed)
    elif lines := done.notes + [f"Wrote {done.rows:,} predictions to {output}."] * (not streamed):
        say("\n".join(lines), err=streamed)


@click.command()
@MODEL
@DATA
@option("-t", "--target", metavar="COLUMN", help="The true values. [default: as in training]")
@options.reading
@options.as_json
def evaluate(model: str, data: str, target: str | None, as_json: bool, **given: Any) -> None:
    """Score a model on a table whose targets are known.

    \b
    Example:
      mercer evaluate model test.csv
    """
    with working("Evaluating"):
        fitted = table_model(model)
        evaluation = mercer.evaluate(fitted, table_for(fitted, data, given), target)
    (say_json if as_json else say)(evaluation)


@click.command()
@MODEL
@option("--all", "whole", is_flag=True, help="List everything, and not the first ten of each.")
@options.as_json
def inspect(model: str, whole: bool, as_json: bool) -> None:
    """Show a model's kernel, support vectors and certificate.

    \b
    Example:
      mercer inspect model --all
    """
    inspection = mercer.inspect(mercer.load(model))
    if as_json:
        say_json(inspection)
    else:
        say(inspection.report(None if whole else 10))
