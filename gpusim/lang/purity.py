"""Which code is pure: its result depends only on what it can reach, and it changes nothing else.

The tables name what is known to be. Whatever they leave out is taken not to be, which costs a
kernel only the time to trace it again.
"""

from __future__ import annotations

import builtins
import dataclasses
import dis
import functools
import itertools
import math
import operator
import typing
from pathlib import Path
from types import BuiltinFunctionType, CodeType, ModuleType
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from gpusim.ir import types
from gpusim.lang import bytecode

_ROOT = Path(__file__).parent.parent.parent
_COMPILER = ("gpusim.lang.", "gpusim.layout.", "gpusim.ir.", "gpusim.errors.", "primitives.")

_BUILTINS = (
    "abs all any bool bytes callable complex dict divmod enumerate filter float format frozenset "
    "hasattr hash int isinstance issubclass iter len list map max min next object pow range repr "
    "reversed round set slice sorted str sum super tuple type zip"
)


class ImpureError(Exception):
    """Tracing may depend on, or change, something that cannot be watched."""


def _members(module: ModuleType, kind: Any) -> list[Any]:
    return [x for name, x in vars(module).items() if isinstance(x, kind) and name[0] != "_"]


_PURE = [
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(cls for cls in _members(builtins, type) if issubclass(cls, Exception)),
    *_members(math, BuiltinFunctionType),
    *(each for each in _members(operator, BuiltinFunctionType) if each.__name__[:3] != "is_"),
    *_members(itertools, type),
    *_members(np, np.ufunc),
    *(dtype.type for dtype in types.ALL),
    *(np.dtype, np.iinfo, np.finfo, ml_dtypes.finfo, np.where, np.clip, np.prod),
    *(np.array, np.arange, np.zeros, np.ones, np.integer, np.floating),
    *(functools.partial, functools.reduce, typing.Any, typing.cast),
    *(tuple.__new__, dataclasses.FrozenInstanceError),  # which generated methods name
]
PURE_CALLABLES = {id(each): each for each in _PURE}

# Each of these reaches an object by another way than a plain name, or writes a file.
_OPEN_OPCODES = frozenset(
    {"IMPORT_NAME", "LOAD_BUILD_CLASS", "MATCH_CLASS", "STORE_GLOBAL", "DELETE_GLOBAL"}
)
_OPEN_ATTRIBUTES = frozenset(
    {"format", "format_map", "gi_frame", "gi_code", "cr_frame", "ag_frame", "tb_frame"}
    | {"tofile", "dump", "ctypes", "storage"}
)
_CLOSED_DUNDERS = frozenset(
    {"__class__", "__init__", "__name__", "__post_init__", "__qualname__"}
    | {"__setattr__", "__delattr__"}
)


class Use(NamedTuple):
    """A global or a free variable, and the attributes that are at once read from it in turn."""

    is_global: bool
    name: str
    attributes: tuple[str, ...]


def _is_open(step: dis.Instruction) -> bool:
    if not step.opname.endswith("_ATTR"):
        return step.opname in _OPEN_OPCODES
    is_dunder = step.argval.startswith("__") and step.argval not in _CLOSED_DUNDERS
    return is_dunder or step.argval in _OPEN_ATTRIBUTES


@functools.lru_cache(maxsize=1 << 12)
def uses(code: CodeType) -> frozenset[Use] | None:
    """All that a function takes from outside itself, or None if its names do not tell."""
    steps, found = list(bytecode.steps(code)), set()
    if any(map(_is_open, steps)):
        return None
    for at, step in enumerate(steps):
        is_global = step.opname == "LOAD_GLOBAL"
        if is_global or (step.opname == "LOAD_DEREF" and step.argval in code.co_freevars):
            end = at + 1
            while steps[end].opname == "LOAD_ATTR":
                end += 1
            attributes = tuple(read.argval for read in steps[at + 1 : end])
            found.add(Use(is_global, step.argval, attributes))
    return frozenset(found)


@functools.lru_cache(maxsize=1 << 12)
def asks_identity(code: CodeType) -> bool:
    """Whether a function has an `is` with other than None, or names it as rewritten code does."""
    steps = list(bytecode.steps(code))
    for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IS_OP" and (step.is_jump_target or not _is_none(before)):
            return True
        is_named = isinstance(step.argval, str) and step.argval in ("is_", "is_not")
        if is_named and not _is_none(after):
            return True
    return False


def _is_none(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_CONST", "LOAD_COMMON_CONSTANT") and step.argval is None


def is_compiler(module: str) -> bool:
    """Whether a module is part of the language or the primitives, whose code is all pure."""
    return f"{module}.".startswith(_COMPILER) and not module.startswith("primitives.catalog")


@functools.lru_cache(maxsize=1 << 12)
def is_compiler_file(file: str) -> bool:
    """A wrapper takes the module of the function that it wraps, so a function goes by its file."""
    path = Path(file).with_suffix("")
    return path.is_relative_to(_ROOT) and is_compiler(".".join(path.relative_to(_ROOT).parts))
