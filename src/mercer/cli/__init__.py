"""The `mercer` command. Commands import the library only when they run, so help is quick."""

import click

from mercer.cli import compare, fit, models, plot
from mercer.cli.console import Group


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mercer")
def main() -> None:
    """Fast kernel support vector machines with a certified optimum.

    \b
    Examples:
      mercer fit train.csv --target species -o model
      mercer evaluate model test.csv
      mercer predict model new.csv -o predictions.csv
      mercer plot boundary model train.csv -o boundary.png
    """


for command in fit.fit, models.predict, models.evaluate, models.inspect, compare.compare, plot.plot:
    main.add_command(command)
