"""Four neighbouring floats as one value, for kernels: a quad. Arithmetic works on quads, and between them and numbers.

The compiler finds vectors in short, plain loops by itself, but not where a step touches many arrays, or each step
another place. Indices are not checked, and count through a contiguous array of float32 as if it were flat.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import models, overload, register_model

from radflow_ros.jit import shared_kernel

Quad = Any
intrinsic: Any = extending.intrinsic  # Its type hints do not know that callers leave out the first argument.
_VECTOR = ir.VectorType(ir.FloatType(), 4)


class _QuadType(types.Type):
    pass


_QUAD = _QuadType("Quad")
register_model(_QuadType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any = _VECTOR) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())


def _vector(builder: Any, lanes: Any) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for lane, value in enumerate(lanes):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return _QUAD(array, types.int64), lambda *call: call[1].load(_pointer(*call), align=4)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.int64, _QUAD), generate


@intrinsic
def pairs(_: Any, array: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """The numbers at four indices, and those that follow them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def shuffled(left: Any, right: Any, *lanes: int) -> Any:
            return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(ir.IntType(32), 4), list(lanes)))

        pair = ir.VectorType(ir.FloatType(), 2)
        places = (_pointer(context, builder, signature, (arguments[0], index), pair) for index in arguments[1:])
        a, b, c, d = (builder.load(place, align=4) for place in places)
        halves = shuffled(a, b, 0, 1, 2, 3), shuffled(c, d, 0, 1, 2, 3)
        quads = shuffled(*halves, 0, 2, 4, 6), shuffled(*halves, 1, 3, 5, 7)
        return context.make_tuple(builder, signature.return_type, quads)

    return types.UniTuple(_QUAD, 2)(array, *[types.int64] * 4), generate


@intrinsic
def quad(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    return _QUAD(*[types.float32] * 4), lambda _context, builder, _signature, lanes: _vector(builder, lanes)


@intrinsic
def total(_: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        a, b, c, d = (builder.extract_element(arguments[0], ir.IntType(32)(lane)) for lane in range(4))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float32(_QUAD), generate


def _unary(name: str) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}.v4f32"), arguments)

    def typed(_: Any, value: Any) -> Any:
        return _QUAD(_QUAD), generate

    typed.__name__ = name
    return intrinsic(typed)


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return build(builder, *(one if one.type == _VECTOR else _vector(builder, [one] * 4) for one in arguments))

    def typed(_: Any, left: Any, right: Any) -> Any:
        return _QUAD(*(side if side == _QUAD else types.float32 for side in (left, right))), generate

    return intrinsic(typed)


def _define(operation: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    lanewise = _binary(build)

    overload(operation)(lambda a, b: (lambda a, b: lanewise(a, b)) if _QUAD in (a, b) else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
absolute, log, sqrt = map(_unary, ("fabs", "log", "sqrt"))
larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
smaller = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))


@shared_kernel
def exp(value: Quad) -> Quad:
    """A series for a 32nd of it, squared five times. Good to 2e-5 from -10 to 10, and level beyond 30."""
    x = smaller(larger(value, -30), 30) * (1 / 32)
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(5):
        power = power * power
    return power


@shared_kernel
def sigmoid(value: Quad) -> Quad:
    return 1 / (1 + exp(0 - value))


@shared_kernel
def softsign(value: Quad) -> Quad:
    return value / (1 + absolute(value))
