"""Integer vectors for kernels, in portable LLVM IR, and what the float vectors build on.

numba widens small integers to 64 bits, which defeats auto-vectorisation of bit tricks. A `Vector`
keeps its lanes' width, and takes the operators `& | ^ ~ + - *`.

An intrinsic is called at compile time with the numba types of its arguments. It returns its
signature and a function that emits its code. Kernels call it without the first argument, which is
numba's typing context.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

VECTOR_BYTES = 64
RUN_LENGTH = 256
_I32 = ir.IntType(32)

type Args = Sequence[Value]
type IntegerArray = types.Array[types.Integer]
type Intrinsic = tuple[Signature, Callable[[BaseContext, IRBuilder, Signature, Args], Value | None]]

# numba's stubs count the typing context among the arguments that a kernel must pass.
intrinsic: Callable[[Callable[..., Intrinsic]], Callable[..., Any]] = extending.intrinsic


class Vector(types.Type):
    """The numba type of a vector of integers. By default its lanes fill `VECTOR_BYTES`."""

    def __init__(self, bits: int, lanes: int | None = None) -> None:
        self.bits, self.lanes = bits, lanes or VECTOR_BYTES * 8 // bits
        super().__init__(f"Vector{self.lanes}x{bits}")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(ir.IntType(self.bits), self.lanes)


class FloatVector(types.Type):
    """The numba type of a vector of 32-bit floats."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Floats{lanes}")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType(), self.lanes)


@register_model(Vector)
@register_model(FloatVector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector | FloatVector) -> None:
        super().__init__(manager, vector, vector.llvm)


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an array of zeros that is aligned, so that no vector straddles cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + VECTOR_BYTES, np.uint8)
    return room[-room.ctypes.data % VECTOR_BYTES :][:size].view(dtype).reshape(shape)


def copy(array: np.ndarray) -> np.ndarray:
    """Return a copy of an array that is aligned like those of `zeros`."""
    aligned = zeros(array.shape, array.dtype)
    aligned[...] = array
    return aligned


def address(
    context: BaseContext, builder: IRBuilder, signature: Signature, args: Args, pointee: ir.Type
) -> Value:
    """Point at `args[0][args[1]]`, a flat index into a contiguous array."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [index]), pointee.as_pointer())


def call(builder: IRBuilder, name: str, result: ir.Type, *args: Value) -> Value:
    """Emit a call to the LLVM function of this name."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def broadcast(builder: IRBuilder, kind: ir.VectorType, scalar: Value) -> Value:
    first = builder.insert_element(kind(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, kind.count)(None))


def _element_bits(array: IntegerArray) -> int:
    return array.dtype.bitwidth  # type: ignore[attr-defined]  # numba's stubs leave it out.


def _first_flag(builder: IRBuilder, flags: Value) -> Value:
    """Return the first lane that is set, or the number of lanes if none is."""
    bits = builder.bitcast(flags, ir.IntType(flags.type.count))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))


@intrinsic
def load(_: Context, array: IntegerArray, index: types.Integer) -> Intrinsic:
    vector = Vector(_element_bits(array))

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return builder.load(address(context, builder, signature, args, vector.llvm), align=1)

    return vector(array, index), build


@intrinsic
def load_sixteen(_: Context, array: IntegerArray, index: types.Integer) -> Intrinsic:
    """Load 16 signed integers into lanes of 16 bits."""
    vector = Vector(16, 16)
    narrow = ir.VectorType(ir.IntType(_element_bits(array)), vector.lanes)

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        loaded = builder.load(address(context, builder, signature, args, narrow), align=1)
        return builder.sext(loaded, vector.llvm)

    return vector(array, index), build


@intrinsic
def store(_: Context, array: IntegerArray, index: types.Integer, vector: Vector) -> Intrinsic:
    """Write one element per lane, converting the lanes to the array's width."""
    bits = _element_bits(array)
    stored = ir.VectorType(ir.IntType(bits), vector.lanes)

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> None:
        resize = builder.trunc if bits < vector.bits else builder.sext
        at = address(context, builder, signature, args, stored)
        builder.store(resize(args[2], stored), at, align=1)

    return types.void(array, index, vector), build


@intrinsic
def fill(_: Context, like: IntegerArray, value: types.Integer) -> Intrinsic:
    """Return a vector with `value` in every lane. Its lanes are as wide as `like`'s elements."""
    vector = Vector(_element_bits(like))

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return broadcast(builder, vector.llvm, context.cast(builder, args[1], value, like.dtype))

    return vector(like, value), build


@intrinsic
def popcount(_: Context, vector: Vector) -> Intrinsic:
    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return call(builder, f"llvm.ctpop.v{vector.lanes}i{vector.bits}", vector.llvm, args[0])

    return vector(vector), build


@intrinsic
def minimum(_: Context, left: Vector, right: Vector) -> Intrinsic:
    """Return the smaller of each pair of lanes, compared as unsigned integers."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return call(builder, f"llvm.umin.v{left.lanes}i{left.bits}", left.llvm, *args)

    return left(left, right), build


@intrinsic
def top_bit(_: Context, vector: Vector) -> Intrinsic:
    """Shift each lane's highest bit down to its lowest, and clear the others."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return builder.lshr(args[0], vector.llvm([vector.bits - 1] * vector.lanes))

    return vector(vector), build


@intrinsic
def argmax(_: Context, vector: Vector) -> Intrinsic:
    """Return the first lane with the greatest signed value.

    If all are negative it returns the number of lanes, as if one more lane held 0.
    """

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        name = f"llvm.vector.reduce.smax.v{vector.lanes}i{vector.bits}"
        greatest = call(builder, name, vector.llvm.element, args[0])
        zero = greatest.type(0)
        greatest = call(builder, f"llvm.smax.i{vector.bits}", zero.type, greatest, zero)
        equal = builder.icmp_signed("==", args[0], broadcast(builder, vector.llvm, greatest))
        return _first_flag(builder, equal)

    return types.int64(vector), build


@intrinsic
def first_above(
    _: Context, array: IntegerArray, index: types.Integer, limit: types.Integer
) -> Intrinsic:
    """Count how many of the 16 bytes from `index` on precede the first one above `limit`."""
    vector = Vector(8, 16)

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        loaded = builder.load(address(context, builder, signature, args, vector.llvm), align=1)
        limits = broadcast(builder, vector.llvm, args[2])
        return _first_flag(builder, builder.icmp_unsigned(">", loaded, limits))

    return types.int64(array, index, types.uint8), build


@intrinsic
def first_among(
    _: Context, vector: Vector, a: types.Integer, b: types.Integer, c: types.Integer
) -> Intrinsic:
    """Return the first lane that holds one of three bytes, or else the number of lanes."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        wanted = (broadcast(builder, vector.llvm, byte) for byte in args[1:])
        equal = (builder.icmp_unsigned("==", args[0], target) for target in wanted)
        return _first_flag(builder, reduce(builder.or_, equal))

    return types.int64(vector, types.uint8, types.uint8, types.uint8), build


@intrinsic
def pack_eight(
    _: Context, array: IntegerArray, index: types.Integer, count: types.Integer
) -> Intrinsic:
    """Pack up to eight 32-bit integers into the bytes of one 64-bit integer.

    Each is capped at 255, and the bytes after the first `count` are 127.
    """
    vector = Vector(32, 8)

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        loaded = builder.load(address(context, builder, signature, args, vector.llvm), align=1)
        capped = call(builder, "llvm.umin.v8i32", vector.llvm, loaded, vector.llvm([255] * 8))
        counts = broadcast(builder, vector.llvm, args[2])
        wanted = builder.icmp_signed("<", vector.llvm(list(range(8))), counts)
        kept = builder.select(wanted, capped, vector.llvm([127] * 8))
        return builder.bitcast(builder.trunc(kept, Vector(8, 8).llvm), ir.IntType(64))

    return types.uint64(array, index, types.int32), build


@intrinsic
def sum_of_minima(_: Context, a: IntegerArray, start: types.Integer, b: IntegerArray) -> Intrinsic:
    """Add up `min(a[i], b[i])` over the `RUN_LENGTH` bytes from `start` on."""
    run, widened = ir.VectorType(ir.IntType(8), RUN_LENGTH), ir.VectorType(_I32, RUN_LENGTH)

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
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
def transpose_16_by_16(
    _: Context,
    array: IntegerArray,
    source: types.Integer,
    target: types.Integer,
    stride: types.Integer,
) -> Intrinsic:
    """Copy a square of bytes within an array, turning its rows into columns."""
    line = ir.VectorType(ir.IntType(8), 16)
    halves = [
        ir.VectorType(_I32, 16)([first + i // 2 + i % 2 * 16 for i in range(16)])
        for first in (0, 8)
    ]

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> None:
        def row_at(corner: Value, row: int) -> Value:
            index = builder.add(corner, builder.mul(args[3], corner.type(row)))
            return address(context, builder, signature, (args[0], index), line)

        rows = [builder.load(row_at(args[1], row), align=1) for row in range(16)]
        for _ in range(4):  # Four perfect shuffles of 16 rows are a transposition.
            rows = [
                builder.shuffle_vector(rows[i], rows[i + 8], half)
                for i in range(8)
                for half in halves
            ]
        for row, values in enumerate(rows):
            builder.store(values, row_at(args[2], row), align=1)

    return types.void(array, types.intp, types.intp, types.intp), build


@intrinsic
def count_bits(_: Context, word: types.Integer) -> Intrinsic:
    """Count the set bits of one integer."""
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def prefetch(_: Context, array: IntegerArray, index: types.Integer) -> Intrinsic:
    """Start fetching an element into the cache. Harmless past the end of the array."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> None:
        at = address(context, builder, signature, args, ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), at, _I32(0), _I32(3), _I32(1))

    return types.void(array, index), build


def _define(python_operator: Callable[..., object], instruction: str) -> None:
    """Make a Python operator on two vectors of one type compile to an LLVM instruction."""

    @intrinsic
    def apply(_: Context, left: Vector, right: Vector) -> Intrinsic:
        def build(
            context: BaseContext, builder: IRBuilder, signature: Signature, args: Args
        ) -> Value:
            return getattr(builder, instruction)(*args)

        return left(left, right), build

    @overload(python_operator, strict=False, jit_options={"forceinline": True})
    def choose(left: types.Type, right: types.Type) -> Callable | None:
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
def _invert(_: Context, vector: Vector) -> Intrinsic:
    return vector(vector), lambda context, builder, signature, args: builder.not_(args[0])


@overload(operator.invert, strict=False, jit_options={"forceinline": True})
def _choose_invert(vector: types.Type) -> Callable | None:
    return (lambda vector: _invert(vector)) if isinstance(vector, Vector) else None
