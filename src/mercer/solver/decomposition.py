"""The outer loop: pick a working set, solve it, update the residuals, and certify at the end."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from mercer.gram.base import Gram
from mercer.runtime.arrays import Floats, Indices
from mercer.runtime.memory import Scratch
from mercer.runtime.threads import check_cancelled
from mercer.solver.certificate import Ends, Solution, conclude
from mercer.solver.control import AIM, SMALL, Control, Outcome, goal_of
from mercer.solver.interior import affordable_rank, interior_point
from mercer.solver.newton import MOST_VARIABLES, newton, newton_work
from mercer.solver.picker import LARGEST, Picker
from mercer.solver.problem import Problem, unit_at
from mercer.solver.shard import Shard
from mercer.solver.smo import work_of_step
from mercer.solver.working_set import Block, WorkingSet, smo

# The share of the gap that a round leaves: on part of the active variables, and on all of them.
_PART_ROUND, _WHOLE_ROUND = 0.15, 1e-4
# float32 is not trusted to shrink the gap by more than this between two corrections.
_FLOAT32_REACH = 1e-5
_PATIENCE = 3
_ROUND_WORK = 2e5  # Python's share of a round.
_LONGEST_CALL = 1e8
_NEWTONS_SHARE = 0.25  # Of the work so far, that its steps along a null space may take.
# An ordinary solve evaluates fewer than this many times n × n_SV entries.
_ORDINARY_PASSES = 20
_FACTOR_BYTES = 2**27
_NOISE_ROUNDS = 8  # Noise changes slowly, and measuring it reads every variable.


@dataclass
class Relay:
    """Hands a solve's findings to the next one, whose problem may differ only in its bounds."""

    shard: Shard | None = None
    first_copies: Indices | None = None
    scratch: Scratch = field(default_factory=Scratch)


def _newton_work(free: int) -> float:
    return _ROUND_WORK + newton_work(free)


class Decomposition:
    def __init__(
        self,
        problem: Problem,
        gram: Gram,
        control: Control,
        relay: Relay,
        beta: Floats,
        steps: int,
        work: float,
    ) -> None:
        """Go on from a feasible β, on which `steps` and `work` have been spent."""
        self.problem, self.gram, self.control, self.relay = problem, gram, control, relay
        precision = np.float64 if problem.rows <= SMALL else gram.precision
        self.shard, relay.shard = Shard(problem, gram, beta, precision, relay.shard), None
        self.steps = steps
        self.stopped: Outcome | None = None
        self.picker = Picker(len(beta))
        self.block: Block | None = None
        self.work = work  # Apart from the shard's.
        self.creeping = 0.0  # SMO's work since it last reached a goal, or Newton last ran.
        self.next_review = 0.0
        self.best_gap = self.reviewed_gap = math.inf
        self.idle_reviews = 0
        self.factored = False

    def run(self) -> Solution:
        corrected_gap, setbacks = math.inf, 0
        while True:
            self._descend()
            ends, noise = self.shard.certify(), self.shard.noise()
            goal = self._goal(ends, noise)
            if ends.gap > goal and not self.stopped:
                # A correction helps if it leaves half the excess that the best one so far left.
                helped = ends.gap - goal < (corrected_gap - goal) / 2
                corrected_gap, setbacks = min(corrected_gap, ends.gap), setbacks + (not helped)
                if setbacks == _PATIENCE:
                    self.shard.precision = np.float64
                if setbacks < 2 * _PATIENCE:
                    continue
                self.stopped = Outcome.ROUNDING
            if not self.shard.restore(ends, max(goal, ends.gap)):
                break
            corrected_gap = math.inf

        shard = self.relay.shard = self.shard
        known = shard.active, shard.residuals(shard.active), ends, noise
        return conclude(self.problem, self.control, shard.beta, *known, self.steps, self.stopped)

    def _goal(self, ends: Ends, noise: float) -> float:
        unit = unit_at(self.problem.unit, ends.middle)
        return goal_of(self.control.tol, self.control.polishes(self.problem.rows), unit, noise)

    def _descend(self) -> None:
        """Run rounds until the active variables' gap, as far as it is known, meets the goal."""
        ends = self.shard.standing.ends()
        trusted, rounds = _FLOAT32_REACH * ends.gap, 0
        while not self.stopped:
            if rounds % _NOISE_ROUNDS == 0 or self.problem.rows <= SMALL:
                noise = self.shard.noise()
            goal, rounds = self._goal(ends, noise), rounds + 1
            if self.control.report:
                self.control.report(self.steps, ends.gap, goal, 1)
            if self.shard.precision is np.float32:
                goal = max(goal, trusted)
            if ends.gap <= goal or self._must_stop():
                return
            self.best_gap = min(self.best_gap, ends.gap)
            if not self._review():
                self._round(ends, AIM * goal)
            ends = self.shard.standing.ends()

    def _must_stop(self) -> bool:
        check_cancelled()
        if self.steps >= self.control.max_steps:
            self.stopped = Outcome.MAX_STEPS
        elif time.monotonic() >= self.control.deadline:
            self.stopped = Outcome.DEADLINE
        return self.stopped is not None

    def _round(self, ends: Ends, goal: float) -> None:
        shard, variables = self.shard, self.shard.active
        if self.problem.rows > SMALL:
            if self.control.shrinking:
                shard.shrink(ends, self.picker.kept)
            variables = self.picker.pick(shard, ends)
        if len(variables) < len(shard.active):
            goal = max(goal, _PART_ROUND * ends.gap)
        elif self.problem.rows > SMALL:
            goal = max(goal, _WHOLE_ROUND * ends.gap)

        chosen = WorkingSet.of(self.problem, variables, shard.beta, shard.precision)
        block = self._block(chosen.rows)
        step_work = work_of_step(len(block.rows), block.values.itemsize)
        patience = max(_newton_work(len(self.picker.kept)), 16 * len(variables) * step_work)
        most = min(min(patience, _LONGEST_CALL) // step_work, self.control.max_steps - self.steps)
        steps = smo(chosen, block, shard.residuals(chosen.variables), ends.gap, goal, most)
        self.steps += steps
        self.work += _ROUND_WORK + steps * step_work
        self.creeping = self.creeping + steps * step_work if steps == most else 0

        self.picker.learn(chosen, shard.beta)
        shard.move(variables, chosen.beta[chosen.real])
        if self.creeping >= _newton_work(len(self.picker.kept)) and not self._must_stop():
            self._newton(np.sort(self.picker.kept), _NEWTONS_SHARE * self.work)

    def _block(self, rows: Indices) -> Block:
        block, precision = self.block, self.shard.precision
        if not (block and block.values.dtype == precision and np.array_equal(rows, block.rows)):
            largest = min(len(self.shard.beta), LARGEST)
            space = self.relay.scratch.square(len(rows), precision, largest)
            block = self.block = Block.of(self.gram, rows, space)
            self.work += space.size * self.gram.entry_work
        return block

    def _newton(self, free: Indices, most_work: float) -> None:
        self.creeping, shard = 0, self.shard
        if 1 < len(free) <= MOST_VARIABLES:
            problem, rows = self.problem, free % self.problem.rows
            box = shard.beta[free], problem.lower[free], problem.upper[free]
            block = self.gram.block(rows, rows, np.float64)
            beta = newton(block, *box, free >= problem.edges[1], shard.residuals(free), most_work)
            if beta is not None:
                shard.move(free, beta)
        self.work += _newton_work(min(len(free), MOST_VARIABLES))

    def _review(self) -> bool:
        """Each time that an unusually long solve doubles its work, try other means.

        Returns whether that has changed the residuals, or ended the solve.
        """
        work = self.work + self.shard.work
        if work < self.next_review:
            return False
        one_pass = self.gram.product_work(self.problem.rows, int(np.count_nonzero(self.shard.beta)))
        if work < (ordinary := max(_ORDINARY_PASSES * one_pass, _ROUND_WORK)):
            self.next_review = min(ordinary, 2 * work)
            return False
        self.next_review = 2 * work
        if not self.factored and self._restart_from_interior_point(work):
            self.idle_reviews, self.best_gap, self.reviewed_gap = 0, math.inf, math.inf
            return True
        if self.best_gap < self.reviewed_gap / 2:
            self.idle_reviews, self.reviewed_gap = 0, self.best_gap
        elif work > _LONGEST_CALL:
            self.idle_reviews += 1
        if self.idle_reviews == _PATIENCE and self.shard.precision is np.float32:
            self.shard.precision = np.float64
            self.shard.certify()
            return True
        if self.idle_reviews >= (_PATIENCE if self.factored else 3 * _PATIENCE):
            self.stopped = Outcome.STALLED
        return self.stopped is not None

    def _restart_from_interior_point(self, work: float) -> bool:
        """If K has so low a rank that the method costs no more than SMO has cost so far."""
        problem = self.problem
        variables = len(problem.target)
        room = max(_FACTOR_BYTES, self.control.cache_bytes / 4) // (8 * variables)
        rank = int(min(affordable_rank(variables, work), room, MOST_VARIABLES))
        factor = self.gram.factor(np.arange(problem.rows), rank) if rank else None
        if factor is None:
            return False
        self.factored = True
        beta = interior_point(problem, factor, self._must_stop)
        if beta is None:
            return True

        def objective(beta: Floats) -> float:
            w = problem.by_row(beta) @ factor
            return float(w @ w / 2 - problem.target @ beta)

        before, self.shard = self.shard, Shard(problem, self.gram, beta, np.float64)
        self._newton(problem.free(beta), math.inf)
        if objective(self.shard.beta) <= objective(before.beta):
            self.work += before.work
            self.picker.kept = problem.free(self.shard.beta)
        else:
            self.shard = before
        return True
