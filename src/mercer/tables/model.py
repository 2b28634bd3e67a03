"""`TableModel`: an SVM together with all that turns a table into its rows."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from mercer.estimators import inputs, reporting
from mercer.estimators.classifiers import SVC
from mercer.estimators.one_class import OneClassSVM
from mercer.estimators.regressors import SVR
from mercer.files.reading import as_table
from mercer.files.table import Table
from mercer.kernels import standard
from mercer.kernels.algebra import Kernel
from mercer.runtime.arrays import Floats, Matrix
from mercer.runtime.rules import COUNT, POSITIVE, Rule, check_rules, either, is_none, one_of, whole
from mercer.selection.estimators import SVCCV, SVRCV
from mercer.selection.plan import IMBALANCE
from mercer.tables import tuning
from mercer.tables.dataset import COLUMN_OPTIONS, Column, Columns, Dataset, prepare
from mercer.tables.schema import Findings

NOVELTY_LABELS = "novel", "normal"
_DEFAULT_NU = 0.05


def _optional(rule: Rule) -> Rule:
    return either(is_none, rule[0]), rule[1]


_RULES: dict[str, Rule] = {
    "task": _optional((one_of("classify", "regress", "novelty"), "classify, regress or novelty")),
    "kernel": (
        either(one_of(*standard.NAMED), lambda kernel: isinstance(kernel, Kernel)),
        f"{', '.join(standard.NAMED)} or a kernel object",
    ),
    "C": _optional(POSITIVE),
    "gamma": _optional(POSITIVE),
    "tune_rows": COUNT,
    "random_state": (whole(lambda seed: 0 <= seed < 2**31 - 1), "a seed"),
    **{
        name: _optional(inputs.RULES[name])
        for name in ("sigma", "degree", "coef0", "epsilon", "nu")
    },
}
_ONLY_FOR = {
    "C": ("classify", "regress"),
    "epsilon": ("regress",),
    "nu": ("novelty",),
    "balanced": ("classify",),
}


class TableModel(BaseEstimator):  # type: ignore[misc]
    """Learn from a table as it is: fill in, encode, standardise, tune and fit.

    A table is a file's name, what `read_table` gives, a data frame or a dict of columns. A column
    is given by its name, or by its place from 1 (from −1 backward).

    Parameters
    ----------
    target : the column to predict. Novelty detection needs none, and does not learn from it.
    task : "classify", "regress", "novelty", or None to go by the target.
    kernel : a name or a kernel object.
    C, gamma : None has them tuned. γ is in the units of the standardised columns.
    sigma : the Gaussian's width, in place of γ.
    degree, coef0 : by default 3 and, for a polynomial, 1.
    epsilon : a regression's tube, by default a tenth of the target's standard deviation.
    nu : the share of training rows that may count as novel, by default 0.05.
    balanced : whether every class counts equally, in training and in the score.
    scale : whether to standardise numbers.
    groups : a column whose rows stay together in cross-validation.
    ignore, numeric, categorical : columns to leave out, or to take as that kind.
    missing : more texts that mean no value.
    tune_rows : a larger table is tuned on a sample of this size.

    Attributes
    ----------
    estimator_ : the fitted SVM. A classifier's classes are places in `classes_`.
    schema_, target_, encoder_ : the columns, and how they become its rows.
    score_ : the cross-validated score, or None if there were too few rows.
    best_params_, cv_results_ : of the search, and empty if nothing was tuned.
    notes_ : what was read, left out and done, as sentences.
    places_ : each support vector's line or row in the training file.
    """

    def __init__(
        self,
        target: Column | None = None,
        *,
        task: str | None = None,
        kernel: str | Kernel = "rbf",
        C: float | None = None,
        gamma: float | None = None,
        sigma: float | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        epsilon: float | None = None,
        nu: float | None = None,
        balanced: bool = False,
        scale: bool = True,
        groups: Column | None = None,
        ignore: Columns = (),
        numeric: Columns = (),
        categorical: Columns = (),
        missing: str | Sequence[str] = (),
        tune_rows: int = 3000,
        random_state: int = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, table: Any) -> Self:
        check_rules("TableModel", vars(self), _RULES)
        columns = {name: getattr(self, name) for name in COLUMN_OPTIONS}
        data = prepare(table, self.target, **columns)
        notes, search, score = list(data.notes), None, None
        encoder = data.encoder(self.scale, [self.kernel]).fit(data.X)
        model, tuner = self._models(data)
        with reporting.bar("fit", 3, self.verbose) as advance:
            if (usable := tuning.splittable(data, notes)) is None:
                notes.append("Too few rows to cross-validate, so nothing is tuned or scored.")
            else:
                nested = tuner is not None and len(usable.y) <= self.tune_rows
                if tuner is not None:
                    advance(0, "tuning")
                    search = tuning.tune(usable, encoder, tuner, self.tune_rows, self.random_state)
                    model = clone(search.best_estimator_)
                    if not nested:
                        notes.append(f"Tuned on a sample of {search.shape_fit_[0]:,} rows.")
                advance(1, "scoring")
                # Tuning on all rows flatters the score, so each fold then tunes for itself.
                scored, name = tuner if nested else model, self._scoring(data)
                score = tuning.score(usable, encoder, scored, name, self.random_state)
            advance(1, "fitting")
            self.estimator_ = _fitted(model, encoder.transform(data.X), data.y)
        if data.task == "classify" and not self.balanced:
            sizes = np.bincount(data.y)
            if sizes.max() > IMBALANCE * sizes.min():
                notes.append("The classes differ in size. balanced=True makes each count equally.")
        self.schema_, self.target_, self.task_ = data.schema, data.target, data.task
        self.encoder_, self.score_, self.notes_ = encoder, score, notes
        self.best_params_ = search.best_params_ if search else {}
        self.cv_results_ = search.cv_results_ if search else {}
        self.places_ = data.places[self.estimator_.support_]
        return self

    def _scoring(self, data: Dataset) -> str:
        return "r2" if data.task == "regress" else "balanced_" * self.balanced + "accuracy"

    def _kernel(self) -> Kernel:
        names = "gamma", "sigma", "degree", "coef0"
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        kernel: Kernel = self.kernel
        if isinstance(self.kernel, str):
            kernel = standard.from_name(self.kernel, coef0=float(self.kernel == "poly"))
        for name in given.keys() - kernel.get_params().keys():
            raise ValueError(f"The kernel {self.kernel} has no {name}.")
        return kernel.replace(**given)

    def _models(self, data: Dataset) -> tuple[Any, Any]:
        """The plain estimator, and the search for what is left open, if anything is."""
        for name, tasks in _ONLY_FOR.items():
            if getattr(self, name) and data.task not in tasks:
                raise ValueError(f'{name} does not apply to task="{data.task}".')
        kernel = self._kernel()
        options: dict[str, Any] = {"kernel": kernel, "n_jobs": self.n_jobs}
        if data.task == "novelty":
            return OneClassSVM(nu=self.nu or _DEFAULT_NU, **options), None
        plain: Any
        searching: Any
        if data.task == "classify":
            plain, searching, unit = SVC, SVCCV, 1.0
            options["class_weight"] = "balanced" if self.balanced else None
        else:
            plain, searching, unit = SVR, SVRCV, float(data.y.std())
            options["epsilon"] = 0.1 * unit if self.epsilon is None else self.epsilon
        model = plain(C=self.C or unit, **options)
        if self.C and (getattr(kernel, "gamma", None) != "scale" or getattr(kernel, "sigma", None)):
            return model, None
        return model, searching(Cs=self.C and [self.C], scoring=self._scoring(data), **options)

    @property
    def classes_(self) -> Any:
        """The labels, in their own spelling or type."""
        if self.task_ == "regress":
            raise AttributeError("A regression has no classes.")
        classifies = self.task_ == "classify" and self.target_
        return np.array(classifies.values if classifies else NOVELTY_LABELS)

    def table(self, table: Any) -> Table:
        """A file is read with the model's column names to go by."""
        return as_table(table, self.expected_names())

    def expected_names(self) -> list[str]:
        if not hasattr(self, "estimator_"):
            raise NotFittedError("This TableModel is not fitted yet. Call 'fit' first.")
        return self.schema_.columns if self.schema_.has_header else []

    def read(self, table: Any, findings: Findings | None = None) -> Matrix:
        """The model's columns in their own units, with categories as codes."""
        table, target = self.table(table), self.target_ and self.target_.name
        return self.schema_.read(table, target or None, findings or Findings())

    def transform(self, table: Any, findings: Findings | None = None) -> Matrix:
        """The rows as `estimator_` takes them."""
        X = self.read(table, findings)
        return self.encoder_.transform(X)

    def outputs(self, rows: Matrix) -> Any:
        """For transformed rows, the quantities or the places in `classes_`."""
        predicted = self.estimator_.predict(rows)
        return (predicted > 0).astype(int) if self.task_ == "novelty" else predicted

    def spelt(self, outputs: Any) -> pl.Series:
        if self.task_ == "regress":
            return pl.Series(outputs)
        return pl.Series(self.classes_.tolist()).gather(outputs)

    def probabilities(self, rows: Matrix) -> Floats:
        """For transformed rows."""
        if self.task_ != "classify":
            raise ValueError(f'Only classes have probabilities, and this is task="{self.task_}".')
        calibrated = copy.copy(self.estimator_).set_params(probability=True)
        return np.asarray(calibrated.predict_proba(rows))

    def predict(self, table: Any) -> Any:
        """Labels in their own spelling, quantities, or "normal" and "novel"."""
        outputs = self.outputs(self.transform(table))
        return outputs if self.task_ == "regress" else self.classes_[outputs]

    def predict_proba(self, table: Any) -> Floats:
        """A column for each of `classes_`."""
        return self.probabilities(self.transform(table))

    def decision_function(self, table: Any) -> Floats:
        rows = self.transform(table)
        return np.asarray(self.estimator_.decision_function(rows))


def _fitted(model: Any, X: Matrix, y: Any) -> Any:
    """A classifier is calibrated too, but still predicts by its decision function's sign."""
    if not isinstance(model, SVC):
        return model.fit(X, y)
    return model.set_params(probability=True).fit(X, y).set_params(probability=False)
