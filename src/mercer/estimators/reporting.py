"""Telling the user how a fit is going, and when it is not to be trusted."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mercer.estimators.formulations import Fits
from mercer.solver.control import Outcome, Report

_CAUSES = {
    Outcome.MAX_STEPS: "Solver terminated early (max_iter={max_iter}). Raise max_iter, or scale "
    "the features.",
    Outcome.DEADLINE: "Solver terminated early (max_time={max_time}). Raise max_time, or carry on "
    "with warm_start=True.",
    Outcome.ROUNDING: "float64's rounding (about {noise:.1g} here) is too coarse for it. Scale the "
    "features, lower C or raise tol.",
    Outcome.STALLED: "The solver stopped making progress: the problem is very ill-conditioned. "
    "Scale the features, or lower C.",
}


class IndefiniteKernelWarning(UserWarning):
    """The kernel is not positive semi-definite on the data, so the optimum found may be local."""


def warn_if_indefinite(indefinite: bool) -> None:
    if indefinite:
        warnings.warn(
            "The kernel is indefinite on this data (its matrix has a negative eigenvalue), so the "
            "optimum may be local and no duality gap is given.",
            IndefiniteKernelWarning,
            stacklevel=4,
        )


def warn_unless_optimal(fits: Fits, max_iter: int, max_time: float | None) -> None:
    if not len(short := fits[fits["outcome"] != Outcome.OPTIMAL]):
        return
    from sklearn.exceptions import ConvergenceWarning  # LIBSVM's tools start sooner without it.

    worst = short[short["kkt_gap"].argmax()]
    which = f" for {len(short)} of {len(fits)} pairs of classes" if len(fits) > 1 else ""
    cause = _CAUSES[Outcome(int(worst["outcome"]))]
    warnings.warn(
        f"The fit is not certified optimal{which}: the KKT gap is {worst['kkt_gap']:.3g} and the "
        f"tolerance {worst['tolerance']:.3g}. "
        + cause.format(max_iter=max_iter, max_time=max_time, noise=worst["noise"]),
        ConvergenceWarning,
        stacklevel=4,
    )


@contextmanager
def bar(name: str, total: int, shown: bool) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that advances the bar, and sets the text beside it."""
    if not shown:
        yield lambda amount, text: None
        return
    from rich import progress as bars  # Slow to import, and seldom needed.
    from rich.console import Console

    columns = name, bars.BarColumn(), "{task.description}", bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=Console(stderr=True)) as display:
        task = display.add_task("", total=total)
        yield lambda amount, text: display.update(task, advance=amount, description=text)
        display.update(task, completed=total)


@contextmanager
def progress(name: str, problems: int) -> Iterator[Callable[[], Report]]:
    """Gives a function that makes each problem's reporter. The bar follows the gap's logarithm."""
    steps_so_far: list[list[int]] = []

    def reporter() -> Report:
        own, widest, done = [0], 0.0, 0.0
        steps_so_far.append(own)

        def report(steps: int, gap: float, goal: float, problems: int) -> None:
            nonlocal widest, done
            own[0], widest, before = steps, max(widest, gap), done
            if gap <= goal:
                done = 0.99
            elif goal > 0:
                done = max(done, 0.99 * math.log(widest / gap) / math.log(widest / goal))
            total = sum(count for (count,) in steps_so_far)
            advance((done - before) * problems, f"KKT gap {gap:.1e}, {total:,} steps")

        return report

    with bar(name, problems, True) as advance:
        yield reporter
