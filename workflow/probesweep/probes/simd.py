"""A SIMD vector of sixteen floats, as a Numba type.

LLVM maps it to whichever vector registers the processor has. LLVM's own vectoriser does not keep a tile of a matrix
product in registers, and doing so is what makes the MLP's kernel fast.

Each intrinsic returns its Numba signature, and a function of (context, builder, signature, args) that generates its
code. The lambdas below shorten those four names to their initials.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


_LANES = _Lanes()


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


def _vector_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(_address(context, builder, signature, args), _LLVM_VECTOR.as_pointer())


def _fill_lanes(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_LLVM_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call_llvm(builder: Any, name: str, result: Any, args: Any, **flags: Any) -> Any:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANES}f32")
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
def broadcast(_: Any, array: Any, index: Any) -> Any:
    """array[index] in every lane."""
    return _LANES(array, types.intp), lambda c, b, s, a: _fill_lanes(b, b.load(_address(c, b, s, a)))


@intrinsic
def constant(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _LANES(types.float32), lambda c, b, s, a: _fill_lanes(b, a[0])


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z."""
    return _LANES(_LANES, _LANES, _LANES), lambda c, b, s, a: _call_llvm(b, "fmuladd", _LLVM_VECTOR, a)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _LANES(_LANES), lambda c, b, s, a: _call_llvm(b, "sqrt", _LLVM_VECTOR, a)


@intrinsic
def relu(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], _LLVM_VECTOR(None)), _LLVM_VECTOR(None), args[0])

    return _LANES(_LANES), generate


@intrinsic
def sum_lanes(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = ir.FloatType()(-0.0)
        return _call_llvm(builder, "vector.reduce.fadd", ir.FloatType(), [start, args[0]], fastmath=("reassoc",))

    return types.float32(_LANES), generate


def _overload_operator(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, x: Any, y: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda c, b, s, a: getattr(b, instruction)(*a)

    def implementation(x: Any, y: Any) -> Any:
        return apply(x, y)

    @overload(python_operator)
    def choose(x: Any, y: Any) -> Any:
        return implementation if x == y == _LANES else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")
