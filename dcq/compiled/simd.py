"""Integer vectors for kernels, in portable LLVM IR.

numba widens small integers to 64 bits, which defeats auto-vectorisation of bit tricks. A `Vector`
keeps its lanes' width, and takes the operators `& | ^ ~ + - *`.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

VECTOR_BYTES = 64
RUN_LENGTH = 256
_I32 = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # Its stubs count the typing context among the arguments.


class Vector(types.Type):
    def __init__(self, bits: int, lanes: int | None = None) -> None:
        self.bits, self.lanes = bits, lanes or VECTOR_BYTES * 8 // bits
        super().__init__(f"Vector{self.lanes}x{bits}")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(ir.IntType(self.bits), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array whose vectors do not straddle cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + VECTOR_BYTES, np.uint8)
    return room[-room.ctypes.data % VECTOR_BYTES :][:size].view(dtype).reshape(shape)


def copy(array: np.ndarray) -> np.ndarray:
    aligned = zeros(array.shape, array.dtype)
    aligned[...] = array
    return aligned


def address(context: Any, builder: Any, signature: Any, args: Any, pointee: ir.Type) -> Any:
    """Point at `args[0][args[1]]`, a flat index into a contiguous array."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [index]), pointee.as_pointer())


def call(builder: Any, name: str, result: ir.Type, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def broadcast(builder: Any, kind: ir.VectorType, scalar: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, kind.count)(None))


def _first_flag(builder: Any, flags: Any) -> Any:
    """The first lane that is set, or else the number of lanes."""
    bits = builder.bitcast(flags, ir.IntType(flags.type.count))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    vector = Vector(array.dtype.bitwidth)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, signature, args, vector.llvm), align=1)

    return vector(array, index), build


@intrinsic
def load_sixteen(_: Any, array: Any, index: Any) -> Any:
    """Load 16 signed integers into lanes of 16 bits."""
    vector = Vector(16, 16)
    narrow = ir.VectorType(ir.IntType(array.dtype.bitwidth), vector.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = builder.load(address(context, builder, signature, args, narrow), align=1)
        return builder.sext(loaded, vector.llvm)

    return vector(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write one element per lane, converting the lanes to the array's width."""
    bits = array.dtype.bitwidth
    stored = ir.VectorType(ir.IntType(bits), vector.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        resize = builder.trunc if bits < vector.bits else builder.sext
        at = address(context, builder, signature, args, stored)
        builder.store(resize(args[2], stored), at, align=1)

    return types.void(array, index, vector), build


@intrinsic
def fill(_: Any, like: Any, value: Any) -> Any:
    """A vector with `value` in every lane, and lanes as wide as the elements of the array."""
    vector = Vector(like.dtype.bitwidth)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, vector.llvm, context.cast(builder, args[1], value, like.dtype))

    return vector(like, value), build


@intrinsic
def popcount(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.ctpop.v{vector.lanes}i{vector.bits}", vector.llvm, args[0])

    return vector(vector), build


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Of each pair of lanes, as unsigned integers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.umin.v{left.lanes}i{left.bits}", left.llvm, *args)

    return left(left, right), build


@intrinsic
def top_bit(_: Any, vector: Any) -> Any:
    """Each lane's highest bit, moved to its lowest."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.lshr(args[0], vector.llvm([vector.bits - 1] * vector.lanes))

    return vector(vector), build


@intrinsic
def argmax(_: Any, vector: Any) -> Any:
    """The first lane with the greatest signed value, as if a last one were added that holds 0."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.smax.v{vector.lanes}i{vector.bits}"
        greatest = call(builder, name, vector.llvm.element, args[0])
        zero = greatest.type(0)
        greatest = call(builder, f"llvm.smax.i{vector.bits}", zero.type, greatest, zero)
        equal = builder.icmp_signed("==", args[0], broadcast(builder, vector.llvm, greatest))
        return _first_flag(builder, equal)

    return types.int64(vector), build


@intrinsic
def first_above(_: Any, array: Any, index: Any, limit: Any) -> Any:
    """How many of the 16 bytes from `index` on come before the first that passes the limit."""
    vector = Vector(8, 16)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = builder.load(address(context, builder, signature, args, vector.llvm), align=1)
        limits = broadcast(builder, vector.llvm, args[2])
        return _first_flag(builder, builder.icmp_unsigned(">", loaded, limits))

    return types.int64(array, index, types.uint8), build


@intrinsic
def first_among(_: Any, vector: Any, a: Any, b: Any, c: Any) -> Any:
    """The first lane that holds one of three bytes, or else the number of lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = (broadcast(builder, vector.llvm, byte) for byte in args[1:])
        equal = (builder.icmp_unsigned("==", args[0], each) for each in wanted)
        return _first_flag(builder, reduce(builder.or_, equal))

    return types.int64(vector, types.uint8, types.uint8, types.uint8), build


@intrinsic
def pack_eight(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Up to eight 32-bit integers as the bytes of one, each capped at 255. The rest are 127."""
    vector = Vector(32, 8)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = builder.load(address(context, builder, signature, args, vector.llvm), align=1)
        capped = call(builder, "llvm.umin.v8i32", vector.llvm, loaded, vector.llvm([255] * 8))
        counts = broadcast(builder, vector.llvm, args[2])
        wanted = builder.icmp_signed("<", vector.llvm(list(range(8))), counts)
        kept = builder.select(wanted, capped, vector.llvm([127] * 8))
        return builder.bitcast(builder.trunc(kept, Vector(8, 8).llvm), ir.IntType(64))

    return types.uint64(array, index, types.int32), build


@intrinsic
def sum_of_minima(_: Any, a: Any, start: Any, b: Any) -> Any:
    """Of the `RUN_LENGTH` pairs of bytes from `start` on."""
    run, widened = ir.VectorType(ir.IntType(8), RUN_LENGTH), ir.VectorType(_I32, RUN_LENGTH)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (
            builder.load(address(context, builder, signature, (array, args[1]), run), align=1)
            for array in (args[0], args[2])
        )
        minima = builder.zext(
            call(builder, f"llvm.umin.v{RUN_LENGTH}i8", run, left, right), widened
        )
        return call(builder, f"llvm.vector.reduce.add.v{RUN_LENGTH}i32", _I32, minima)

    return types.int32(a, start, b), build


@intrinsic
def transpose_16_by_16(_: Any, array: Any, source: Any, target: Any, stride: Any) -> Any:
    """Copy a square of bytes within an array, turning its rows into columns."""
    line = ir.VectorType(ir.IntType(8), 16)
    halves = [
        ir.VectorType(_I32, 16)([first + i // 2 + i % 2 * 16 for i in range(16)])
        for first in (0, 8)
    ]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row_at(corner: Any, row: int) -> Any:
            index = builder.add(corner, builder.mul(args[3], corner.type(row)))
            return address(context, builder, signature, (args[0], index), line)

        rows = [builder.load(row_at(args[1], row), align=1) for row in range(16)]
        for _ in range(4):  # Four perfect shuffles of 16 rows are a transposition.
            rows = [
                builder.shuffle_vector(rows[i], rows[i + 8], h) for i in range(8) for h in halves
            ]
        for row, values in enumerate(rows):
            builder.store(values, row_at(args[2], row), align=1)

    return types.void(array, types.intp, types.intp, types.intp), build


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """The number of set bits in one integer."""
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching an element into the cache. Harmless past the end of the array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        at = address(context, builder, signature, args, ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), at, _I32(0), _I32(3), _I32(1))

    return types.void(array, index), build


def _define(python_operator: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return left(left, right), build

    @overload(python_operator, strict=False, jit_options={"forceinline": True})
    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, Vector) and left == right:
            return lambda left, right: apply(left, right)
        return None


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")


@intrinsic
def _invert(_: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, signature, args: builder.not_(args[0])


@overload(operator.invert, strict=False, jit_options={"forceinline": True})
def _choose_invert(vector: Any) -> Any:
    return (lambda vector: _invert(vector)) if isinstance(vector, Vector) else None
