"""Small data sets whose models are known, and random ones."""

import numpy as np

import mercer

_i = np.arange(40)
B = np.column_stack([np.sin(1.7 * _i), np.cos(2.3 * _i)])
B_LABELS = (B[:, 0] * B[:, 1] + 0.3 * np.sin(5 * _i) > 0).astype(int)
B_TARGETS = B[:, 0] + B[:, 1] ** 2
B_DECISIONS = [-0.681009, -1.164801, 0.774034, -1.506713]  # Of the first rows, with gamma=1.

T_LABELS = np.arange(30) % 3
T = np.array([[0, 0], [3, 0], [0, 3]])[T_LABELS] + B[:30] / 2


def column(*values):
    return np.array(values, float)[:, None]


L, L_LABELS = column(0, 1, 3, 4), [0, 0, 1, 1]  # Separable.
A, A_LABELS = column(0, 1, 2, 3), [0, 1, 0, 1]  # Not separable by a line.

ESTIMATORS = [mercer.SVC, mercer.NuSVC, mercer.SVR, mercer.NuSVR, mercer.OneClassSVM]


def problem_for(estimator, rows, features=4, classes=2, seed=0):
    """Noisy rows, with labels or targets as the estimator's class needs."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    score = np.sin(2 * X[:, 0]) + X[:, -1] * X[:, features // 2] + 0.3 * random.normal(size=rows)
    if estimator.__name__.endswith("SVC"):
        return X, score.argsort().argsort() * classes // rows
    return X, score


def output(model, X):
    """The model's real-valued answer."""
    return getattr(model, "decision_function", model.predict)(X)
