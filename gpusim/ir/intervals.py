"""The range of an integer result, from the ranges of its operands.

Ranges let checks that cannot fail go, and tell whether a Python integer still fits 32 bits.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from gpusim.ir.nodes import Interval

_LONGEST_SHIFT = 128


def contains(outer: Interval, inner: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def union(*intervals: Interval) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    results = [function(x, y) for x in a for y in b]
    return min(results), max(results)


def _abs(a: Interval) -> Interval:
    return max(a[0], -a[1], 0), max(a[1], -a[0])


def _floor_div(a: Interval, b: Interval) -> Interval:
    if b[0] > 0 or b[1] < 0:
        return _corners(operator.floordiv, a, b)
    largest = _abs(a)[1]
    return (0 if min(a[0], b[0]) >= 0 else -largest), largest


def _floor_mod(a: Interval, b: Interval) -> Interval:
    if a[0] >= 0 and b[0] >= 0:
        return 0, min(a[1], max(b[1] - 1, 0))
    return min(b[0] + 1, 0), max(b[1] - 1, 0)


def _bitwise(a: Interval, b: Interval) -> Interval:
    power = 1 << max(max(end, ~end) for end in a + b).bit_length()
    return (0 if min(a[0], b[0]) >= 0 else -power), power - 1


def _and(a: Interval, b: Interval) -> Interval:
    masks = [high for low, high in (a, b) if low >= 0]
    return (0, min(masks)) if masks else _bitwise(a, b)


def _counts(count: Interval) -> Interval:
    """A negative count shifts everything out, as an oversized one does."""
    if count[0] < 0:
        return 0, _LONGEST_SHIFT
    return min(count[0], _LONGEST_SHIFT), min(count[1], _LONGEST_SHIFT)


def _truth(always: bool, never: bool) -> Interval:
    return int(always), int(not never)


def _apart(a: Interval, b: Interval) -> bool:
    return a[1] < b[0] or b[1] < a[0]


_RULES: dict[str, Callable[..., Interval]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": lambda a, b: _corners(operator.mul, a, b),
    "mul_high": lambda a, b: _corners(lambda x, y: x * y >> 32, a, b),
    "neg": lambda a: (-a[1], -a[0]),
    "abs": _abs,
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "floor_div": _floor_div,
    "floor_mod": _floor_mod,
    "and": _and,
    "or": _bitwise,
    "xor": _bitwise,
    "shl": lambda a, count: _corners(operator.lshift, a, _counts(count)),
    "shr": lambda a, count: _corners(operator.rshift, a, _counts(count)),
    "popcount": lambda a: (0, 64),
    "lt": lambda a, b: _truth(a[1] < b[0], a[0] >= b[1]),
    "le": lambda a, b: _truth(a[1] <= b[0], a[0] > b[1]),
    "eq": lambda a, b: _truth(False, _apart(a, b)),
    "ne": lambda a, b: _truth(_apart(a, b), False),
    "select": lambda _, a, b: union(a, b),
    "convert": lambda a: a,
    "move": lambda a: a,
}


def exact(op: str, operands: list[Interval]) -> Interval | None:
    """The range of `op` on integers of unlimited width, if it is known."""
    rule = _RULES.get(op)
    return rule(*operands) if rule else None
