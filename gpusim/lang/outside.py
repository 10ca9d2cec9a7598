"""Protects the objects that a kernel is given or captures, which outlive its threads."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from gpusim.errors import CompileError
from gpusim.lang import heap
from gpusim.lang.scalar import Mixed, Scalar
from gpusim.lang.tracer import NeedsMemory, Tracer

CAPTURED = "an array that the kernel captures; pass it as an argument of its own"

_LONG = 1024  # items
_RUN_TIME = frozenset({Scalar, Mixed})

TRACING = threading.RLock()
"""Held while a kernel is traced, since others may capture the same objects."""


def write_refusal(container: Any) -> CompileError:
    return CompileError(
        f"this writes to a {type(container).__name__} from outside the kernel, which no thread can "
        "change; pass a NumPy array as an argument instead"
    )


@contextmanager
def _read_only(arrays: list[np.ndarray[Any, Any]]) -> Iterator[None]:
    """NumPy itself then refuses a write, at the line that makes it, whatever function that is."""
    locked = []
    for array in sorted(arrays, key=lambda array: array.base is None):  # views before their owners
        with suppress(ValueError):  # the flag of some views could never be set again
            if array.flags.writeable:
                array.flags.writeable = True
                array.flags.writeable = False
                locked.append(array)
    try:
        yield
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise CompileError(f"this writes to {CAPTURED}").with_traceback(
            error.__traceback__
        ) from None
    finally:
        for array in reversed(locked):
            array.flags.writeable = True


def _as_constants(tracer: Tracer, outside: heap.Snapshot) -> list[heap.Contents]:
    """Long lists and dicts are taken as constant, so that no branch has to look through them.

    Returns what they hold, which must be the same at the end.
    """
    long = [c.holder for c in outside.values() if len(c.values) > _LONG and c.kind <= heap.ENTRIES]
    within = [c for c in heap.snapshot(long, tracer.inert).values() if c.kind != heap.OPAQUE]
    tracer.inert.update((id(holder), holder) for holder in long)
    return within


@contextmanager
def protecting(tracer: Tracer, function: Any, arguments: list[Any]) -> Iterator[None]:
    """Each thread works on its own copy of an argument, so afterwards it is as it was."""
    given = heap.snapshot(arguments, tracer.inert)
    outside = heap.snapshot([function], tracer.inert) | given
    tracer.outside = {id(contents.holder) for contents in outside.values()}
    tracer.list_arguments = {id(value) for value in arguments if isinstance(value, list)}
    arrays = [c.holder for c in outside.values() if isinstance(c.holder, np.ndarray)]
    changeable = {
        key: contents for key, contents in outside.items() if contents.kind != heap.OPAQUE
    }
    written, tables = None, _as_constants(tracer, changeable)
    try:
        with _read_only(arrays):
            yield
        for table in tables:
            if not heap.read(table.holder, table.kind, table.name).same(table):
                heap.write(table)
                raise write_refusal(table.holder)
    except NeedsMemory:
        heap.restore(changeable)
        raise
    finally:
        for key, before in changeable.items():
            now = heap.read(before.holder, before.kind, before.name)
            holds_values = before.kind != heap.ITEMS and not _RUN_TIME.isdisjoint(
                map(type, now.values)
            )
            if not now.same(before) and (key in given or holds_values):
                heap.write(before)
                written = before.holder if key in tracer.list_arguments else written
    if written is not None:
        raise write_refusal(written)
