"""The solver's entry: merge repeated rows, then solve in one go or by decomposition."""

from dataclasses import replace

import numpy as np

from mercer.gram.base import Gram
from mercer.gram.cached import with_cache
from mercer.runtime.arrays import Floats, Indices
from mercer.solver.certificate import Solution
from mercer.solver.control import SMALL, Control, Outcome
from mercer.solver.decomposition import Decomposition, Relay
from mercer.solver.direct import MOST_DIRECT, solve_directly
from mercer.solver.problem import Problem
from mercer.solver.start import diagonal_optimum


def solve(
    problem: Problem,
    gram: Gram,
    control: Control,
    guess: Floats | None = None,
    relay: Relay | None = None,
) -> Solution:
    """Solve from a feasible point near `guess`. Each variable needs one bound at zero."""
    relay = relay or Relay()
    if len(problem.target) > MOST_DIRECT:
        rows = np.arange(problem.rows)
        if relay.first_copies is None:
            # Where rows differ in their group, they agree in their targets.
            in_groups = problem.edges[1] < problem.rows
            tags = (rows < problem.edges[1]) * 1.0 if in_groups else problem.target[: problem.rows]
            relay.first_copies = gram.first_copies(rows, tags)
        if (relay.first_copies != rows).any():
            return _solve_merged(problem, gram, control, guess, relay, relay.first_copies)
    return _solve_distinct(problem, gram, control, guess, relay)


def _solve_distinct(
    problem: Problem, gram: Gram, control: Control, guess: Floats | None, relay: Relay
) -> Solution:
    solution = _optimise(problem, gram, control, guess, relay)
    if not solution.dusty.any() or solution.outcome is not Outcome.OPTIMAL:
        return solution
    # Dust would set the level at one end of its interval, where the middle is meant.
    left = replace(control, max_steps=control.max_steps - solution.steps)
    guess = problem.nearest_bounds(solution.beta, solution.dusty)
    again = _optimise(problem, gram, left, guess, relay)
    again = replace(again, steps=solution.steps + again.steps)
    return again if again.outcome is Outcome.OPTIMAL else solution


def _optimise(
    problem: Problem, gram: Gram, control: Control, guess: Floats | None, relay: Relay
) -> Solution:
    if guess is None and len(problem.target) > MOST_DIRECT:
        guess = diagonal_optimum(problem, gram)
    attempt = solve_directly(problem, gram, control, problem.feasible(guess))
    if isinstance(attempt, Solution):
        return attempt
    if problem.rows > SMALL:
        gram = with_cache(gram, control.cache_bytes)
    return Decomposition(problem, gram, control, relay, *attempt).run()


def _solve_merged(
    problem: Problem,
    gram: Gram,
    control: Control,
    guess: Floats | None,
    relay: Relay,
    first: Indices,
) -> Solution:
    """Copies of a row act as one, whose bounds are the sums of theirs."""
    first = (first + np.arange(0, len(problem.target), problem.rows)[:, None]).ravel()
    is_first = first == np.arange(len(first))
    kept, merged_of = np.flatnonzero(is_first), is_first.cumsum()[first] - 1
    rows = kept[: kept.searchsorted(problem.rows)]

    def summed(values: Floats) -> Floats:
        return np.bincount(merged_of, values).astype(float, copy=False)

    merged = replace(
        problem,
        rows=len(rows),
        target=problem.target[kept],
        lower=summed(problem.lower),
        upper=summed(problem.upper),
        edges=tuple(kept.searchsorted(problem.edges).tolist()),
    )
    guess = None if guess is None else summed(guess.clip(problem.lower, problem.upper))
    solution = _solve_distinct(merged, gram.subset(rows), control, guess, relay)
    return replace(solution, beta=_share_out(problem, merged, solution.beta, merged_of))


def _share_out(problem: Problem, merged: Problem, beta: Floats, merged_of: Indices) -> Floats:
    """Fill a row's copies one after another, which makes the fewest support vectors."""
    bound = problem.lower + problem.upper
    shared = np.where((beta == merged.lower + merged.upper)[merged_of], bound, 0.0)
    left = np.zeros(len(beta))
    left[merged.free(beta)] = beta[merged.free(beta)]
    waiting = np.flatnonzero(left[merged_of] != 0)
    waiting = waiting[merged_of[waiting].argsort(kind="stable")]
    # Each pass serves the next copy of every row that has something left.
    places = np.flatnonzero(np.diff(merged_of[waiting], prepend=-1))
    owners = np.append(merged_of[waiting], -1)
    while len(places):
        variables, owner = waiting[places], owners[places]
        shared[variables] = left[owner].clip(problem.lower[variables], problem.upper[variables])
        left[owner] -= shared[variables]
        places = places[(left[owner] != 0) & (owners[places + 1] == owner)] + 1
    return shared
