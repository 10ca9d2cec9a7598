"""What converting between number types means on a GPU.

These are NumPy functions of arrays; the engine compiles the same ones to SIMD code. Small floats
(16 and 8 bits) travel as their bits, in an unsigned integer.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.ir import types
from gpusim.ir.types import BOOL, F32, F64, U32, U64, DType

Array = Any  # a NumPy array, or the engine's stand-in for one

_MAGNITUDE, _INFINITY, _CANONICAL_NAN = 0x7FFFFFFF, 0x7F800000, 0x7FFFFFFF
_QUIET, _INVALID = 1 << 51, 0xFFF8 << 48  # float64's: a bit, and the NaN that 0 / 0 gives


@dataclass(frozen=True)
class SmallFloat:
    """A format's fields, and the codes of its special values."""

    bits: int
    mantissa: int
    bias: int
    largest: int  # the code of the largest finite value
    has_infinity: bool  # as the next code; the codes after that are NaN
    nan: int

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def has_negative_zero(self) -> bool:
        return self.nan != self.sign


FORMATS = {
    types.F16: SmallFloat(16, 10, 15, 0x7BFF, True, 0x7FFF),
    types.BF16: SmallFloat(16, 7, 127, 0x7F7F, True, 0x7FFF),
    types.E4M3: SmallFloat(8, 3, 7, 0x7E, False, 0x7F),
    types.E5M2: SmallFloat(8, 2, 15, 0x7B, True, 0x7F),
    types.E4M3_FNUZ: SmallFloat(8, 3, 8, 0x7F, False, 0x80),
    types.E5M2_FNUZ: SmallFloat(8, 2, 16, 0x7F, False, 0x80),
}

DIRECT: tuple[tuple[DType, DType], ...] = (
    *(
        (source, target)
        for source in types.WIDE_INTEGERS + types.WIDE_FLOATS
        for target in types.WIDE_INTEGERS + types.WIDE_FLOATS
        if source != target
    ),
    *(pair for t in (BOOL, *types.NARROW_INTEGERS) for pair in ((t, types.I32), (types.I32, t))),
    *(pair for t in FORMATS for pair in ((t, F32), (F32, t), (F64, t))),
)
"""The conversions that are one instruction. Others go through int32, float32 or float64."""


def carrier(dtype: DType) -> DType:
    """The dtype of the arrays that hold values of `dtype`."""
    return types.UNSIGNED[dtype.itemsize] if dtype in FORMATS else dtype


def canonical(x: Array) -> Array:
    """Float32 arithmetic on the card gives one NaN, whatever went in."""
    if x.dtype != F32:
        return x
    return np.where(x != x, U32.type(_CANONICAL_NAN), x.view(U32)).view(F32)


def quiet(x: Array) -> Array:
    """A float64, with the quiet bit set if it is a NaN."""
    return np.where(x != x, (x.view(U64) | _QUIET).view(F64), x)


def pass_nan(result: Array, operands: list[Array]) -> Array:
    """Float64 arithmetic on the card passes on the first NaN of `operands`, sign and all."""
    nan = U64.type(_INVALID)
    for operand in reversed(operands):
        nan = np.where(operand != operand, operand.view(U64) | _QUIET, nan)
    return np.where(result != result, nan, result.view(U64)).view(F64)


def widen(code: Array, dtype: DType) -> Array:
    """A small float as float32, which is exact."""
    form = FORMATS[dtype]
    code = code.astype(U32)
    if dtype == types.BF16:
        return (code << 16).view(F32)
    magnitude = code & (form.sign - 1)
    value = ((magnitude << 23 - form.mantissa).view(F32) * 2.0 ** (127 - form.bias)).view(U32)
    if form.has_infinity:
        value = np.where(magnitude == form.largest + 1, _INFINITY, value)
    value = value | (code & form.sign) << 32 - form.bits
    last_number = form.largest + form.has_infinity
    is_nan = magnitude > last_number if form.has_negative_zero else code == form.nan
    return np.where(is_nan, _CANONICAL_NAN, value).view(F32)


def narrow(x: Array, dtype: DType) -> Array:
    """Round to nearest even. The 8-bit formats saturate; the 16-bit ones overflow."""
    form = FORMATS[dtype]
    if x.dtype == F64:
        single = x.astype(F32)
        x = round_to_odd(single, x - single.astype(F64))
    dropped = 23 - form.mantissa
    magnitude = x.view(U32) & _MAGNITUDE
    half = (magnitude >> dropped & 1) + ((1 << dropped - 1) - 1)
    code = (magnitude - (127 - form.bias << 23) + half) >> dropped
    if form.bias != 127:
        # Adding a number whose last place is the smallest subnormal does the rounding.
        ruler = F32.type(2.0 ** (24 - form.bias - form.mantissa))
        subnormal = (magnitude.view(F32) + ruler).view(U32) - ruler.view(U32)
        code = np.where(magnitude < 128 - form.bias << 23, subnormal, code)
    code = np.minimum(code, form.largest + (form.bits == 16))
    signed = code | x.view(U32) >> 32 - form.bits & form.sign
    if form.has_negative_zero:
        code = np.where(magnitude > _INFINITY, form.nan, signed)
    else:
        code = np.where(magnitude >= _INFINITY, form.nan, np.where(code == 0, 0, signed))
    return code.astype(carrier(dtype))


def round_to_odd(rounded: Array, error: Array) -> Array:
    """Redo a rounding that left `error`, so that rounding again to fewer bits is exact."""
    unsigned = types.UNSIGNED[rounded.dtype.itemsize]
    bits = rounded.view(unsigned)
    inexact = (error < 0) | (error > 0)
    overshot = inexact & ((error < 0) ^ (bits >> 8 * unsigned.itemsize - 1 != 0))
    return ((bits - overshot.astype(unsigned)) | inexact.astype(unsigned)).view(rounded.dtype)


def _saturate(x: Array, dtype: DType) -> Array:
    """Truncate a float to an integer, clamped to its range."""
    low, high = types.LIMITS[dtype]
    inside = (x > float(low)) & (x < float(high + 1))
    whole = np.where(inside, x, 0.0).astype(dtype)
    clamped = np.where(x >= float(high + 1), high, np.where(x <= float(low), low, whole))
    only_32_bits = x.dtype == F32 and dtype.itemsize == 4
    nan = 0 if only_32_bits else 1 << 8 * dtype.itemsize - 1
    return np.where(x != x, types.from_bits(nan, dtype), clamped)


def _narrow_double(x: Array, dtype: DType) -> Array:
    """A NaN keeps its sign and the top of its payload, if the format has room."""
    form, code = FORMATS[dtype], narrow(x, dtype)
    if form.bits == 8:
        return code
    bits = x.view(U64) | _QUIET
    payload = bits >> 52 - form.mantissa & (1 << form.mantissa) - 1
    nan = bits >> 64 - form.bits & form.sign | form.largest + 1 | payload
    return np.where(x != x, nan.astype(carrier(dtype)), code)


def convert(x: Array, source: DType, target: DType) -> Array:
    """One of the `DIRECT` conversions."""
    if source in FORMATS:
        return widen(x, source)
    if target in FORMATS:
        return _narrow_double(x, target) if source == F64 else narrow(x, target)
    if source.kind == "f" and target.kind != "f":
        return _saturate(x, target)
    return x.astype(target)


def to_words(x: Array) -> list[Array]:
    """A value as the 32-bit words that registers hold."""
    if x.dtype == BOOL:
        return [x.astype(U32)]
    bits = x.view(types.UNSIGNED[x.dtype.itemsize])
    return [bits.astype(U32), (bits >> 32).astype(U32)] if bits.dtype == U64 else [bits.astype(U32)]


def from_words(words: list[Array], dtype: DType) -> Array:
    if dtype == BOOL:
        return words[0] != 0
    bits = words[0].astype(types.UNSIGNED[dtype.itemsize])
    if len(words) == 2:
        bits = bits | words[1].astype(U64) << 32
    return bits.view(carrier(dtype))
