"""SVC and NuSVC."""

import math
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from mercer.cluster.blockwise import blockwise
from mercer.estimators import inputs, pairs
from mercer.estimators.base import BaseSVM
from mercer.estimators.docstrings import CLASSIFIER, documented
from mercer.estimators.formulations import CClassification, Formulation, NuClassification
from mercer.estimators.labels import class_weights, encode_labels
from mercer.estimators.one_vs_one import OneVsOne
from mercer.estimators.probability import couple
from mercer.kernels.algebra import KernelFunction
from mercer.kernels.rows import count_rows
from mercer.runtime.arrays import Array, Floats
from mercer.runtime.devices import beside, on_host
from mercer.runtime.memory import cache_bytes


class BaseClassifier(ClassifierMixin, BaseSVM):  # type: ignore[misc]
    classes_: Any
    probability: bool
    class_weight: Mapping[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    random_state: int | np.random.RandomState | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X with labels y. A weight of k counts a row k times."""
        started = time.monotonic()
        with self._fitting(X) as device, self._training_rows(X, device) as X:
            count = count_rows(X)
            classes, labels = encode_labels(inputs.check_targets(y, count))
            sample_weight = inputs.check_weights(sample_weight, count)
            totals = np.bincount(labels, sample_weight, len(classes)).astype(float)
            class_weight = class_weights(self.class_weight, classes, totals)
            sign = -1 if len(classes) == 2 else 1
            previous = self._previous_coefficients(count)
            same_classes = previous is not None and np.array_equal(classes, self.classes_)

            training = self._training(
                X, sample_weight, device, labels if len(classes) > 2 else None
            )
            rows = training.rows
            one_vs_one = OneVsOne(
                self._formulation(),
                training.gram,
                labels[rows],
                len(classes),
                (sample_weight * class_weight[labels])[rows],
                sign * previous[:, rows] if previous is not None and same_classes else None,
                self._calibration_seed(),
            )
            batches = one_vs_one.batches(cache_bytes(self.cache_size) / 2)
            self._solve_all(started, math.comb(len(classes), 2), batches)
            fits = one_vs_one.fits
            self._keep(training, one_vs_one.support(), fits, sign)
            self.classes_, self.class_weight_ = classes, class_weight
            self._present = totals * class_weight > 0
            self.probA_, self.probB_ = one_vs_one.sigmoids[:, : len(fits) * bool(self.probability)]
            self.n_iter_ = np.minimum(fits["steps"], 2**31 - 1).astype(np.int32)
        self._warn(fits)
        return self

    def _calibration_seed(self) -> int | None:
        """Without a `random_state` the folds are fixed, so that fits repeat."""
        if not self.probability:
            return None
        if self.random_state is None:
            return 0
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    @blockwise
    def decision_function(self, X: Any) -> Array:
        """The decision values, accurate to float64's rounding.

        With two classes the shape is (rows,), positive for `classes_[1]`. With more it is
        (rows, classes) for `decision_function_shape="ovr"`, and (rows, pairs) for "ovo".
        """

        def finish(values: Floats) -> Floats:
            if len(values) == 1:
                return np.asarray(-values[0])
            if self.decision_function_shape == "ovo":
                return values.T
            return pairs.one_vs_rest(values, len(self.classes_))

        return beside(X, self._apply(X, finish))

    @blockwise
    def predict(self, X: Any) -> Any:
        """Each row's class: by the pairs' votes, or the likeliest if fitted with probabilities."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        self._require_fitted()
        best: Any
        if self.probability and len(self.probA_):
            best = self._apply(X, lambda values: self._couple(values).argmax(axis=1))
        elif self.break_ties and len(self.classes_) > 2:
            best = on_host(self.decision_function(X)).argmax(axis=1)
        else:
            best = self._decide(X, partial(pairs.winners, classes=len(self.classes_)))
        return beside(X, self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        y, predicted, sample_weight = map(on_host, (y, self.predict(X), sample_weight))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _couple(self, values: Floats) -> Floats:
        return couple(values, self.probA_, self.probB_, self._present)

    def _has_probability(self) -> bool:
        if not self.probability:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probability)  # type: ignore[untyped-decorator]
    @blockwise
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, as (rows, classes). Needs `probability=True`."""
        self._require_fitted()
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return beside(X, self._apply(X, self._couple))

    @available_if(_has_probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


@documented(CLASSIFIER)
class SVC(BaseClassifier):
    """Support vector classification, one-vs-one for more than two classes.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin violation. `inf` asks for a hard margin.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        sigma: float | None = None,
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
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _formulation(self) -> Formulation:
        return CClassification(float(self.C))


@documented(CLASSIFIER)
class NuSVC(BaseClassifier):
    """Support vector classification, with the share of support vectors in place of C.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the rows violate the margin, and at least this share support it.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        sigma: float | None = None,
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
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _formulation(self) -> Formulation:
        return NuClassification(float(self.nu))
