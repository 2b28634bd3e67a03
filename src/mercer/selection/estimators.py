"""SVCCV and SVRCV."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mercer.estimators import inputs, pairs
from mercer.estimators.classifiers import SVC, BaseClassifier
from mercer.estimators.formulations import CClassification, EpsilonRegression, deviation
from mercer.estimators.labels import class_weights, encode_labels
from mercer.estimators.regressors import SVR, BaseRegressor
from mercer.kernels.algebra import KernelFunction
from mercer.runtime.arrays import Floats
from mercer.runtime.rules import NOT_NEGATIVE, either, one_of
from mercer.selection import grid, scoring
from mercer.selection.task import Task
from mercer.selection.tuning import TunedSVM

_SHARED_DOC = """
    Cs, gammas : list of float, int or None, default=None
        The values to try, or how many to spread around the data's own scale. By default γ is
        searched only if the kernel has one, and leaves it at "scale".
    cv : int, splitter or list of splits, default=None
        As in GridSearchCV: five folds, stratified for classes, and not shuffled.
    scoring : str, scorer or None, default=None
        As in GridSearchCV, with one score.

    The other parameters are those of {plain}.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_, n_splits_, refit_time_
        As in GridSearchCV. Time spent on shared work is divided among the fits.
    C_, gamma_ : float
        The best point. `gamma_` is None if γ was not searched.
    Cs_, gammas_ : ndarray
        The grid.

    It also has every attribute of {plain}, from the refit on all rows.
    """


class SVCCV(TunedSVM, BaseClassifier):
    __doc__ = """SVC, with C and γ chosen by cross-validation.

    Parameters
    ----------""" + _SHARED_DOC.format(plain="SVC")

    _plain = SVC

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _task(self, y: Any, weights: Floats) -> Task:
        classes, labels = encode_labels(y)
        count, metric = len(classes), scoring.CLASSIFICATION.get(_name(self.scoring))
        by_class = count > 2 and self.decision_function_shape == "ovr"

        def bounds(weights: Floats) -> Floats:
            totals = np.bincount(labels, weights, count).astype(float)
            if np.count_nonzero(totals) < 2:
                raise ValueError(
                    f"A fold has only class {classes[totals > 0].tolist()} to train on. The other "
                    "classes have too few rows or groups, or cv does not mix them."
                )
            return weights * class_weights(self.class_weight, classes, totals)[labels]

        def finish(values: Floats) -> Floats:
            decisions = -values.T if count == 2 else np.empty((values.shape[1], 0))
            if by_class and (self.break_ties or not metric):
                decisions = pairs.one_vs_rest(values, count)
            by_decision = by_class and self.break_ties
            best = decisions.argmax(axis=1) if by_decision else pairs.winners(values, None, count)
            return np.column_stack([best, decisions])

        def answers(outputs: Floats) -> dict[str, Any]:
            known = {"classes_": classes, "predict": classes[outputs[:, 0].astype(int)]}
            if count == 2 or by_class:
                known["decision_function"] = outputs[:, 1:] if by_class else outputs[:, 1]
            return known

        return Task(labels, labels, None, CClassification, bounds, finish, answers, metric)


class SVRCV(TunedSVM, BaseRegressor):
    __doc__ = """SVR, with C and γ chosen by cross-validation.

    Parameters
    ----------
    epsilon : float or "auto", default="auto"
        C and ε are both in the target's units. So "auto" is a tenth of its standard deviation
        where the grid of C comes from the data, and SVR's 0.1 where `Cs` is a list. `epsilon_`
        holds the value.""" + _SHARED_DOC.format(plain="SVR")

    _plain = SVR
    _rules = TunedSVM._rules | {
        "epsilon": (either(one_of("auto"), NOT_NEGATIVE[0]), f"'auto' or {NOT_NEGATIVE[1]}")
    }
    epsilon: float | str

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        epsilon: float | str = "auto",
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _fixed_parameters(self) -> dict[str, Any]:
        return super()._fixed_parameters() | {"epsilon": self.epsilon_}

    def _task(self, y: Any, weights: Floats) -> Task:
        targets = inputs.check_targets(y, len(y), np.float64)
        spread = deviation(targets, weights)
        automatic = 0.1 if grid.is_listed(self.Cs) else 0.1 * spread
        self.epsilon_ = epsilon = automatic if self.epsilon == "auto" else float(self.epsilon)
        return Task(
            np.zeros(len(y), int),
            targets,
            spread,
            lambda C: EpsilonRegression(C, epsilon),
            lambda weights: inputs.check_weights(weights, len(y), "a fold's sample_weight"),
            np.transpose,
            lambda outputs: {"predict": outputs[:, 0]},
            scoring.REGRESSION.get(_name(self.scoring)),
        )


def _name(scorer: Any) -> str | None:
    return "" if callable(scorer) else scorer
