"""Python's operators on run-time numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gpusim.errors import CompileError
from gpusim.ir import intervals, ops, types
from gpusim.ir.build import float_constant, working_type
from gpusim.ir.details import Field
from gpusim.ir.nodes import FALSE, Constant, Interval, Value, constant
from gpusim.ir.types import BOOL, F32, F64, FLOATS, HALVES, I32, I64, LIMITS, DType
from gpusim.lang import promotion
from gpusim.lang.promotion import Number, coerce, exact, is_weak, kind, on_host
from gpusim.lang.scalar import Argument, Mixed, Scalar
from gpusim.lang.tracer import current

_PYTHON: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "pow", "xor", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "eq", "ne")},
    "div": operator.truediv,
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": lambda a, b: b if b < a or a != a else a,
    "max": lambda a, b: b if b > a or a != a else a,
}
_LOGIC = {"and": "and", "or": "or", "xor": "xor", "ne": "xor", "min": "and", "max": "or"}
_BITWISE = frozenset({"and", "or", "xor", "shl", "shr"})
_DIRECT = dict.fromkeys(
    types.WIDE_INTEGERS + types.WIDE_FLOATS, ops.COMPARISONS | {"add", "sub", "mul", "min", "max"}
)
_GROWING = frozenset({"add", "sub", "mul", "pow", "shl", "neg", "abs"})
_WIDEST_POWER = 1 << 12  # bits of a power or shift that Python computes for an argument


def binary(op: str, left: Any, right: Any) -> Scalar:
    if type(left) is Scalar and not left.weak and op in _DIRECT.get(left.value.dtype, ()):
        value = left.value  # Most operations are of these two kinds, which need no promotion.
        if type(right) is int:
            return Scalar(current().compute(op, value, promotion.literal(right, value.dtype)))
        if type(right) is Scalar and not right.weak and right.value.dtype == value.dtype:
            return Scalar(current().compute(op, value, right.value))
    a, b = promotion.as_number(left), promotion.as_number(right)
    result = _binary(op, a, b)
    return _still_mixed(op, result, a, b) if Mixed in (type(a), type(b)) else result


def _binary(op: str, a: Number, b: Number) -> Scalar:
    if op in _BITWISE and float in (kind(a), kind(b)):
        raise CompileError("bitwise operators need integers; reinterpret a float with view")
    if (known := _by_python(op, a, b)) is not None:
        return known
    if kind(a) is bool and kind(b) is bool and op in _LOGIC:
        return Scalar(current().compute(_LOGIC[op], exact(a), exact(b)))
    a, b = _counting(a), _counting(b)
    if is_weak(a) and is_weak(b):
        return _weak(op, a, b)
    if op in ("shl", "shr") and not is_weak(a):
        return Scalar(_shift(op, exact(a), b))
    if op == "and" and not (is_weak(a) or is_weak(b)):
        left_type, right_type = exact(a).dtype, exact(b).dtype
        if left_type != right_type and left_type.itemsize == right_type.itemsize:
            unsigned = types.UNSIGNED[left_type.itemsize]  # which holds whatever it masks
            return Scalar(apply(op, coerce(a, unsigned), coerce(b, unsigned)))
    dtype = promotion.common_type(a, b)
    if op == "div" and dtype not in FLOATS:
        dtype = promotion.float_for(dtype)
    if op == "pow" and isinstance(b, int) and 0 <= b <= (2 if dtype in FLOATS else 2**64):
        return Scalar(_power_by_squaring(coerce(a, dtype), constant(types.U64, b)))
    if op in ops.COMPARISONS and dtype not in FLOATS and _is_unknown_integer(a, b):
        dtype = _holding(promotion.bounds(a), promotion.bounds(b)) or dtype
    return Scalar(apply(op, coerce(a, dtype), coerce(b, dtype)))


def unary(op: str, x: Scalar) -> Scalar:
    result = _unary(op, x)
    return _still_mixed(op, result, x) if type(x) is Mixed else result


def _unary(op: str, x: Scalar) -> Scalar:
    if isinstance(x, Argument):
        return Argument(_PYTHON[op](x.number))
    if kind(x) is float:
        return Scalar(apply(op, x.value), x.weak)
    if op == "abs" and x.value.bounds[0] >= 0:
        return x
    if x.weak or kind(x) is bool:
        return _weak_integer(op, _counting(x))
    return Scalar(apply(op, x.value))


def bit_count(x: Scalar) -> Scalar:
    """As Python's: of the absolute value."""
    if kind(x) is float:
        raise CompileError("bit_count needs an integer; reinterpret a float with view")
    tracer = current()
    wide = Scalar(tracer.convert(x.value, working_type(x.value.dtype)))
    return Scalar(tracer.convert(tracer.compute("popcount", unary("abs", wide).value), I32))


def apply(op: str, *values: Value) -> Value:
    """An operation on values of one type. A narrow type is computed wide, then rounded."""
    tracer, dtype = current(), values[0].dtype
    working = working_type(dtype)
    if dtype in HALVES and not (op in ops.ARITHMETIC and _takes(op, dtype)):
        working = F32
    wide = [tracer.convert(value, working) for value in values]
    if op in ("floor_div", "floor_mod"):
        result = _float_division(op, *wide) if working in FLOATS else _division(op, *wide)
    elif op == "pow" and working not in FLOATS:
        result = _power_by_squaring(*wide)
    else:
        result = tracer.compute(op, *wide)
    return result if op in ops.COMPARISONS else tracer.convert(result, dtype)


def _takes(op: str, dtype: DType) -> bool:
    return any(signature[0] == dtype for signature in ops.ARITHMETIC[op].signatures)


def _by_python(op: str, left: Number, right: Number) -> Argument | None:
    a: Any = on_host(left)
    b: Any = on_host(right)
    if a is None or b is None or (op in ("pow", "shl") and b > _WIDEST_POWER):
        return None
    try:
        result = _PYTHON[op](a, b)
    except (ArithmeticError, ValueError):
        return None  # it may lie under a branch that no thread takes
    return None if isinstance(result, complex) else Argument(result)


def _counting(x: Number) -> Number:
    """A bool as the Python integer that it counts as."""
    if kind(x) is not bool:
        return x
    if isinstance(x, Argument):
        return Argument(int(x.number))
    return Scalar(current().convert(x.value, I32), weak=True) if isinstance(x, Scalar) else int(x)


def _is_unknown_integer(*numbers: Number) -> bool:
    return any(is_weak(x) and on_host(x) is None for x in numbers)


def _holding(*ranges: Interval) -> DType | None:
    hull = intervals.union(*ranges)
    return next((t for t in (I32, I64) if intervals.contains(LIMITS[t], hull)), None)


def _weak(op: str, a: Number, b: Number) -> Scalar:
    low, high = promotion.bounds(b) if op == "pow" and kind(b) is int else (0, 0)
    negative_power = low < 0 and high <= 0
    if op == "div" or negative_power or float in (kind(a), kind(b)):
        return Scalar(apply(op, coerce(a, F64), coerce(b, F64)), weak=op not in ops.COMPARISONS)
    return _weak_integer(op, a, b)


def _power_bounds(base: Interval, exponent: Interval) -> Interval:
    largest = max(-base[0], base[1], 1) ** min(max(exponent[1], 0), 64)
    return (0 if base[0] >= 0 else -largest), largest


def _weak_integer(op: str, *numbers: Number) -> Scalar:
    """Python's unbounded integers, in 32 bits where that is enough and otherwise in 64."""
    tracer, ranges = current(), [promotion.bounds(x) for x in numbers]
    bounds = _power_bounds(*ranges) if op == "pow" else intervals.exact(op, ranges)
    assert bounds is not None
    dtype = _holding(bounds, *ranges)
    values = [coerce(x, dtype or I64) for x in numbers]
    result = apply(op, *values)
    if dtype is None:
        _check_fits_64_bits(op, values)
    elif op == "pow" and not isinstance(result, Constant) and result not in values:
        result.bounds = bounds
    if result.dtype == I64 and _holding(result.bounds) == I32:
        result = tracer.convert(result, I32)
    return Scalar(result, weak=op not in ops.COMPARISONS)


def _in_float64(op: str, values: list[Value]) -> Value:
    """One of `_GROWING`, roughly, but with no wrapping."""
    tracer = current()
    rough = [tracer.convert(value, F64) for value in values]
    if op == "shl":
        op, rough[1] = "mul", tracer.compute("exp2", tracer.compute("min", rough[1], _double(99)))
    return tracer.compute(op, *rough)


def _still_mixed(op: str, result: Scalar, *operands: Number) -> Scalar:
    """Threads in which all the operands are Python numbers must get Python's result."""
    flags, dtype = list(map(promotion.is_untyped, operands)), result.value.dtype
    if any(flag is False for flag in flags) or dtype in (BOOL, F32, F64):
        return result
    untyped = functools.reduce(operator.and_, [flag for flag in flags if flag is not True])
    assert isinstance(untyped, Scalar)
    if op in _GROWING and result.value.bounds == LIMITS.get(dtype, result.value.bounds):
        true = Scalar(_in_float64(op, list(map(exact, operands))))
        if dtype in FLOATS:  # which rounds a fraction in any case, but must not stall a counter
            is_whole = true == Scalar(current().compute("floor", true.value))
            is_lost = is_whole & (true != result)
        else:
            is_lost = (true < LIMITS[dtype][0]) | (true > LIMITS[dtype][1])
        message = (
            "this gives ",
            Field(0, ".17g"),
            f" on a Python number that is {dtype} on another path, and {dtype} cannot hold that; "
            "give the variable one type from the start, or convert the other value with astype",
        )
        current().check((~(untyped & is_lost)).value, "overflow", message, (true.value,))
    return Mixed(result.value, untyped)


def _check_fits_64_bits(op: str, values: list[Value]) -> None:
    tracer = current()
    if op in _GROWING:
        size = tracer.compute("abs", _in_float64(op, values))
        message = "a Python integer grows past 64 bits; make it np.int64(...) first, to let it wrap"
        tracer.check(tracer.compute("lt", size, _double(2**63)), "overflow", (message,))


def _double(number: float) -> Value:
    return float_constant(number, F64)


def _shift(op: str, value: Value, count: Number) -> Value:
    """The count's sign and width do not decide the type, unless it is the wider."""
    tracer, bits = current(), exact(count)
    dtype = (
        bits.dtype
        if bits.dtype.itemsize > value.dtype.itemsize and not is_weak(count)
        else value.dtype
    )
    working = working_type(dtype)
    if bits.dtype.itemsize > working.itemsize:
        bits = tracer.compute("min", tracer.view(bits, types.U64), constant(types.U64, 64))
    result = tracer.compute(op, tracer.convert(value, working), tracer.convert(bits, working))
    return tracer.convert(result, dtype)


def _division(op: str, a: Value, b: Value) -> Value:
    tracer = current()
    if b.bounds[0] <= 0 <= b.bounds[1]:
        nonzero = FALSE if b.bounds == (0, 0) else tracer.compute("ne", b, constant(b.dtype, 0))
        message = "an integer is divided by zero; test the divisor first"
        tracer.check(nonzero, "division-by-zero", (message,))
    return tracer.compute(op, a, b)


def _float_division(op: str, left: Value, right: Value) -> Value:
    """Python's and NumPy's `//` and `%`, which go through the exact remainder."""
    a, b = Scalar(left), Scalar(right)
    remainder = Scalar(current().compute("fmod", left, right))
    wrong_side = (remainder != 0) & ((remainder < 0) ^ (b < 0))
    if op == "floor_mod":
        moved = pick(wrong_side, remainder + b, remainder)
        return pick(remainder == 0, copy_sign(remainder, b), moved).value
    quotient = (a - remainder) / b - wrong_side
    whole = Scalar(current().compute("floor", quotient.value))
    whole = pick(quotient - whole > 0.5, whole + 1, whole)
    return pick(b == 0, a / b, pick(quotient == 0, copy_sign(whole, a / b), whole)).value


def _power_by_squaring(base: Value, exponent: Value) -> Value:
    tracer = current()
    message = "an integer is raised to a negative power; convert it to a float first"
    tracer.check(promotion.within(exponent, (0, 2**64)), "assertion", (message,))
    result: Value | None = None
    one = promotion.literal(1, base.dtype)
    for bit in range(max(exponent.bounds[1], 0).bit_length()):
        base = apply("mul", base, base) if bit else base
        wanted = tracer.convert(
            tracer.compute("and", exponent, constant(exponent.dtype, 1 << bit)), BOOL
        )
        if wanted.bounds[1]:
            factor = base if wanted.bounds[0] else tracer.compute("select", wanted, base, one)
            result = apply("mul", result, factor) if result else factor
    return result or one


def pick(condition: Scalar, chosen: Scalar, otherwise: Scalar) -> Scalar:
    """One of two values of the same type."""
    return Scalar(current().compute("select", condition.value, chosen.value, otherwise.value))


def copy_sign(magnitude: Scalar, sign: Scalar) -> Scalar:
    unsigned = types.UNSIGNED[magnitude.dtype.itemsize]
    top = np.iinfo(unsigned).max // 2 + 1
    bits: Scalar = magnitude.view(unsigned) & (top - 1) | sign.view(unsigned) & top
    return bits.view(magnitude.dtype)
