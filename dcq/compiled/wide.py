"""Vectors of 32 floats that stay in registers. One holds a layer of a recurrent network.

They take the operators `+ - * /`. A number is broadcast to all the lanes wherever a vector is
expected.
"""

import operator
from collections.abc import Callable

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import overload

from dcq.compiled.simd import Args, FloatVector, Intrinsic, address, broadcast, call, intrinsic

LANES = 32
_TYPE = FloatVector(LANES)
_FLOATS = _TYPE.llvm

type Operand = FloatVector | types.Number


def _on_vectors(emit: Callable[..., Value], *kinds: Operand) -> Intrinsic:
    """Make an intrinsic that broadcasts any numbers among its arguments, and then calls `emit`."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        def vector(value: Value, kind: types.Type) -> Value:
            if kind == _TYPE:
                return value
            return broadcast(builder, _FLOATS, context.cast(builder, value, kind, types.float32))

        return emit(builder, *map(vector, args, signature.args, strict=True))

    return _TYPE(*kinds), build


@intrinsic
def fill(_: Context, number: types.Number) -> Intrinsic:
    return _on_vectors(lambda builder, vector: vector, number)


@intrinsic
def load(_: Context, array: types.Array, index: types.Integer) -> Intrinsic:
    """Load a vector from a flat index on."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return builder.load(address(context, builder, signature, args, _FLOATS), align=4)

    return _TYPE(array, types.int64), build


@intrinsic
def store(_: Context, array: types.Array, index: types.Integer, vector: FloatVector) -> Intrinsic:
    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> None:
        builder.store(args[2], address(context, builder, signature, args, _FLOATS), align=4)

    return types.void(array, types.int64, vector), build


@intrinsic
def multiply_add(_: Context, a: Operand, b: Operand, c: Operand) -> Intrinsic:
    """Return `a * b + c`, in one instruction if the processor has one for it."""
    name = f"llvm.fmuladd.v{LANES}f32"
    return _on_vectors(lambda builder, *vectors: call(builder, name, _FLOATS, *vectors), a, b, c)


@intrinsic
def if_greater(_: Context, a: Operand, b: Operand, then: Operand, otherwise: Operand) -> Intrinsic:
    """Choose `then` in the lanes where `a > b`, and `otherwise` in the others."""

    def emit(builder: IRBuilder, a: Value, b: Value, *choices: Value) -> Value:
        return builder.select(builder.fcmp_ordered(">", a, b), *choices)

    return _on_vectors(emit, a, b, then, otherwise)


@intrinsic
def total(_: Context, vector: FloatVector) -> Intrinsic:
    """Add up the lanes of a vector."""

    def build(context: BaseContext, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        (sums,), lanes = args, LANES
        while lanes := lanes // 2:
            upper = ir.VectorType(ir.IntType(32), LANES)([n ^ lanes for n in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, upper))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), build


def _define(python_operator: Callable[..., object], instruction: str) -> None:
    """Make a Python operator compile to an LLVM instruction if either operand is a vector."""

    @intrinsic
    def apply(_: Context, left: Operand, right: Operand) -> Intrinsic:
        return _on_vectors(
            lambda builder, *vectors: getattr(builder, instruction)(*vectors), left, right
        )

    @overload(python_operator, strict=False, jit_options={"forceinline": True})
    def choose(left: types.Type, right: types.Type) -> Callable | None:
        return (lambda left, right: apply(left, right)) if _TYPE in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
