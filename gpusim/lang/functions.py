"""Mathematical functions on run-time numbers, by the names that `math` and NumPy give them."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpusim.errors import CompileError
from gpusim.ir import ops
from gpusim.ir.details import Field
from gpusim.ir.nodes import Constant, Value
from gpusim.ir.types import BOOL, F32, F64, FLOATS, HALVES, I32, I64
from gpusim.lang import arithmetic, promotion
from gpusim.lang.promotion import as_number, coerce, is_weak, kind
from gpusim.lang.scalar import Argument, Scalar
from gpusim.lang.tracer import current


def _as_floats(*given: Any) -> tuple[list[Value], bool]:
    """The numbers in one floating type, and whether they were all Python numbers."""
    numbers = [as_number(x) for x in given]
    typed = [x for x in numbers if not is_weak(x) and kind(x) is not bool]
    dtype = F64 if all(map(is_weak, numbers)) else F32
    if typed:
        widest = functools.reduce(lambda a, b: Scalar(Value(promotion.common_type(a, b))), typed)
        dtype = promotion.exact(widest).dtype
    dtype = dtype if dtype in FLOATS else promotion.float_for(dtype)
    return [coerce(x, dtype) for x in numbers], all(map(is_weak, numbers))


def real(op: str, *args: Any) -> Scalar:
    """A floating-point operation of the IR."""
    values, weak = _as_floats(*args)
    return Scalar(arithmetic.apply(op, *values), weak)


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    if float not in (kind(as_number(x)) for x in (a, b, c)):
        return a * b + c
    values, weak = _as_floats(a, b, c)
    return Scalar(
        arithmetic.apply("half_fma" if values[0].dtype in HALVES else "fma", *values), weak
    )


def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`, as one approximate instruction."""
    return real("rsqrt", x)


def to_integer(x: Scalar, rounding: str = "trunc") -> Scalar:
    """Python's `int`, `round`, `math.floor` and `math.ceil`."""
    if isinstance(x, Argument) and math.isfinite(x.number):
        return Argument(int(getattr(np, rounding)(x.number)) if kind(x) is float else int(x.number))
    dtype = x.value.dtype
    if dtype in FLOATS:
        wide = x.value if dtype == F64 else current().convert(x.value, F32)
        whole = wide if rounding == "trunc" else current().compute(rounding, wide)
        integer = I64 if dtype == F64 else I32
        limit, number = 2.0 ** (8 * integer.itemsize - 1), Scalar(whole)
        wider = "write int(v.astype(np.float64)) to hold it, or " * (integer == I32)
        message = (
            "the float ",
            Field(0),
            f" is no Python integer of {8 * integer.itemsize} bits; {wider}"
            f"write v.astype(np.{integer}) to saturate",
        )
        fits = (number >= -limit) & (number < limit)
        current().check(fits.value, "overflow", message, (whole,))
        return Scalar(current().convert(whole, integer), weak=True)
    whole_number: Scalar = promotion.python_integer(x)
    return whole_number


def to_float(x: Scalar) -> Scalar:
    if isinstance(x, Argument):
        return Argument(float(x.number))
    dtype = F64 if x.weak else promotion.float_for(x.dtype)
    return Scalar(coerce(x, dtype), x.weak)


def truth(x: Any) -> Any:
    """A Python bool where tracing knows it, and otherwise a run-time one."""
    if not isinstance(x, Scalar):
        return bool(x)
    if isinstance(x, Argument):
        return Argument(bool(x.number))
    value = current().convert(x.value, BOOL)
    return bool(value.bits) if isinstance(value, Constant) else Scalar(value)


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, with both computed. It works in any function."""
    from gpusim.lang.aliases import choose  # which builds on tensors, and they on this module

    test = truth(condition)
    if isinstance(test, bool):
        return chosen if test else otherwise
    return choose([test.value], [chosen, otherwise])


def _copysign(magnitude: Any, sign: Any) -> Scalar:
    values, weak = _as_floats(magnitude, sign)
    return Scalar(arithmetic.copy_sign(*map(Scalar, values)).value, weak)


def _log(x: Any, base: Any = None) -> Any:
    if base is None:
        return real("log", x)
    return _log(x) / (_log(base) if isinstance(base, Scalar) else math.log(base))


def _is_infinite(x: Scalar) -> Any:
    return abs(to_float(x)) == math.inf


def _propagating(op: str) -> Callable[[Any, Any], Any]:
    """NumPy's `minimum` and `maximum`, for which a NaN beats a number."""

    def extreme(a: Any, b: Any) -> Any:
        result = arithmetic.binary(op, a, b)
        return select((a != a) | (b != b), a + b, result) if kind(result) is float else result

    return extreme


def _rounding(op: str) -> Callable[[Any], Any]:
    return lambda x: real(op, x) if kind(x) is float else x


MATH: dict[str, Callable[..., Any]] = {
    **{
        name: functools.partial(real, name)
        for name in (*ops.LIBRARY_FUNCTIONS, "sqrt", "exp2", "pow", "atan2", "fmod")
    },
    "gamma": functools.partial(real, "tgamma"),
    "fabs": functools.partial(real, "abs"),
    "hypot": lambda *sides: functools.reduce(
        functools.partial(real, "hypot"), sides[1:], real("abs", sides[0])
    ),
    "log": _log,
    "fma": fma,
    "fmin": functools.partial(real, "min"),
    "fmax": functools.partial(real, "max"),
    "copysign": _copysign,
    "signbit": lambda x: _copysign(1.0, x) < 0,
    "ldexp": lambda x, exponent: x * real("exp2", exponent),
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
    "isnan": lambda x: x != x,
    "isinf": _is_infinite,
    "isfinite": lambda x: abs(to_float(x)) < math.inf,
}
"""The functions of `math` that have a run-time form. It finds `floor` and its kin by itself."""

_OPERATORS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "floor_divide": "floor_div",
    "remainder": "floor_mod",
    "power": "pow",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "left_shift": "shl",
    "right_shift": "shr",
    "less": "lt",
    "less_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
    "fmin": "min",
    "fmax": "max",
}
_NUMPY: dict[str, Callable[..., Any]] = {
    **MATH,
    **{f"arc{name[1:]}": MATH[name] for name in MATH if name.startswith("a")},
    **{name: functools.partial(arithmetic.binary, op) for name, op in _OPERATORS.items()},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc", "rint")},
    "greater": lambda a, b: arithmetic.binary("lt", b, a),
    "greater_equal": lambda a, b: arithmetic.binary("le", b, a),
    "minimum": _propagating("min"),
    "maximum": _propagating("max"),
    "clip": lambda x, low, high: _propagating("min")(_propagating("max")(x, low), high),
    "negative": operator.neg,
    "absolute": abs,
    "invert": operator.invert,
    "square": lambda x: x * x,
    "bitwise_count": arithmetic.bit_count,
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_not": lambda x: truth(x) ^ True,
    "where": select,
}


def numpy_call(name: str, args: Iterable[Any], options: Any, method: str = "__call__") -> Any:
    if name not in _NUMPY or options or method != "__call__":
        raise CompileError(
            f"np.{name} has no run-time form{' with these options' * (name in _NUMPY)}; "
            "write it with operators and the functions of math"
        )
    # NumPy hands its scalars over as arrays of no dimensions.
    return _NUMPY[name](*(x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in args))
