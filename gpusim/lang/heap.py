"""Snapshots of the Python state that a kernel can change.

Each arm of a run-time branch is traced in turn, and any function that it calls may set variables,
items and attributes. So the tracer records all that the arm can reach, puts it back for the next
arm, and merges what the arms made of it.
"""

from __future__ import annotations

import array
import collections
import functools
import gc
import importlib
import operator
import random
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, MappingView
from contextlib import suppress
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from gpusim.errors import CompileError
from gpusim.lang import bytecode, opaque, versions
from gpusim.lang.scalar import Argument, Mixed, Scalar
from gpusim.lang.slicing import Trip
from gpusim.lang.stacks import RUNTIME
from gpusim.lang.storage import Registers
from gpusim.lang.tensor import Linear, Tensor
from gpusim.layout import Layout

_LEAVES = frozenset({int, float, bool, str, type(None), Scalar, Argument, Mixed, Trip, Layout})
_FOREIGN = sys.stdlib_module_names | {"gpusim", "numpy", "ml_dtypes", "numba", "pytest", "_pytest"}
_HAVE_KERNELS = "gpusim.tools."

ITEMS, ENTRIES, ATTRIBUTES, VARIABLE, GLOBAL, OPAQUE = range(6)


class Contents(NamedTuple):
    """What a list, dict, object, variable or global held. An opaque object's key is a summary."""

    holder: Any
    kind: int
    keys: tuple[Any, ...]
    values: tuple[Any, ...]
    name: str = ""

    def same(self, other: Contents) -> bool:
        if self.kind == OPAQUE:
            return self.keys == other.keys
        return (
            len(self.values) == len(other.values)
            and all(map(operator.is_, self.values, other.values))
            and self.keys == other.keys
        )


Snapshot = dict[Hashable, Contents]


def is_foreign(owner: Any) -> bool:
    """Whether a class, function or module is a library's, and so holds none of a kernel's state."""
    name = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
    return is_foreign_module(name or "")


def is_foreign_module(name: str) -> bool:
    top = name.partition(".")[0]
    return top in _FOREIGN and not _is_users_file(name) and not name.startswith(_HAVE_KERNELS)


@functools.cache
def _is_users_file(module: str) -> bool:
    """A user's own `test.py` or `code.py` has the name of a standard module."""
    file = getattr(sys.modules.get(module), "__file__", None)
    standard = module.partition(".")[0] in sys.stdlib_module_names
    return bool(standard and file and not file.startswith((sys.base_prefix, sys.prefix)))


def is_frozen(cls: type) -> bool:
    return bool(getattr(getattr(cls, "__dataclass_params__", None), "frozen", False))


@functools.lru_cache(maxsize=1 << 10)
def _slots(cls: type) -> tuple[str, ...]:
    members = (item for base in cls.__mro__ for item in vars(base).items())
    return tuple(
        name
        for name, member in members
        if type(member).__name__ == "member_descriptor" and name != "__dict__"
    )


def attributes(thing: Any) -> dict[str, Any]:
    cls: Any = type(thing)
    if isinstance(thing, type):
        return {name: value for name, value in vars(thing).items() if not name.startswith("__")}
    if is_frozen(cls):
        return {
            name: getattr(thing, name) for name in cls.__dataclass_fields__ if hasattr(thing, name)
        }
    slots = {name: getattr(thing, name) for name in _slots(cls) if hasattr(thing, name)}
    return slots | getattr(thing, "__dict__", {})


def kind_of(holder: Any) -> int:
    return (
        ITEMS if isinstance(holder, list) else ENTRIES if isinstance(holder, dict) else ATTRIBUTES
    )


def unmergeable(holder: Any) -> CompileError:
    return CompileError(
        f"this changes the {type(holder).__name__} object in a run-time branch or loop, where "
        "threads can differ; keep that state in a list, an attribute or gs.registers, or unroll "
        "with gs.unroll"
    )


def read(holder: Any, kind: int, name: str = "") -> Contents:
    if kind == ITEMS:
        return Contents(holder, kind, (), tuple(holder))
    if kind == VARIABLE:
        try:
            return Contents(holder, kind, (name,), (holder.cell_contents,), name)
        except ValueError:
            return Contents(holder, kind, (), (), name)
    if kind == OPAQUE:
        return Contents(holder, kind, (opaque.summary(holder),), opaque.held_by(holder))
    if kind == GLOBAL:
        entries = {name: holder[name]} if name in holder else {}
    else:
        entries = holder if kind == ENTRIES else attributes(holder)
    return Contents(holder, kind, tuple(entries), tuple(entries.values()), name)


def write(contents: Contents) -> None:
    holder, kind, keys, values, name = contents
    now = read(holder, kind, name)
    if now.same(contents):
        return
    if kind == OPAQUE:
        raise unmergeable(holder)
    if kind == ITEMS:
        holder[:] = values
    elif kind == VARIABLE and values:
        holder.cell_contents = values[0]
    elif kind == VARIABLE:
        del holder.cell_contents
    elif kind == ATTRIBUTES:
        base: Any = type if isinstance(holder, type) else object
        for key in set(now.keys).difference(keys):
            base.__delattr__(holder, key)
        for key, value in zip(keys, values, strict=True):
            base.__setattr__(holder, key, value)
    else:
        for key in now.keys:
            del holder[key]
        for key, value in zip(keys, values, strict=True):
            holder[key] = value


def restore(snapshot: Snapshot) -> None:
    for contents in snapshot.values():
        write(contents)


class _Walk:
    def __init__(self, inert: dict[int, object]) -> None:
        self.inert = inert
        self.snapshot: Snapshot = {}
        self.seen: set[Hashable] = set()
        self.meetings = 0  # with anything mutable, even again
        self.functions: list[FunctionType] = []

    def visit_all(self, things: Iterable[Any]) -> None:
        for thing in things:
            cls: Any = type(thing)
            if cls not in _LEAVES and id(thing) not in self.inert:
                if id(thing) in self.seen:
                    self.meetings += 1
                else:
                    self.seen.add(id(thing))
                    _visitor(cls)(self, thing)

    def record(self, holder: Any, kind: int, name: str = "") -> None:
        key = (id(holder), name) if kind == GLOBAL else id(holder)
        self.meetings += 1
        if key not in self.snapshot:
            self.snapshot[key] = contents = read(holder, kind, name)
            self.visit_all(contents.values)
            if kind == ENTRIES:
                self.visit_all(contents.keys)

    def immutable(self, thing: Any, parts: Iterable[Any]) -> None:
        """If nothing within it can change, no later walk looks again."""
        before = self.meetings
        self.visit_all(parts)
        if self.meetings == before:
            self.inert[id(thing)] = thing

    def function(self, function: FunctionType) -> None:
        self.meetings += 1
        code = function.__code__
        if is_foreign(function):
            return
        self.functions.append(function)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self.record(cell, VARIABLE, name)
        self.visit_all((function.__defaults__, function.__kwdefaults__))
        if function.__dict__:
            self.record(function.__dict__, ENTRIES)
        if not (function.__module__ or "").startswith("primitives."):
            self.surroundings(function, bytecode.names_in(code))

    def surroundings(self, function: FunctionType, names: bytecode.Names) -> None:
        """Its globals, and the modules that it captures or imports."""
        scope = function.__globals__
        for name in names.assigned:
            self.record(scope, GLOBAL, name)
        reached = [versions.resolved(scope[name]) for name in names.loaded if name in scope]
        for name in names.imported:
            if RUNTIME in function.__code__.co_freevars and not is_foreign_module(name):
                with suppress(Exception):  # which is for the statement to raise, if it is reached
                    importlib.import_module(name)
            reached.append(sys.modules.get(name))
        for cell in function.__closure__ or ():
            reached += self.snapshot[id(cell)].values
        self.visit_all(reached)
        self.modules(reached, names.every)

    def modules(self, things: Iterable[Any], names: frozenset[str]) -> None:
        """Those attributes of the user's modules among `things`."""
        for module in things:
            is_users = issubclass(type(module), ModuleType) and not is_foreign(module)
            if is_users and (id(module), names) not in self.seen:
                self.seen.add((id(module), names))
                versions.import_members(module, names)
                scope = vars(module)
                named = sorted(names.intersection(scope))
                for name in named:
                    self.record(scope, GLOBAL, name)
                self.modules([scope[name] for name in named], names)

    def instance(self, thing: Any) -> None:
        self.record(thing, ATTRIBUTES)
        self.visit_all((type(thing),))

    def users_class(self, cls: type) -> None:
        if is_foreign(cls) or cls.__module__.startswith("primitives."):
            self.inert[id(cls)] = cls
        else:
            self.record(cls, ATTRIBUTES)
            self.visit_all((*cls.__bases__, *filter(callable, vars(cls).values())))

    def opaque(self, thing: Any) -> None:
        self.record(thing, OPAQUE)

    def frozen(self, thing: Any) -> None:
        self.immutable(thing, thing if isinstance(thing, tuple) else gc.get_referents(thing))

    def container(self, thing: Any) -> None:
        self.record(thing, kind_of(thing))


_FROZEN = (tuple, frozenset, MappingProxyType, MappingView, *versions.FROZEN_DICTS)
_CONTAINERS: tuple[tuple[Any, Callable[[_Walk, Any], None]], ...] = (
    ((*_FROZEN, *versions.TEMPLATES), _Walk.frozen),
    (list | dict, _Walk.container),
    (set | bytearray | collections.deque | array.array | np.ndarray, _Walk.opaque),
)
_VISITORS: tuple[tuple[Any, Callable[[_Walk, Any], None]], ...] = (
    (Tensor, lambda walk, thing: walk.immutable(thing, (thing.storage,))),
    (Linear, lambda walk, thing: walk.immutable(thing, (thing.tensor,))),
    (Registers, lambda walk, thing: walk.record(thing.values, ITEMS)),
    (FunctionType, _Walk.function),
    (MethodType, lambda walk, thing: walk.visit_all((thing.__self__, thing.__func__))),
    (BuiltinMethodType | MethodWrapperType, lambda walk, m: walk.immutable(m, (m.__self__,))),
    (functools.partial, lambda walk, p: walk.visit_all((p.func, p.args, *p.keywords.values()))),
    (staticmethod | classmethod, lambda walk, thing: walk.visit_all((thing.__func__,))),
    (property, lambda walk, thing: walk.visit_all((thing.fget, thing.fset))),
    (type, _Walk.users_class),
    (SimpleNamespace | collections.UserList | collections.UserDict, _Walk.instance),
    (collections.ChainMap, _Walk.instance),
    (np.random.Generator | random.Random, _Walk.opaque),
)


def _with_attributes(visit: Callable[[_Walk, Any], None], walk: _Walk, thing: Any) -> None:
    """For a subclass of a container."""
    walk.record(vars(thing), ENTRIES)
    visit(walk, thing)
    walk.inert.pop(id(thing), None)


@functools.lru_cache(maxsize=1 << 10)
def _visitor(cls: type) -> Callable[[_Walk, Any], None]:
    for kinds, visit in _CONTAINERS:
        if issubclass(cls, kinds):
            return functools.partial(_with_attributes, visit) if cls.__dictoffset__ else visit
    for kinds, visit in _VISITORS:
        if issubclass(cls, kinds):
            return visit
    if not is_foreign(cls):
        if is_frozen(cls):
            return lambda walk, thing: walk.immutable(thing, attributes(thing).values())
        return _Walk.instance
    if issubclass(cls, Iterator):
        return _Walk.opaque
    return lambda walk, thing: walk.immutable(thing, ())


def snapshot(
    roots: Iterable[Any], inert: dict[int, object], also: Iterable[Snapshot] = ()
) -> Snapshot:
    """All that `roots` reach, and the present contents of all that the other snapshots hold."""
    walk = _Walk(inert)
    walk.visit_all(roots)
    for other in also:
        for key, contents in other.items():
            if key not in walk.snapshot:
                walk.record(contents.holder, contents.kind, contents.name)
    return walk.snapshot


def reach(roots: Iterable[Any]) -> tuple[Snapshot, list[FunctionType]]:
    """A snapshot, and the functions in it that are not foreign."""
    walk = _Walk({})
    walk.visit_all(roots)
    return walk.snapshot, walk.functions
