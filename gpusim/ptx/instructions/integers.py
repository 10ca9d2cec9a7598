"""Integer arithmetic. Narrow types are computed in 32 bits, and signless results as signed."""

from __future__ import annotations

from functools import reduce

from gpusim.ir import types
from gpusim.ir.build import working_type
from gpusim.ir.nodes import Value
from gpusim.ir.types import I16, I32, I64, U16, U32, DType
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.instructions.table import INTEGERS, SIGNED, instruction


def widened(e: Emitter, value: Value) -> Value:
    return e.convert(value, working_type(value.dtype))


def signless(e: Emitter, value: Value) -> Value:
    """One type for all such arithmetic lets the passes see through it."""
    value = widened(e, value)
    return e.view(value, types.SIGNED[value.dtype.itemsize])


def unsigned(e: Emitter, value: Value) -> Value:
    return e.view(value, types.UNSIGNED[value.dtype.itemsize])


def clamp(e: Emitter, value: Value, dtype: DType) -> Value:
    """`value` as a `dtype`, saturating."""
    value = widened(e, value)
    (low, high), (least, most) = types.LIMITS[dtype], types.LIMITS[value.dtype]
    value = e.op("max", value, low) if low > least else value
    return e.convert(e.op("min", value, high) if high < most else value, dtype)


def _sum(e: Emitter, op: str, a: Value, b: Value, dtype: DType) -> None:
    """Write `a + b` or `a - b`, with the carry and saturation that the modifiers ask for.

    A subtraction adds the complement, so its carry is set where it does not borrow. NVIDIA's own
    128-bit division reads it so, with `addc`.
    """
    if dtype == I32 and e.take("sat"):
        e.result(clamp(e, e.op(op, e.convert(a, I64), e.convert(b, I64)), I32))
        return
    totals = [a, e.op(op, a, b)]
    if e.statement.name.endswith("c"):
        carry = e.held(e.code.carry)
        extra = e.convert(carry if op == "add" else e.negate(carry), a.dtype)
        totals.append(e.op(op, totals[1], extra))
    if e.take("cc"):
        steps = [unsigned(e, each) for each in (totals[::-1] if op == "add" else totals)]
        wrapped = e.op("lt", steps[0], steps[1])
        wrapped = e.op("or", wrapped, e.op("lt", steps[1], steps[2])) if steps[2:] else wrapped
        e.write(e.code.carry, wrapped if op == "add" else e.negate(wrapped))
    if a in e.parameter_offsets and op == "add" and b.bounds[0] == b.bounds[1]:
        e.parameter_offsets[totals[1]] = e.parameter_offsets[a] + b.bounds[0]
    e.result(e.convert(totals[-1], dtype))


def _paired(e: Emitter, op: str, count: int) -> bool:
    """Two 16-bit operations at once, if the type says so."""
    pair = e.take("s16x2", "u16x2")
    if pair:
        half, relu = I16 if pair == "s16x2" else U16, e.take("relu")
        columns = zip(*(e.regroup([word], half) for word in e.sources(*[U32] * count)), strict=True)
        results = [e.op(op, *(widened(e, value) for value in column)) for column in columns]
        results = [e.op("max", each, 0) if relu else each for each in results]
        e.result(e.regroup([e.convert(each, half) for each in results], U32)[0])
    return bool(pair)


@instruction("add", "sub", "addc", "subc")
def _add(e: Emitter) -> None:
    if not _paired(e, e.statement.name[:3], 2):
        dtype = e.dtype(*INTEGERS)
        a, b = (signless(e, value) for value in e.sources(dtype, dtype))
        _sum(e, e.statement.name[:3], a, b, dtype)


def _product(e: Emitter, part: str, a: Value, b: Value) -> Value:
    size = a.dtype.itemsize
    if part == "lo":
        return e.op("mul", signless(e, a), signless(e, b))
    if part == "wide":
        return e.op("mul", *(e.convert(each, types.SIGNED[2 * size]) for each in (a, b)))
    if size == 2:
        return e.op("shr", e.op("mul", widened(e, a), widened(e, b)), 16)
    return signless(e, e.op("mul_high" if size == 4 else "mul_high_64", a, b))


@instruction("mul", "mad", "madc")
def _multiply(e: Emitter) -> None:
    part = e.need("lo", "hi", "wide")
    dtype = e.dtype(*(name for name in INTEGERS if part != "wide" or name[1:] != "64"))
    result = types.SIGNED[2 * dtype.itemsize] if part == "wide" else dtype
    a, b, *addend = e.sources(dtype, dtype, *[result] * (e.statement.name != "mul"))
    product = _product(e, part, a, b)
    if addend:
        _sum(e, "add", product, signless(e, addend[0]), result)
    else:
        e.result(e.convert(product, result))


@instruction("mul24", "mad24")
def _multiply_24(e: Emitter) -> None:
    part, dtype = e.need("lo", "hi"), e.dtype("s32", "u32")
    a, b, *addend = e.sources(*[dtype] * (2 + (e.statement.name == "mad24")))
    x, y = (e.op("shr", e.op("shl", each, 8), 8) for each in (a, b))
    product = e.convert(e.op("shr", _product(e, "wide", x, y), 16 * (part == "hi")), I32)
    _sum(e, "add", product, signless(e, addend[0]) if addend else e.read(0, I32), dtype)


@instruction("div", "rem", "min", "max")
def _by_sign(e: Emitter) -> None:
    op = {"div": "quotient", "rem": "remainder"}.get(e.statement.name, e.statement.name)
    if op not in ("min", "max") or not _paired(e, op, 2):
        dtype = e.dtype(*INTEGERS)
        result = e.op(op, *(widened(e, value) for value in e.sources(dtype, dtype)))
        e.result(e.convert(e.op("max", result, 0) if e.take("relu") else result, dtype))


@instruction("abs", "neg")
def _unary(e: Emitter) -> None:
    dtype = e.dtype(*SIGNED)
    e.result(e.convert(e.op(e.statement.name, widened(e, *e.sources(dtype))), dtype))


def _distance(e: Emitter, a: Value, b: Value) -> Value:
    return e.op("sub", e.op("max", a, b), e.op("min", a, b))


@instruction("sad")
def _absolute_difference(e: Emitter) -> None:
    dtype = e.dtype(*INTEGERS)
    a, b, c = (widened(e, value) for value in e.sources(dtype, dtype, dtype))
    e.result(e.convert(e.op("add", _distance(e, a, b), c), dtype))


@instruction("vabsdiff2", "vabsdiff4")
def _packed_differences(e: Emitter) -> None:
    """The only video instructions that CUDA's SIMD intrinsics, such as `__vsadu4`, still use."""
    e.need("u32"), e.need("u32"), e.need("u32")
    part, (a, b, total) = types.UNSIGNED[4 // int(e.statement.name[-1])], e.sources(U32, U32, U32)
    pairs = zip(e.regroup([a], part), e.regroup([b], part), strict=True)
    distances = [_distance(e, e.convert(x, U32), e.convert(y, U32)) for x, y in pairs]
    if e.take("add"):
        e.result(reduce(lambda x, y: e.op("add", x, y), distances, total))
    else:
        e.result(e.regroup([e.convert(each, part) for each in distances], U32)[0])


@instruction("dp4a", "dp2a")
def _dot_product(e: Emitter) -> None:
    count = int(e.statement.name[2])
    skipped = 2 * (count == 2 and e.need("lo", "hi") == "hi")
    kinds = [types.SIGNED if e.need("s32", "u32") == "s32" else types.UNSIGNED for _ in "ab"]
    a, b, total = e.sources(U32, U32, I32)
    xs, ys = e.regroup([a], kinds[0][4 // count]), e.regroup([b], kinds[1][1])[skipped:]
    for x, y in zip(xs, ys, strict=False):
        total = e.op("add", total, e.op("mul", widened(e, x), widened(e, y)))
    e.result(total)
