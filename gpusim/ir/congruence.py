"""What an integer is a multiple of, and which bits it can have, judging by how it was computed.

Library code uses these to prove, while tracing, that a vector starts on a boundary, or that a sum
has no carry.
"""

from __future__ import annotations

from math import gcd

from gpusim.ir.build import defined_by
from gpusim.ir.nodes import Constant, Value
from gpusim.ir.types import INTEGERS, WIDE_INTEGERS

LARGEST_MULTIPLE = 16
"""What is kept for a parameter or a merged value: no vector has more elements."""

_DEEPEST = 64  # instructions that one question reads back
_DEEPEST_FOR_BITS = 8  # whose answers are not kept
_UNKNOWN = (1, 0)


def congruence(value: Value, depth: int = _DEEPEST) -> tuple[int, int]:
    """A modulus and a residue of `value`. The modulus of a constant is 0."""
    if value.dtype not in WIDE_INTEGERS:
        return _UNKNOWN
    if isinstance(value, Constant):
        return 0, value.number
    if value.congruence is None:
        value.congruence = _from_source(value, depth) if depth else _UNKNOWN
    return value.congruence


def _from_source(value: Value, depth: int) -> tuple[int, int]:
    source = value.source
    if source is None or source.op not in ("add", "sub", "mul", "move", "convert"):
        return _UNKNOWN
    (m, a), *rest = (congruence(arg, depth - 1) for arg in source.args)
    if not rest:
        return m, a
    ((n, b),) = rest
    if source.op == "mul":
        modulus, residue = gcd(m * n, m * b, n * a), a * b
    else:
        modulus, residue = gcd(m, n), a + b if source.op == "add" else a - b
    if modulus >> 64:
        modulus = gcd(modulus, LARGEST_MULTIPLE)
    return modulus, residue % modulus if modulus else residue


def possible_bits(value: Value, depth: int = _DEEPEST_FOR_BITS) -> int:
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
