"""`mercer compare`"""

from typing import Any

import click
from click import option

import mercer
from mercer.cli import options
from mercer.cli.console import on_terminal, say, say_json, working


@click.command()
@click.argument("data", type=options.INPUT, required=False)
@options.target
@option("--task", type=click.Choice(["classify", "regress"]), help="[default: by the target]")
@option(
    "--kernel",
    "kernels",
    type=click.Choice(["quadratic", "cubic", *options.KERNELS]),
    multiple=True,
    help="Repeatable. [default: linear, quadratic, cubic, rbf]",
)
@option("--scoring", metavar="NAME", help="One of scikit-learn's, such as roc_auc.")
@options.learning
@options.reading
@options.as_json
@click.pass_context
def compare(context: click.Context, /, data: str | None, as_json: bool, **given: Any) -> None:
    """Find which kernel suits a table.

    Without DATA, runs the classic experiment on scikit-learn's breast-cancer data.

    \b
    Examples:
      mercer compare
      mercer compare penguins.csv --target species
      mercer compare wine.csv --target quality --kernel rbf --kernel laplacian
    """
    if data is None:
        if any(context.get_parameter_source(name) is _TYPED for name in given):
            raise click.UsageError("These options need a DATA file.")
        _classic(as_json)
        return
    with working("Reading"):
        table = options.read(data, given)
    comparison = mercer.compare_table(table, **given, verbose=on_terminal())
    if as_json:
        say_json(_facts(comparison))
    else:
        say("\n".join([*comparison.notes, "", comparison.table(), ""]))
        say(f"Verdict: {comparison.verdict}")


_TYPED = click.core.ParameterSource.COMMANDLINE


def _facts(comparison: Any) -> dict[str, Any]:
    *kernels, baseline = comparison.records()
    return {
        "scoring": comparison.scoring,
        "kernels": kernels,
        "baseline": baseline,
        "choice": comparison.choice.name,
        "verdict": comparison.verdict,
        "notes": comparison.notes,
    }


def _classic(as_json: bool) -> None:
    with working("Fitting (the first run also compiles)"):
        from mercer.selection import classic

        tutorial, proper = classic.as_tutorials_do(), classic.done_properly()
    if as_json:
        say_json({"tutorial": _facts(tutorial), "proper": _facts(proper)})
        return
    first = ", ".join(f"{trial.name} {trial.scores[0]:.1%}" for trial in tutorial.trials)
    ahead = tutorial["linear"].scores > tutorial["Gaussian"].scores
    click.secho("1. As tutorials do it: unscaled, 70/30, Gaussian with C=10, gamma=1e-4", bold=True)
    click.echo(f"On one split: {first}. Linear is ahead on {ahead.sum()} of {len(ahead)} splits:")
    click.echo(f"\n{tutorial.table()}\n\nUnscaled: {tutorial.verdict}\n")
    click.secho("2. Done properly: standardised and tuned inside each split", bold=True)
    click.echo(f"The polynomials are (x.z + 1)^p. Over the same {len(ahead)} splits:")
    click.echo(f"\n{proper.table()}\n")
    click.secho(f"Verdict: {proper.verdict}", bold=True)
