"""All that tracing a kernel can read, so that a launch can tell that none of it has changed.

Tracing is a function of what it can reach. Suppose that all of that is plain data and pure code,
and that every variable, item and attribute in it holds the very object that it held before an
earlier tracing began. Then that tracing had no side effect, and another would give the same kernel.
"""

from __future__ import annotations

import abc
import collections
import dataclasses
import functools
import itertools
import operator
import reprlib
import sys
import typing
from collections.abc import Callable, Iterable, Mapping
from types import (
    EllipsisType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    NotImplementedType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from gpusim.errors import CompileError, is_library
from gpusim.ir import types
from gpusim.lang import heap, purity, versions
from gpusim.lang.builtin_forms import DeviceForm
from gpusim.lang.device_code import DeviceCode
from gpusim.lang.purity import ImpureError
from gpusim.lang.stacks import RUNTIME
from gpusim.layout import Dynamic, Layout
from gpusim.machines import Machine

_MOST_OBJECTS = 4096  # beyond which watching them is no quicker than tracing

_MEMOISED = type(functools.cache(abs))
_IMMUTABLE = frozenset(
    {NoneType, EllipsisType, NotImplementedType, bool, int, float, complex, str, bytes, range}
    | {Dynamic, Layout, Machine, MemberDescriptorType, type(vars(purity.Use)["name"])}
    | {cls for dtype in types.ALL for cls in (dtype.type, type(dtype))}
)
_PARTS: dict[type, Callable[[Any], Iterable[Any]]] = {
    tuple: iter,
    frozenset: iter,
    **dict.fromkeys(versions.FROZEN_DICTS, lambda x: (*x, *x.values())),
    slice: lambda x: (x.start, x.stop, x.step),
    MethodType: lambda x: (x.__self__, x.__func__),
    staticmethod: lambda x: (x.__func__,),
    classmethod: lambda x: (x.__func__,),
    property: lambda x: (x.fget, x.fset, x.fdel),
    functools.cached_property: lambda x: (x.func,),
    functools.partial: lambda x: (x.func, x.args, x.keywords, vars(x)),
    DeviceForm: lambda x: (x.original,),
}
"""Of the objects that cannot be changed, but may hold some that can."""

_SIZED = (tuple, frozenset, list, set, dict, *versions.FROZEN_DICTS)
_CONTAINERS = (list, dict, set, np.ndarray, SimpleNamespace)
_PLAIN_BASES = frozenset({object, tuple, SimpleNamespace, abc.ABC, typing.Generic})
_BOOKKEEPING = frozenset(
    {"__dict__", "__weakref__", "__orig_bases__", "__parameters__", "__type_params__"}
    | {"__annotations__", "__annotate_func__", "__annotations_cache__", "__classdictcell__"}
    | {"__dataclass_fields__", "__dataclass_params__", "__doc__", "_abc_impl"}
)
_METHOD_WRITERS = frozenset(module.__file__ for module in (collections, dataclasses, reprlib))
_NAMES = tuple(map(operator.attrgetter, ("__name__", "__qualname__")))
_FUNCTION_PARTS = (*_NAMES, *map(operator.attrgetter, ("__defaults__", "__kwdefaults__")))
_SCOPES = operator.attrgetter("__globals__", "__builtins__")
_CODE, _CONTENTS, _MRO = map(operator.attrgetter, ("__code__", "cell_contents", "__mro__"))


def _own_dict(thing: Any) -> Any:
    return object.__getattribute__(thing, "__dict__")


def _registrations(_: type) -> str:
    """The same object until any abstract class registers a subclass."""
    return sys.intern(str(abc.get_cache_token()))


def _is_foreign_code(function: FunctionType) -> bool:
    """By its globals, since a wrapper takes the module of what it wraps."""
    return heap.is_foreign_module(function.__globals__.get("__name__") or "")


class _Readings:
    """Places that hold objects. Reading them all again runs none of the user's code."""

    def __init__(self) -> None:
        self._readers: list[Callable[[Any], Any]] = []
        self._holders: list[Any] = []
        self._read: list[Any] = []
        self._collections: list[Any] = []
        self._lengths: list[int] = []
        self._items: list[Any] = []

    def read(self, reader: Callable[[Any], Any], holder: Any) -> Any:
        self._read.append(reader(holder))
        self._readers.append(reader)
        self._holders.append(holder)
        return self._read[-1]

    def read_all(self, collection: Any) -> list[Any]:
        """A list, a set or a live view of a dict."""
        items = list(collection)
        self._collections.append(collection)
        self._lengths.append(len(items))
        self._items += items
        return items

    def are_unchanged(self) -> bool:
        items = itertools.chain.from_iterable(self._collections)
        try:
            return (
                list(map(len, self._collections)) == self._lengths
                and all(map(operator.is_, items, self._items))
                and all(
                    map(operator.is_, map(operator.call, self._readers, self._holders), self._read)
                )
            )
        except (AttributeError, ValueError):  # a slot or a variable was deleted
            return False


def _is_patch(thing: Any) -> bool:
    """Whether a member of one of the compiler's modules or classes was put there by a user."""
    cls = type(thing)
    if cls in _IMMUTABLE or cls in (tuple, frozenset, dict):
        return False
    if cls in _PARTS:
        return any(map(_is_patch, _PARTS[cls](thing)))
    if cls is FunctionType:
        file = thing.__code__.co_filename
        if not (is_library(file) or file == "<string>" or _is_foreign_code(thing)):
            return True
    if cls in (FunctionType, _MEMOISED):
        return _is_patch(vars(thing).get("__wrapped__"))
    owner = thing if isinstance(thing, type | ModuleType) else cls
    name = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
    is_ours = name.partition(".")[0] in ("gpusim", "primitives") and ".catalog." not in name
    return name.startswith("unittest") or not (is_ours or heap.is_foreign(owner))


class _Compiler(_Readings):
    """The members of the compiler's own modules and classes, which a test may replace."""

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__()
        self.tables: list[Any] = []  # that a user has put on a class, or in a primitive's module
        members = []
        for name in names:
            scope = vars(sys.modules[name])
            if name.startswith("gpusim") and "__path__" in scope:  # it gains modules as they load
                own = [self.read(scope.get, key) for key in list(scope)]
            else:
                own = self.read_all(scope.values())
            members += own
            if name.startswith("primitives"):
                self._note_tables(scope, hidden="__")
            for cls in own:
                if isinstance(cls, type) and cls.__module__ == name:
                    members += self.read_all(vars(cls).values())
                    self._note_tables(vars(cls), hidden="_")
        self.is_patched = any(map(_is_patch, members))

    def _note_tables(self, scope: Mapping[str, Any], hidden: str) -> None:
        members = [member for name, member in list(scope.items()) if not name.startswith(hidden)]
        self.tables += [member for member in members if isinstance(member, _CONTAINERS)]


_compiler_of = functools.lru_cache(maxsize=1)(_Compiler)


def _compiler() -> _Compiler:
    ours = (name for name in list(sys.modules) if name.startswith(("gpusim", "primitives")))
    names = ("gpusim", *filter(purity.is_compiler, ours))
    if not _compiler_of(names).are_unchanged():
        _compiler_of.cache_clear()
    return _compiler_of(names)


class Inputs(_Readings):
    """All that `roots` reach. Raises `ImpureError` if any of it is not plain data or pure code."""

    def __init__(self, roots: list[Any]) -> None:
        super().__init__()
        self.asks_identity = False  # whether its code can tell equal objects apart
        self._pending: list[Any] = []
        self._seen: dict[int, Any] = {}  # which keeps each id in use
        self._walk(roots)
        self._compiler = _compiler()
        if self._compiler.is_patched:
            raise ImpureError
        self._walk(self._compiler.tables)

    def are_unchanged(self) -> bool:
        return super().are_unchanged() and self._compiler.are_unchanged()

    def _walk(self, roots: list[Any]) -> None:
        self._pending += roots
        while self._pending:
            thing = self._pending.pop()
            if id(thing) not in self._seen and id(thing) not in purity.PURE_CALLABLES:
                self._seen[id(thing)] = thing
                self._visit(thing)

    def _follow(self, reader: Callable[[Any], Any], holder: Any) -> None:
        try:
            self._pending.append(self.read(reader, holder))
        except AttributeError:  # an empty slot
            raise ImpureError from None

    def _visit(self, thing: Any) -> None:
        cls = type(thing)
        if cls in _IMMUTABLE:
            return
        size = len(thing) if cls in _SIZED else 0
        if len(self._seen) + size > _MOST_OBJECTS:
            raise ImpureError
        if cls in _PARTS:
            self._pending += _PARTS[cls](thing)
        elif cls in (list, set):
            self._pending += self.read_all(thing)
        elif cls is dict:
            self._pending += self.read_all(thing.keys()) + self.read_all(thing.values())
        elif cls is FunctionType:
            self._function(thing)
        elif cls is _MEMOISED and purity.is_compiler(thing.__module__):
            self._pending.append(thing.__wrapped__)
        elif cls is DeviceCode:
            self._device_code(thing)
        elif issubclass(cls, type):
            self._class(thing)
        else:
            self._instance(thing)

    def _device_code(self, code: DeviceCode) -> None:
        try:
            self._pending.append(code.rewritten)
        except CompileError:  # which only calling it may raise
            raise ImpureError from None

    def _function(self, function: FunctionType) -> None:
        code = self.read(_CODE, function)
        members = self.read(_own_dict, function)
        self.read_all(members.keys())
        self.read_all(members.values())
        self._pending += [value for name, value in members.items() if not name.startswith("__")]
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        cells.pop(RUNTIME, None)
        try:
            variables = {name: self.read(_CONTENTS, cell) for name, cell in cells.items()}
        except ValueError:  # it has no value yet
            raise ImpureError from None
        if DeviceCode in map(type, variables.values()):
            variables.pop("function", None)  # only its rewritten form is traced
        self._pending += [value for value in variables.values() if type(value) is not ModuleType]
        for part in _FUNCTION_PARTS:
            self._follow(part, function)
        if not purity.is_compiler_file(code.co_filename):
            self._names(function, variables)

    def _names(self, function: FunctionType, variables: dict[str, Any]) -> None:
        """A module may be named only to take an attribute, so that the rest of it is unseen."""
        uses = purity.uses(function.__code__)
        scopes = _SCOPES(function)
        if uses is None or _is_foreign_code(function) or set(map(type, scopes)) != {dict}:
            raise ImpureError
        self.asks_identity |= purity.asks_identity(function.__code__)
        for is_global, name, attributes in uses:
            value = self._look_up(name, *scopes) if is_global else variables.get(name)
            for attribute in attributes:
                if type(value) is not ModuleType:
                    break
                if attribute not in vars(value):
                    raise ImpureError
                value = self._look_up(attribute, vars(value))
            self._pending.append(value)

    def _look_up(self, name: str, *scopes: dict[str, Any]) -> Any:
        for scope in scopes:
            if self.read(scope.__contains__, name):
                return self.read(scope.get, name)
        return None

    def _class(self, cls: type) -> None:
        if cls in _PLAIN_BASES or purity.is_compiler(cls.__module__):
            return
        if heap.is_foreign(cls) or self.read(type, cls) not in (type, abc.ABCMeta):
            raise ImpureError
        if type(cls) is abc.ABCMeta:
            self.read(_registrations, cls)
        self._pending += self.read(_MRO, cls)[1:]
        for part in _NAMES:
            self.read(part, cls)
        members = zip(
            self.read_all(vars(cls).keys()), self.read_all(vars(cls).values()), strict=True
        )
        for name, member in members:
            function = member.__func__ if type(member) is classmethod else member
            if type(function) is FunctionType and function.__code__.co_filename in _METHOD_WRITERS:
                self._pending.append(vars(function).get("__wrapped__"))
            elif name not in _BOOKKEEPING:
                self._pending.append(member)

    def _instance(self, thing: Any) -> None:
        cls = self.read(type, thing)
        is_compilers = purity.is_compiler(cls.__module__)
        if not is_compilers and any(map(heap.is_foreign, set(cls.__mro__) - _PLAIN_BASES)):
            raise ImpureError  # it may hold more than its attributes show
        self._pending += [cls, *(tuple.__iter__(thing) if issubclass(cls, tuple) else ())]
        if is_compilers and heap.is_frozen(cls):  # all else in it follows from its fields
            for name in cls.__dataclass_fields__:
                self._follow(operator.attrgetter(name), thing)
            return
        if cls.__dictoffset__:
            self._follow(_own_dict, thing)
        for base in cls.__mro__:
            for name, member in vars(base).items():
                if type(member) is MemberDescriptorType and name != "__dict__":
                    self._follow(member.__get__, thing)


def inputs_of(roots: list[Any]) -> Inputs | None:
    """None if tracing could depend on more than can be watched."""
    try:
        return Inputs(roots)
    except ImpureError:
        return None
