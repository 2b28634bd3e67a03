"""`mercer compare`"""

import click


@click.command()
def compare() -> None:
    """Find which kernel suits scikit-learn's breast-cancer data."""
    from rich.console import Console

    from mercer.selection import classic

    with Console(stderr=True).status("Fitting (the first run also compiles)"):
        tutorial, proper = classic.as_tutorials_do(), classic.done_properly()
    first = ", ".join(f"{trial.name} {trial.scores[0]:.1%}" for trial in tutorial.trials)
    ahead = tutorial["linear"].scores > tutorial["Gaussian"].scores
    click.secho("1. As tutorials do it: unscaled, 70/30, Gaussian with C=10, gamma=1e-4", bold=True)
    click.echo(f"On one split: {first}. Linear is ahead on {ahead.sum()} of {len(ahead)} splits:")
    click.echo(f"\n{tutorial.table()}\n\nUnscaled: {tutorial.verdict}\n")
    click.secho("2. Done properly: standardised and tuned inside each split", bold=True)
    click.echo(f"The polynomials are (x.z + 1)^p. Over the same {len(ahead)} splits:")
    click.echo(f"\n{proper.table()}\n")
    click.secho(f"Verdict: {proper.verdict}", bold=True)
