"""The forms that Python's built-ins, `math` and NumPy's types take in device code."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from types import BuiltinMethodType
from typing import Any, NoReturn

import numpy as np

from gpusim.errors import is_library
from gpusim.ir import types
from gpusim.lang import arithmetic, control, functions, loops, promotion, screening, text, unknown
from gpusim.lang.comparisons import compare, varies
from gpusim.lang.control import branch
from gpusim.lang.functions import truth
from gpusim.lang.outside import write_refusal
from gpusim.lang.scalar import Scalar
from gpusim.lang.tracer import current

_LIST_CHANGERS = {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"}


def logical_not(x: Any) -> Any:
    return truth(x) ^ True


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
        if not any(map(varies, keys)):
            return values[keys.index(original(keys))] if values else original(values, **options)
        if key is None and all(map(promotion.is_number, values)):
            return functools.reduce(functools.partial(arithmetic.binary, op), values)
        best = (keys[0], values[0])
        for rival in zip(keys[1:], values[1:], strict=True):
            better = compare("lt" if op == "min" else "gt", rival[0], best[0])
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


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    is_kept = isinstance(iterable, loops.Range)
    return loops.Enumerated(iterable, start) if is_kept else enumerate(iterable, start)


def _hasattr(thing: Any, name: str) -> bool:
    if type(value := getattr(thing, name, None)) is unknown.Unknown:
        unknown.refuse(value)
    return hasattr(thing, name)


def _isinstance(thing: Any, kinds: Any) -> bool:
    """To the user's code a number has its type in each thread. Libraries ask what is constant."""
    if isinstance(thing, Scalar) and not is_library(current().stack()[-1].file):
        in_a_thread = promotion.kind(thing) if thing.weak else thing.dtype.type
        return issubclass(in_a_thread, kinds) or isinstance(thing, kinds)
    return isinstance(thing, kinds)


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
        getattr(operator, name): form
        for name, form in (
            ("is_", functools.partial(compare, "is_")),
            ("is_not", functools.partial(compare, "is_not")),
            ("is_none", functools.partial(compare, "is_", None)),
            ("is_not_none", functools.partial(compare, "is_not", None)),
        )
        if hasattr(operator, name)
    },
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
        (enumerate, _enumerate),
        (hasattr, _hasattr),
        (isinstance, _isinstance),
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
    is_method = type(function) is BuiltinMethodType and function.__name__ in _LIST_CHANGERS
    if is_method and id(function.__self__) in current().list_arguments:
        raise write_refusal(function.__self__)
    if id(function) in _CALLED:
        return _CALLED[id(function)]
    return screening.screened(function) if current().unmerged else function
