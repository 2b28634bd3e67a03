"""What SVCCV and SVRCV share: search the grid, keep the results, and refit at the best point."""

import time
import warnings
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring

from mercer.estimators import inputs, reporting
from mercer.estimators.base import BaseSVM
from mercer.estimators.formulations import Formulation
from mercer.gram.build import gram_of
from mercer.gram.validity import require_symmetric
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import count_rows
from mercer.runtime.arrays import Floats
from mercer.runtime.devices import HOST, on_host
from mercer.runtime.rules import either, is_none
from mercer.selection import grid
from mercer.selection.folds import Split, make_splits
from mercer.selection.scoring import call_scorer
from mercer.selection.search import Search
from mercer.selection.task import FoldScorer, Point, Task


class TunedSVM(BaseSVM):
    Cs: Any
    gammas: Any
    cv: Any
    scoring: Any

    gamma, sigma, max_time, warm_start, device = "scale", None, None, False, None
    _plain: type[BaseSVM]  # The estimator that is tuned.
    _rules = inputs.RULES | {
        "Cs": grid.AXIS,
        "gammas": grid.AXIS,
        "scoring": (
            either(is_none, callable, lambda value: isinstance(value, str)),
            "None, the name of a score, or a scorer",
        ),
    }

    @abstractmethod
    def _task(self, y: Any, weights: Floats) -> Task: ...

    def _fixed_parameters(self) -> dict[str, Any]:
        """What the plain estimator takes from this one."""
        own = self.get_params(deep=False)
        return {name: own[name] for name in own.keys() - {"Cs", "gammas", "cv", "scoring"}}

    def _at(self, point: Point) -> Any:
        point = dict(point)
        if "gamma" in point and not isinstance(self.kernel, str):
            point["kernel__gamma"] = point.pop("gamma")
        return self._plain(**self._fixed_parameters()).set_params(**point)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and refit on all rows. Weights count in the scores too; `groups` go to `cv`."""
        with self._fitting(X) as device:
            if device is not HOST:
                raise ValueError(f"{type(self).__name__} runs on the CPU. Pass it NumPy arrays.")
            given, sample_weight = on_host(X), on_host(sample_weight)  # Every job needs all rows.
            X = self._checked_rows(given, self.kernel, reset=True)
            y = inputs.check_targets(y, count_rows(X))
            weights = inputs.check_weights(sample_weight, len(y))
            task = self._task(y, weights)
            if not task.metric:  # A misspelt name should not cost a search.
                check_scoring(self, self.scoring)
            splits = make_splits(self.cv, X, y, on_host(groups), task.target_size is None)
            scorer = FoldScorer(
                task, self.scoring, self._at, X, y, None if sample_weight is None else weights
            )
            table, uncertified, convex = self._search(task, X, weights, splits, scorer)
            self._keep_results(table)
            started = time.perf_counter()
            self.best_estimator_ = self._at(self.best_params_).fit(given, y, sample_weight)
            self.refit_time_ = time.perf_counter() - started
            self.__dict__.update(self._adopted())
        reporting.warn_if_indefinite(
            not convex and not np.isnan(self.certificate_.duality_gap).all()
        )
        if uncertified:
            warnings.warn(
                f"{uncertified} of the search's {table.scores.size} fits are not certified "
                "optimal, so their scores may be off. Scale the features, try lower Cs, or raise "
                "max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        table.warn_if_on_edge()
        return self

    def _adopted(self) -> dict[str, Any]:
        """The fitted attributes that it shares with `best_estimator_`."""
        best = self.best_estimator_
        return {name: vars(best)[name] for name in vars(best).keys() - best.get_params(False)}

    def _keep_results(self, table: grid.Grid) -> None:
        self.cv_results_, self.n_splits_ = table.results(), table.scores.shape[2]
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.Cs_, self.gammas_ = table.axes["C"], table.axes.get("gamma")
        self.C_, self.gamma_ = self.best_params_["C"], self.best_params_.get("gamma")

    def _formulation(self) -> Formulation:
        return self._at(self.best_params_)._formulation()  # type: ignore[no-any-return]

    def _axes(self, task: Task, X: Any, weights: Floats) -> tuple[dict[str, Floats], Kernel | None]:
        """The values to try, and the kernel but for its γ."""
        kernel = None
        axes: dict[str, Floats] = {"C": np.ones(1)}
        if self.kernel == "precomputed":
            require_symmetric(X)
            if self.gammas is not None:
                raise ValueError("gammas is given, but a precomputed kernel has no gamma.")
        else:
            kernel = self._resolved_kernel(X, weights)
            gammas = grid.gamma_axis(self.gammas, self.given_kernel(), X, weights)
            axes |= {} if gammas is None else {"gamma": gammas}
        if grid.is_listed(self.Cs):
            return axes | {"C": np.array(self.Cs, float)}, kernel
        diagonal = X.diagonal() if kernel is None else gram_of(kernel, X, centred=True).diagonal
        size = float(np.average(np.abs(diagonal), weights=weights))
        return axes | {"C": grid.c_axis(self.Cs, size, task.target_size)}, kernel

    def _search(
        self, task: Task, X: Any, weights: Floats, splits: list[Split], scorer: FoldScorer
    ) -> tuple[grid.Grid, int, bool]:
        """The results, the number of fits that fell short, and whether all were convex."""
        axes, kernel = self._axes(task, X, weights)
        Cs, c_places = np.unique(axes["C"], return_inverse=True)
        gammas, gamma_places = np.unique(axes.get("gamma", [0.0]), return_inverse=True)
        kernels = None if kernel is None else [kernel]
        if kernel is not None and "gamma" in axes:
            kernels = [kernel.replace(gamma=gamma) for gamma in gammas.tolist()]
        search = Search(
            task.folds(splits, weights), task.model_at, Cs, self._control(0), task.finish
        )

        tables = np.zeros((3, len(Cs), len(gammas), len(splits)))
        uncertified, convex = 0, True
        with reporting.bar(type(self).__name__, tables[0, 0].size, bool(self.verbose)) as advance:
            for g, fold, result in search.run(kernels, X):
                started = time.perf_counter()
                fixed = {"gamma": float(gammas[g])} if "gamma" in axes else {}
                scores = scorer(
                    result.outputs, splits[fold], [{"C": C} | fixed for C in Cs.tolist()]
                )
                seconds = result.predict_seconds + (time.perf_counter() - started) / len(Cs)
                tables[:, :, g, fold] = scores, result.fit_seconds, np.full(len(Cs), seconds)
                uncertified += int(np.count_nonzero(~result.certified))
                convex &= result.convex
                advance(1, "searching")
        return grid.Grid(axes, *tables[:, c_places][:, :, gamma_places]), uncertified, convex

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`, as the search scored."""
        self._require_fitted()
        if self.scoring is None:
            return float(self.best_estimator_.score(X, y, sample_weight))
        scorer = check_scoring(self.best_estimator_, self.scoring)
        return call_scorer(scorer, self.best_estimator_, X, y, sample_weight)
