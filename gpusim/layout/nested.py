"""Nested tuples of integers: the shapes, strides and coordinates of layouts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from gpusim.errors import CompileError
from gpusim.layout.integers import Dynamic, Integer, RuntimeInteger, as_integer, multiply

type Nested = Any
"""An `Integer`, or a tuple of `Nested`."""

MAX_DEPTH = 32


def as_nested(value: object, role: str, depth: int = 0) -> Nested:
    """`value` with lists as tuples and NumPy integers as ints."""
    if not isinstance(value, (tuple, list)):
        return as_integer(value, role)
    if depth == MAX_DEPTH:
        raise CompileError(f"{role} is nested more than {MAX_DEPTH} deep")
    return tuple([v if type(v) is int else as_nested(v, role, depth + 1) for v in value])


def flatten(nested: Nested) -> tuple[Integer, ...]:
    """The leaves of `nested`, left to right."""
    if not isinstance(nested, tuple):
        return (nested,)
    leaves: list[Integer] = []
    for item in nested:
        if isinstance(item, tuple):
            leaves += flatten(item)
        else:
            leaves.append(item)
    return tuple(leaves)


def unflatten(leaves: Iterable[Any], like: Nested) -> Nested:
    """`leaves`, nested as `like` is."""

    def take(remaining: Iterator[Any], part: Nested) -> Nested:
        if isinstance(part, tuple):
            return tuple([take(remaining, item) for item in part])
        return next(remaining)

    return take(iter(leaves), like)


def congruent(a: Nested, b: Nested) -> bool:
    """Whether `a` and `b` are nested alike."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(congruent, a, b))
    return not isinstance(a, tuple) and not isinstance(b, tuple)


def product(nested: Nested) -> Integer:
    """The product of all the leaves."""
    if not isinstance(nested, tuple):
        return nested
    total = 1
    for item in nested:
        total = multiply(total, product(item))
    return total


def running_products(extents: tuple[Integer, ...]) -> list[Integer]:
    """The strides that pack `extents` with the first fastest."""
    strides: list[Integer] = [1]
    for extent in extents[:-1]:
        strides.append(multiply(strides[-1], extent))
    return strides[: len(extents)]


def show(nested: Nested) -> str:
    """CuTe's spelling. A run-time value is `?`, `dynamic(8)` is `?8` and a wildcard is `_`."""
    if isinstance(nested, (tuple, list)):
        return f"({','.join(map(show, nested))})"
    if isinstance(nested, RuntimeInteger):
        return "?"
    if isinstance(nested, Dynamic):
        return f"?{nested}"
    return "_" if nested is None else str(nested)


def identity_key(nested: Nested) -> Any:
    """A hashable stand-in for `nested`, in which a run-time value equals only itself."""
    if isinstance(nested, tuple):
        return tuple(map(identity_key, nested))
    return f"run-time {id(nested)}" if isinstance(nested, RuntimeInteger) else nested
