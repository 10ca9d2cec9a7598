"""Reading subscripts: indices, slices, and the run of elements that a vector covers."""

from __future__ import annotations

import operator
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.errors import CompileError
from gpusim.ir.build import defined_by
from gpusim.ir.nodes import Constant, Value
from gpusim.ir.types import INTEGERS
from gpusim.lang import arithmetic, promotion
from gpusim.lang.scalar import Argument, Scalar
from gpusim.lang.tracer import current
from gpusim.layout import AnyLayout, Layout, MarkedInt, SwizzledLayout
from gpusim.layout.integers import add, equals, multiply

_LONGEST_SUM = 64  # instructions followed to find that a slice's length is constant


class Trip(MarkedInt):
    """The index of an unrolled `range`. As a subscript it behaves as if the loop had been kept."""

    __slots__ = ()


def as_index(x: Any) -> Any:
    """A Python integer, or a run-time one."""
    if type(x) is int or isinstance(x, MarkedInt):
        return x
    if isinstance(x, Scalar) and promotion.kind(x) is not float:
        number = x + 0 if promotion.kind(x) is bool else x
        value = None if isinstance(number, Argument) else number.value
        return Trip(value.number) if isinstance(value, Constant) else number
    if isinstance(x, int | np.integer):
        return int(x)
    advice = "; use // or int(...)" if promotion.is_number(x) else ""
    raise CompileError(f"an index must be an integer, not {promotion.describe(x)}{advice}")


def from_the_end(x: Any, extent: Any) -> Any:
    """A negative constant counts from the end, as in Python."""
    return (
        x + extent
        if type(x) is int and x < 0 and (isinstance(extent, Scalar) or x >= -extent)
        else x
    )


def _terms(x: Any) -> Counter[Value | None]:
    """`x` as a sum of multiples of values. None stands for 1."""
    terms: Counter[Value | None] = Counter()
    pending, budget = [(promotion.exact(x), 1)], _LONGEST_SUM
    while pending:
        value, factor = pending.pop()
        source = defined_by(value, "add", "sub", "mul", "convert") if budget else None
        budget = max(budget - 1, 0)
        args = source.args if source else ()
        fixed = [arg for arg in args if isinstance(arg, Constant)]
        if isinstance(value, Constant):
            terms[None] += factor * value.number
        elif source and source.op in ("add", "sub"):
            pending += [(args[0], factor), (args[1], factor if source.op == "add" else -factor)]
        elif source and source.op == "mul" and fixed:
            pending.append((args[args[0] is fixed[0]], factor * fixed[0].number))
        elif len(args) == 1 and args[0].dtype in INTEGERS and args[0].bounds == value.bounds:
            pending.append((args[0], factor))
        else:
            terms[value] += factor
    return terms


def _constant_difference(stop: Any, start: Any) -> int | None:
    if isinstance(stop, Argument) or isinstance(start, Argument):
        return None
    terms = _terms(stop)
    terms.subtract(_terms(start))
    return None if any(n for value, n in terms.items() if value) else int(terms[None])


@dataclass
class Cut:
    """A slice of one axis. One that `overhangs` may reach outside the axis."""

    start: Any
    count: Any
    step: int
    overhangs: bool


def cut(part: slice, extent: Any) -> Cut | None:
    """None for the whole axis. A slice with a run-time start keeps its length past the end."""
    start, stop, step = (
        x if x is None else as_index(x) for x in (part.start, part.stop, part.step)
    )
    step = 1 if step is None else operator.index(step)
    if start is None and stop is None and step == 1:
        return None
    if not step:
        raise CompileError("a slice's step cannot be zero")
    if _is_host(start, stop, extent):
        indices = range(extent)[start:stop:step]
        return Cut(indices.start if indices else 0, len(indices), step, False)
    if step < 0:
        raise CompileError("a slice with run-time bounds needs a positive step")
    start, stop = _end(start, 0, extent), _end(stop, extent, extent)
    length = None if part.stop is None else _constant_difference(stop, start)
    start, stop = promotion.python_integer(start), promotion.python_integer(stop)
    if length is None:
        message = ("a slice's run-time end is negative; add the extent to it",)
        for end in (start, stop):
            valid = promotion.within(promotion.exact(end), (0, 2**63))
            current().check(valid, "out-of-bounds", message)
        length = arithmetic.binary("min", stop, extent) - start
    count = (length + (step - 1)) // step if step > 1 else length
    count = count.number if isinstance(count, Argument) else count
    return Cut(
        start,
        arithmetic.binary("max", count, 0) if isinstance(count, Scalar) else max(count, 0),
        step,
        True,
    )


def _end(given: Any, default: Any, extent: Any) -> Any:
    """One end of a slice. A negative constant counts from the end, as far as the start."""
    if given is None or isinstance(given, Scalar) or given >= 0:
        return default if given is None else given
    end = given + extent
    return arithmetic.binary("max", end, 0) if isinstance(end, Scalar) else max(end, 0)


def _is_host(*numbers: Any) -> bool:
    return not any(isinstance(x, Scalar) for x in numbers)


def apply_cuts(layout: AnyLayout, parts: list[Any]) -> tuple[AnyLayout, Any]:
    """A slice's layout and offset. Each part is an index, a `Cut`, or None for a whole axis."""
    if isinstance(layout, SwizzledLayout):
        inner, offset = apply_cuts(layout.layout, parts)
        assert isinstance(inner, Layout)
        return SwizzledLayout(layout.swizzle, add(layout.offset, offset), inner), 0
    shape, stride, offset = [], [], 0
    for mode, part in zip(layout, parts, strict=True):
        if part is None:
            shape.append(mode.shape)
            stride.append(mode.stride)
        elif isinstance(part, Cut):
            leaves = [leaf for leaf in mode.leaves if not equals(leaf[0], 1)] or mode.leaves
            if len(leaves) > 1:
                raise CompileError(
                    f"the nested mode {mode} can only be taken whole; use a CuTe divide to tile it"
                )
            shape.append(part.count)
            stride.append(multiply(leaves[0][1], part.step))
            offset = add(offset, multiply(part.start, leaves[0][1]))
        else:
            offset = add(offset, mode(part))
    return Layout(shape, stride), offset


def vector_end(layout: AnyLayout, index: list[Any], count: int) -> tuple[list[Any], Any, Any]:
    """The index of a vector's last element; and its position in, and the length of, its run.

    The run is the fewest leaves that are adjacent in memory and hold `count` elements.
    """
    if isinstance(layout, SwizzledLayout):
        if layout.swizzle.bits and count > 1 << layout.swizzle.base:
            raise CompileError(
                f"{layout.swizzle} keeps only {1 << layout.swizzle.base} elements together, "
                f"so they cannot be moved {count} at a time"
            )
        layout = layout.layout
    leaves = []  # axis, the weight of the leaf in its axis's index, extent, stride, is the last
    for axis, mode in enumerate(layout):
        weight = 1
        for number, (extent, stride) in enumerate(mode.leaves, 1):
            leaves.append((axis, weight, extent, stride, number == len(mode.leaves)))
            weight = multiply(weight, extent)
    run: list[tuple[Any, ...]] = []
    length = 1
    while isinstance(length, int) and length < count:
        following = [leaf for leaf in leaves if equals(leaf[3], length) and not equals(leaf[2], 1)]
        if not following:
            if run or any(equals(leaf[3], 1) for leaf in leaves):
                return index, count - 1, length  # adjacent, but too few: out of bounds
            raise CompileError(
                f"no axis of the layout {layout} has a constant stride of 1, so it has no {count} "
                "adjacent elements; move them one at a time"
            )
        run.append((*following[-1], length))
        length = multiply(length, following[-1][2])
    digits = [_digit(index[axis], weight, extent, last) for axis, weight, extent, _, last, _ in run]
    position: Any = count - 1
    for digit, leaf in zip(digits, run, strict=True):
        position = add(position, multiply(digit, leaf[-1]))
    end = list(index)
    for digit, (axis, weight, extent, _, _, step) in zip(digits, run, strict=True):
        moved = count - 1 if len(run) == 1 else _digit(position, step, extent, False) - digit
        end[axis] = add(end[axis], multiply(moved, weight))
    return end, position, length


def _digit(x: Any, weight: Any, extent: Any, last: bool) -> Any:
    x = x if equals(weight, 1) else x // weight
    return x if last else x % extent
