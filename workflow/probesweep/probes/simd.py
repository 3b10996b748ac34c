"""Sixteen floats as one value, for Numba.

LLVM maps them to the registers that the processor has. Its own vectoriser does not keep a tile of a
matrix product in registers, which is what makes the MLP's kernel fast.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_IR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _IR)


_LANES = _Lanes()


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


def _vector_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(_address(context, builder, signature, args), _IR.as_pointer())


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_IR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call(builder: Any, name: str, result: Any, args: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, args, **flags)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + LANES], without a bounds check."""
    return _LANES(array, types.intp), lambda c, b, s, a: b.load(_vector_address(c, b, s, a), align=4)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _LANES), generate


@intrinsic
def spread(_: Any, array: Any, index: Any) -> Any:
    """array[index] in every lane."""
    return _LANES(array, types.intp), lambda c, b, s, a: _repeat(b, b.load(_address(c, b, s, a)))


@intrinsic
def constant(_: Any, value: Any) -> Any:
    return _LANES(types.float32), lambda c, b, s, a: _repeat(b, a[0])


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    return _LANES(_LANES, _LANES, _LANES), lambda c, b, s, a: _call(b, "fmuladd", _IR, a)


@intrinsic
def root(_: Any, x: Any) -> Any:
    return _LANES(_LANES), lambda c, b, s, a: _call(b, "sqrt", _IR, a)


@intrinsic
def relu(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], _IR(None)), _IR(None), args[0])

    return _LANES(_LANES), generate


@intrinsic
def total(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = ir.FloatType()(-0.0)
        return _call(builder, "vector.reduce.fadd", ir.FloatType(), [start, args[0]], fastmath=("reassoc",))

    return types.float32(_LANES), generate


def _define(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, x: Any, y: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda c, b, s, a: getattr(b, instruction)(*a)

    def implementation(x: Any, y: Any) -> Any:
        return apply(x, y)

    @overload(python_operator)
    def choose(x: Any, y: Any) -> Any:
        return implementation if x == y == _LANES else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
