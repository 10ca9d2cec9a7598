"""Floating-point arithmetic, with its rounding, flushing and saturation."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import ml_dtypes

from gpusim.ir import ops, types
from gpusim.ir.build import defined_by
from gpusim.ir.nodes import Constant, Value, constant
from gpusim.ir.types import F32, F64, U32, U64, DType
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.instructions.integers import signless
from gpusim.ptx.instructions.table import FLOAT_ROWS, REALS, instruction
from gpusim.ptx.statements import Register
from gpusim.ptx.symbols import TYPES

DIRECTIONS = {"rz": "toward_zero", "rm": "down", "rp": "up"}
ROUNDINGS = ("rn", *DIRECTIONS)

_FLUSHED = [name for name in ops.ARITHMETIC if name.endswith("flushing") or name[:5] == "fast_"]
_ESTIMATES = {"ex2": "exp2", "lg2": "log2", "rcp": "reciprocal"}


def flush(e: Emitter, x: Value) -> Value:
    """A subnormal as a zero of its sign."""
    smallest = float(ml_dtypes.finfo(x.dtype).smallest_normal)
    if defined_by(x, *_FLUSHED) or (isinstance(x, Constant) and abs(x.number) >= smallest):
        return x
    if x.dtype == F32:
        return e.op("add_flushing", x, -0.0)
    return e.op("select", e.op("lt", e.op("abs", x), smallest), e.op("mul", x, 0.0), x)


def is_nan(e: Emitter, x: Value) -> Value:
    return e.op("ne", x, x)


def bits_of(e: Emitter, x: Value) -> Value:
    """As a signed integer of at least 32 bits."""
    return signless(e, e.view(x, types.SIGNED[x.dtype.itemsize]))


def from_bits(e: Emitter, bits: Value, dtype: DType) -> Value:
    return e.view(e.convert(bits, types.SIGNED[dtype.itemsize]), dtype)


def redirect(e: Emitter, nearest: Value, too_low: Value, too_high: Value, rounding: str) -> Value:
    """From the result rounded to nearest, and the side that it erred on, to another rounding."""
    bits = bits_of(e, nearest)
    negative = e.op("lt", bits, 0)
    step: Value
    if rounding == "rz":
        wrong, step = e.op("select", negative, too_low, too_high), constant(bits.dtype, -1)
    else:
        wrong, outwards = (too_low, -1) if rounding == "rp" else (too_high, 1)
        step = e.op("select", negative, outwards, constant(bits.dtype, -outwards))
    return from_bits(e, e.op("select", wrong, e.op("add", bits, step), bits), nearest.dtype)


def clamp_result(e: Emitter, x: Value, mode: str) -> Value:
    if mode == "sat":
        return e.op("min", e.op("max", x, 0.0), 1.0)
    return e.op("select", is_nan(e, x), x, e.op("max", x, 0.0)) if mode else x


def columns(e: Emitter, type_name: str, *others: DType, count: int) -> list[list[Value]]:
    """The operands of each operation: a packed type has two. Any `others` follow in each."""
    dtype = TYPES[type_name.removesuffix("x2")]
    values = e.sources(*[TYPES[type_name]] * count, *others)
    parts = [[v] if v.dtype == dtype else e.regroup([v], dtype) for v in values[:count]]
    return [[*column, *values[count:]] for column in zip(*parts, strict=True)]


def _elementwise(e: Emitter, count: int, function: Callable[..., Value]) -> None:
    mode = e.take("sat", "relu")
    results = [clamp_result(e, function(*c), mode) for c in columns(e, e.need(*REALS), count=count)]
    e.result(e.regroup(results, U32)[0] if results[1:] else results[0])


def _flushing(e: Emitter, flushes: str, function: Callable[..., Value]) -> Callable[..., Value]:
    if not flushes:
        return function
    return lambda *args: flush(e, function(*(flush(e, arg) for arg in args)))


def _rounded(e: Emitter, op: str, args: tuple[Value, ...], rounding: str) -> Value:
    if rounding not in DIRECTIONS:
        return e.op("half_fma" if op == "fma" and args[0].dtype in types.HALVES else op, *args)
    a, b = args[:2]
    fused: dict[str, tuple[Value | float, ...]] = {
        "add": (a, 1.0, b),
        "sub": (b, -1.0, a),
        "mul": (a, b, 0.0 if rounding == "rm" else -0.0),
        "fma": args,
    }
    return e.op(f"fma_{DIRECTIONS[rounding]}", *fused[op])


def _contract(e: Emitter, op: str, a: Value, b: Value) -> tuple[str, tuple[Value, ...]]:
    """As the assembler does, fuse a product into its only use where neither names a rounding."""
    if a in e.products:
        return "fma", (*e.products[a], e.op("neg", b) if op == "sub" else b)
    if b in e.products:
        x, y = e.products[b]
        return "fma", (e.op("neg", x) if op == "sub" else x, y, a)
    return op, (a, b)


@instruction("add", "sub", "mul", "mad", rows=FLOAT_ROWS)
@instruction("fma")
def _arithmetic(e: Emitter) -> None:
    name = e.statement.name.replace("mad", "fma")
    rounding, flushes, target = e.take(*ROUNDINGS), e.take("ftz"), (*e.operands, 0)[0]
    is_used_once = isinstance(target, Register) and e.read_counts[target] == 1

    def compute(*args: Value) -> Value:
        op = name
        if op in ("add", "sub") and not rounding:
            op, args = _contract(e, op, *args)
        if flushes and args[0].dtype == F32 and rounding not in DIRECTIONS:
            result = e.op(f"{op}_flushing", *args)
        else:
            result = _flushing(e, flushes, lambda *x: _rounded(e, op, x, rounding))(*args)
        if op == "mul" and not rounding and is_used_once:
            e.products[result] = (args[0], args[1])
        return result

    _elementwise(e, 3 if name == "fma" else 2, compute)


def _exact(e: Emitter, name: str, rounding: str, *args: Value) -> Value:
    """A quotient, reciprocal or square root. Its remainder tells which way it was rounded."""
    nearest = e.op("div", 1.0, *args) if name == "rcp" else e.op(name, *args)
    if rounding not in DIRECTIONS:
        return nearest
    result, *wide = (e.convert(each, F64) for each in (nearest, *args))
    whole = e.read(1, F64) if name == "rcp" else wide[0]
    scale = e.op("select", e.op("lt", e.op("abs", whole), 2.0**-800), 2.0**300, e.read(1, F64))
    part, whole = wide[-1], e.op("mul", whole, scale)
    if name == "sqrt":
        part, whole = e.op("mul", result, scale), e.op("mul", whole, scale)
    rest = e.op("fma", e.op("neg", e.op("mul", result, scale)), part, whole)
    rest = e.op("select", e.op("lt", part, 0.0), e.op("neg", rest), rest)
    return redirect(e, nearest, e.op("lt", 0.0, rest), e.op("lt", rest, 0.0), rounding)


def _estimate(e: Emitter, name: str, flushes: str, x: Value) -> Value:
    if x.dtype in types.HALVES:
        return e.convert(_estimate(e, name, flushes, e.convert(x, F32)), x.dtype)
    if x.dtype == F32 and name in ops.ESTIMATES and (flushes or name in ("sin", "cos")):
        return e.op(f"fast_{name}", x)
    exact = _flushing(
        e, flushes, lambda y: e.op("div", 1.0, y) if name == "reciprocal" else e.op(name, y)
    )
    if x.dtype == F64 and flushes:  # only the high word of the result is computed
        return e.view(e.op("and", e.view(exact(x), U64), -1 << 32), F64)
    return exact(x)


def _estimate_quotient(e: Emitter, flushes: str, a: Value, b: Value) -> Value:
    if flushes:
        return e.op("mul_flushing", a, e.op("fast_reciprocal", b))
    return e.op(
        "select", e.op("lt", 2.0**126, e.op("abs", b)), e.op("mul", a, 0.0), e.op("div", a, b)
    )


@instruction("div", rows=FLOAT_ROWS)
@instruction("rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2", "tanh")
def _function(e: Emitter) -> None:
    name, flushes = e.statement.name, e.take("ftz")
    how = e.need("approx", *(*ROUNDINGS, "full") * (name in ("div", "rcp", "sqrt")))
    count = 1 + (name == "div")
    if how != "approx":
        _elementwise(e, count, _flushing(e, flushes, lambda *x: _exact(e, name, how, *x)))
    elif name == "div":
        _elementwise(e, count, lambda a, b: _estimate_quotient(e, flushes, a, b))
    else:
        _elementwise(e, count, lambda x: _estimate(e, _ESTIMATES.get(name, name), flushes, x))


@instruction("abs", "neg", rows=FLOAT_ROWS)
def _sign(e: Emitter) -> None:
    flushes = e.take("ftz")
    _elementwise(e, 1, lambda x: e.op(e.statement.name, flush(e, x) if flushes else x))


def _with_sign(e: Emitter, sign: Value, magnitude: Value) -> Value:
    """`sign` is an integer, whose top bit is taken."""
    top = -1 << 8 * magnitude.dtype.itemsize - 1
    bits = e.op("or", e.op("and", sign, top), e.op("and", bits_of(e, magnitude), ~top))
    return from_bits(e, bits, magnitude.dtype)


@instruction("copysign")
def _copy_sign(e: Emitter) -> None:
    _elementwise(e, 2, lambda a, b: _with_sign(e, bits_of(e, a), b))


@instruction("min", "max", rows=FLOAT_ROWS)
def _extreme(e: Emitter) -> None:
    flushes, keeps_nan, mixes_signs, by_size = map(e.take, ("ftz", "NaN", "xorsign", "abs"))

    def compute(*given: Value) -> Value:
        args = [flush(e, each) if flushes else each for each in given]
        args = [e.op("abs", each) if by_size else each for each in args]
        result = reduce(lambda a, b: e.op(e.statement.name, a, b), args)
        for each in args if keeps_nan else ():
            result = e.op("select", is_nan(e, each), e.op("add", each, each), result)
        if not mixes_signs:
            return result
        sign = e.op("xor", bits_of(e, given[0]), bits_of(e, given[1]))
        return e.op("select", is_nan(e, result), result, _with_sign(e, sign, result))

    _elementwise(e, 2 + (len(e.operands) == 4), compute)


@instruction("testp")
def _classify(e: Emitter) -> None:
    kind = e.need("finite", "infinite", "number", "notanumber", "normal", "subnormal")
    (x,) = e.sources(e.dtype("f32", "f64"))
    size, smallest = e.op("abs", x), float(ml_dtypes.finfo(x.dtype).smallest_normal)
    finite = e.op("lt", size, float("inf"))
    subnormal = e.op("and", e.op("lt", size, smallest), e.op("ne", x, 0.0))
    tests = {
        "finite": finite,
        "infinite": e.op("eq", size, float("inf")),
        "number": e.op("eq", x, x),
        "notanumber": is_nan(e, x),
        "normal": e.op("xor", finite, subnormal),  # PTX counts zero as normal
        "subnormal": subnormal,
    }
    e.result(tests[kind])
