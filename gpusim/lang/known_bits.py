"""Which bits of a run-time integer can be set."""

from __future__ import annotations

from gpusim.ir.build import defined_by
from gpusim.ir.nodes import Constant, Value
from gpusim.ir.types import INTEGERS

_DEEPEST = 8  # instructions followed


def possible_bits(value: Value, depth: int = _DEEPEST) -> int:
    """A mask that holds every bit that `value` can have. It is negative if `value` can be."""
    if value.dtype not in INTEGERS:
        return -1
    if isinstance(value, Constant):
        return int(value.number)
    low, high = value.bounds
    in_range = -1 if low < 0 else (1 << int(high).bit_length()) - 1
    source = defined_by(value, "add", "mul", "shl", "and", "convert") if depth else None
    if source is None or low < 0:
        return in_range
    masks = [possible_bits(arg, depth - 1) for arg in source.args]
    a, b = masks[0], masks[-1]
    if source.op in ("and", "convert"):
        return in_range & a & b
    if source.op == "add":
        return in_range & (-_lowest(a | b) if a & b else a | b)
    if source.op == "shl":
        known = isinstance(source.args[1], Constant) and 0 <= b < 8 * value.dtype.itemsize
        return in_range & a << b if known else in_range
    if a == _lowest(a) or b == _lowest(b):  # One factor is a power of two, or zero.
        return in_range & a * b
    return in_range & -(_lowest(a) * _lowest(b))


def _lowest(mask: int) -> int:
    return mask & -mask
