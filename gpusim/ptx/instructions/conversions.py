"""`cvt`, between every pair of types."""

from __future__ import annotations

import ml_dtypes

from gpusim.ir import types
from gpusim.ir.nodes import Value
from gpusim.ir.types import BF16, F16, F32, F64, FLOATS, I32, DType
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.instructions import floats
from gpusim.ptx.instructions.integers import clamp, widened
from gpusim.ptx.instructions.table import BYTES, INTEGERS, REALS, instruction
from gpusim.ptx.symbols import TYPES

_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_PAIRS = {"f16x2": F16, "bf16x2": BF16, "e4m3x2": types.E4M3, "e5m2x2": types.E5M2}
_NAMES = tuple(dict.fromkeys((*INTEGERS, *BYTES, *REALS, *_PAIRS)))
_PACKED = tuple(f"{kind}{bits}" for kind in "su" for bits in (2, 4, 8, 16))
_TF32_DROPS = 13


def _from_integer(e: Emitter, x: Value, target: DType, rounding: str) -> Value:
    nearest = e.convert(x, target)
    if rounding not in floats.DIRECTIONS:
        return nearest
    x, wide = widened(e, x), e.convert(nearest, F64)
    back, (low, high) = e.convert(wide, x.dtype), types.LIMITS[x.dtype]
    too_low = e.op("or", e.op("lt", back, x), e.op("lt", wide, low))
    too_high = e.op("or", e.op("lt", x, back), e.op("le", high + 1, wide))
    return floats.redirect(e, nearest, too_low, too_high, rounding)


def _to_finite(e: Emitter, x: Value, largest: float) -> Value:
    return e.op("select", floats.is_nan(e, x), x, e.op("min", e.op("max", x, -largest), largest))


def _from_float(e: Emitter, x: Value, target: DType, rounding: str, finite: str) -> Value:
    x = e.convert(x, F32) if x.dtype.itemsize < 4 else x
    if rounding in _TO_WHOLE and (rounding != "rzi" or target in FLOATS):
        x = e.op(_TO_WHOLE[rounding], x)
    if finite and target in types.HALVES:
        x = _to_finite(e, x, float(ml_dtypes.finfo(target).max))
    nearest = e.convert(x, target)
    if rounding not in floats.DIRECTIONS:
        return nearest
    if target not in (F32, *types.HALVES):
        raise e.refuse(f"is not supported with .{rounding}")
    back = e.convert(nearest, x.dtype)
    return floats.redirect(e, nearest, e.op("lt", back, x), e.op("lt", x, back), rounding)


def _to_tf32(e: Emitter) -> None:
    rounding, finite, relu = e.need("rna", "rn", "rz"), e.take("satfinite"), e.take("relu")
    (x,) = e.sources(e.dtype("f32"))
    x = _to_finite(e, x, 2.0**128 - 2.0**117) if finite else x
    bits, half = e.view(x, I32), 1 << _TF32_DROPS - 1
    if rounding == "rn":
        bits = e.op("add", bits, e.op("and", e.op("shr", bits, _TF32_DROPS), 1))
    bits = e.op("add", bits, {"rna": half, "rn": half - 1, "rz": 0}[rounding])
    bits = e.op("and", e.op("select", floats.is_nan(e, x), 0x7FFFFFFF, bits), -2 * half)
    e.result(floats.clamp_result(e, e.view(bits, F32), relu))


def _inputs(e: Emitter, target_name: str, source_name: str) -> list[Value]:
    """From the low bits of the result up."""
    if source_name not in _PAIRS:
        return e.sources(*[TYPES[source_name]] * (1 + (target_name in _PAIRS)))[::-1]
    if target_name not in _PAIRS:
        raise e.refuse("converts two values to one")
    half = _PAIRS[source_name]
    return e.regroup(e.sources(types.UNSIGNED[2 * half.itemsize]), half)


def _pack(e: Emitter) -> None:
    """Two integers, saturated, side by side. A third operand fills what bits they leave."""
    _, name, _ = e.need("sat"), e.need(*_PACKED), e.need("s32")
    bits = int(name[1:])
    least = -(1 << bits - 1) * (name[0] == "s")
    high, low, *rest = e.sources(*[I32] * (2 + bool(bits < 16 and e.need("b32"))))
    word = rest[0] if rest else e.read(0, I32)
    for each in (high, low):
        clamped = e.op("min", e.op("max", each, least), least + (1 << bits) - 1)
        word = e.op("or", e.op("shl", word, bits), e.op("and", clamped, (1 << bits) - 1))
    e.result(word)


@instruction("cvt")
def _convert(e: Emitter) -> None:
    if form := e.take("tf32", "pack"):
        (_to_tf32 if form == "tf32" else _pack)(e)
        return
    target_name, source_name = e.need(*_NAMES), e.need(*_NAMES)
    target = (TYPES | _PAIRS)[target_name]
    rounding, finite = e.take(*floats.ROUNDINGS, *_TO_WHOLE), e.take("satfinite")
    flushes, limit = e.take("ftz"), e.take("sat", "relu")

    def convert(x: Value) -> Value:
        if x.dtype not in FLOATS and target not in FLOATS:
            if x.dtype.itemsize > target.itemsize >= 4 and not limit:
                return e.convert(e.view(x, types.I64), I32)
            # A 64-bit result is kept signed, like all other signless ones.
            return (
                clamp(e, x, target)
                if limit
                else e.convert(x, types.I64 if target == types.U64 else target)
            )
        if x.dtype not in FLOATS:
            return floats.clamp_result(e, _from_integer(e, x, target, rounding), limit)
        if flushes and x.dtype == F32 and rounding not in ("rni", "rzi"):
            x = floats.flush(e, x)
        if limit == "relu":
            x = floats.clamp_result(e, e.convert(x, F32), limit)
        result = _from_float(e, x, target, rounding, finite)
        if flushes and target == F32 and x.dtype == F64:
            result = floats.flush(e, result)
        return (
            floats.clamp_result(e, result, limit) if limit == "sat" and target in FLOATS else result
        )

    results = [convert(x) for x in _inputs(e, target_name, source_name)]
    e.result(
        e.regroup(results, types.UNSIGNED[2 * target.itemsize])[0] if results[1:] else results[0]
    )
