"""Comparisons, `in` and `is`, where either side may hold run-time values."""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
from typing import Any

from gpusim.errors import CompileError
from gpusim.lang import heap, loops, promotion, unknown
from gpusim.lang.functions import select, truth
from gpusim.lang.scalar import Mixed, Scalar
from gpusim.lang.storage import OneOf, Registers
from gpusim.lang.tensor import Tensor
from gpusim.lang.tracer import current


def is_truth(x: Any) -> bool:
    return isinstance(x, Scalar) and promotion.kind(x) is bool


def _fields(x: Any) -> tuple[Any, ...] | None:
    """What a dataclass's own `==` compares."""
    cls = type(x)
    if not dataclasses.is_dataclass(cls) or heap.is_foreign(cls):
        return None
    if getattr(getattr(cls.__eq__, "__code__", None), "co_filename", "") != "<string>":
        return None
    return tuple(getattr(x, field.name) for field in dataclasses.fields(cls) if field.compare)


def varies(x: Any) -> bool:
    """Whether `x` may differ between threads."""
    if isinstance(x, Scalar) or id(x) in current().stand_ins:
        return True
    return any(map(varies, x if isinstance(x, tuple | list) else _fields(x) or ()))


def _sequences(op: str, a: Any, b: Any) -> Any:
    """Item by item, the first difference deciding."""
    result = getattr(operator, op)(len(a), len(b))
    for x, y in reversed(list(zip(a, b, strict=False))):
        differing = op == "ne" if op in ("eq", "ne") else compare(op, x, y)
        result = select(compare("eq", x, y), result, differing)
    return result


def _same_object(a: Any, b: Any) -> Any:
    for x in (a, b):
        if type(x) is unknown.Unknown:
            unknown.refuse(x)
    at_run_time = type(a) in (Scalar, Mixed) or type(b) in (Scalar, Mixed)
    if at_run_time and any(isinstance(x, bool | enum.IntEnum) for x in (a, b)):
        return promotion.kind(a) is promotion.kind(b) and a == b
    stand_ins = current().stand_ins
    if a is b or type(a) is not type(b) or not (id(a) in stand_ins or id(b) in stand_ins):
        return getattr(a, "original", a) is getattr(b, "original", b) if callable(a) else a is b
    if isinstance(a, Tensor) and not any(isinstance(t.storage, Registers) for t in (a, b)):
        return _sequences("eq", _whereabouts(a), _whereabouts(b))
    raise CompileError(
        f"this asks which {type(a).__name__} was chosen at run time; keep a number or a bool "
        "that says which, and test that"
    )


def _whereabouts(t: Any) -> tuple[Any, ...]:
    number = t.storage.which if isinstance(t.storage, OneOf) else t.storage.number
    return number, t.start, t.offset, t.layout.shape


def _contains(container: Any, x: Any) -> Any:
    if isinstance(container, range | loops.Range):
        start, stop, step = container.start, container.stop, container.step
        if varies((x, start, stop, step)):
            inside = select(step > 0, (start <= x) & (x < stop), (stop < x) & (x <= start))
            return inside & ((x - start) % step == 0)
    if varies(x) or varies(container) or isinstance(container, Tensor):
        matches = (truth(compare("eq", x, item)) for item in container)
        return functools.reduce(operator.or_, matches, False)
    return x in container


def compare(op: str, a: Any, b: Any) -> Any:
    """`op` is a name in `operator`, "in" or "not_in"."""
    if op in ("is_", "is_not"):
        return _same_object(a, b) ^ (op == "is_not")
    if op in ("in", "not_in"):
        return _contains(b, a) ^ (op == "not_in")
    if isinstance(a, Scalar) and isinstance(b, Scalar | int | float):
        return getattr(operator, op)(a, b)
    if Tensor in (type(a), type(b)) and any(map(promotion.is_number, (a, b))):
        raise CompileError("a tensor is compared with a number; compare one of its elements")
    alike = type(a) is type(b) or (isinstance(a, tuple) and isinstance(b, tuple))
    if alike and (varies(a) or varies(b)):
        if isinstance(a, tuple | list):
            return _sequences(op, a, b)
        if op in ("eq", "ne") and _fields(a) is not None:
            return _sequences(op, _fields(a), _fields(b))
        if op in ("eq", "ne") and getattr(type(a), "__eq__", None) is object.__eq__:
            return _same_object(a, b) ^ (op == "ne")
    return getattr(operator, op)(a, b)
