"""Telling that an object has changed, for those whose changes the tracer cannot merge."""

from __future__ import annotations

import ctypes
import gc
import io
import random
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import numpy as np


def held_by(thing: Any) -> tuple[Any, ...]:
    """The objects within an array, a set, an iterator or the like.

    While they are kept, no other can take their addresses, and itertools cannot reuse its tuples.
    """
    if isinstance(thing, np.ndarray):
        return tuple(thing.flat) if thing.dtype == object else ()
    if isinstance(thing, np.random.Generator | random.Random | io.IOBase):
        return ()
    return tuple(gc.get_referents(thing))


def summary(thing: Any) -> Any:
    """It differs after any change, so long as all that `thing` held is kept."""
    if isinstance(thing, np.ndarray):
        return thing.flags.writeable and thing.tobytes()
    if isinstance(thing, np.random.Generator):
        return repr(thing.bit_generator.state)
    if isinstance(thing, random.Random):
        return thing.getstate()
    if isinstance(thing, Iterator):
        # With those that feed it, so that a refusal names the one that the user holds.
        fed_by = (each for each in held_by(thing) if issubclass(type(each), Iterator))
        return _position(thing), *map(_position, fed_by)
    return [item if type(item) in (int, float, str) else id(item) for item in thing]


def _position(iterator: Iterator[Any]) -> bytes | int | None:
    """The bytes of its C struct: Python has no other way to tell how far most have come."""
    size = type(iterator).__basicsize__
    if isinstance(iterator, GeneratorType):
        if iterator.gi_running:
            return None
        _ = iterator.gi_frame  # made now, so that it is no change later
        size = iterator.__sizeof__()  # with its variables and its stack
    elif isinstance(iterator, io.IOBase):  # a file may be a log that tracing writes
        return iterator.tell() if type(iterator) is io.StringIO and not iterator.closed else None
    header = object.__basicsize__
    return ctypes.string_at(id(iterator) + header, size - header)
