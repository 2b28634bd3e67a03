"""The classic experiment on the breast-cancer data: as tutorials do it, and done properly."""

from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer.estimators.classifiers import SVC
from mercer.selection.comparison import Comparison, compare_models

SPLITS, TEST_SHARE = 30, 0.3


def as_tutorials_do() -> Comparison:
    """Unscaled. Tutorials stop at the first split, `train_test_split`'s with seed 0."""
    models = {"linear": SVC(kernel="linear"), "Gaussian": SVC(C=10, gamma=1e-4)}
    X, y = load_breast_cancer(return_X_y=True)
    return compare_models(models, X, y, SPLITS, TEST_SHARE)


def done_properly() -> Comparison:
    """Standardised on each split's training rows, with C = 1."""
    svms = {
        "linear": SVC(kernel="linear"),
        "quadratic": SVC(kernel="poly", degree=2, gamma=1, coef0=1),
        "cubic": SVC(kernel="poly", degree=3, gamma=1, coef0=1),
        "Gaussian": SVC(),
    }
    models = {name: make_pipeline(StandardScaler(), svm) for name, svm in svms.items()}
    X, y = load_breast_cancer(return_X_y=True)
    return compare_models(models, X, y, SPLITS, TEST_SHARE)
