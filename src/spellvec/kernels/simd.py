"""Explicit SIMD vectors of float32 for Numba.

The compiler does not keep a tile of accumulators in registers by itself, and BLAS would need
scattered rows gathered first. LLVM lowers these vectors to AVX2, AVX-512 or NEON for the host CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from spellvec.core.arrays import Floats
from spellvec.kernels.jit import intrinsic

NARROW_LANES = 8
WIDE_LANES = 64 if binding.get_host_cpu_features().get("avx512f") else 32
"""The number of floats in four vector registers."""
_ROW_PADDING_FLOATS = 64
"""Rows are padded to a multiple of this length, so that no vector loop has a remainder."""
_CACHE_LINE_FLOATS = 16
_INT32 = ir.IntType(32)
_BinaryEmitter = Callable[[Any, Any, Any], Any]
"""`emit(builder, left, right)`, which emits the LLVM instructions of a binary operator."""


def allocate_padded_matrix(count: int, dim: int, multiple: int = _ROW_PADDING_FLOATS) -> Floats:
    """Return cache-line-aligned zeros of shape (`count`, `dim` rounded up to `multiple`)."""
    width = -(-dim // multiple) * multiple
    buffer = np.zeros(count * width + _CACHE_LINE_FLOATS, np.float32)
    start = -(buffer.ctypes.data // 4) % _CACHE_LINE_FLOATS
    return buffer[start : start + count * width].reshape(count, width)


class Lanes(types.Type):
    """The Numba type of a SIMD vector of `width` floats.

    It supports +, -, *, /, `min` and `max`, also with a scalar. `>=`, `<` and `==` return 1.0 or
    0.0 in each lane.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self.llvm = ir.VectorType(ir.FloatType(), width)
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    """The data model that represents `Lanes` as an LLVM vector."""

    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm)


def _emit_pointer(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """Emit a `pointee` pointer to `matrix[row, column]`, given as the first three `args`."""
    matrix_type, *index_types = signature.args[:3]
    matrix = context.make_array(matrix_type)(context, builder, args[0])
    index = [context.cast(builder, args[1 + i], index_types[i], types.intp) for i in range(2)]
    pointer = cgutils.get_item_pointer(context, builder, matrix_type, matrix, index)
    return builder.bitcast(pointer, pointee.as_pointer())


def _emit_call(builder: Any, name: str, return_type: Any, args: list[Any], **flags: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`."""
    signature = ir.FunctionType(return_type, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, **flags)


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, lanes: Lanes) -> Any:
    """Emit a broadcast of a scalar `value` to `lanes`. A vector is returned unchanged."""
    if isinstance(value_type, Lanes):
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    vector = builder.insert_element(lanes.llvm(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, lanes.width)(None))


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any, width: Any) -> Any:
    """Load `matrix[row, column : column + width]` as a vector. `width` must be a constant."""
    lanes = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, signature, args, lanes.llvm), align=4)

    return lanes(matrix, row, column, width), generate


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Store the vector `lanes` in `matrix[row, column : column + len(lanes)]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _emit_pointer(context, builder, signature, args, lanes.llvm)
        builder.store(args[3], pointer, align=4)

    return types.void(matrix, row, column, lanes), generate


@intrinsic
def splat(typing: Any, value: Any, width: Any) -> Any:
    """Broadcast the scalar `value` to a vector of `width` lanes."""
    lanes = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_broadcast(context, builder, args[0], value, lanes)

    return lanes(value, width), generate


@intrinsic
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """Compute the fused multiply-add `left * right + addend` of three vectors."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_call(builder, f"llvm.fmuladd.v{left.width}f32", left.llvm, list(args))

    return left(left, right, addend), generate


def _register_operators(emit: _BinaryEmitter, *operators: Callable[[Any, Any], Any]) -> None:
    """Overload `operators` for `Lanes` with the instructions from `emit`."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            typed = zip(args, signature.args, strict=True)
            return emit(builder, *(_emit_broadcast(context, builder, *arg, lanes) for arg in typed))

        return lanes(left, right), generate

    def select_implementation(left: Any, right: Any) -> Any:
        has_vector_operand = isinstance(left, Lanes) or isinstance(right, Lanes)
        return (lambda left, right: apply(left, right)) if has_vector_operand else None

    for function in operators:
        overload(function, strict=False)(select_implementation)


def _create_comparison(predicate: str) -> _BinaryEmitter:
    """Return an emitter of `a <predicate> b`, as 1.0 or 0.0 in each lane."""
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(predicate, a, b), a.type)


def _create_extremum(predicate: str) -> _BinaryEmitter:
    """Return an emitter of `min` for "<" or `max` for ">". As in Python, a left NaN propagates."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(predicate, b, a), b, a)


_register_operators(ir.IRBuilder.fadd, operator.add, operator.iadd)
_register_operators(ir.IRBuilder.fsub, operator.sub, operator.isub)
_register_operators(ir.IRBuilder.fmul, operator.mul, operator.imul)
_register_operators(ir.IRBuilder.fdiv, operator.truediv)
_register_operators(_create_comparison(">="), operator.ge)
_register_operators(_create_comparison("<"), operator.lt)
_register_operators(_create_comparison("=="), operator.eq)
_register_operators(_create_extremum("<"), min)
_register_operators(_create_extremum(">"), max)


@intrinsic
def reduce_sum_x4(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Return the horizontal sums of four `NARROW_LANES` vectors, as one vector of 4 lanes.

    This costs less than two calls of `reduce_sum`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def shuffle(left: Any, right: Any, mask: list[int]) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(mask))(mask))

        def add_adjacent_lanes(left: Any, right: Any) -> Any:
            evens = [0, 2, 8, 10, 4, 6, 12, 14]  # AVX shuffles within each half of a register
            odds = [lane + 1 for lane in evens]
            return builder.fadd(shuffle(left, right, evens), shuffle(left, right, odds))

        sums = add_adjacent_lanes(add_adjacent_lanes(*args[:2]), add_adjacent_lanes(*args[2:]))
        return builder.fadd(shuffle(sums, sums, [0, 1, 2, 3]), shuffle(sums, sums, [4, 5, 6, 7]))

    return Lanes(4)(*[Lanes(NARROW_LANES)] * 4), generate


@intrinsic
def reduce_sum(typing: Any, lanes: Any) -> Any:
    """Return the horizontal sum of the vector `lanes`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, float32 = f"llvm.vector.reduce.fadd.v{lanes.width}f32", ir.FloatType()
        return _emit_call(builder, name, float32, [float32(-0.0), args[0]], fastmath=("reassoc",))

    return types.float32(lanes), generate


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any, for_write: Any) -> Any:
    """Prefetch `WIDE_LANES` floats at `matrix[row, column]` into the L2 cache.

    With `for_write`, also take exclusive ownership of their cache lines from other cores.
    """
    # The arguments of llvm.prefetch after the address: read or write, locality, data cache.
    hints = _INT32(int(for_write.literal_value)), _INT32(2), _INT32(1)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _emit_pointer(context, builder, signature, args, ir.IntType(8))
        for offset in range(0, WIDE_LANES, _CACHE_LINE_FLOATS):
            cache_line = builder.gep(start, [_INT32(4 * offset)])
            _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), [cache_line, *hints])

    return types.void(matrix, row, column, for_write), generate
