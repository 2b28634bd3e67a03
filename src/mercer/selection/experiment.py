"""`compare`: nested cross-validation of several kernels on the same splits."""

import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from mercer.cluster.jobs import map_jobs, on_cluster
from mercer.estimators import inputs, reporting
from mercer.estimators.base import BaseSVM
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import as_kind, column_names, count_rows, take_rows
from mercer.kernels.standard import ChiSquared, Gaussian, Linear, Polynomial
from mercer.kernels.strings import Spectrum, WeightedDegree
from mercer.runtime.devices import is_lazy
from mercer.runtime.rules import COUNT, Rule, check_rules, either, is_none, one_of, whole
from mercer.selection.comparison import Comparison, Trial
from mercer.selection.estimators import SVCCV, SVRCV
from mercer.selection.folds import Split
from mercer.selection.grid import GridEdgeWarning
from mercer.selection.plan import Plan, guess_task
from mercer.selection.tuning import TunedSVM

_ON_NUMBERS = {
    "linear": Linear(),
    "quadratic": Polynomial(2, "scale"),
    "cubic": Polynomial(3, "scale"),
    "Gaussian": Gaussian(),
}
_ON_STRINGS = {
    "spectrum 3": Spectrum(3).normalized(),
    "spectrum 5": Spectrum(5).normalized(),
    "weighted degree 8": WeightedDegree(8).normalized(),
}
_RULES: dict[str, Rule] = {
    "task": (either(is_none, one_of("classify", "regress")), "None, 'classify' or 'regress'"),
    "cv": (
        lambda cv: not isinstance(cv, int) or cv >= 2,
        "None, 2 or more folds, a splitter or a list of splits",
    ),
    "scale": (
        either(inputs.FLAG[0], lambda scale: hasattr(scale, "fit_transform")),
        "True, False or a transformer",
    ),
    "tune_rows": COUNT,
    "random_state": (whole(lambda seed: 0 <= seed < 2**31), "a seed"),
}


def compare(
    X: Any,
    y: Any,
    kernels: Any = None,
    *,
    task: str | None = None,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    scale: Any = True,
    tune_rows: int = 3000,
    random_state: int = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Find which kernel suits the data. Scaling and tuning see each split's training rows only.

    Parameters
    ----------
    X : numbers, dense or sparse, or a list of strings
    y : labels or targets
    kernels : list or dict, default: linear, quadratic, cubic and Gaussian
        Names, kernel objects or functions, whose C and any γ of "scale" are tuned; or mercer's
        estimators, which are fitted as they are. A dict gives them names.
    task : "classify", "regress" or None
        None goes by y. Whole numbers are classes if there are few, and a quantity if most are rare.
    groups : array or None
        Rows of one group are never on both sides of a split.
    cv : int, splitter, list of splits or None
        By default five shuffled folds, drawn three times up to 2,000 rows. A small class
        makes them fewer.
    scoring : str, scorer or None
        By default accuracy or R². If a class is over three times another's size, balanced accuracy.
    scale : bool or transformer
        Whether to standardise columns. For sparse X and for χ², each is divided by its largest
        size instead. A transformer is fitted on each split's training rows in place of that.
    tune_rows : int
        More training rows than this are tuned on a sample, and then all fitted.
    """
    check_rules("compare", locals(), _RULES)
    X = X.compute() if is_lazy(X) else X
    y = inputs.check_targets(y, count_rows(X))
    if groups is not None:
        groups = inputs.check_targets(groups, len(y), name="groups")
        _, groups = np.unique(groups, return_inverse=True)
    task = task or guess_task(y)
    plan = Plan.of(y, task, groups, random_state)
    splits, scoring = plan.outer_splits(cv), scoring or plan.scoring
    kind = "Classification" if task == "classify" else "Regression"
    notes = [f"{kind}, over {len(splits)} splits."]
    options: dict[str, Any] = {"n_jobs": 1 if on_cluster() else n_jobs}
    if scoring == "balanced_accuracy":
        options["class_weight"] = "balanced"
        notes.append("Every class counts equally, in training and in the score.")
    tuner = (SVCCV if task == "classify" else SVRCV)(scoring=scoring, **options)
    contenders = _contenders(kernels, X, tuner, raw=hasattr(scale, "fit_transform"))
    tuned = any(isinstance(contender.model, TunedSVM) for contender in contenders)
    if tuned and max(len(train) for train, _ in splits) > tune_rows:
        notes.append(f"Tuned on samples of about {tune_rows:,} rows.")

    trials = []
    with reporting.bar("compare", len(contenders) * len(splits), verbose) as advance:
        jobs = [(c, plan, split, scoring, scale, tune_rows) for c in contenders for split in splits]
        results = map_jobs(_Contender.run, jobs)
        for contender in contenders:
            runs = []
            for _ in splits:
                runs.append(next(results))
                advance(1, contender.name)
            scores, chosen, support, seconds = zip(*runs, strict=True)
            # The median, since the very first fit may have had to compile.
            summary = float(np.mean(support)), float(np.median(seconds))
            trials.append(Trial(contender.name, np.array(scores), list(chosen), *summary))
            if not np.isfinite(scores).all():
                raise ValueError(f"The score {scoring!r} is undefined on some of the splits.")

    sizes = np.array([(len(test), len(train)) for train, test in splits]).sum(axis=0)
    name = scoring if isinstance(scoring, str) else "score"
    baseline = _baseline(y, task, splits, scoring)
    return Comparison(trials, baseline, float(sizes[0] / sizes[1]), name, tuple(notes))


@dataclass(frozen=True)
class _Contender:
    name: str
    model: Any
    kernel: Kernel
    X: Any

    def run(
        self, plan: Plan, split: Split, scoring: Any, scale: Any, tune_rows: int
    ) -> tuple[float, dict[str, float], int, float]:
        """The score, the chosen parameters, the support vectors and the seconds."""
        (train, test), y = split, plan.y
        started, model = time.perf_counter(), clone(self.model)
        known, new = take_rows(self.X, train), take_rows(self.X, test)
        if hasattr(scale, "fit_transform"):
            transformer = clone(scale)
            known, new = transformer.fit_transform(known, y[train]), transformer.transform(new)
        elif scale and _is_table(known):
            uncentred = any(isinstance(leaf, ChiSquared) for leaf in self.kernel.leaves())
            scaler = MaxAbsScaler() if uncentred or sp.issparse(known) else StandardScaler()
            if column_names(known):
                scaler.set_output(transform="pandas" if hasattr(known, "iloc") else "polars")
            known, new = scaler.fit_transform(known), scaler.transform(new)
        chosen: dict[str, float] = {}
        if isinstance(model, TunedSVM):
            places, model.cv = plan.tuning_splits(train, tune_rows)
            with warnings.catch_warnings(action="ignore", category=GridEdgeWarning):
                model.fit(take_rows(known, places), y[train[places]])
            chosen, model = model.best_params_, model.best_estimator_
        if not chosen or len(places) < len(train):
            model.fit(known, y[train])
        seconds = time.perf_counter() - started
        score = check_scoring(model, scoring)(model, new, y[test])
        return float(score), chosen, len(model.support_), seconds


def _is_table(X: Any) -> bool:
    numbers = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
    return bool(numbers or sp.issparse(X) or column_names(X))


def _holds_strings(X: Any) -> bool:
    first = np.asarray(take_rows(X, np.arange(1)), dtype=object)
    return first.size == 1 and isinstance(first.item(), str)


def _contenders(kernels: Any, X: Any, tuner: TunedSVM, raw: bool) -> list[_Contender]:
    """The simplest first. `raw` rows have yet to go through a transformer."""
    if kernels is None:
        kernels = _ON_STRINGS if not raw and _holds_strings(X) else _ON_NUMBERS
    if isinstance(kernels, str) or not isinstance(kernels, Iterable):
        kernels = [kernels]
    if not isinstance(kernels, Mapping):
        kernels = {_name(entry): entry for entry in kernels}
    if not kernels:
        raise ValueError("kernels is empty.")
    contenders = []
    for name, entry in kernels.items():
        model = entry if isinstance(entry, BaseSVM) else clone(tuner).set_params(kernel=entry)
        if is_classifier(model) != is_classifier(tuner) or model.kernel == "precomputed":
            raise ValueError(f"{name} cannot be compared: it is for another task, or precomputed.")
        inputs.check_parameters(model)
        kernel = model.given_kernel()
        # A data frame stays one, so that a kernel can name its columns.
        keep = raw or (kernel.takes == "numbers" and column_names(X))
        contenders.append(
            _Contender(str(name), model, kernel, X if keep else as_kind(X, kernel.takes))
        )
    return sorted(contenders, key=lambda contender: contender.kernel.complexity)


def _name(entry: Any) -> str:
    if isinstance(entry, str):
        return entry
    name = getattr(entry, "__name__", "<lambda>")
    return " ".join(repr(entry).split()) if name == "<lambda>" else name


def _baseline(y: Any, task: str, splits: list[Split], scoring: Any) -> Trial:
    model, scores = DummyClassifier() if task == "classify" else DummyRegressor(), []
    for train, test in splits:
        model.fit(train[:, None], y[train])
        scores.append(check_scoring(model, scoring)(model, test[:, None], y[test]))
    return Trial("(baseline)", np.array(scores))
