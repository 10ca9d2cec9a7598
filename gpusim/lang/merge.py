"""Merging what several paths made of the same variables.

Numbers that differ become a new run-time value. Containers and objects of one shape are merged
part by part. Anything else becomes `Unknown`.
"""

from __future__ import annotations

import copy
import enum
import functools
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpusim.errors import user_frame
from gpusim.ir import intervals
from gpusim.ir.nodes import Constant, Interval, Value
from gpusim.ir.types import BOOL, F64, FLOATS, I32, I64, LIMITS, WIDE_FLOATS, DType
from gpusim.lang import heap, promotion, screening, versions
from gpusim.lang.bounds import Guard
from gpusim.lang.heap import Contents, Snapshot
from gpusim.lang.promotion import Number, is_weak, kind
from gpusim.lang.scalar import Mixed, Scalar
from gpusim.lang.storage import OneOf, Registers, Storage, members, space_of
from gpusim.lang.tensor import Tensor
from gpusim.lang.tracer import NeedsMemory, current
from gpusim.lang.unknown import Unknown
from gpusim.layout import Layout, SwizzledLayout

# A Python integer that a loop carries has 32 bits if each trip adds little to it, and else 64.
_COUNTER: Interval = (-(2**30), 2**30)
_COUNTER_STEP = 4096
_DEEPEST = 50


class _MismatchError(Exception):
    """The paths' values have no common form. The message says how they differ."""


@dataclass
class Phi:
    """A run-time value that is one of `inputs`, according to the path taken."""

    value: Value
    inputs: Sequence[Number]
    weak: bool

    def incoming(self, path: int) -> Value:
        x, dtype = self.inputs[path], self.value.dtype
        if self.weak and isinstance(x, Scalar) and dtype in (I32, I64):
            return promotion.narrowed(x.value, dtype, self.value.bounds)
        return promotion.coerce(x, dtype)


def _equal(a: Any, b: Any) -> bool:
    """Whether two constants are interchangeable."""
    if isinstance(a, int) and isinstance(b, int):
        return a == b and isinstance(a, bool) == isinstance(b, bool)
    if type(a) is not type(b):
        return False
    if type(a) is Scalar:
        return a.value is b.value and a.weak == b.weak
    if isinstance(a, float | np.generic):
        return repr(a) == repr(b)
    return isinstance(a, str | bytes | range | frozenset | np.dtype | Layout) and bool(a == b)


def _holds_exactly(x: Number, dtype: DType) -> bool:
    if is_weak(x) or kind(x) is bool:
        number = promotion.on_host(x)
        return number is None or not promotion.misfit(number, dtype)
    value = promotion.exact(x)
    if isinstance(value, Constant):
        return bool(current().convert(current().convert(value, dtype), value.dtype) is value)
    if value.dtype in FLOATS:
        return value.dtype == dtype or value.dtype.itemsize < dtype.itemsize
    digits = {1: 3, 2: 8, 4: 24, 8: 53}[dtype.itemsize]
    return intervals.contains(LIMITS.get(dtype, (-(2**digits), 2**digits)), value.bounds)


class Merge:
    """`paths` has a snapshot for each path, or is empty if the objects are to be read as they are.

    `signature` says what was merged and how; a loop's state is settled once it stops changing.
    """

    def __init__(self, paths: Sequence[Snapshot] = (), carried: bool = False) -> None:
        self.paths, self.carried = paths, carried
        self.phis: list[Phi] = []
        self.signature: list[Hashable] = []
        self.copies: dict[tuple[int, ...], tuple[Any, list[Any]]] = {}  # each with its originals
        self.resized: list[Contents] = []  # lists and dicts whose lengths or keys differ
        self.frame = user_frame(current().stack())

    def state(self) -> Snapshot:
        merged: Snapshot = {}
        for key, first in self.paths[0].items():
            each = [path[key] for path in self.paths if key in path]
            if len(each) < len(self.paths):
                continue
            merged[key] = first
            if not all(map(first.same, each[1:])):
                merged[key] = self._contents(each, (key,), first.name)
        return merged

    def _contents(self, each: list[Contents], at: tuple[Any, ...], name: str) -> Contents:
        first = each[0]
        if first.kind == heap.OPAQUE:
            raise heap.unmergeable(first.holder)
        if first.kind in (heap.ITEMS, heap.ENTRIES):
            if any((len(c.values), c.keys) != (len(first.values), first.keys) for c in each):
                self.resized.append(first)
                self.signature.append((at, "resized"))
                return first
            columns = enumerate(zip(*(contents.values for contents in each), strict=True))
            item = f"an item of {name or 'a list'}"
            return first._replace(values=tuple(self.join(c, (*at, i), item) for i, c in columns))
        tables = [dict(zip(contents.keys, contents.values, strict=True)) for contents in each]
        entries = {}
        for key in dict.fromkeys(key for table in tables for key in table):
            inherited = (
                getattr(type(first.holder), key, None) if first.kind == heap.ATTRIBUTES else None
            )
            if all(key in table for table in tables) or promotion.is_number(inherited):
                column = [table.get(key, inherited) for table in tables]
                entries[key] = self.join(column, (*at, key), key)
                if first.kind == heap.ATTRIBUTES:
                    screening.screen_attribute(first.holder, key, entries[key])
            elif not isinstance(inherited, functools.cached_property):
                entries[key] = Unknown(
                    f"{key} is set on only some paths through the run-time branch or loop at line "
                    f"{self.frame.line}; give it a value before that"
                )
        return first._replace(keys=tuple(entries), values=tuple(entries.values()))

    def join(self, values: Sequence[Any], at: tuple[Any, ...], name: str) -> Any:
        try:
            return self._join(values, at, name)
        except _MismatchError as mismatch:
            self.signature.append((at, "unknown"))
            earlier = [value for value in values if type(value) is Unknown]
            where = f"the run-time branch or loop at line {self.frame.line}"
            why = f"{name} depends on the path through {where}, and {mismatch}"
            joined = earlier[0] if earlier else Unknown(why)
            unmerged = current().unmerged
            if not earlier or any(value is None or id(value) in unmerged for value in values):
                unmerged[id(joined)] = joined
            return joined

    def _join(self, values: Sequence[Any], at: tuple[Any, ...], name: str) -> Any:
        first, cls = values[0], type(values[0])
        if all(value is first for value in values):
            return first
        if Unknown in map(type, values) or len(at) > _DEEPEST:
            raise _MismatchError("is nested too deeply to merge")
        if all(_equal(first, value) for value in values[1:]):
            return first
        if all(map(promotion.is_number, values)):
            return self._number([promotion.as_number(value) for value in values], at)
        alike = all(type(value) is cls for value in values)
        if alike and isinstance(first, tuple) and len(set(map(len, values))) == 1:
            columns = enumerate(zip(*values, strict=True))
            return tuple.__new__(cls, [self.join(c, (*at, i), name) for i, c in columns])
        if alike and cls in versions.FROZEN_DICTS and len(set(map(tuple, values))) == 1:
            return cls({k: self.join([v[k] for v in values], (*at, k), name) for k in first})
        if alike and cls is Tensor:
            tensor = self._tensor(values, at)
            current().stand_ins[id(tensor)] = (tensor, [])
            return tensor
        if isinstance(first, enum.Enum):
            raise _MismatchError("is an Enum that differs; make it an IntEnum, which is a number")
        if alike and cls in (Layout, SwizzledLayout):
            return self._layout(values, at)
        if alike and (cls in (list, dict, SimpleNamespace) or not heap.is_foreign(cls)):
            return self._copy(values, at, name)
        kinds = " or ".join(dict.fromkeys(map(promotion.describe, values)))
        raise _MismatchError(
            f"is {kinds}{' that differs' * alike}; only numbers, tensors, and containers and "
            "objects of one shape can be chosen at run time, so use it inside the branch"
        )

    def _strictly(self, values: Sequence[Any], at: tuple[Any, ...]) -> Any:
        """Merge nested tuples of numbers, or fail as a whole."""
        nested = {len(value) if isinstance(value, tuple) else None for value in values}
        if len(nested) > 1:
            raise _MismatchError("its layouts differ in form; give them the same nesting")
        if nested == {None}:
            return self._join(values, at, "")
        columns = enumerate(zip(*values, strict=True))
        return tuple(self._strictly(column, (*at, i)) for i, column in columns)

    def _number(self, numbers: Sequence[Number], at: tuple[Any, ...]) -> Scalar:
        kinds = set(map(kind, numbers))
        typed = [x for x in numbers if not is_weak(x) and kind(x) is not bool]
        bounds = None
        if float not in kinds:
            bounds = intervals.union(*map(promotion.bounds, numbers))
        weak = not typed and kinds != {bool}
        if typed:
            dtype = self._common_type(typed, numbers)
            bounds = None if self.carried else bounds
        elif bounds is None or kinds == {bool}:
            dtype, bounds = (F64 if weak else BOOL), None
        elif not intervals.contains(LIMITS[I64], bounds):
            raise _MismatchError("needs more than 63 bits; write it as np.uint64(...)")
        elif self.carried:
            slack = (_COUNTER[0] - _COUNTER_STEP, _COUNTER[1] + _COUNTER_STEP)
            dtype, bounds = (I32, _COUNTER) if intervals.contains(slack, bounds) else (I64, None)
        else:
            dtype = I32 if intervals.contains(LIMITS[I32], bounds) else I64
        fitting = bounds and dtype in LIMITS and intervals.contains(LIMITS[dtype], bounds)
        self.phis.append(Phi(Value(dtype, bounds if fitting else None), numbers, weak))
        self.phis[-1].value.congruence = (promotion.common_multiple(*numbers), 0)
        self.signature.append((at, dtype, weak, self.phis[-1].value.congruence))
        value, untyped = self.phis[-1].value, list(map(promotion.is_untyped, numbers))
        if typed and dtype not in WIDE_FLOATS and any(each is not False for each in untyped):
            return Mixed(value, self._number(untyped, (*at, "untyped")))
        return Scalar(value, weak)

    def _common_type(self, typed: list[Number], numbers: Sequence[Number]) -> DType:
        """The narrowest of the types at hand that loses nothing."""
        varying = [x for x in typed if not isinstance(promotion.exact(x), Constant)]
        dtypes = [promotion.exact(x).dtype for x in (*varying, *typed)]
        widest = max(dtype.itemsize for dtype in dtypes)
        if float in map(kind, numbers):
            dtypes = [d for d in dtypes if d in FLOATS] or [promotion.float_for(dtypes[0])]
        for dtype in sorted(dtypes, key=lambda dtype: dtype.itemsize < widest):
            if all(_holds_exactly(x, dtype) for x in numbers):
                return dtype
        shown = (repr(x) if not isinstance(x, Scalar) else str(x.dtype) for x in numbers)
        raise _MismatchError(
            f"is {' or '.join(dict.fromkeys(shown))}; give it one type on every path with astype"
        )

    def _layout(self, layouts: Sequence[Any], at: tuple[Any, ...]) -> Any:
        if all(layout == layouts[0] for layout in layouts):
            return layouts[0]
        if len({getattr(layout, "swizzle", None) for layout in layouts}) > 1:
            raise _MismatchError("its swizzles differ; give them the same")
        if isinstance(layouts[0], Layout):
            return Layout(*self._strictly([(x.shape, x.stride) for x in layouts], at))
        offset = self._strictly([x.offset for x in layouts], (*at, "offset"))
        return SwizzledLayout(
            layouts[0].swizzle, offset, self._layout([x.layout for x in layouts], at)
        )

    def _tensor(self, tensors: Sequence[Tensor], at: tuple[Any, ...]) -> Tensor:
        if len({(t.dtype, t.ndim, space_of(t.storage)) for t in tensors}) > 1:
            raise _MismatchError("its tensors differ in dtype, rank or memory; make them alike")
        index_type = I64 if any(t.index_type == I64 for t in tensors) else I32
        start, offset = self._strictly([(t.start, t.offset) for t in tensors], (*at, "origin"))
        return tensors[0].replaced(
            storage=self._storage([t.storage for t in tensors], (*at, "storage")),
            layout=self._layout([t.layout for t in tensors], (*at, "layout")),
            start=start,
            offset=offset,
            guards=self._guards([t.guards for t in tensors], (*at, "guards")),
            index_type=index_type,
        )

    def _storage(self, storages: list[Storage], at: tuple[Any, ...]) -> Storage:
        first = storages[0]
        if all(storage is first for storage in storages):
            return first
        if isinstance(first, Registers):
            held: list[Any] = list(storages)
            if not self.paths:
                raise NeedsMemory(*(registers.site for registers in held))
            if len({(registers.dtype, len(registers.values)) for registers in held}) > 1:
                raise _MismatchError("its register tensors differ in size; make them alike")
            return replace(first, values=self._copy([r.values for r in held], at, first.name))
        buffers = {b.number: b for storage in storages for b in members(storage)}
        numbers = [
            s.which if isinstance(s, OneOf) else Scalar(promotion.alone(members(s)[0].number))
            for s in storages
        ]
        self.signature.append((at, *sorted(buffers)))
        return OneOf(self._number(list(numbers), at), tuple(buffers[n] for n in sorted(buffers)))

    def _guards(self, each: list[tuple[Guard, ...]], at: tuple[Any, ...]) -> tuple[Guard, ...]:
        """A path that lacks one of the others' guards gets one that always holds."""
        tables: list[dict[Hashable, Guard]] = []
        for guards in each:
            seen: Counter[Hashable] = Counter()
            tables.append({})
            for guard in guards:
                form = (guard.axis, guard.scale, guard.lattice, guard.noun)
                seen[form] += 1
                tables[-1][form, seen[form]] = guard
        merged = []
        for key, model in {key: g for table in tables for key, g in table.items()}.items():
            if model.lattice and not all(key in table for table in tables):
                raise _MismatchError("its views have parents of different layouts; make them alike")
            column = [
                table.get(key) or replace(model, offset=2**29, extent=2**30) for table in tables
            ]
            offset, extent = self._strictly([(g.offset, g.extent) for g in column], (*at, key))
            layout = self._layout([guard.layout for guard in column], (*at, key, "layout"))
            merged.append(replace(model, layout=layout, offset=offset, extent=extent))
        return tuple(merged)

    def _copy(self, originals: Sequence[Any], at: tuple[Any, ...], name: str) -> Any:
        """One new object that stands in for a different one on each path."""
        key = tuple(map(id, originals))
        if key not in self.copies:
            first = originals[0]
            kind = heap.kind_of(first)
            paths = self.paths or [{}] * len(originals)
            each = [
                path.get(id(x)) or heap.read(x, kind)
                for x, path in zip(originals, paths, strict=True)
            ]
            if kind != heap.ATTRIBUTES and len({(len(c.values), c.keys) for c in each}) > 1:
                raise _MismatchError("its length differs; give it the same on every path")
            base: Any = SimpleNamespace if isinstance(first, SimpleNamespace) else object
            made = copy.copy(first) if kind != heap.ATTRIBUTES else base.__new__(type(first))
            self.copies[key] = current().stand_ins[id(made)] = (made, list(originals))
            heap.write(self._contents(each, at, name)._replace(holder=made))
        return self.copies[key][0]
