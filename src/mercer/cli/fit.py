"""`mercer fit`"""

from typing import Any

import click
from click import option

import mercer
from mercer.cli import options
from mercer.cli.console import on_terminal, say, say_json, working

_BASELINES = {"classify": "always the commonest class", "regress": "always the mean"}


@click.command()
@click.argument("data", type=options.INPUT)
@options.target
@option("-o", "--output", metavar="MODEL", required=True, help="The model file to write.")
@option(
    "--task",
    type=click.Choice(["classify", "regress", "novelty"]),
    help="[default: by the target]",
)
@option("--kernel", type=click.Choice(options.KERNELS), default="rbf", help="[default: rbf]")
@option("-C", "--C", "C", type=float, help="The price of an error. [default: tuned]")
@option("--gamma", type=float, help="On standardised columns. [default: tuned]")
@option("--sigma", type=float, help="The Gaussian's width, in place of gamma.")
@option("--degree", type=int, help="Of poly. [default: 3]")
@option("--coef0", type=float, help="Of poly and sigmoid. [default: 1 and 0]")
@option("--epsilon", type=float, help="Of a regression. [default: a tenth of the deviation]")
@option("--nu", type=float, help="The share of rows that may be novel. [default: 0.05]")
@option("--balanced", is_flag=True, help="Let every class count equally.")
@options.learning
@options.reading
@options.as_json
def fit(data: str, output: str, as_json: bool, **given: Any) -> None:
    """Learn a model from a table.

    Fills in missing values, encodes categories, standardises, and tunes C and gamma by
    cross-validation. DATA is CSV, TSV, Parquet, Excel or LIBSVM's format, compressed or not.

    \b
    Examples:
      mercer fit penguins.csv --target species -o model
      mercer fit adult.data.gz --target 15 --balanced -o model
      mercer fit wine.csv --target quality --task regress -o model
      mercer fit sensors.xlsx --task novelty -o model
    """
    from mercer.files.streams import require_writable

    require_writable(output, [data])
    with working("Reading"):
        table = options.read(data, given)
        model = mercer.TableModel(**given, verbose=on_terminal())
    mercer.save(model.fit(table), output)
    inspection = mercer.inspect(model)
    if as_json:
        say_json(_facts(model, inspection) | {"model": output})
    else:
        say("\n".join([*model.notes_, *_sentences(model, inspection), f"Wrote {output}."]))


def _facts(model: Any, inspection: Any) -> dict[str, Any]:
    schema = model.schema_
    return {
        "task": model.task_,
        "target": model.target_ and model.target_.name,
        "rows": model.estimator_.shape_fit_[0],
        "classes": model.classes_.tolist() if model.task_ == "classify" else None,
        "numbers": schema.numbers,
        "categories": list(schema.categories),
        "left_out": schema.left_out,
        "kernel": inspection.kernel,
        "parameters": inspection.parameters | model.estimator_.kernel_.get_params(),
        "support_vectors": len(model.places_),
        "score": model.score_,
        "converged": inspection.converged,
        "kkt_gap": inspection.kkt_gap,
        "notes": model.notes_,
    }


def _sentences(model: Any, inspection: Any) -> list[str]:
    vectors = f"{len(model.places_):,} support vectors"
    lines = [f"{inspection.title}, K(x, z) = {inspection.kernel}, {vectors}.", inspection.verdict]
    if score := model.score_:
        form = ".3f" if score.name == "r2" else ".1%"
        name = "R²" if score.name == "r2" else score.name.replace("_", " ")
        line = f"Cross-validated {name} on {score.rows:,} rows: {score.value:{form}}"
        if score.interval:
            low, high = score.interval
            line += f" (95% interval {low:{form}} to {high:{form}}). "
            line += f"Baseline: {score.baseline:{form}} ({_BASELINES[model.task_]})"
        lines.append(f"{line}.")
    return lines
