"""How the card computes each arithmetic operation: its PTX, or a function of libdevice.

Float arithmetic names its rounding, which stops the assembler from fusing it.
"""

from __future__ import annotations

from collections.abc import Callable

from gpusim.cuda.assembly import bits_name, type_name
from gpusim.ir import ops, types
from gpusim.ir.conversions import FORMATS
from gpusim.ir.types import BOOL, F32, F64, FLOATS, DType

Spelling = Callable[..., str]
"""From a signature's types to a snippet."""

LIBDEVICE = frozenset({*ops.LIBRARY_FUNCTIONS, "exp2", "pow", "atan2", "hypot", "fmod"})


def _one(integer: str = "", real: str = "") -> Spelling:
    """One instruction. `{t}` is the first operand's type, `{b}` its register's, `{n}` its bits."""

    def spell(*signature: DType) -> str:
        dtype = signature[0]
        name = real if dtype in FLOATS and real else integer
        name = name.format(t=type_name(dtype), b=bits_name(dtype), n=8 * dtype.itemsize)
        return f"{name} {', '.join(f'${i}' for i in range(len(signature)))};"

    return spell


def _shift(name: str) -> Spelling:
    def spell(dtype: DType, *_: DType) -> str:
        shift = f"{name}.{bits_name(dtype) if name == 'shl' else type_name(dtype)}"
        if dtype.itemsize == 4:
            return f"{shift} $0, $1, $2;"
        return f"min.u64 x0, $2, 64; cvt.u32.u64 w0, x0; {shift} $0, $1, w0;"

    return spell


def _flooring(name: str) -> Spelling:
    """PTX truncates: step down where there is a remainder without the divisor's sign."""

    def spell(dtype: DType, *_: DType) -> str:
        t, b, r = type_name(dtype), bits_name(dtype), "w" if dtype.itemsize == 4 else "x"
        if dtype.kind == "u":
            return f"{name}.{t} $0, $1, $2;"
        result, step = (f"{r}0", "-1") if name == "div" else (f"{r}1", "$2")
        return (
            f"div.{t} {r}0, $1, $2; mul.lo.{t} {r}1, {r}0, $2; sub.{t} {r}1, $1, {r}1; "
            f"xor.{b} {r}2, {r}1, $2; setp.ne.{t} p0, {r}1, 0; setp.lt.and.{t} p1, {r}2, 0, p0; "
            f"selp.{b} {r}3, {step}, 0, p1; add.{t} $0, {result}, {r}3;"
        )

    return spell


def _popcount(dtype: DType, _: DType) -> str:
    return "popc.b32 $0, $1;" if dtype.itemsize == 4 else "popc.b64 w0, $1; cvt.u64.u32 $0, w0;"


def _amd_permute(*_: DType) -> str:
    """Byte by byte. Codes 8 to 11 become `prmt`'s signs of bytes 1, 3, 5 and 7."""
    return "mov.b32 w0, 0; " + "".join(
        f"bfe.u32 w1, $3, {at}, 8; mad.lo.s32 w2, w1, 2, -7; setp.lt.u32 p0, w1, 8; "
        "selp.b32 w2, w1, w2, p0; prmt.b32 w2, $2, $1, w2; setp.eq.u32 p0, w1, 12; "
        "selp.b32 w2, 0, w2, p0; setp.gt.u32 p0, w1, 12; selp.b32 w2, 255, w2, p0; "
        f"bfi.b32 {'$0' if at == 24 else 'w0'}, w2, w0, {at}, 8; "
        for at in range(0, 32, 8)
    )


def _address(_: DType, index: DType, *__: DType) -> str:
    """The assembler makes one instruction of this, and three of `mad.wide`."""
    return f"mul.{'wide.s32' if index.itemsize == 4 else 'lo.s64'} x0, $2, $3; add.s64 $0, $1, x0;"


def _select(_: DType, dtype: DType, *__: DType) -> str:
    if dtype == BOOL:
        return "and.pred p0, $1, $2; not.pred p1, $1; and.pred p1, p1, $3; or.pred $0, p0, p1;"
    return f"selp.{bits_name(dtype)} $0, $2, $3, $1;"


def _pack(half: DType, _: DType, whole: DType) -> str:
    if half.itemsize == 1:
        return "shl.b16 h0, $2, 8; or.b16 $0, h0, $1;"
    return f"mov.{bits_name(whole)} $0, {{$1, $2}};"


def _half(of_two_bytes: str, pattern: str) -> Spelling:
    return lambda whole, _: (
        of_two_bytes if whole.itemsize == 2 else f"mov.{bits_name(whole)} {pattern}, $1;"
    ).replace("other", "h0" if whole.itemsize == 4 else "w0")


def _float32(number: float) -> str:
    return f"0f{types.to_bits(F32.type(number)):08X}"


def _widen_quarter(source: DType) -> str:
    form = FORMATS[source]
    if form.has_negative_zero:
        return (
            f"cvt.rn.f16x2.{type_name(source)}x2 w0, $1; mov.b32 {{h0, h1}}, w0; "
            "cvt.f32.f16 $0, h0;"
        )
    return (  # AMD's formats, which the card has no instruction for
        f"cvt.u32.u16 w0, $1; and.b32 w1, w0, 127; shl.b32 w1, w1, {23 - form.mantissa}; "
        f"mul.rn.f32 w1, w1, {_float32(2.0 ** (127 - form.bias))}; shr.u32 w2, w0, 7; "
        "bfi.b32 w1, w2, w1, 31, 1; setp.eq.u32 p0, w0, 128; selp.b32 $0, 0x7FFFFFFF, w1, p0;"
    )


def _narrow_to_quarter(single: str, target: DType) -> str:
    form = FORMATS[target]
    if form.has_negative_zero:
        return f"cvt.rn.satfinite.{type_name(target)}x2.f32 $0, 0f00000000, {single};"
    # Count the value in units of its last place, and add the codes of the binades below.
    lowest, largest = 128 - form.bias, float(types.from_bits(form.largest, target))
    return (
        f"and.b32 w1, {single}, 0x7FFFFFFF; min.f32 w2, w1, {_float32(largest)}; "
        f"shr.u32 w3, w2, 23; max.u32 w3, w3, {lowest}; sub.s32 w4, {254 + form.mantissa}, w3; "
        "shl.b32 w4, w4, 23; mul.rn.f32 w2, w2, w4; cvt.rni.u32.f32 w2, w2; "
        f"sub.s32 w3, w3, {lowest}; mad.lo.s32 w2, w3, {1 << form.mantissa}, w2; "
        f"shr.u32 w3, {single}, 31; setp.ne.u32 p0, w2, 0; @p0 bfi.b32 w2, w3, w2, 7, 1; "
        f"setp.ge.u32 p0, w1, 0x7F800000; selp.b32 w2, {form.nan}, w2, p0; cvt.u16.u32 $0, w2;"
    )


_ROUND_TO_ODD = (
    "cvt.rz.f32.f64 w0, $1; cvt.f64.f32 x0, w0; setp.ne.f64 p1, x0, $1; @p1 or.b32 w0, w0, 1; "
)


def _convert(source: DType, target: DType) -> str:
    if source == BOOL:
        return "selp.b32 $0, 1, 0, $1;"
    if target == BOOL:
        return "setp.ne.b32 $0, $1, 0;"
    if source in types.QUARTERS:
        return _widen_quarter(source)
    if target in types.QUARTERS:
        if source == F64:
            return _ROUND_TO_ODD + _narrow_to_quarter("w0", target)
        return _narrow_to_quarter("$1", target)
    if target in FLOATS:
        rounding = "" if source in FLOATS and source.itemsize < target.itemsize else ".rn"
    elif source in FLOATS:
        rounding = ".rzi"
    else:
        rounding, target = "", types.UNSIGNED[target.itemsize] if target.itemsize < 4 else target
    return f"cvt{rounding}.{type_name(target)}.{type_name(source)} $0, $1;"


_ESTIMATES = {"exp2": "ex2", "log2": "lg2", "reciprocal": "rcp"}

SPELLINGS: dict[str, Spelling] = {
    "add": _one("add.{t}", "add.rn.{t}"),
    "sub": _one("sub.{t}", "sub.rn.{t}"),
    "mul": _one("mul.lo.{t}", "mul.rn.{t}"),
    "neg": _one("neg.s{n}", "neg.{t}"),
    "abs": _one("abs.{t}"),
    "min": _one("min.{t}"),
    "max": _one("max.{t}"),
    "lt": _one("setp.lt.{t}"),
    "le": _one("setp.le.{t}"),
    "eq": _one("setp.eq.{t}"),
    "ne": _one("setp.ne.{t}", "setp.neu.{t}"),
    "mad": _one("mad.lo.{t}"),
    "mul_high": _one("mul.hi.{t}"),
    "mul_high_64": _one("mul.hi.{t}"),
    "quotient": _one("div.{t}"),
    "remainder": _one("rem.{t}"),
    "floor_div": _flooring("div"),
    "floor_mod": _flooring("rem"),
    "and": _one("and.{b}"),
    "or": _one("or.{b}"),
    "xor": _one("xor.{b}"),
    "shl": _shift("shl"),
    "shr": _shift("shr"),
    "popcount": _popcount,
    "leading_zeros": _one("clz.b32"),
    "reverse_bits": _one("brev.b32"),
    "increment": lambda *_: "setp.ge.u32 p0, $1, $2; add.u32 w0, $1, 1; selp.b32 $0, 0, w0, p0;",
    "decrement": lambda *_: "add.u32 w0, $1, -1; min.u32 $0, w0, $2;",
    "prmt": _one("prmt.b32"),
    "perm": _amd_permute,
    "address": _address,
    "div": _one("div.rn.{t}"),
    "sqrt": _one("sqrt.rn.{t}"),
    "fma": _one("fma.rn.{t}"),
    "half_fma": _one("fma.rn.{t}"),
    "fma_up": _one("fma.rp.{t}"),
    "fma_down": _one("fma.rm.{t}"),
    "fma_toward_zero": _one("fma.rz.{t}"),
    **{f"{name}_flushing": _one(f"{name}.rn.ftz.f32") for name in ("add", "sub", "mul", "fma")},
    **{
        f"fast_{name}": _one(f"{_ESTIMATES.get(name, name)}.approx.ftz.f32")
        for name in ops.ESTIMATES
    },
    "floor": _one("cvt.rmi.{t}.{t}"),
    "ceil": _one("cvt.rpi.{t}.{t}"),
    "trunc": _one("cvt.rzi.{t}.{t}"),
    "rint": _one("cvt.rni.{t}.{t}"),
    "rsqrt": _one("rsqrt.approx.{t}"),
    "convert": _convert,
    "move": _one("mov.{b}"),
    "select": _select,
    "pack": _pack,
    "low_half": _half("and.b16 $0, $1, 255;", "{$0, other}"),
    "high_half": _half("shr.u16 $0, $1, 8;", "{other, $0}"),
}
