"""The lines that svm-train prints, which scripts parse."""

from collections.abc import Iterator

import numpy as np

from mercer.estimators.formulations import Fits
from mercer.estimators.pairs import function_places, pair_classes
from mercer.estimators.training import Support
from mercer.libsvm.model import Model
from mercer.libsvm.options import C_SVC, EPSILON_SVR, NU_SVC, NU_SVR
from mercer.runtime.arrays import Indices


def summary(model: Model, support: Support, fits: Fits, sizes: Indices) -> Iterator[str]:
    """`sizes` has each class's rows, or else just their total."""
    kind, weights = model.options.svm_type, model.options.weights
    pairs = list(zip(*pair_classes(len(sizes)), strict=True)) or [(0,)]
    places = function_places(support.coefficients, model.counts)
    for fit, rho, pair, own in zip(fits, model.rho, pairs, places, strict=True):
        yield "*"
        yield f"optimization finished, #iter = {fit['steps']:.0f}"
        objective = fit["objective"]
        factors = {weights.get(model.labels[k], 1.0) for k in pair} if kind == C_SVC else {1.0}
        if kind in (C_SVC, EPSILON_SVR) and len(factors) == 1 and (factor := factors.pop()):
            most = fit["C"] * factor * sizes[list(pair)].sum()
            yield f"nu = {np.abs(support.coefficients[own]).sum() / most:f}"
        elif kind == NU_SVC:
            objective *= fit["C"] ** 2
            yield f"C = {fit['C']:f}"
        elif kind == NU_SVR:
            yield f"epsilon = {fit['split']:f}"
        yield f"obj = {objective:f}, rho = {rho:f}"
        yield f"nSV = {len(own[0])}, nBSV = {np.count_nonzero(support.at_bound[own])}"
    if model.options.classifies:
        yield f"Total nSV = {len(support.rows)}"
