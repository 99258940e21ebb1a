"""Thirty-two int32 values as one Numba value, so that a kernel computes on a tile of neurons at once.

Numba vectorises only long, plain loops, and event-driven work has none. LLVM lowers these vectors to whatever the CPU
has. An operator takes lanes or an integer on either side, and a comparison gives flags, one for each lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

from spikeport.core.kernels.jit import inlined

LANES = 32

intrinsic: Any = extending.intrinsic  # its annotations would have callers pass the typing context

at = np.uint64
"""An index that is never negative, which Numba would otherwise test at each use."""

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_Typing = tuple[Any, Callable[..., Any]]


class _Vector(types.Type):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"spikeport.lanes{bits}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.IntType(vector.bits), LANES))


_LANES, _FLAGS = _Vector(32), _Vector(1)
_VECTOR = ir.VectorType(_I32, LANES)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Any = _VECTOR) -> Any:
    if isinstance(kind, _Vector):
        return value
    item = context.cast(builder, value, kind, types.Integer.from_bitwidth(vector.element.width))
    first = builder.insert_element(vector(None), item, _I32(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


def _widest(*operands: Any) -> _Vector:
    """The kind of lanes that integers among these operands are spread to."""
    return next((each for each in operands if isinstance(each, _Vector) and each != _FLAGS), _LANES)


def _lanewise(result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> _Typing:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, pairs = context.get_value_type(_widest(*operands)), zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, vector) for pair in pairs))

    return result(*operands), codegen


def _define(function: Callable[..., Any], emit: Callable[..., Any], result: _Vector | None = None) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> _Typing:
        return _lanewise(result or (left if isinstance(left, _Vector) else right), (left, right), emit)

    @overload(function, inline="always")
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's own signature
        return (lambda left, right: apply(left, right)) if _Vector in (type(left), type(right)) else None


_define(operator.add, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.sub)
_define(operator.mul, ir.IRBuilder.mul)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.lshift, ir.IRBuilder.shl)
_define(operator.rshift, ir.IRBuilder.ashr)
_define(operator.lt, lambda builder, a, b: builder.icmp_signed("<", a, b), _FLAGS)
_define(operator.gt, lambda builder, a, b: builder.icmp_signed(">", a, b), _FLAGS)
_define(operator.ne, lambda builder, a, b: builder.icmp_signed("!=", a, b), _FLAGS)


@intrinsic
def spread(typing: Any, value: Any) -> _Typing:
    """`value` in every lane."""
    return _lanewise(_LANES, (value,), lambda builder, lanes: lanes)


@intrinsic
def where(typing: Any, flags: Any, chosen: Any, other: Any) -> _Typing:
    return _lanewise(_widest(chosen, other), (flags, chosen, other), ir.IRBuilder.select)


@intrinsic
def magnitude(typing: Any, lanes: Any) -> _Typing:
    return _lanewise(_LANES, (lanes,), lambda b, x: b.select(b.icmp_signed("<", x, _VECTOR(None)), b.neg(x), x))


@intrinsic
def bits(typing: Any, flags: Any) -> _Typing:
    """Flags as an integer, with lane 0 in the lowest bit."""
    return _lanewise(types.int64, (flags,), lambda builder, flags: builder.zext(builder.bitcast(flags, _I32), _I64))


@intrinsic
def flagged(typing: Any, word: Any) -> _Typing:
    """The reverse of `bits`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(context.cast(builder, args[0], word, types.uint32), ir.VectorType(ir.IntType(1), LANES))

    return _FLAGS(word), codegen


@intrinsic
def total(typing: Any, lanes: Any) -> _Typing:
    """The sum of the lanes, which must be from 0 to 2^32 - 1."""

    def emit(builder: Any, lanes: Any) -> Any:
        name = f"llvm.vector.reduce.add.v{LANES}i32"
        add = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_I32, [_VECTOR]), name)
        return builder.zext(builder.call(add, [lanes]), _I64)

    return _lanewise(types.int64, (lanes,), emit)


@intrinsic
def lowest_bit(typing: Any, word: Any) -> _Typing:
    """The place of the lowest set bit of an int64 that is not 0."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def bit_count(typing: Any, word: Any) -> _Typing:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


def address(context: Any, builder: Any, kind: Any, array: Any, place: Any, count: int = LANES) -> tuple[Any, Any]:
    """For an intrinsic: a pointer to so many items of an array as one vector, and that vector's type."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (place, builder.add(place, place.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(view.data, [place]), vector.as_pointer()), vector


def _loading(lanes: _Vector, array: Any) -> Callable[..., Any]:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = address(context, builder, array, *args[-2:])
        value, wanted = builder.load(pointer, align=1), context.get_value_type(lanes)
        return value if vector == wanted else builder.sext(value, wanted)

    return codegen


@intrinsic
def load(typing: Any, array: Any, place: Any) -> _Typing:
    """`array.flat[place : place + LANES]`, from a contiguous array whose items have at most 32 bits."""
    return _LANES(array, types.int64), _loading(_LANES, array)


@intrinsic
def load_like(typing: Any, like: Any, array: Any, place: Any) -> _Typing:
    """`load`, into lanes as narrow as the items of the array `like`. They only add to lanes of their own kind."""
    lanes = _Vector(like.dtype.bitwidth)
    return lanes(like, array, types.int64), _loading(lanes, array)


@intrinsic
def widened(typing: Any, like: Any, lanes: Any) -> _Typing:
    """Lanes that are taken as unsigned, made as wide as the items of the array `like`."""
    wide = _Vector(like.dtype.bitwidth)
    return wide(like, lanes), lambda context, builder, _, args: builder.zext(args[1], context.get_value_type(wide))


@intrinsic
def bits_from(typing: Any, array: Any, bit: Any) -> _Typing:
    """At least 57 bits of a contiguous array, from the one at this place. It reads eight bytes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view, byte = context.make_array(array)(context, builder, args[0]), builder.ashr(args[1], _I64(3))
        if context.enable_boundscheck:
            for end in (byte, builder.add(byte, _I64(7))):
                cgutils.do_boundscheck(context, builder, end, builder.mul(view.nitems, view.itemsize))
        first = builder.gep(builder.bitcast(view.data, cgutils.voidptr_t), [byte])
        word = builder.load(builder.bitcast(first, _I64.as_pointer()), align=1)
        return builder.lshr(word, builder.and_(args[1], _I64(7)))

    return types.int64(array, types.int64), codegen


@intrinsic
def store(typing: Any, array: Any, place: Any, value: Any) -> _Typing:
    """The reverse of `load`. Narrow items keep the low bits."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = address(context, builder, array, *args[:2])
        lanes = _spread(context, builder, args[2], value)
        builder.store(lanes if vector == lanes.type else builder.trunc(lanes, vector), pointer, align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, value), codegen


@intrinsic
def prefetch(typing: Any, array: Any, place: Any) -> _Typing:
    """Start to bring `array[place]` into the cache."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [builder.bitcast(item, cgutils.voidptr_t), _I32(0), _I32(3), _I32(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), codegen


@inlined
def tallied(counts: Any, flags: Any) -> Any:
    """One more in each flagged lane. In a loop, that and one `total` are quicker than counting `bits`."""
    return where(flags, counts + 1, counts)


@inlined
def set_items(array: Any, first: int, stop: int) -> int:
    """A bit for each non-zero item of `array.flat[first:stop]`, up to `LANES`. It reads that many in any case."""
    return bits(load(array, first) != 0) & ((1 << min(stop - first, LANES)) - 1)


def aligned_zeros(size: int, dtype: DTypeLike) -> np.ndarray:
    """Zeros that begin on a cache line, so that no tile straddles more lines than it must."""
    spare = np.zeros(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]
