"""Shuffles and votes. The lanes that take part are those that the source sends here together."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from gpusim.errors import CompileError
from gpusim.ir.nodes import Value, constant
from gpusim.ir.types import BOOL, I32, U32, UNSIGNED
from gpusim.lang import bits, promotion
from gpusim.lang.functions import truth
from gpusim.lang.ids import warp_size
from gpusim.lang.scalar import Scalar
from gpusim.lang.slicing import as_index
from gpusim.lang.tracer import current


def by_words(move: Callable[..., Value], *given: Any) -> Any:
    """Apply a 32-bit lane operation to values of any one type, or to tuples of them."""
    if isinstance(given[0], tuple):
        moved_parts = [by_words(move, *parts) for parts in zip(*given, strict=True)]
        return tuple.__new__(type(given[0]), moved_parts)  # a named tuple stays one
    tracer, first = current(), promotion.alone(given[0])
    dtype = first.dtype
    values = [first, *(promotion.stored(x, dtype, "the value moved") for x in given[1:])]
    if dtype.itemsize >= 4:
        columns = zip(*(bits.regroup([value], U32) for value in values), strict=True)
        return Scalar(bits.regroup([move(*column) for column in columns], dtype)[0])
    narrow = UNSIGNED[dtype.itemsize]
    moved = move(*(tracer.convert(tracer.view(value, narrow), U32) for value in values))
    return Scalar(tracer.view(tracer.convert(moved, narrow), dtype))


def _shuffle(mode: str, value: Any, operand: Any, width: Any) -> Any:
    lanes = warp_size()
    width = lanes if width is None else operator.index(width)
    if not 1 <= width <= lanes or width.bit_count() != 1:
        raise CompileError(f"a shuffle's width is a power of two up to {lanes}, not {width}")
    args = (promotion.cast(as_index(operand), I32).value, constant(I32, width))
    return by_words(
        lambda word: current().action("shuffle", word, *args, dtype=U32, detail=mode), value
    )


def shuffle(value: Any, lane: Any, width: Any = None) -> Any:
    """The value of lane `lane % width` in this lane's group of `width`."""
    return _shuffle("index", value, lane, width)


def shuffle_up(value: Any, delta: Any, width: Any = None) -> Any:
    """The value of the lane `delta` below; or this lane's own, if that is outside its group."""
    return _shuffle("up", value, delta, width)


def shuffle_down(value: Any, delta: Any, width: Any = None) -> Any:
    """The value of the lane `delta` above; or this lane's own, if that is outside its group."""
    return _shuffle("down", value, delta, width)


def shuffle_xor(value: Any, mask: Any, width: Any = None) -> Any:
    """The value of lane `lane ^ mask`; or this lane's own, if that is in a later group."""
    return _shuffle("xor", value, mask, width)


def _vote(mode: str, condition: Any) -> Any:
    dtype = UNSIGNED[warp_size() // 8] if mode == "ballot" else BOOL
    return Scalar(
        current().action("vote", promotion.exact(truth(condition)), dtype=dtype, detail=mode)
    )


def ballot(condition: Any) -> Any:
    """A bit for each active lane whose condition is true: a uint32, or at 64 lanes a uint64."""
    return _vote("ballot", condition)


def any_lane(condition: Any) -> Any:
    return _vote("any", condition)


def all_lanes(condition: Any) -> Any:
    return _vote("all", condition)
