"""SIMD vectors of float32 for kernels. Arithmetic works lane by lane, also between a vector and a number.

The compiler vectorises simple loops by itself, but not gathers or loops over many arrays. It splits vectors that are
wider than the processor's registers. Indices are not checked, and treat a contiguous array as flat.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import models, overload, register_model

LANES = 8  # of a vector. A pair has two, and a quad four.
Vector = Any
intrinsic: Any = extending.intrinsic  # Its type hints do not know that callers leave out the first argument.
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"Vector{lanes}")
        self.lanes = lanes


def _floats(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _floats(kind.lanes)))


def _pointer(context: Any, builder: Any, signature: Any, array: Any, index: Any, lanes: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _floats(lanes).as_pointer())


def _vector(builder: Any, numbers: Sequence[Any]) -> Any:
    vector = ir.Constant(_floats(len(numbers)), None)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _INDEX(lane))
    return vector


def _shuffled(builder: Any, left: Any, right: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INDEX, len(lanes)), list(lanes)))


def _joined(builder: Any, vectors: Sequence[Any]) -> Any:
    if len(vectors) == 1:
        return vectors[0]
    left, right = _joined(builder, vectors[: len(vectors) // 2]), _joined(builder, vectors[len(vectors) // 2 :])
    return _shuffled(builder, left, right, range(2 * left.type.count))


def _loader(lanes: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments[0], arguments[1], lanes), align=4)

    return intrinsic(lambda _, array, index: (_VectorType(lanes)(array, types.int64), generate))


load_pair, load_quad, load = map(_loader, (2, 4, LANES))


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _pointer(context, builder, signature, arguments[0], arguments[1], value.lanes)
        builder.store(arguments[2], place, align=4)

    return types.void(array, types.int64, value), generate


@intrinsic
def pairs(_: Any, array: Any, offset: Any, indices: Any, first: Any) -> Any:
    """The numbers at `offset` plus each of LANES indices from `indices[first]` on, and the numbers that follow them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, found = context.make_array(indices)(context, builder, arguments[2]).data, []
        start = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        for lane in (0, 1, 4, 5, 2, 3, 6, 7):  # In this order, the shuffles stay within each half of a register.
            entry = builder.gep(builder.gep(table, [arguments[3]]), [_INDEX(lane)])
            place = builder.gep(start, [builder.zext(builder.load(entry), ir.IntType(64))])
            found.append(builder.load(builder.bitcast(place, _floats(2).as_pointer()), align=4))
        halves = _joined(builder, found[:4]), _joined(builder, found[4:])
        both = [_shuffled(builder, *halves, [lane + k for lane in (0, 2, 8, 10, 4, 6, 12, 14)]) for k in range(2)]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(_VectorType(LANES), 2)(array, types.int64, indices, types.int64), generate


@intrinsic
def pair(_: Any, first: Any, second: Any) -> Any:
    return _VectorType(2)(*[types.float32] * 2), lambda _context, builder, _signature, lanes: _vector(builder, lanes)


@intrinsic
def quad(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    return _VectorType(4)(*[types.float32] * 4), lambda _context, builder, _signature, lanes: _vector(builder, lanes)


@intrinsic
def uniform(_: Any, number: Any) -> Any:
    return _VectorType(LANES)(types.float32), lambda _context, builder, _signature, one: _vector(builder, one * LANES)


@intrinsic
def total(_: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while (half := sums.type.count // 2) > 0:
            sums = builder.fadd(*(_shuffled(builder, sums, sums, range(first, first + half)) for first in (0, half)))
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(value), generate


def _lanewise(build: Callable[..., Any], *operands: Any) -> Any:
    """An intrinsic's signature and code. Numbers among the operands fill all lanes."""
    kind = next(operand for operand in operands if isinstance(operand, _VectorType))

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vectors = (
            one if one.type == _floats(kind.lanes) else _vector(builder, [one] * kind.lanes) for one in arguments
        )
        return build(builder, *vectors)

    return kind(*(kind if isinstance(operand, _VectorType) else types.float32 for operand in operands)), generate


def _builtin(name: str) -> Callable[..., Any]:
    def build(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        signature = ir.FunctionType(kind, [kind] * len(vectors))
        return builder.call(get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f32"), vectors)

    return build


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(lambda _, left, right: _lanewise(build, left, right))


def _define(operation: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    lanewise = _binary(build)

    @overload(operation)
    def _(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return lanewise(a, b)

        return apply if isinstance(a, _VectorType) or isinstance(b, _VectorType) else None


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """As one instruction, where the processor has it."""
    return _lanewise(_builtin("fmuladd"), first, second, addend)
