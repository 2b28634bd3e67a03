"""Options that several commands take."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
from click import option

Function = TypeVar("Function", bound=Callable[..., Any])

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
KERNELS = ["rbf", "linear", "poly", "laplacian", "chi2", "sigmoid"]


def together(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def add(command: Function) -> Function:
        for each in reversed(options):
            command = each(command)
        return command

    return add


as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

reading = together(
    option("--encoding", metavar="NAME", help="Of a text file, such as gbk. [default: UTF-8]"),
    option("--delimiter", metavar="CHAR", help='Between cells, or "tab". [default: found]'),
    option("--decimal", type=click.Choice(".,"), help="The decimal mark. [default: found]"),
    option("--header/--no-header", default=None, help="Whether it has one. [default: found]"),
    option("--sheet", metavar="NAME", help="Of a workbook. [default: found]"),
)

columns = together(
    option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out. Repeatable."),
    option("--numeric", metavar="COLUMN", multiple=True, help="Take a column as numbers."),
    option("--categorical", metavar="COLUMN", multiple=True, help="Take a column as categories."),
    option("--missing", metavar="TEXT", multiple=True, help="One more text that means no value."),
)

target = option("-t", "--target", metavar="COLUMN", help="To predict: a name, or a place from 1.")

learning = together(
    columns,
    option("--groups", metavar="COLUMN", help="Keep its rows together in cross-validation."),
    option("--scale/--no-scale", default=True, help="Standardise numbers. [default: scale]"),
    option("--tune-rows", default=3000, show_default=True, help="Tune on at most this many."),
    option(
        "--seed", "random_state", type=click.IntRange(0, 2**30), default=0, help="Of the folds."
    ),
    option("--threads", "n_jobs", type=click.IntRange(1), help="[default: all cores]"),
)


def pop_dialect(options: dict[str, Any]) -> dict[str, Any]:
    return {n: options.pop(n) for n in ("encoding", "delimiter", "decimal", "header", "sheet")}


def read(data: str, options: dict[str, Any]) -> Any:
    """The table to learn from. The options for reading it are taken out."""
    from mercer import read_table

    expected = [options["target"]] if options["target"] else []
    return read_table(data, expected=expected, **pop_dialect(options))
