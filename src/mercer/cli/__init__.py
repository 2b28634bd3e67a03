"""The `mercer` command. Commands import the library only when they run, so help is quick."""

import click

from mercer.cli.compare import compare


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mercer")
def main() -> None:
    """Fast kernel support vector machines with a certified optimum."""


main.add_command(compare)
