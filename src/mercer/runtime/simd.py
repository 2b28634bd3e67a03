"""A vector of floats as a value in Numba code.

LLVM's own vectoriser handles innermost loops only, so it can neither hold a tile's sums in
registers nor track an arg-max. These vectors are LLVM's portable ones: it splits them over
whatever registers the processor has. They take `+ - * / < >`, with a scalar on either side.

LLVM leaves the loops of a function that uses them as they are written.

Offsets count elements from the start of a C-contiguous array, and are not checked.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

NARROW_BYTES = 64
WIDE_BYTES = 256  # Eight AVX2 registers: enough sums in flight to hide a multiply-add's latency.
MANY_REGISTERS = "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features())
# Four vectors of this size fill half the registers.
BAND_BYTES = WIDE_BYTES if MANY_REGISTERS else NARROW_BYTES
QUAD_BYTES = 256 if MANY_REGISTERS else 128  # Four registers hide the latency of `exp2`.
SQUARE = 8  # The side of what `transpose` moves.

# By width in bits: the polynomial's degree, the mantissa's bits and the lowest exponent. The
# exponent stops well above the denormals, which are slow.
_EXP2 = {32: (5, 23, -60.0), 64: (10, 52, -900.0)}
_FUSE = ("contract",)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _primitive(typer: Callable[..., Any]) -> Any:
    """Numba's `intrinsic`, whose first parameter callers do not pass."""
    return intrinsic(typer)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """`value` as a vector, repeated in every lane if it is a scalar."""
    if isinstance(kind, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), vector.count)(None))


def _leave_loops_alone(builder: Any) -> None:
    """Unrolling vector code spills its registers, and doubles the time to compile it."""
    builder.function.attributes.add("optsize")


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    _leave_loops_alone(builder)
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


def _loader(size: int) -> Any:
    def load(_: Any, array: Any, offset: Any) -> Any:
        vector = Vector(array.dtype, 8 * size // array.dtype.bitwidth)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, signature, args, vector), align=1)

        return vector(array, offset), emit

    return _primitive(load)


load = _loader(NARROW_BYTES)
load_wide = _loader(WIDE_BYTES)
load_band = _loader(BAND_BYTES)
load_quad = _loader(QUAD_BYTES)


@_primitive
def lanes(_: Any, array: Any, size: Any) -> Any:
    """The array's elements in `size` bytes. Unlike `itemsize`, this is known when compiling."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.udiv(args[1], args[1].type(array.dtype.bitwidth // 8))

    return types.intp(array, types.intp), emit


@_primitive
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return types.void(array, offset, vector), emit


@_primitive
def add_into(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add a vector of either precision to part of a float64 array."""
    double = Vector(types.float64, vector.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, double)
        term = builder.fpext(args[2], context.get_value_type(double))
        builder.store(builder.fadd(builder.load(address, align=1), term), address, align=1)

    return types.void(array, offset, vector), emit


@_primitive
def transpose(
    _: Any, target: Any, offset: Any, stride: Any, source: Any, left: Any, width: Any, rows: Any
) -> Any:
    """Write a square, from the first `rows` and the column `left` of a flat matrix, transposed."""
    vector = Vector(target.dtype, SQUARE)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to, matrix, ids = (
            context.make_array(signature.args[k])(context, builder, args[k]) for k in (0, 3, 6)
        )
        number, pointer = args[1].type, context.get_value_type(vector).as_pointer()

        def line_at(array: Any, start: Any, step: Any, line: Any) -> Any:
            place = builder.add(start, builder.mul(step, line))
            return builder.bitcast(builder.gep(array.data, [place]), pointer)

        place_of = partial(cgutils.get_item_pointer, context, builder, rows, ids)
        chosen = [builder.load(place_of([number(k)])) for k in range(SQUARE)]
        lines = [builder.load(line_at(matrix, args[4], args[5], row), align=1) for row in chosen]
        half, mask = SQUARE // 2, ir.VectorType(ir.IntType(32), SQUARE)
        zips = [mask([h + k // 2 + k % 2 * SQUARE for k in range(SQUARE)]) for h in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [builder.shuffle_vector(*pair, order) for pair in pairs for order in zips]
        for k, line in enumerate(lines):
            builder.store(line, line_at(to, args[1], args[2], number(k)), align=1)

    size = types.intp
    return types.void(target, size, size, source, size, size, rows), emit


@_primitive
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring a cache line near. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, Vector(array.dtype, 1))
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(
            function, [builder.bitcast(address, cgutils.voidptr_t), *map(number, (0, 3, 1))]
        )

    return types.void(array, offset), emit


@_primitive
def as_written(_: Any) -> Any:
    """For a function that only calls vector code, which it may take in."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _leave_loops_alone(builder)

    return types.void(), emit


@_primitive
def full_like(_: Any, vector: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, args[1], value, vector)

    return vector(vector, value), emit


@_primitive
def where(_: Any, condition: Any, vector: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _spread(context, builder, args[2], other, vector))

    return vector(condition, vector, other), emit


@_primitive
def magnitude(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.fabs.v{vector.count}f{vector.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), emit


@_primitive
def largest(_: Any, vector: Any) -> Any:
    """The largest lane of a vector that holds no NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type.element, [args[0].type])
        name = f"llvm.vector.reduce.fmax.v{vector.count}f{vector.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, args, fastmath=("nnan",))

    return vector.dtype(vector), emit


def _exp2_coefficients(degree: int) -> list[float]:
    """A near-minimax polynomial for 2ˣ on [−½, ½], exactly 1 at 0, lowest power first."""
    series = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    short = series.convert(kind=Chebyshev, domain=[-0.5, 0.5]).truncate(degree)
    return [1.0, *map(float, short.convert(kind=Polynomial).coef)]


@_primitive
def exp2(_: Any, vector: Any) -> Any:
    """2ˣ for x up to about 100, to a few units in the last place. NaN counts as −∞."""
    bits = vector.dtype.bitwidth
    degree, mantissa, lowest = _EXP2[bits]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, integers = args[0].type, ir.VectorType(ir.IntType(bits), vector.count)
        floor = floats(lowest)
        x = builder.select(builder.fcmp_ordered(">", args[0], floor), args[0], floor)
        # Adding this rounds x to a whole number, and leaves that number in the low bits.
        rounder = floats(1.5 * 2.0**mantissa)
        whole = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(whole, rounder))
        power, *terms = map(floats, _exp2_coefficients(degree)[::-1])
        for term in terms:
            power = builder.fadd(builder.fmul(power, fraction, flags=_FUSE), term, flags=_FUSE)
        exponent = builder.shl(builder.bitcast(whole, integers), integers(mantissa))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return vector(vector), emit


def _define(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    """Give a Python function of two numbers its lane-by-lane meaning."""

    def vector_among(*kinds: Any) -> Any:
        return next((kind for kind in kinds if isinstance(kind, Vector)), None)

    def result(left: Any, right: Any) -> Any:
        vector = vector_among(left, right)
        return Vector(types.boolean, vector.count) if vector is not None and compares else vector

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = vector_among(*signature.args)
        operands = zip(args, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, vector) for pair in operands))

    type_callable(function)(lambda _: result)
    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(lower)


def maximum(left: Any, right: Any) -> Any:
    """The larger in each lane; `right` where either is NaN."""
    return left if left > right else right


def minimum(left: Any, right: Any) -> Any:
    """The smaller in each lane; `right` where either is NaN."""
    return left if left < right else right


_define(operator.add, lambda b, x, y: b.fadd(x, y, flags=_FUSE))
_define(operator.sub, lambda b, x, y: b.fsub(x, y, flags=_FUSE))
_define(operator.mul, lambda b, x, y: b.fmul(x, y, flags=_FUSE))
_define(operator.truediv, lambda b, x, y: b.fdiv(x, y))
_define(operator.lt, lambda b, x, y: b.fcmp_ordered("<", x, y), compares=True)
_define(operator.gt, lambda b, x, y: b.fcmp_ordered(">", x, y), compares=True)
_define(maximum, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
_define(minimum, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
