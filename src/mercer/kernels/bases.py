"""Each base as a whole matrix, in plain library calls. The tile loop is tested against these."""

import numpy as np
import scipy.sparse as sp

from mercer.kernels.formula import CHI_SQUARED, DOT, L1_DISTANCE, MATCHES, Formula
from mercer.kernels.rows import dense
from mercer.runtime.arrays import Floats, Matrix

# From this width on, a matrix product is much the faster way to squared distances.
_WIDE = 32


def base_matrix(formula: Formula, X: Matrix, Z: Matrix) -> Floats:
    for rows in X, Z:
        formula.require_domain(rows.data if sp.issparse(rows) else rows)
    if formula.base == DOT:
        return np.asarray(dense(X @ Z.T))
    if formula.base == MATCHES:
        return _matches(formula, X, Z)
    # Slow to import, and a plain fit never gets here.
    from scipy.spatial.distance import cdist
    from sklearn.metrics import pairwise

    if formula.base == L1_DISTANCE:
        return np.asarray(pairwise.manhattan_distances(X, Z))
    if formula.base == CHI_SQUARED:
        return np.asarray(-pairwise.additive_chi2_kernel(np.array(dense(X)), np.array(dense(Z))))
    if X.shape[1] < _WIDE:
        return np.asarray(cdist(dense(X), dense(Z), "sqeuclidean"))
    if not (sp.issparse(X) and sp.issparse(Z)):
        centre = dense(Z).mean(axis=0)  # Far from the origin, the product would cancel.
        X, Z = (dense(X) - centre,) * 2 if X is Z else (dense(X) - centre, dense(Z) - centre)
    return np.asarray(pairwise.euclidean_distances(X, Z, squared=True))


def own_base(formula: Formula, X: Matrix) -> Floats:
    """The base of each row with itself."""
    if formula.base == MATCHES:
        return formula.own_matches(X)
    if formula.base == DOT:
        return np.asarray((X.multiply(X) if sp.issparse(X) else X * X).sum(axis=1)).ravel()
    return np.zeros(X.shape[0])


def _matches(formula: Formula, X: Floats, Z: Floats) -> Floats:
    scores = formula.run_score(np.arange(X.shape[1] + 1.0))
    total, run = np.zeros((len(X), len(Z))), np.zeros((len(X), len(Z)), np.intp)
    for left, right in zip(X.T, np.where(Z > 0, Z, -1).T, strict=True):
        run += 1
        run *= left[:, None] == right
        total += scores.take(run)
    return total
