"""LIBSVM's model file. Numbers are written so that they read back exactly."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.files import sparse_text
from mercer.files.streams import FileName, read_text, write_bytes
from mercer.libsvm.model import Model
from mercer.libsvm.options import KERNEL_TYPES, SVM_TYPES, Options

_KERNEL_LINES = {
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}


def write_model(model: Model, path: FileName) -> None:
    options, kernel = model.options, KERNEL_TYPES[model.options.kernel_type]
    lines: dict[str, Any] = {
        name: [getattr(options, name)] for name in _KERNEL_LINES.get(kernel, ())
    }
    lines |= {
        "nr_class": [len(model.labels) or 2],
        "total_sv": [sum(model.counts)],
        "rho": model.rho,
    }
    lists = {"label": model.labels, "probA": model.probA, "probB": model.probB}
    lines |= {name: values for name, values in lists.items() if len(values)}
    lines |= {"nr_sv": model.counts} if options.classifies else {}
    head = [f"svm_type {SVM_TYPES[options.svm_type]}", f"kernel_type {kernel}"]
    head += [" ".join([name, *map(sparse_text.spell, values)]) for name, values in lines.items()]
    with write_bytes(path) as file:
        file.write("\n".join([*head, "SV", ""]).encode())
        file.writelines(sparse_text.format_rows(model.coefficients.T, model.vectors))


def read_model(path: FileName) -> Model:
    with read_text(path, errors="replace") as file:
        head, read = {}, 0
        for line in file:
            name, *words = line.split() or [""]
            read += 1
            if name == "SV" or (read == 1 and name != "svm_type"):
                break
            head[name] = words
        if not head:
            raise ValueError(f"{path} is not a model file in LIBSVM's format.")
        try:
            return _model(head, _whole_lines(file), path, read + 1)
        except (KeyError, IndexError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"The model file {path} is damaged: {cause}.") from None


def _whole_lines(lines: Iterable[str]) -> Iterable[str]:
    for line in lines:
        if not line[-1].isspace():
            raise ValueError("its last line is cut short")
        yield line


def _model(head: dict[str, list[str]], lines: Iterable[str], path: FileName, first: int) -> Model:
    def numbers(name: str, count: int) -> Any:
        values = np.array(head[name], float)
        if len(values) != count or not np.isfinite(values).all():
            raise ValueError(f"{name} should have {count} finite numbers")
        return values

    kernel = head["kernel_type"][0]
    settings = {name: numbers(name, 1)[0].item() for name in _KERNEL_LINES.get(kernel, ())}
    settings["degree"] = int(settings.get("degree", 3))
    if head["svm_type"][0] not in SVM_TYPES or kernel not in KERNEL_TYPES:
        raise ValueError("its svm_type or kernel_type is unknown")
    options = Options(SVM_TYPES.index(head["svm_type"][0]), KERNEL_TYPES.index(kernel), **settings)
    classes, total = int(numbers("nr_class", 1)[0]), int(numbers("total_sv", 1)[0])
    classes = classes if options.classifies else 2
    counts = numbers("nr_sv", classes).astype(int) if options.classifies else np.array([total])

    batches = list(sparse_text.read_batches(lines, path, first, classes - 1))
    vectors = sparse_text.stack([sp.csr_array((0, 1)), *(rows.X for rows in batches)])
    if not vectors.shape[0] == total == counts.sum() or counts.min() < 0:
        raise ValueError(f"it has {vectors.shape[0]} support vectors, and its counts say otherwise")
    coefficients = [np.empty((0, classes - 1)), *(b.numbers(path, classes - 1) for b in batches)]
    functions = math.comb(classes, 2)
    sigmoid = ("probA", "probB")[: 1 + options.classifies] if "probA" in head else ()
    return Model(
        options,
        vectors,
        np.vstack(coefficients).T,
        numbers("rho", functions),
        counts,
        numbers("label", classes) if options.classifies else np.empty(0),
        *(numbers(name, functions) for name in sigmoid),
    )
