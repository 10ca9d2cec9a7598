"""What the arithmetic operations mean, where an operator does not say it all.

Each is a NumPy function of arrays of one dtype. It must be total: the engine also computes it in
lanes that are switched off, whatever they hold.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpusim.ir.conversions import Array, quiet, round_to_odd
from gpusim.ir.types import F32, F64, I64, U32, U64, UNSIGNED


def _unsigned(x: Array) -> Array:
    return x.view(UNSIGNED[x.dtype.itemsize])


def _bits(x: Array) -> int:
    return int(8 * x.dtype.itemsize)


def shift_left(x: Array, count: Array) -> Array:
    return np.where(_unsigned(count) < _bits(x), x << count, 0)


def shift_right(x: Array, count: Array) -> Array:
    emptied = x >> _bits(x) - 1 if x.dtype.kind == "i" else 0
    return np.where(_unsigned(count) < _bits(x), x >> count, emptied)


def absolute(x: Array) -> Array:
    return np.fabs(x) if x.dtype.kind == "f" else np.where(x < 0, -x, x)


def multiply_high(a: Array, b: Array) -> Array:
    wide = I64 if a.dtype.kind == "i" else U64
    return (a.astype(wide) * b.astype(wide) >> 32).astype(a.dtype)


def multiply_high_64(a: Array, b: Array) -> Array:
    x, y, low = _unsigned(a), _unsigned(b), 0xFFFFFFFF
    middle = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32)
    carried = (x & low) * (y >> 32) + (middle & low)
    high = ((x >> 32) * (y >> 32) + (middle >> 32) + (carried >> 32)).view(a.dtype)
    return high - (a >> 63 & b) - (b >> 63 & a) if a.dtype.kind == "i" else high


def floor_divide(a: Array, b: Array) -> Array:
    """Python's `//`. A separate check reports a zero divisor."""
    b = np.where(b == 0, 1, b)
    if a.dtype.itemsize == 4:
        return np.floor(a.astype(F64) / b.astype(F64)).astype(I64).astype(a.dtype)
    if a.dtype.kind == "u":
        return a // b
    magnitude = (_unsigned(absolute(a)) // _unsigned(absolute(b))).view(a.dtype)
    return np.where(
        (a ^ b) < 0, -magnitude - (magnitude * absolute(b) != absolute(a)).astype(I64), magnitude
    )


def floor_modulo(a: Array, b: Array) -> Array:
    return a - floor_divide(a, b) * b


def quotient(a: Array, b: Array) -> Array:
    """C's `/`. On the card a zero divisor gives all ones, here and in the remainder."""
    if a.dtype.kind == "u":
        return np.where(b == 0, ~b, floor_divide(a, b))
    magnitude = floor_divide(_unsigned(absolute(a)), _unsigned(absolute(b))).view(a.dtype)
    return np.where(b == 0, ~b, np.where((a ^ b) < 0, -magnitude, magnitude))


def remainder(a: Array, b: Array) -> Array:
    return np.where(b == 0, ~b, a - quotient(a, b) * b)


def _extreme(a: Array, b: Array, a_wins: Array, zeros: Array) -> Array:
    """A number beats a NaN, and -0 is below +0."""
    return np.where(a == b, zeros.view(a.dtype), np.where(a_wins | (b != b), a, b))


def minimum(a: Array, b: Array) -> Array:
    if a.dtype.kind != "f":
        return np.minimum(a, b)
    return _extreme(a, b, a < b, _unsigned(a) | _unsigned(b))


def maximum(a: Array, b: Array) -> Array:
    if a.dtype.kind != "f":
        return np.maximum(a, b)
    return _extreme(a, b, a > b, _unsigned(a) & _unsigned(b))


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    return a.intrinsic("fma", b, c)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what it lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def half_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """In float64, where the product is exact, keeping what the sum loses as a sticky bit."""
    return round_to_odd(*two_sum(a.astype(F64) * b.astype(F64), c.astype(F64)))


def flushing(function: Callable[..., Array]) -> Callable[..., Array]:
    """A float32 operation that takes subnormal operands and results as zero."""

    def flush(x: Array) -> Array:
        bits = x.view(U32)
        return np.where(bits & 0x7F800000 == 0, bits & 0x80000000, bits).view(F32)

    return lambda *operands: flush(function(*map(flush, operands)))


def library(name: str) -> Callable[..., Array]:
    """A function of the C library, in float64 and so all but correctly rounded in float32."""

    def meaning(*operands: Array) -> Array:
        first, *others = (quiet(x.astype(F64)) for x in operands)
        return first.library(name, *others).astype(operands[0].dtype)

    return meaning


def reciprocal_square_root(x: Array) -> Array:
    return (1.0 / np.sqrt(x.astype(F64))).astype(x.dtype)


def population_count(x: Array) -> Array:
    return np.bitwise_count(_unsigned(x)).astype(x.dtype)


def leading_zeros(x: Array) -> Array:
    for distance in (1, 2, 4, 8, 16):
        x = x | x >> distance
    return population_count(~x)


def reverse_bits(x: Array) -> Array:
    for distance, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF)):
        x = x >> distance & mask | (x & mask) << distance
    return x >> 16 | x << 16


def wrapping_increment(x: Array, limit: Array) -> Array:
    return np.where(x >= limit, 0, x + 1)


def wrapping_decrement(x: Array, limit: Array) -> Array:
    return np.where((x == 0) | (x > limit), limit, x - 1)


def pack(low: Array, high: Array) -> Array:
    wide = UNSIGNED[2 * low.dtype.itemsize]
    return low.astype(wide) | high.astype(wide) << _bits(low)


def low_half(x: Array) -> Array:
    return x.astype(UNSIGNED[x.dtype.itemsize // 2])


def high_half(x: Array) -> Array:
    return low_half(x >> _bits(x) // 2)


def _byte(low: Array, high: Array, index: Array) -> Array:
    return np.where(index & 4 == 0, low, high) >> ((index & 3) << 3) & 0xFF


def _sign_fill(byte: Array) -> Array:
    return (byte >> 7) * 0xFF


def permute_bytes(low: Array, high: Array, selector: Array) -> Array:
    """PTX's `prmt`: each nibble picks one of eight bytes, or with its top bit that byte's sign."""
    result = selector & 0
    for position in range(4):
        nibble = selector >> 4 * position
        byte = _byte(low, high, nibble)
        picked: Array = np.where(nibble & 8 == 0, byte, _sign_fill(byte))
        result = result | picked << 8 * position
    return result


def permute_bytes_amd(high: Array, low: Array, selector: Array) -> Array:
    """`v_perm_b32`: each byte picks one of eight (0-7), a sign (8-11), 0 (12) or 0xFF."""
    result = selector & 0
    for position in range(4):
        code = selector >> 8 * position & 0xFF
        sign = _sign_fill(_byte(low, high, code << 1 | 1))
        special = np.where(code < 12, sign, (code > 12).astype(U32) * 0xFF)
        picked: Array = np.where(code < 8, _byte(low, high, code), special)
        result = result | picked << 8 * position
    return result


def shuffle_source(mode: str, lane: Array, operand: Array, width: Array) -> Array:
    """The lane that a CUDA shuffle reads. `operand` is already below the warp size."""
    first = lane & -width
    if mode == "index":
        return first | operand & (width - 1)
    if mode == "up":
        return np.where(lane - operand >= first, lane - operand, lane)
    source = lane + operand if mode == "down" else lane ^ operand
    return np.where(source < first + width, source, lane)
