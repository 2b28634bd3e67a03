"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime a function cannot allocate, so callers pass its scratch space. In return
# it compiles faster, and threads do not fight over the reference counts of shared arrays.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def compiled(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls, and that is cached with its caller."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A helper in a hot loop, where passing its arrays would cost as much as its work."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    )


@numba.njit(no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **_OPTIONS)  # type: ignore[untyped-decorator]
def dot(left: Any, right: Any) -> float:
    """For compiled code. Its sum may be taken in any order, which lets it vectorise."""
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@helper
def add_multiple(total: Any, factor: float, line: Any) -> None:
    for k in range(len(total)):
        total[k] += factor * line[k]


def shared(function: Function) -> Function:
    """A plain function of numbers that compiled code may call too."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
