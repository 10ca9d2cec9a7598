"""Algebraic simplification. Each rule returns a simpler value, or None if it has nothing to say.

Sums and products are rearranged so that their constant comes last. Neighbouring addresses then
share everything else, and the constant ends up in the memory instruction.
"""

from __future__ import annotations

from collections.abc import Callable

from gpusim.ir import intervals, types
from gpusim.ir.build import Builder, all_constant, defined_by
from gpusim.ir.nodes import FALSE, TRUE, Constant, Value, constant
from gpusim.ir.types import BOOL, I32, U32, DType

Rule = Callable[..., Value | None]


def split_constant(value: Value, op: str = "add") -> tuple[Value, int]:
    """`value` as something combined by `op` with a number."""
    source = defined_by(value, op)
    if source and isinstance(source.args[1], Constant):
        return source.args[0], source.args[1].number
    return value, int(op == "mul")


def _number(value: Value) -> int | None:
    return value.number if isinstance(value, Constant) else None


def _with(b: Builder, op: str, value: Value, number: int) -> Value:
    return b.compute(op, value, constant(value.dtype, number))


def _add(b: Builder, x: Value, y: Value) -> Value | None:
    (rest_x, number_x), (rest_y, number_y) = split_constant(x), split_constant(y)
    if isinstance(y, Constant):
        if not y.number:
            return x
        return _with(b, "add", rest_x, number_x + y.number) if number_x else None
    if number_x or number_y:
        return _with(b, "add", b.compute("add", rest_x, rest_y), number_x + number_y)
    return None


def _sub(b: Builder, x: Value, y: Value) -> Value | None:
    if isinstance(y, Constant):
        return _with(b, "add", x, -y.number)
    if isinstance(x, Constant):
        return _with(b, "add", _with(b, "mul", y, -1), x.number)
    (rest_x, number_x), (rest_y, number_y) = split_constant(x), split_constant(y)
    if rest_x is rest_y:
        return constant(x.dtype, number_x - number_y)
    if number_x or number_y:
        return _with(b, "add", b.compute("sub", rest_x, rest_y), number_x - number_y)
    return None


def _mul(b: Builder, x: Value, y: Value) -> Value | None:
    factor = _number(y)
    if factor is None:
        return None
    if factor in (0, 1):
        return x if factor else y
    rest, addend = split_constant(x)
    if addend:
        return _with(b, "add", b.compute("mul", rest, y), addend * factor)
    rest, inner = split_constant(x, "mul")
    return _with(b, "mul", rest, inner * factor) if inner != 1 else None


def _shl(b: Builder, x: Value, count: Value) -> Value | None:
    bits = _number(count)
    return _with(b, "mul", x, 1 << bits) if bits is not None and 0 <= bits < 64 else None


def _shr(b: Builder, x: Value, count: Value) -> Value | None:
    bits = _number(count)
    if bits is None or not 0 <= bits < 32:
        return None
    if bits == 0:
        return x
    rest, earlier = split_constant(x, "shr")
    if 0 < earlier < 32 - bits:
        return _with(b, "shr", rest, earlier + bits)
    # Whole multiples of the divisor pass through, where the sum is known not to wrap.
    rest, addend = split_constant(x)
    exact_sum = (rest.bounds[0] + addend, rest.bounds[1] + addend)
    if addend and addend % (1 << bits) == 0 and intervals.contains(x.bounds, exact_sum):
        return _with(b, "add", b.compute("shr", rest, count), addend >> bits)
    return None


def _divide_by_multiplying(b: Builder, x: Value, divisor: int) -> Value:
    """Divide a 32-bit integer that is not negative and is below 2**31."""
    shift = (divisor - 1).bit_length() - 1
    magic = (1 << 32 + shift) // divisor + 1
    quotient = _with(b, "shr", _with(b, "mul_high", b.view(x, U32), magic), shift)
    return b.view(quotient, x.dtype)


def _floor_div(b: Builder, x: Value, y: Value) -> Value | None:
    divisor = _number(y)
    if divisor is None or divisor <= 0:
        return None
    if divisor.bit_count() == 1:
        return _with(b, "shr", x, divisor.bit_length() - 1)
    if x.dtype.itemsize == 4 and divisor < 2**31 and intervals.contains((0, 2**31 - 1), x.bounds):
        return _divide_by_multiplying(b, x, divisor)
    if x.dtype == I32:  # ~x // d == ~(x // d)
        sign = _with(b, "shr", x, 31)
        return b.compute("xor", _divide_by_multiplying(b, b.compute("xor", x, sign), divisor), sign)
    return None


def _floor_mod(b: Builder, x: Value, y: Value) -> Value | None:
    divisor = _number(y)
    if divisor is None or divisor <= 0:
        return None
    if intervals.contains((0, divisor - 1), x.bounds):
        return x
    if divisor.bit_count() == 1:
        return _with(b, "and", x, divisor - 1)
    quotient = _floor_div(b, x, y)
    return quotient and b.compute("add", x, _with(b, "mul", quotient, -divisor))


def _and(b: Builder, x: Value, y: Value) -> Value | None:
    mask = _number(y)
    if x is y or mask == -1:
        return x
    if mask is None or mask < 0:
        return None
    if (mask + 1).bit_count() == 1 and intervals.contains((0, mask), x.bounds):
        return x
    rest, addend = split_constant(x)
    if addend and addend % (1 << mask.bit_length()) == 0:
        return b.compute("and", rest, y)
    return None


def _or(b: Builder, x: Value, y: Value) -> Value | None:
    if x.dtype == BOOL and _number(y):
        return TRUE
    return x if x is y or _number(y) == 0 else None


_OPPOSITES = {"lt": "le", "le": "lt", "eq": "ne", "ne": "eq"}


def _xor(b: Builder, x: Value, y: Value) -> Value | None:
    mask = _number(y)
    if mask is None:
        return constant(x.dtype, 0) if x is y else None
    if mask == 0:
        return x
    rest, earlier = split_constant(x, "xor")
    if earlier:
        return _with(b, "xor", rest, earlier ^ mask)
    test = defined_by(x, *_OPPOSITES)
    if test and (test.op in ("eq", "ne") or test.args[0].dtype in types.INTEGERS):
        return b.compute(_OPPOSITES[test.op], *reversed(test.args))
    return None


def _min(b: Builder, x: Value, y: Value) -> Value | None:
    return x if x.bounds[1] <= y.bounds[0] else y if y.bounds[1] <= x.bounds[0] else None


def _max(b: Builder, x: Value, y: Value) -> Value | None:
    return x if x.bounds[0] >= y.bounds[1] else y if y.bounds[0] >= x.bounds[1] else None


def _select(b: Builder, dtype: DType, condition: Value, x: Value, y: Value) -> Value | None:
    if isinstance(condition, Constant) or x is y:
        return y if _number(condition) == 0 else x
    if dtype == BOOL:
        if y is condition or _number(y) == FALSE.bits:
            return b.compute("and", condition, x)
        if x is condition or _number(x) == TRUE.bits:
            return b.compute("or", condition, y)
    negation = defined_by(condition, "xor")
    if negation and _number(negation.args[1]):
        return b.compute("select", negation.args[0], y, x)
    return None


def _move(b: Builder, dtype: DType, x: Value) -> Value | None:
    source = defined_by(x, "move")
    return b.view(source.args[0], dtype) if source else None


def _low_bits(b: Builder, x: Value, dtype: DType, depth: int) -> Value | None:
    """A 64-bit integer's low word, computed in 32 bits throughout."""
    if isinstance(x, Constant):
        return constant(dtype, x.bits)
    widening = defined_by(x, "convert")
    if widening and widening.args[0].dtype in (I32, U32):
        return b.view(widening.args[0], dtype)
    source = defined_by(x, "add", "sub", "mul", "neg", "and", "or", "xor")
    if not source or not depth:
        return None
    args = [_low_bits(b, arg, dtype, depth - 1) or b.convert(arg, dtype) for arg in source.args]
    return b.compute(source.op, *args)


def _convert(b: Builder, dtype: DType, x: Value) -> Value | None:
    choice = defined_by(x, "select")
    if choice and all_constant(choice.args[1:]):
        arms = (b.compute("convert", arm, dtype=dtype) for arm in choice.args[1:])
        return b.compute("select", choice.args[0], *arms)
    if dtype not in types.INTEGERS or x.dtype not in types.INTEGERS:
        return None
    if x.dtype.itemsize == 8 and dtype.itemsize == 4:
        return _low_bits(b, x, dtype, depth=4)
    widening = defined_by(x, "convert")
    if widening and widening.args[0].dtype == dtype and x.dtype.itemsize > dtype.itemsize:
        return widening.args[0]
    return None


def _pack(b: Builder, dtype: DType, low: Value, high: Value) -> Value | None:
    first, second = defined_by(low, "low_half"), defined_by(high, "high_half")
    return first.args[0] if first and second and first.args[0] is second.args[0] else None


def _half(position: int) -> Rule:
    def rule(b: Builder, dtype: DType, x: Value) -> Value | None:
        source = defined_by(x, "pack")
        return source.args[position] if source else None

    return rule


_INTEGER_RULES: dict[str, Rule] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "shl": _shl,
    "shr": _shr,
    "floor_div": _floor_div,
    "floor_mod": _floor_mod,
    "and": _and,
    "or": _or,
    "xor": _xor,
    "min": _min,
    "max": _max,
}
_TYPED_RULES: dict[str, Rule] = {
    "select": _select,
    "move": _move,
    "convert": _convert,
    "pack": _pack,
    "low_half": _half(0),
    "high_half": _half(1),
}


def simplify(builder: Builder, op: str, args: tuple[Value, ...], dtype: DType) -> Value | None:
    """Float arithmetic is never rearranged. A commutative operation has its constant last."""
    if op in _TYPED_RULES:
        return _TYPED_RULES[op](builder, dtype, *args)
    if op in _INTEGER_RULES and dtype in types.LIMITS:
        return _INTEGER_RULES[op](builder, *args)
    return None
