"""Multiplying and adding in one go, on vectors that are not plain `lanes`: bytes in fours, and int32 in eights."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from spikeport.core.kernels.lanes import LANES, address, intrinsic

QUAD, EIGHT = 4, 8
MOST_BYTE = 127

_I8, _I16, _I32 = (ir.IntType(bits) for bits in (8, 16, 32))
_INSTRUCTIONS = {"+avx512vnni": 16, "+avxvnni": 8}
"""The CPU features that have a dot product of bytes, and the lanes of one such instruction."""


@cache
def dot_lanes() -> int:
    """The lanes that this CPU's dot product of bytes fills at once, or 0 if it has none."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return next((lanes for feature, lanes in _INSTRUCTIONS.items() if feature in features), 0)


def _picked(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(places))(list(places)))


def _by_instruction(builder: Any, operands: list[Any], lanes: int) -> Any:
    part = ir.VectorType(_I32, lanes)
    name = f"llvm.x86.avx512.vpdpbusd.{32 * lanes}"
    dot = cgutils.get_or_insert_function(builder.module, ir.FunctionType(part, [part] * 3), name)
    parts = [
        builder.call(dot, [_picked(builder, each, each, range(first, first + lanes)) for each in operands])
        for first in range(0, LANES, lanes)
    ]
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_picked(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
    return parts[0]


def _by_pairs(builder: Any, operands: list[Any]) -> Any:
    """The odd bytes and the even ones as int16, in the form that LLVM knows for a multiply-add of pairs."""
    (total, *factors), halves = operands, ir.VectorType(_I16, 2 * LANES)
    eight, wide = halves([8] * halves.count), ir.VectorType(_I32, 2 * LANES)
    odd = [builder.bitcast(each, halves) for each in factors]
    for both in (odd, [builder.shl(each, eight) for each in odd]):
        products = builder.mul(*(builder.sext(builder.ashr(each, eight), wide) for each in both))
        sides = (_picked(builder, products, products, range(first, 2 * LANES, 2)) for first in (0, 1))
        total = builder.add(total, builder.add(*sides))
    return total


@intrinsic
def add_dots(typing: Any, lanes: Any, array: Any, place: Any, weights: Any) -> Any:
    """Each lane gains the dot product of `array[place : place + QUAD]` with the four int8 of its lane of `weights`.

    The array's bytes must be from 0 to `MOST_BYTE`.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, _ = address(context, builder, array, args[1], args[2], QUAD)
        quad = builder.load(builder.bitcast(pointer, _I32.as_pointer()), align=1)
        one = builder.insert_element(args[0].type(None), quad, _I32(0))
        operands = [args[0], _picked(builder, one, one, [0] * LANES), args[3]]
        return _by_instruction(builder, operands, dot_lanes()) if dot_lanes() else _by_pairs(builder, operands)

    return lanes(lanes, array, types.int64, weights), codegen


@intrinsic
def add_eight(typing: Any, sums: Any, target: Any, values: Any, source: Any, factors: Any, place: Any) -> Any:
    """`sums[target:] += values[source:] * factors[place:]`, for `EIGHT` items of these int32 arrays."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [address(context, builder, signature.args[n], args[n], args[n + 1], EIGHT)[0] for n in (0, 2, 4)]
        total, *both = (builder.load(pointer, align=1) for pointer in pointers)
        builder.store(builder.add(total, builder.mul(*both)), pointers[0], align=1)
        return context.get_dummy_value()

    return types.none(sums, types.int64, values, types.int64, factors, types.int64), codegen
