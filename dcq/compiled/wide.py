"""Vectors of 32 floats that stay in registers: one layer of a recurrent network.

They take the operators `+ - * /`, and wherever one is expected a number stands for 32 of itself.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from dcq.compiled.simd import address, broadcast, call, intrinsic

LANES = 32
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Wide(types.Type):
    pass


@register_model(_Wide)
class _WideModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Wide) -> None:
        super().__init__(manager, kind, _FLOATS)


_TYPE = _Wide("Floats32")


def _on_vectors(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and the code of an intrinsic whose arguments are vectors or numbers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def vector(value: Any, kind: Any) -> Any:
            if kind == _TYPE:
                return value
            return broadcast(builder, _FLOATS, context.cast(builder, value, kind, types.float32))

        return emit(builder, *map(vector, args, signature.args, strict=True))

    return _TYPE(*kinds), build


@intrinsic
def fill(_: Any, number: Any) -> Any:
    return _on_vectors(lambda builder, vector: vector, number)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """From a flat index on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, signature, args, _FLOATS), align=4)

    return _TYPE(array, types.int64), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, signature, args, _FLOATS), align=4)

    return types.void(array, types.int64, vector), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where there is one."""
    name = f"llvm.fmuladd.v{LANES}f32"
    return _on_vectors(lambda builder, *own: call(builder, name, _FLOATS, *own), a, b, c)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), *choices)

    return _on_vectors(emit, a, b, then, otherwise)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (sums,), lanes = args, LANES
        while lanes := lanes // 2:
            upper = ir.VectorType(ir.IntType(32), LANES)([n ^ lanes for n in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, upper))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), build


def _define(python_operator: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _on_vectors(lambda builder, *own: getattr(builder, instruction)(*own), left, right)

    @overload(python_operator, strict=False, jit_options={"forceinline": True})
    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if _TYPE in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
