"""The objects that only newer Pythons have: frozen dicts, templates and lazy imports."""

from __future__ import annotations

import builtins
import sys
import types
from contextlib import suppress
from typing import Any

FROZEN_DICTS: tuple[Any, ...] = (builtins.frozendict,) if hasattr(builtins, "frozendict") else ()
TEMPLATES: tuple[type, ...] = ()
if sys.version_info >= (3, 14):
    from string.templatelib import Interpolation, Template

    TEMPLATES = (Template, Interpolation)


def is_lazy(thing: Any) -> bool:
    return type(thing) is getattr(types, "LazyImportType", None)


def resolved(thing: Any) -> Any:
    """What a lazy import stands for. If it fails, that is left for the code that uses it."""
    if is_lazy(thing):
        with suppress(Exception):
            return thing.resolve()
    return thing


def import_members(module: types.ModuleType, names: frozenset[str]) -> None:
    """Carry out the lazy imports that would give a module these attributes."""
    waiting = getattr(sys, "lazy_modules", ())
    for name in names:
        if is_lazy(vars(module).get(name)) or f"{module.__name__}.{name}" in waiting:
            with suppress(Exception):
                getattr(module, name)
