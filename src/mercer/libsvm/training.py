"""What svm-train does."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.estimators import reporting
from mercer.estimators.formulations import Fits, table_of
from mercer.estimators.one_vs_one import OneVsOne
from mercer.estimators.pairs import require_few_classes
from mercer.estimators.training import Support, Training, solve_all
from mercer.files.sparse_text import spell
from mercer.libsvm.log import summary
from mercer.libsvm.model import Model, as_rows, kernel_of
from mercer.libsvm.options import C_SVC, ONE_CLASS, PRECOMPUTED, Options
from mercer.runtime.arrays import Floats, Indices, Matrix
from mercer.runtime.devices import HOST
from mercer.runtime.memory import cache_bytes
from mercer.runtime.threads import using_threads
from mercer.solver.control import Control

_NOISE_FOLDS = 5


def _checked(X: Matrix, y: Any, options: Options | None) -> tuple[Matrix, Floats, Options]:
    X, y, options = as_rows(X), np.asarray(y, float), options or Options()
    if y.shape != X.shape[:1] or not (len(y) and np.isfinite(y).all()):
        raise ValueError("y must have one finite number for each row of X, and X some rows.")
    if options.weights and options.svm_type != C_SVC:
        warnings.warn("-w applies to -s 0 only, and is ignored.", stacklevel=3)
    for label in options.weights.keys() - y.tolist() if options.weights else ():
        warnings.warn(f"class label {spell(label)} specified in weight is not found", stacklevel=3)
    return X, y, replace(options, gamma=options.gamma or 1 / max(1, X.shape[1] - 1))


def train(
    X: Matrix, y: Any, options: Options | None = None, log: Callable[[str], object] | None = None
) -> Model:
    """Column k of X is index k, as `read_data` gives it. `log` gets what LIBSVM prints."""
    return _train(*_checked(X, y, options), log)


def _train(X: Matrix, y: Floats, options: Options, log: Callable[[str], object] | None) -> Model:
    labels, codes = _classes(y) if options.classifies else (np.empty(0), np.zeros(len(y), int))
    if len(labels) == 1:
        warnings.warn("The training data has only one class.", stacklevel=3)
        return Model(options, X[:0], np.empty((0, 0)), np.empty(0), np.zeros(1, int), labels)
    weights, kernel = np.ones(len(y)), kernel_of(options)
    if options.svm_type == C_SVC:
        weights = np.array([options.weights.get(label, 1.0) for label in labels.tolist()])[codes]
        if len(np.unique(codes[weights > 0])) < 2:
            raise ValueError("-w leaves fewer than two classes with a weight above 0.")
    given, vectors = _precomputed(X) if isinstance(kernel, str) else (X, X)

    with using_threads(None):
        resolve = None if isinstance(kernel, str) else lambda X, weights: kernel
        by_class = codes if len(labels) > 2 else None
        training = Training(given, weights, resolve, options.svm_type != ONE_CLASS, HOST, by_class)
        targets = codes if options.classifies else y
        support, fits, sigmoids = _solve(training, targets, weights, len(labels), options)
        vectors = vectors[training.rows[support.rows]]
        rho = -fits["intercept"]
        model = Model(
            options, vectors, support.coefficients, rho, np.diff(support.segments), labels
        )
        if (origin := training.origin()) is not None:
            # The file's sums are not centred, so its intercepts are made to fit those sums.
            model = replace(model, rho=rho + replace(model, rho=0 * rho).decisions(origin)[0])
        reporting.warn_if_indefinite(training.proves_indefinite(support))
    reporting.warn_unless_optimal(fits, -1, None)
    if log:
        log("\n".join(summary(model, support, fits, np.bincount(codes))))
    if options.probability and options.classifies:
        return replace(model, probA=sigmoids[0], probB=sigmoids[1])
    return replace(model, probA=_noise_scale(X, y, options)) if options.probability else model


def _classes(y: Floats) -> tuple[Floats, Indices]:
    """In order of appearance, but +1 before −1."""
    labels, first, codes = np.unique(y, return_index=True, return_inverse=True)
    require_few_classes(len(labels), "-s 3", "The data")
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else first.argsort()
    return labels[order], order.argsort()[codes]


def _precomputed(X: Matrix) -> tuple[Floats, Matrix]:
    """The kernel matrix, and each row as it is stored: its serial number alone."""
    serials = X[:, [0]].toarray()[:, 0]
    if not ((serials >= 1) & (serials < X.shape[1]) & (serials == serials.round())).all():
        raise ValueError(
            f"With -t {PRECOMPUTED} each row starts with 0:serial_number, from 1 to the last index."
        )
    matrix = np.ascontiguousarray(X[:, serials.astype(int)].toarray())
    return matrix, sp.csr_array(serials[:, None])


def _solve(
    training: Training, y: Any, weights: Floats, classes: int, options: Options
) -> tuple[Support, Fits, Floats]:
    y, weights, memory = y[training.rows], weights[training.rows], cache_bytes(options.cache_size)
    control = Control(options.tol, shrinking=options.shrinking, cache_bytes=memory)
    if not classes:
        fit = options.formulation.train(training.gram, y, weights, control)
        return Support.of(fit, np.arange(len(y)), weights), table_of([fit]), np.empty(0)
    seed = 0 if options.probability else None
    pairs = OneVsOne(options.formulation, training.gram, y, classes, weights, None, seed)
    solve_all(control, math.comb(classes, 2), pairs.batches(memory / 2))
    return pairs.support(), pairs.fits, pairs.sigmoids


def _noise_scale(X: Matrix, y: Floats, options: Options) -> Floats:
    """Of the Laplace distribution that fits the held-out errors, but for those past 5σ."""
    errors = np.abs(y - _held_out(X, y, replace(options, probability=False), _NOISE_FOLDS, None))
    return np.array([errors[errors <= 5 * math.sqrt(2) * errors.mean()].mean()])


def cross_validate(
    X: Matrix,
    y: Any,
    options: Options | None = None,
    folds: int = 5,
    log: Callable[[str], object] | None = None,
) -> Floats:
    """Each row's held-out prediction. The folds are shuffled, stratified, and always the same."""
    if folds < 2:
        raise ValueError(f"-v needs 2 folds or more, not {folds}.")
    return _held_out(*_checked(X, y, options), folds, log)


def _held_out(
    X: Matrix, y: Floats, options: Options, folds: int, log: Callable[[str], object] | None
) -> Floats:
    if len(y) < 2:
        raise ValueError("Cross-validation needs two rows or more.")
    order = np.random.default_rng(0).permutation(len(y))
    if options.classifies:
        order = order[y[order].argsort(kind="stable")]
    options = replace(options, probability=options.probability and options.classifies)
    predicted = np.empty(len(y))
    for fold in range(min(folds, len(y))):
        held, kept = order[fold::folds], np.sort(np.delete(order, slice(fold, None, folds)))
        model = _train(X[kept], y[kept], options, log)
        if options.probability:
            predicted[held] = model.labels[model.probabilities(X[held]).argmax(axis=1)]
        else:
            predicted[held] = model.predict(X[held])
    return predicted
