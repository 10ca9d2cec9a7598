"""What an integer is known to be a multiple of, judging by how it was computed.

Library code uses it to prove, while tracing, that a vector starts on a boundary.
"""

from __future__ import annotations

from math import gcd

from gpusim.ir.nodes import Constant, Value
from gpusim.ir.types import WIDE_INTEGERS

LARGEST_MULTIPLE = 16
"""What is kept for a parameter or a merged value: no vector has more elements."""

_DEEPEST = 64  # instructions that one question reads back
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
