"""`mercer-svm-train`, `mercer-svm-predict` and `mercer-svm-scale`, with LIBSVM's flags."""

from pathlib import Path
from typing import Any

import click
from click import argument, option

from mercer.cli.console import Command
from mercer.cli.options import INPUT, together

_SWITCH = click.IntRange(0, 1)
_QUIET = option("-q", "quiet", is_flag=True, help="Print nothing.")
_TOOL = together(
    click.command(cls=Command, no_args_is_help=True), click.version_option(package_name="mercer")
)


@_TOOL
@option(
    "-s",
    "svm_type",
    default=0,
    help="0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR.",
)
@option(
    "-t",
    "kernel_type",
    default=2,
    help="0 linear, 1 polynomial, 2 Gaussian (default), 3 sigmoid, 4 precomputed.",
)
@option("-d", "degree", default=3, show_default=True, help="Degree.")
@option("-g", "gamma", default=0.0, help="Gamma. [default: 1 / the largest index]")
@option("-r", "coef0", default=0.0, show_default=True, help="The kernel's constant term.")
@option("-c", "C", default=1.0, show_default=True, help="Cost.")
@option("-n", "nu", default=0.5, show_default=True, help="Nu.")
@option("-p", "epsilon", default=0.1, show_default=True, help="Half-width of a regression's tube.")
@option("-m", "cache_size", type=float, help="Megabytes of cache. [default: a quarter of memory]")
@option("-e", "tol", default=0.001, show_default=True, help="Tolerance.")
@option("-h", "shrinking", type=_SWITCH, default=1, show_default=True, help="Shrinking.")
@option("-b", "probability", type=_SWITCH, default=0, help="1 to calibrate probabilities.")
@option(
    "-w",
    "weights",
    type=(float, float),
    multiple=True,
    metavar="LABEL WEIGHT",
    help="A factor on one class's cost, as in -w1 5 or -w-1 2.",
)
@option("-v", "folds", type=int, help="Cross-validate in this many folds, and write no model.")
@_QUIET
@argument("training_file", type=INPUT)
@argument("model_file", required=False)
def train(
    training_file: str, model_file: str | None, folds: int | None, quiet: bool, **given: Any
) -> None:
    """Train as LIBSVM's svm-train does.

    \b
    Example:
      mercer-svm-train -c 2 -g 2 train.scale    (writes train.scale.model)
    """
    from mercer import libsvm
    from mercer.files.streams import require_writable

    options = libsvm.Options(weights=dict(given.pop("weights")), **given)
    model_file = model_file or f"{Path(training_file).name}.model"
    if folds is None:
        require_writable(model_file, [training_file])
    (X, y), log = libsvm.read_data(training_file), None if quiet else click.echo
    if folds is None:
        libsvm.write_model(libsvm.train(X, y, options, log), model_file)
        return
    scores = libsvm.Scores.of(y, libsvm.cross_validate(X, y, options, folds, log))
    if options.regresses:
        click.echo(f"Cross Validation Mean squared error = {scores.squared_error:g}")
        click.echo(
            f"Cross Validation Squared correlation coefficient = {scores.squared_correlation:g}"
        )
    else:
        click.echo(f"Cross Validation Accuracy = {100 * scores.accuracy:g}%")


@_TOOL
@option("-b", "probability", type=_SWITCH, default=0, help="1 to write probabilities.")
@_QUIET
@argument("test_file", type=INPUT)
@argument("model_file", type=INPUT)
@argument("output_file")
def predict(
    test_file: str, model_file: str, output_file: str, probability: int, quiet: bool
) -> None:
    """Predict as LIBSVM's svm-predict does.

    \b
    Example:
      mercer-svm-predict test.scale train.scale.model predictions
    """
    from mercer import libsvm
    from mercer.files.streams import require_writable

    require_writable(output_file, [test_file, model_file])
    model = libsvm.read_model(model_file)
    scores = libsvm.predict_file(model, test_file, output_file, bool(probability))
    if quiet:
        return
    if len(model.probA) and not probability:
        click.echo("Model supports probability estimates, but disabled in prediction.")
    if model.options.regresses:
        if probability:
            click.echo(f"The errors follow a Laplace distribution, sigma={model.probA[0]:g}")
        click.echo(f"Mean squared error = {scores.squared_error:g} (regression)")
        click.echo(f"Squared correlation coefficient = {scores.squared_correlation:g} (regression)")
    else:
        share = f"{100 * scores.accuracy:g}% ({scores.right}/{scores.rows})"
        click.echo(f"Accuracy = {share} (classification)")


@_TOOL
@option("-l", "lower", default=-1.0, show_default=True, help="The features' lower limit.")
@option("-u", "upper", default=1.0, show_default=True, help="The features' upper limit.")
@option("-y", "y_limits", type=(float, float), metavar="LOWER UPPER", help="Scale the targets too.")
@option("-s", "save", metavar="FILE", help="Save the ranges.")
@option("-r", "restore", type=INPUT, help="Use saved ranges.")
@argument("data_file", type=INPUT)
def scale(data_file: str, lower: float, upper: float, **given: Any) -> None:
    """Scale as LIBSVM's svm-scale does, to standard output.

    \b
    Examples:
      mercer-svm-scale -s ranges train > train.scale
      mercer-svm-scale -r ranges test > test.scale
    """
    from mercer import libsvm

    libsvm.scale_file(data_file, limits=(lower, upper), **given)
