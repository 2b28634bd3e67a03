"""`mercer compare`"""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.table import Table

    from mercer.selection.comparison import Comparison


@click.command()
def compare() -> None:
    """Find which kernel suits scikit-learn's breast-cancer data."""
    from rich.console import Console

    from mercer.selection import classic

    console = Console(highlight=False, soft_wrap=True)
    console.print(
        "[bold]1. As tutorials do it:[/] unscaled, 70/30, Gaussian with C = 10, gamma = 1e-4"
    )
    with Console(stderr=True).status("Fitting (the first run also compiles)"):
        tutorial, proper = classic.as_tutorials_do(), classic.done_properly()
    first = ", ".join(f"{trial.name} {trial.scores[0]:.1%}" for trial in tutorial.trials)
    linear, gaussian = tutorial.trials
    wins = (linear.scores > gaussian.scores).sum()
    console.print(f"On one split: {first}. Linear is ahead on {wins} of {classic.SPLITS} splits:")
    console.print(_table(tutorial))
    console.print(f"Unscaled: {tutorial.verdict}\n")
    console.print(
        "[bold]2. Done properly:[/] standardised inside each split, C = 1, polynomials (x.z + 1)^p"
    )
    console.print(f"Over {classic.SPLITS} splits:", _table(proper))
    console.print(f"[bold]Verdict:[/] {proper.verdict}")


def _table(comparison: "Comparison") -> "Table":
    from rich import box
    from rich.table import Column, Table

    headers = "accuracy %", "spread", "support vectors", "fit ms", "p against best"
    table = Table("kernel", *(Column(name, justify="right") for name in headers), box=box.SIMPLE)
    for trial in comparison.trials:
        table.add_row(
            trial.name,
            f"{100 * trial.scores.mean():.1f}",
            f"{100 * trial.scores.std(ddof=1):.1f}",
            f"{trial.support_vectors:.0f}",
            f"{1000 * trial.fit_seconds:.1f}",
            "" if trial is comparison.best else f"{comparison.p_value(trial):.3f}",
        )
    return table
