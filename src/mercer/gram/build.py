"""Choosing the Gram that suits a kernel."""

from typing import Any

from mercer.gram.base import Source
from mercer.gram.composite import EncodedGram, NormalizedGram, PointwiseGram
from mercer.gram.given import function_gram
from mercer.gram.linear import LinearGram
from mercer.gram.on_device import DeviceGram
from mercer.gram.rows import Layout
from mercer.gram.tiled import TiledGram
from mercer.kernels.algebra import Kernel, Normalized, OnColumns, Pointwise, as_kernel
from mercer.kernels.standard import NAMED, Elementwise, Linear
from mercer.kernels.strings import StringKernel
from mercer.runtime.arrays import Matrix
from mercer.runtime.devices import Device


def gram_of(kernel: Kernel, X: Any, centred: bool = False, origin: Matrix | None = None) -> Source:
    """Of a resolved kernel. A linear one may move its origin: if `centred`, or to a given row."""
    if origin is not None:
        return LinearGram(X, Layout.of(X, centred=True).about(origin))
    if isinstance(kernel, Pointwise):
        return PointwiseGram(kernel, [gram_of(part, X) for part in kernel.parts.values()])
    if isinstance(kernel, Normalized):
        return NormalizedGram(kernel, gram_of(kernel.kernel, X))
    if isinstance(kernel, OnColumns):
        return EncodedGram(gram_of(kernel.kernel, kernel.select(X)), kernel.select)
    if not _has_formula(kernel):
        return function_gram(kernel, X)
    if isinstance(kernel, StringKernel):
        rows, encoder = kernel.encode(X)
        return EncodedGram(_formula_gram(kernel, rows, centred=False), encoder)
    assert isinstance(kernel, Elementwise)
    return _formula_gram(kernel, X, centred)


def require_device_kernel(kernel: Kernel | str) -> Elementwise:
    if isinstance(kernel, Elementwise) and kernel.takes == "numbers" and _has_formula(kernel):
        return kernel
    raise ValueError(
        f'The kernel {kernel!r} does not run on a GPU; use device="cpu". Those that do are '
        f"{', '.join(kind.__name__ for kind in NAMED.values())}."
    )


def device_gram(kernel: Kernel, X: Any, centred: bool, device: Device) -> Source:
    return DeviceGram(_formula_gram(require_device_kernel(kernel), X, centred), device)


def _formula_gram(kernel: Elementwise, X: Any, centred: bool) -> TiledGram:
    if isinstance(kernel, Linear | StringKernel) and kernel.formula == Linear().formula:
        return LinearGram(X, Layout.of(X, centred))
    return TiledGram(kernel, X)


def _has_formula(kernel: Kernel) -> bool:
    """A user's subclass that has its own `values` no longer follows its parent's formula."""
    return type(kernel).values in (Elementwise.values, StringKernel.values)


def runs_threaded(kernel: Any) -> bool:
    """A user's function need not be thread-safe, and may want BLAS's threads for itself."""
    return isinstance(kernel, str) or all(map(_has_formula, as_kernel(kernel).leaves()))
