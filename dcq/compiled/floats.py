"""Vectors of 16 floats for kernels, for rows too short for the compiler to vectorise well."""

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature

from dcq.compiled.simd import Args, FloatVector, Intrinsic, address, broadcast, call, intrinsic

LANES = 16
_I32 = ir.IntType(32)
_TYPE = FloatVector(LANES)
_FLOATS, _INDICES = _TYPE.llvm, ir.VectorType(_I32, LANES)


def _first_lanes(builder: IRBuilder, count: Value) -> Value:
    """Return a mask that selects the first `count` lanes."""
    counts = broadcast(builder, _INDICES, builder.trunc(count, _I32))
    return builder.icmp_signed("<", _INDICES(list(range(LANES))), counts)


@intrinsic
def zeros(_: Context) -> Intrinsic:
    return _TYPE(), lambda context, builder, signature, args: _FLOATS(None)


@intrinsic
def load(_: Context, array: types.Array, index: types.Integer, count: types.Integer) -> Intrinsic:
    """Load up to `count` elements from a flat index on. Other lanes are 0, and read no memory."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        at = address(context, builder, signature, args, _FLOATS)
        lanes = _first_lanes(builder, args[2])
        return call(
            builder, "llvm.masked.load.v16f32.p0", _FLOATS, at, _I32(4), lanes, _FLOATS(None)
        )

    return _TYPE(array, index, types.int64), build


@intrinsic
def store(
    _: Context, array: types.Array, index: types.Integer, count: types.Integer, vector: FloatVector
) -> Intrinsic:
    """Write up to `count` lanes to an array, from a flat index on."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> None:
        at = address(context, builder, signature, args, _FLOATS)
        lanes = _first_lanes(builder, args[2])
        is_whole = builder.icmp_signed(">=", args[2], args[2].type(LANES))
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:  # On some processors a masked store takes ten times as long.
                builder.store(args[3], at, align=4)
            with part:
                call(
                    builder,
                    "llvm.masked.store.v16f32.p0",
                    ir.VoidType(),
                    args[3],
                    at,
                    _I32(4),
                    lanes,
                )

    return types.void(array, index, types.int64, vector), build


@intrinsic
def add_scaled(
    _: Context, total: FloatVector, factor: types.Number, vector: FloatVector
) -> Intrinsic:
    """Return `total + factor * vector`."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return builder.fadd(args[0], builder.fmul(broadcast(builder, _FLOATS, args[1]), args[2]))

    return _TYPE(total, types.float32, vector), build


@intrinsic
def at_least(_: Context, vector: FloatVector, size: types.Number) -> Intrinsic:
    """Return a bit for each lane, which is set if its absolute value is at least `size`."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        sizes = call(builder, "llvm.fabs.v16f32", _FLOATS, args[0])
        flags = builder.fcmp_ordered(">=", sizes, broadcast(builder, _FLOATS, args[1]))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector, types.float32), build
