"""Telling that an object has changed, for those whose changes the tracer cannot merge."""

from __future__ import annotations

import ctypes
import gc
import operator
import random
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import numpy as np


def summary(thing: Any) -> Any:
    """Of an array, a set, an iterator or the like. It differs after any change."""
    if isinstance(thing, np.ndarray):
        return thing.flags.writeable and thing.tobytes()
    if isinstance(thing, np.random.Generator):
        return repr(thing.bit_generator.state)
    if isinstance(thing, random.Random):
        return thing.getstate()
    if isinstance(thing, Iterator):
        return [_position(each) for each in _with_sources(thing)]
    return _identities(tuple(thing))


def _identities(parts: Any) -> Any:
    if isinstance(parts, tuple):
        return tuple(map(_identities, parts))
    return parts if type(parts) in (int, float, str) else id(parts)


def _with_sources(iterator: Iterator[Any]) -> list[Iterator[Any]]:
    """An iterator, and all those that it draws on."""
    found, seen = [iterator], {id(iterator)}
    for each in found:
        for held in gc.get_referents(each):
            for part in held if type(held) is tuple else (held,):
                if issubclass(type(part), Iterator) and id(part) not in seen:
                    seen.add(id(part))
                    found.append(part)
    return found


def _position(iterator: Iterator[Any]) -> Any:
    if isinstance(iterator, GeneratorType):
        frame = iterator.gi_frame
        return frame and (frame.f_lasti, _identities(tuple(frame.f_locals.values())))
    if type(iterator).__module__ in ("builtins", "itertools"):
        return _fields(iterator), _identities(tuple(gc.get_referents(iterator)))
    return operator.length_hint(iterator)


def _fields(iterator: Iterator[Any]) -> bytes:
    """The bytes of its C struct, since itertools has no other way to tell where a `cycle` is."""
    header = object.__basicsize__
    return ctypes.string_at(id(iterator) + header, type(iterator).__basicsize__ - header)
