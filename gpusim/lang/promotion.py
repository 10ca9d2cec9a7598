"""Which type a value has, and which it takes when it meets another."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np

from gpusim.errors import CompileError
from gpusim.ir import intervals, types
from gpusim.ir.build import float_constant
from gpusim.ir.congruence import LARGEST_MULTIPLE, congruence
from gpusim.ir.details import Field
from gpusim.ir.nodes import FALSE, TRUE, Constant, Interval, Value, constant
from gpusim.ir.types import BOOL, F32, F64, FLOATS, I32, I64, INTEGERS, LIMITS, U64, DType
from gpusim.lang.scalar import Argument, Mixed, Scalar
from gpusim.lang.tracer import current

Number = Scalar | bool | int | float

_NUMBERS = (Scalar, int, float, np.generic)
_KINDS = {BOOL: bool, **dict.fromkeys(INTEGERS, int), **dict.fromkeys(FLOATS, float)}
_PYTHON_TYPES: dict[Any, DType] = {int: I32, float: F32}


def _overflow_threshold(dtype: DType) -> float:
    """Halfway from the largest finite value to the next step."""
    info = ml_dtypes.finfo(dtype)
    return float(info.max) + 2.0 ** (math.frexp(float(info.max))[1] - 2 - info.nmant)


_TOO_LARGE = {dtype: _overflow_threshold(dtype) for dtype in FLOATS}
_HAS_INFINITY = FLOATS.difference(types.QUARTERS) | {types.E5M2}


def as_dtype(spec: Any) -> DType:
    try:
        dtype: DType = (
            _PYTHON_TYPES[spec] if spec in (int, float) and type(spec) is type else np.dtype(spec)
        )
    except TypeError:
        raise CompileError(f"{spec!r} is not a dtype") from None
    if spec is None or dtype not in types.ALL:
        raise CompileError(
            f"{spec if spec is None else dtype} is not a type that a GPU computes with; use bool, "
            "an integer, float16, bfloat16, float32, float64 or an fp8 type"
        )
    return dtype


def is_number(x: object) -> bool:
    return isinstance(x, _NUMBERS)


def as_number(x: Any) -> Number:
    """A Python number as it is, and anything typed as a `Scalar`."""
    if isinstance(x, np.generic):
        return Scalar(constant(as_dtype(x.dtype), types.to_bits(x)))
    if not isinstance(x, (Scalar, int, float)):
        raise CompileError(f"expected a number, not {describe(x)}")
    return x


def describe(x: object) -> str:
    if isinstance(x, Scalar):
        return f"a run-time {x.dtype}"
    return "None" if x is None else f"a {type(x).__name__}"


def is_weak(x: Number) -> bool:
    return not isinstance(x, Scalar) or x.weak


def is_untyped(x: Number) -> Scalar | bool:
    """Whether a thread holds a Python number here. A bool counts as one."""
    return x.untyped if isinstance(x, Mixed) else is_weak(x) or kind(x) is bool


def on_host(x: Number) -> bool | int | float | None:
    """The Python number, if tracing knows it."""
    if isinstance(x, Argument):
        return x.number
    return None if isinstance(x, Scalar) else x


def kind(x: Number) -> type:
    """`bool`, `int` or `float`."""
    if isinstance(x, Scalar) and not isinstance(x, Argument):
        return _KINDS[x.value.dtype]
    number = on_host(x)
    return bool if isinstance(number, bool) else int if isinstance(number, int) else float


def bounds(x: Number) -> Interval:
    return x.value.bounds if isinstance(x, Scalar) else (int(x), int(x))


def common_multiple(*numbers: Number) -> int:
    """A power of two that is known to divide each of these numbers."""
    multiple = LARGEST_MULTIPLE
    for x in numbers:
        number = on_host(x)
        if number is None:
            multiple = math.gcd(multiple, *congruence(exact(x)))
        else:
            multiple = math.gcd(multiple, number if isinstance(number, int) else 1)
    return multiple


def holding_type(number: bool | int | float) -> DType:
    """The type that holds a Python number exactly."""
    if isinstance(number, bool | float):
        return BOOL if isinstance(number, bool) else F64
    return I32 if -(2**31) <= number < 2**31 else I64 if number < 2**63 else U64


def misfit(number: bool | int | float, dtype: DType) -> str | None:
    """Why a Python number cannot take this type, if it cannot."""
    if dtype in FLOATS:
        if abs(number) == math.inf:
            fits = dtype in _HAS_INFINITY
        else:
            fits = not abs(number) >= _TOO_LARGE[dtype]
    else:
        fits = LIMITS[dtype][0] <= number <= LIMITS[dtype][1]
    if fits:
        return None
    shown = repr(number) if isinstance(number, float) or abs(number) < 10**40 else "this number"
    return f"{shown} does not fit {dtype}; convert the other value to a wider type with astype"


def literal(number: bool | int | float, dtype: DType) -> Constant:
    if reason := misfit(number, dtype):
        raise CompileError(reason)
    if dtype == types.E5M2 and abs(number) == math.inf:
        return constant(dtype, types.to_bits(dtype.type(number)))  # a conversion would saturate
    return float_constant(float(number), dtype) if dtype in FLOATS else constant(dtype, int(number))


def exact(x: Number) -> Value:
    """The value in a type that loses nothing."""
    return x.value if isinstance(x, Scalar) else literal(x, holding_type(x))


def alone(x: Any) -> Value:
    """The value in its own type: for a Python number, int32 or float32."""
    x = as_number(x)
    return coerce(x, _PYTHON_TYPES.get(kind(x), BOOL)) if is_weak(x) else exact(x)


def within(value: Value, limits: Interval) -> Value:
    """Whether an integer lies in a range."""
    tracer, (low, high) = current(), value.bounds
    if intervals.contains(limits, value.bounds):
        return TRUE
    if high < limits[0] or low > limits[1] or limits[0] > limits[1]:
        return FALSE
    if value.dtype.itemsize < 4:
        value = tracer.convert(value, I32)
    if low < limits[0]:
        # One unsigned comparison tests both ends.
        limits = (limits[0], min(high, limits[1]))
        if limits[0]:
            value = tracer.compute("sub", value, constant(value.dtype, limits[0]))
        value = tracer.view(value, types.UNSIGNED[value.dtype.itemsize])
        return tracer.compute("le", value, constant(value.dtype, limits[1] - limits[0]))
    return tracer.compute("le", value, constant(value.dtype, limits[1]))


def narrowed(value: Value, dtype: DType, limits: Interval) -> Value:
    """A run-time Python integer in `dtype`, checked to lie within `limits`."""
    tracer = current()
    message = (
        "the Python integer ",
        Field(0),
        f" does not fit {dtype if limits == LIMITS[dtype] else 'the 31 bits of a loop counter'}; "
        "give it a type first: np.int64(...) to hold it, or np.int32(...) to wrap",
    )
    tracer.check(within(value, limits), "overflow", message, (value,))
    result = tracer.convert(value, dtype)
    low, high = max(limits[0], value.bounds[0]), min(limits[1], value.bounds[1])
    if result is not value and not isinstance(result, Constant) and low <= high:
        result.bounds = (low, high)
    return result


def python_integer(x: Any) -> Any:
    """An integer of any type as a Python one, which does not wrap."""
    if not isinstance(x, Scalar):
        return int(x)
    if x.weak:
        return x
    dtype = I32 if intervals.contains(LIMITS[I32], x.value.bounds) else I64
    return Scalar(narrowed(x.value, dtype, LIMITS[dtype]), weak=True)


def coerce(x: Number, dtype: DType) -> Value:
    """`x` as `dtype`. A Python number must fit."""
    if isinstance(x, Argument):
        return x.parameter(dtype)
    if not isinstance(x, Scalar):
        return literal(x, dtype)
    if x.weak and dtype in INTEGERS:
        return narrowed(x.value, dtype, LIMITS[dtype])
    return current().convert(x.value, dtype)


def cast(x: Any, dtype: DType) -> Scalar:
    """An explicit conversion: nothing needs to fit."""
    if type(x) is Scalar and not x.weak and x.value.dtype == dtype:
        return x
    x = as_number(x)
    number = on_host(x)
    if number is not None and not misfit(number, dtype) and (dtype in FLOATS or kind(x) is int):
        return Scalar(coerce(x, dtype))
    return Scalar(current().convert(exact(x), dtype))


def stored(x: Any, dtype: DType, tensor: str) -> Value:
    """`x` as an element of a tensor of `dtype`."""
    x = as_number(x)
    if dtype == BOOL:
        return cast(x, BOOL).value
    if kind(x) is float and dtype in INTEGERS:
        raise CompileError(
            f"a float is stored in {tensor}, which holds {dtype}; "
            f"write value.astype(np.{dtype}) or int(value) to truncate it"
        )
    return coerce(x, dtype)


def float_for(integer: DType) -> DType:
    return F64 if integer.itemsize == 8 else F32


def common_type(a: Number, b: Number) -> DType:
    """The type of arithmetic on two numbers, of which at least one is typed and neither a bool."""
    if is_weak(a):
        a, b = b, a
    first = exact(a)
    if is_weak(b):
        mixed = kind(b) is float and first.dtype not in FLOATS
        return float_for(first.dtype) if mixed else first.dtype
    narrow, wide = sorted((first, exact(b)), key=lambda value: value.dtype.itemsize)
    small, large = narrow.dtype, wide.dtype
    if (small in FLOATS) != (large in FLOATS):
        return small if small in FLOATS else large
    if small == large or (small.itemsize < large.itemsize and large.kind != "u"):
        return large
    if small not in FLOATS and min(narrow.bounds[0], wide.bounds[0]) >= 0:
        return large if large.kind == "u" else small
    reason = (
        "neither holds the other's values" if small in FLOATS else "a negative one would change"
    )
    hint = ", or write a lane's bit as np.uint64(1) << lane" * ((small, large) == (I32, U64))
    raise CompileError(
        f"{small} is mixed with {large}, and {reason}; convert one with astype{hint}"
    )
