"""The integers of a layout: static ones, ones marked as dynamic, and run-time values."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

from gpusim.errors import CompileError

type Integer = Any
"""An `int` or a `RuntimeInteger`."""


class RuntimeInteger:
    """The base of values known only when a kernel runs. They have the integer operators."""

    __slots__ = ()

    def widened(self) -> Any:
        """The value in a type that is wide enough for offsets."""
        return self

    def possible_bits(self) -> int:
        """A mask that holds every bit that the value can have."""
        return -1


class MarkedInt(int):
    """An integer whose subclass survives arithmetic. `Dynamic` wins when two marks meet."""

    __slots__ = ()


class Dynamic(MarkedInt):
    """An integer that layouts must treat as unknown until run time."""

    __slots__ = ()


def _keeping_mark(operator: Callable[..., Any]) -> Callable[..., Any]:
    def apply(self: MarkedInt, *others: Any) -> Any:
        result = operator(self, *others)
        mark = Dynamic if others and isinstance(others[0], Dynamic) else type(self)
        if type(result) is tuple:  # divmod
            return tuple(map(mark, result))
        return mark(result) if isinstance(result, int) else result

    return apply


_BINARY = ("add", "sub", "mul", "floordiv", "mod", "divmod", "pow")
_BITWISE = ("lshift", "rshift", "and", "or", "xor")
_UNARY = ("neg", "pos", "abs", "invert")
for _name in (*_UNARY, *(side + name for name in _BINARY + _BITWISE for side in ("", "r"))):
    setattr(MarkedInt, f"__{_name}__", _keeping_mark(getattr(int, f"__{_name}__")))


def as_integer(value: object, role: str) -> Integer:
    """`value` as a Python int or a run-time value. `role` names it in the refusal."""
    if type(value) is int or isinstance(value, MarkedInt):
        return value
    if isinstance(value, RuntimeInteger):
        return value.widened()
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    raise CompileError(f"{role} must be an integer, not {value!r}")


def dynamic(value: Integer) -> Integer:
    """Mark `value` as known only at run time: modes that use it never merge or vectorise."""
    value = as_integer(value, "the argument of dynamic()")
    return value if isinstance(value, RuntimeInteger) else Dynamic(value)


def is_static(value: object) -> bool:
    """Whether an integer, a nested tuple of integers or a layout is wholly known while tracing."""
    if type(value) is int:
        return True
    if isinstance(value, tuple):
        return all(map(is_static, value))
    if isinstance(value, (Dynamic, RuntimeInteger)):
        return False
    return isinstance(value, Integral) or getattr(value, "is_static", False)


def equals(value: object, number: int) -> bool:
    """Whether `value` is `number` whatever happens at run time."""
    return isinstance(value, int) and value == number


def add(a: Integer, b: Integer) -> Integer:
    """`a + b`, at no cost to a kernel when either is 0."""
    if type(a) is type(b) is int:
        return a + b
    if isinstance(a, RuntimeInteger):
        return a if equals(b, 0) else a + b
    return b if isinstance(b, RuntimeInteger) and equals(a, 0) else a + b


def multiply(a: Integer, b: Integer) -> Integer:
    """`a * b`, at no cost to a kernel when either is 0 or 1."""
    if type(a) is type(b) is int:
        return a * b
    if isinstance(b, RuntimeInteger):
        a, b = b, a
    if isinstance(a, RuntimeInteger) and isinstance(b, int) and b in (0, 1):
        return a if b else b
    return a * b
