"""Vectors of 16 floats for kernels, for rows too short for the compiler to vectorise well."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from dcq.compiled.simd import address, broadcast, call, intrinsic

LANES = 16
_I32 = ir.IntType(32)
_FLOATS, _INDICES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)


class _Floats(types.Type):
    pass


@register_model(_Floats)
class _FloatsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Floats) -> None:
        super().__init__(manager, kind, _FLOATS)


_TYPE = _Floats("Floats16")


def _first_lanes(builder: Any, count: Any) -> Any:
    counts = broadcast(builder, _INDICES, builder.trunc(count, _I32))
    return builder.icmp_signed("<", _INDICES(list(range(LANES))), counts)


@intrinsic
def zeros(_: Any) -> Any:
    return _TYPE(), lambda context, builder, signature, args: _FLOATS(None)


@intrinsic
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Up to `count` elements from a flat index on. The other lanes are 0, and read no memory."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        at = address(context, builder, signature, args, _FLOATS)
        lanes = _first_lanes(builder, args[2])
        return call(
            builder, "llvm.masked.load.v16f32.p0", _FLOATS, at, _I32(4), lanes, _FLOATS(None)
        )

    return _TYPE(array, index, types.int64), build


@intrinsic
def store(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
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
def add_scaled(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(args[0], builder.fmul(broadcast(builder, _FLOATS, args[1]), args[2]))

    return _TYPE(total, types.float32, vector), build


@intrinsic
def at_least(_: Any, vector: Any, size: Any) -> Any:
    """A bit for each lane, set if its absolute value is at least `size`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sizes = call(builder, "llvm.fabs.v16f32", _FLOATS, args[0])
        flags = builder.fcmp_ordered(">=", sizes, broadcast(builder, _FLOATS, args[1]))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector, types.float32), build
