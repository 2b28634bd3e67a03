"""The classic experiment on the breast-cancer data: as tutorials do it, and done properly."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import ShuffleSplit

from mercer.estimators.classifiers import SVC
from mercer.kernels.standard import TEXTBOOK
from mercer.selection.comparison import Comparison
from mercer.selection.experiment import compare

# The first of these is `train_test_split`'s with seed 0, where tutorials stop.
SPLITS = ShuffleSplit(30, test_size=0.3, random_state=0)


def as_tutorials_do() -> Comparison:
    """Unscaled, and untuned."""
    models = {"linear": SVC(kernel="linear"), "Gaussian": SVC(C=10, gamma=1e-4)}
    X, y = load_breast_cancer(return_X_y=True)
    return compare(X, y, models, cv=SPLITS, scale=False)


def done_properly() -> Comparison:
    """Standardised and tuned on each split's training rows."""
    X, y = load_breast_cancer(return_X_y=True)
    return compare(X, y, TEXTBOOK, cv=SPLITS)
