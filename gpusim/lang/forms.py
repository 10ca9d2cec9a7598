"""Describing a function's variables while it is traced, so that a trace can show them later."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from gpusim.ir.build import defined_by
from gpusim.ir.nodes import Constant, Value
from gpusim.lang import heap, versions
from gpusim.lang.scalar import Argument, Scalar
from gpusim.lang.stacks import RUNTIME
from gpusim.lang.storage import Buffer, OneOf
from gpusim.lang.tensor import Tensor
from gpusim.lang.unknown import Unknown
from gpusim.layout import Dynamic, Layout, Swizzle, SwizzledLayout
from gpusim.trace.header import Form, offsets_of

MOST_ITEMS = 256
_DEEPEST = 4
_LONGEST_TEXT = 200
_DICTS = (dict, *versions.FROZEN_DICTS)
_PLAIN = (str, type(None), np.dtype, range, Layout, SwizzledLayout, Swizzle, Dynamic)


class Forms:
    """A table of forms, each after its parts. It runs none of the user's code."""

    def __init__(self) -> None:
        self.numbers: dict[Form, int] = {}
        self.watches: dict[Value, int] = {}
        self._varying: set[int] = set()  # the forms that hold a run-time value
        self._fixed: dict[int, tuple[Any, int]] = {}  # by id, for what cannot change
        self._offsets: dict[Any, Any] = {}

    def _add(
        self, kind: str, text: str = "", parts: tuple[int, ...] = (), names: tuple[str, ...] = ()
    ) -> int:
        number = self.numbers.setdefault(Form(kind, text, parts, names), len(self.numbers))
        if kind == "value" or not self._varying.isdisjoint(parts):
            self._varying.add(number)
        return number

    def _text(self, text: str) -> int:
        return self._add(
            "text", text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
        )

    def of_scope(self, variables: Mapping[str, Any]) -> int:
        shown = {
            name: self.of(value, 0)
            for name, value in variables.items()
            if name.isidentifier() and not name.startswith(RUNTIME) and not _is_code(value)
        }
        return self._add("object", "", tuple(shown.values()), tuple(shown))

    def of(self, thing: Any, depth: int) -> int:
        if known := self._fixed.get(id(thing)):
            return known[1]
        number, is_fixed = self._describe(thing, depth)
        if is_fixed:
            self._fixed[id(thing)] = (thing, number)
        return number

    def _describe(self, thing: Any, depth: int) -> tuple[int, bool]:
        """Its form, and whether it will always have that one."""
        cls = type(thing)
        if cls is Unknown:
            return self._text("depends on the path taken"), True
        if issubclass(cls, Scalar):
            return self._scalar(thing), True
        if issubclass(cls, int | float | np.number | np.bool_):
            number = thing.item() if issubclass(cls, np.generic) else thing
            return self._number(number), True
        if issubclass(cls, _PLAIN):
            return self._text(repr(thing) if cls is str else str(thing)), True
        if cls is Tensor:
            return self._tensor(thing), False
        if depth < _DEEPEST and issubclass(cls, tuple | list) and len(thing) <= MOST_ITEMS:
            parts = self._all(thing, depth + 1)
            if issubclass(cls, list):
                return self._add("list", "", parts), False
            return self._add("tuple", "", parts), all(id(item) in self._fixed for item in thing)
        if depth < _DEEPEST and (cls in (*_DICTS, SimpleNamespace) or not heap.is_foreign(cls)):
            return self._object(thing, depth)
        return self._text(f"<{cls.__name__}>"), False

    def _number(self, number: Any) -> int:
        is_small = isinstance(number, float) or (isinstance(number, int) and abs(number) < 1 << 64)
        return self._add("number", json.dumps(number)) if is_small else self._text("<number>")

    def _scalar(self, scalar: Scalar) -> int:
        if isinstance(scalar, Argument):  # asking for its value would make a parameter
            return self._number(scalar.number)
        value = scalar.value
        if defined_by(value, "undefined"):
            return self._text("undefined")
        if isinstance(value, Constant) and scalar.weak:
            return self._number(np.asarray(value.number).item())
        return self._add(
            "value", value.dtype.name, (self.watches.setdefault(value, len(self.watches)),)
        )

    def _tensor(self, tensor: Tensor) -> int:
        held, layout = tensor.storage, tensor.layout
        is_static = layout.is_static and type(tensor.start) is type(tensor.offset) is int
        text = f"<{tensor.space} {tensor.dtype} {layout}>"
        if not is_static or isinstance(held, OneOf) or held.dtype != tensor.dtype:
            return self._text(text)
        first = tensor.start // held.dtype.itemsize + tensor.offset
        if isinstance(held, Buffer):
            is_whole = not first and layout is (
                held.layout if held.declared is None else held.declared
            )
            return self._add("tensor", text, (), (held.name,)) if is_whole else self._text(text)
        if not 0 < layout.size <= MOST_ITEMS:
            return self._text(text)
        if (layout, first) not in self._offsets:
            offsets = offsets_of(layout) + first
            self._offsets[layout, first] = offsets.ravel().tolist(), offsets.shape
        places, shape = self._offsets[layout, first]
        if min(places) < 0 or max(places) >= len(held.values):
            return self._text(text)
        parts = self._all([held.values[place] for place in places], 0)
        for extent in reversed(shape):
            rows = range(0, len(parts), extent)
            parts = tuple([self._add("list", "", parts[at : at + extent]) for at in rows])
        return parts[0]

    def _all(self, things: Iterable[Any], depth: int) -> tuple[int, ...]:
        """A tile is described at every line, and most of its elements are known by then."""
        fixed = self._fixed
        return tuple([fixed[id(x)][1] if id(x) in fixed else self.of(x, depth) for x in things])

    def _object(self, thing: Any, depth: int) -> tuple[int, bool]:
        """Of a library's object, only the attributes that differ at run time."""
        cls = type(thing)
        members = thing if cls in _DICTS else heap.attributes(thing)
        parts = {
            str(name): self.of(value, depth + 1)
            for name, value in list(members.items())[:MOST_ITEMS]
            if type(name) in (str, int) and not _is_code(value)
        }
        if cls.__module__.startswith("primitives."):
            parts = {name: part for name, part in parts.items() if part in self._varying}
        if not parts:
            return self._text(f"<{cls.__name__}>"), heap.is_frozen(cls)
        return self._add("object", cls.__name__, tuple(parts.values()), tuple(parts)), False


def _is_code(thing: Any) -> bool:
    cls = type(thing)
    if issubclass(cls, (Unknown, *_PLAIN)):
        return False
    return issubclass(cls, ModuleType) or (callable(thing) and heap.is_foreign(cls))
