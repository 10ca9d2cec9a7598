"""What rewritten device code calls in place of Python's control flow, operators and built-ins."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from gpusim.errors import CompileError, Error
from gpusim.ir import types
from gpusim.lang import arithmetic, control, functions, loops, promotion, text, unknown
from gpusim.lang.control import Body, branch, call, leave_function
from gpusim.lang.functions import truth
from gpusim.lang.loops import for_loop, leave_loop, leave_trip, while_loop
from gpusim.lang.notes import announce
from gpusim.lang.scalar import Scalar
from gpusim.lang.storage import OneOf
from gpusim.lang.subscripts import items
from gpusim.lang.tensor import Tensor

__all__ = [
    "announce",
    "branch",
    "call",
    "for_loop",
    "items",
    "leave_function",
    "leave_loop",
    "leave_trip",
    "truth",
    "while_loop",
]


def _is_truth(x: Any) -> bool:
    return isinstance(x, Scalar) and promotion.kind(x) is bool


def logical_and(left: Any, right: Body) -> Any:
    return branch(left, right, lambda: False if _is_truth(left) else left)


def logical_or(left: Any, right: Body) -> Any:
    return branch(left, lambda: True if _is_truth(left) else left, right)


def logical_not(x: Any) -> Any:
    return truth(x) ^ True


def _has_scalar(x: Any) -> bool:
    return isinstance(x, Scalar) or (isinstance(x, tuple | list) and any(map(_has_scalar, x)))


def _compare_sequences(op: str, a: Any, b: Any) -> Any:
    """Item by item, the first difference deciding."""
    result = getattr(operator, op)(len(a), len(b))
    for x, y in reversed(list(zip(a, b, strict=False))):
        differing = op == "ne" if op in ("eq", "ne") else _compare(op, x, y)
        result = functions.select(_compare("eq", x, y), result, differing)
    return result


def _compare(op: str, a: Any, b: Any) -> Any:
    if op in ("is_not", "not_in"):
        return logical_not(_compare("is_" if op == "is_not" else "in", a, b))
    if op == "is_":
        for x in (a, b):
            if type(x) is unknown.Unknown:
                unknown.refuse(x)
        if (_is_truth(a) and isinstance(b, bool)) or (_is_truth(b) and isinstance(a, bool)):
            return a == b
        return lift(a) is lift(b)
    if op == "in":
        if isinstance(b, range | loops.Range) and isinstance(a + b.start + b.stop + b.step, Scalar):
            inside = functions.select(
                b.step > 0, (b.start <= a) & (a < b.stop), (b.stop < a) & (a <= b.start)
            )
            return inside & ((a - b.start) % b.step == 0)
        if _has_scalar(a) or _has_scalar(b):
            return functools.reduce(operator.or_, (truth(_compare("eq", a, x)) for x in b), False)
        return a in b
    if isinstance(a, tuple | list) and type(a) is type(b) and (_has_scalar(a) or _has_scalar(b)):
        return _compare_sequences(op, a, b)
    return getattr(operator, op)(a, b)


def compare(left: Any, op: str, right: Any, *rest: Any) -> Any:
    """A chain of comparisons. `rest` alternates operators and operands not yet evaluated."""
    result = _compare(op, left, right)
    if not rest:
        return result
    return logical_and(result, lambda: compare(right, rest[0], rest[1](), *rest[2:]))


def assign(variable: Body, value: Any) -> Any:
    """`name := value`. `variable` closes over that name alone."""
    (variable.__closure__ or ())[0].cell_contents = value
    return value


def named(value: Any, name: str) -> Any:
    """A tensor is called after the first variable that it is assigned to."""
    if type(value) is Tensor and not isinstance(value.storage, OneOf) and not value.storage.name:
        value.storage.name = name
    elif type(value) in (list, tuple) and value and type(value[0]) is Tensor:
        for index, item in enumerate(value):
            named(item, f"{name}[{index}]")
    return value


def require(condition: Any, source: str, message: Body | None) -> None:
    """`assert`. One that fails in every thread, whatever the data, is refused while tracing."""
    holds = truth(condition)
    if holds is True:
        return
    if holds is False and not control.is_conditional():
        raise CompileError(f"assertion failed: {message() if message else source}")
    if message:  # it is computed only by the threads that fail
        branch(holds, None, lambda: control.fail("assertion", str(message())))
    else:
        control.fail("assertion", f"{source} is false", holds)


def throw(error: Any) -> NoReturn:
    """`raise`. Under a run-time branch it is a fault of the threads that get there."""
    error = error() if isinstance(error, type) else error
    if not isinstance(error, Error) and control.is_conditional():
        control.fail("assertion", f"{type(error).__name__}: {error}")
    raise error


class DeviceForm:
    """A built-in that also takes run-time values. It is equal to the original."""

    def __init__(self, original: Callable[..., Any], at_run_time: Callable[..., Any]) -> None:
        self.original, self.at_run_time = original, at_run_time
        self.__name__ = original.__name__

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.at_run_time(*args, **options)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.original

    def __hash__(self) -> int:
        return hash(self.original)

    def __repr__(self) -> str:
        return repr(self.original)


def _when_run_time(original: Any, at_run_time: Callable[..., Any]) -> Callable[..., Any]:
    def either(*args: Any, **options: Any) -> Any:
        typed = any(isinstance(arg, Scalar) for arg in args)
        return (at_run_time if typed else original)(*args, **options)

    return either


def _extreme(original: Any) -> Callable[..., Any]:
    op = original.__name__

    def extreme(*args: Any, key: Any = None, **options: Any) -> Any:
        values = list(args[0] if len(args) == 1 else args)
        keys = values if key is None else [key(value) for value in values]
        if not any(map(_has_scalar, keys)):
            return values[keys.index(original(keys))] if values else original(values, **options)
        if key is None and all(map(promotion.is_number, values)):
            return functools.reduce(functools.partial(arithmetic.binary, op), values)
        best = (keys[0], values[0])
        for rival in zip(keys[1:], values[1:], strict=True):
            better = _compare("lt" if op == "min" else "gt", rival[0], best[0])
            best = functions.select(better, rival, best)
        return best[1]

    return extreme


def _any(values: Iterable[Any], wanted: bool = True) -> Any:
    """Stops at the first item whose truth is `wanted`: later ones may be out of bounds."""
    found = control.Target()

    def stop() -> NoReturn:
        raise control.Leave(found, wanted)

    def search() -> bool:
        for value in values:
            branch(value, *((stop, None) if wanted else (None, stop)))
        return not wanted

    return control.enclose(found, search)


def _reversed(sequence: Any) -> Any:
    return loops.Reversed(sequence) if isinstance(sequence, range) else reversed(sequence)


def _converter(dtype: types.DType) -> Callable[..., Any]:
    def convert(x: Any = 0) -> Any:
        return promotion.cast(x, dtype) if promotion.is_number(x) else dtype.type(x)

    return convert


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    min: _extreme(min),
    max: _extreme(max),
    any: _any,
    all: functools.partial(_any, wanted=False),
    print: text.device_print,
    operator.not_: logical_not,
    operator.truth: truth,
    **{
        getattr(math, name): _when_run_time(getattr(math, name), form)
        for name, form in functions.MATH.items()
        if hasattr(math, name)
    },
}
_FORMS = {id(original): DeviceForm(original, form) for original, form in _FUNCTIONS.items()}
# A type stays itself when it is passed, as in `dtype=float`, and changes only when it is called.
_CALLED = _FORMS | {
    id(original): form
    for original, form in (
        (range, loops.device_range),
        (reversed, _reversed),
        (int, _when_run_time(int, functions.to_integer)),
        (float, _when_run_time(float, functions.to_float)),
        (bool, _when_run_time(bool, truth)),
        *((dtype.type, _converter(dtype)) for dtype in types.ALL),
        (np.longlong, _converter(types.I64)),
    )
}


def lift(x: Any) -> Any:
    """The device form of a function that is passed as a value."""
    return _FORMS.get(id(x), x)


def callee(function: Any) -> Any:
    return _CALLED.get(id(function), function)
