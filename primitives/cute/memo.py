"""Remembering static layout work, which each tracing repeats."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, cast

from gpusim.layout import Layout


def remembered[Function: Callable[..., Any]](function: Function) -> Function:
    """Cache the calls whose arguments are made of plain ints."""
    cached = lru_cache(maxsize=1024)(function)

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        chosen = cached if not options and _is_plain(arguments) else function
        return chosen(*arguments, **options)

    return cast(Function, call)


def _is_plain(value: object) -> bool:
    """A run-time value belongs to one trace, and `dynamic(8)` equals 8 but tiles differently."""
    if isinstance(value, Layout):
        return value.is_plain
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) is int
