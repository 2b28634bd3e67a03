"""Class labels and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from mercer.estimators.inputs import check_weights
from mercer.estimators.pairs import require_few_classes
from mercer.runtime.arrays import Floats, Indices


def encode_labels(y: Any) -> tuple[Any, Indices]:
    """The sorted classes, and each row's place among them."""
    try:
        classes, labels = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise ValueError(
            f"The labels in y cannot be sorted; are some missing, or of mixed types? ({error})"
        ) from None
    require_few_classes(len(classes), "SVR")
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)
    if len(classes) < 2:
        raise ValueError("The number of classes has to be greater than one; got 1 class.")
    return classes, labels


def class_weights(rule: Mapping[Any, float] | str | None, classes: Any, totals: Floats) -> Floats:
    """Each class's factor on the bounds. `totals` holds the classes' summed sample weights."""
    weights: Floats = np.ones(len(classes))
    present = totals > 0
    if isinstance(rule, Mapping):
        names = classes.tolist()
        unknown = [label for label in rule if label not in names]
        # A fold may lack a class; a misspelt one leaves a real class without its weight.
        if unknown and any(name not in rule for name in names):
            raise ValueError(f"class_weight names classes that are not in y: {unknown}.")
        given = [rule.get(name, 1.0) for name in names]
        weights = check_weights(given, len(names), "class_weight")
    elif rule == "balanced":
        weights[present] = totals.sum() / np.count_nonzero(present) / totals[present]
    if np.count_nonzero(totals * weights) < 2:
        raise ValueError("Only one class has rows with a weight above zero; two are needed.")
    return weights
