"""Checking what a launch is given."""

from __future__ import annotations

import inspect
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpusim.errors import LaunchError
from gpusim.ir import types
from gpusim.ir.nodes import Dim3
from gpusim.lang.allocation import array_fault
from gpusim.lang.trace import Given
from gpusim.machines import Machine

_MOST_BLOCKS = 1 << 32
_OPTIONS = frozenset({"machine", "check", "timing", "record", "backend", "max_steps"})


def _extents(given: Any, what: str, limits: Dim3, machine: Machine) -> Dim3:
    parts = tuple(given) if isinstance(given, tuple | list) else (given,)
    whole = all(isinstance(part, int | np.integer) and not isinstance(part, bool) for part in parts)
    if not whole or not 1 <= len(parts) <= 3:
        raise LaunchError(f"the {what} must be one to three integers, not {given!r}")
    if any(abs(part) >> 64 for part in map(int, parts)):
        raise LaunchError(f"the {what} has an extent of over 64 bits")
    x, y, z = (*map(operator.index, parts), 1, 1)[:3]
    if min(x, y, z) < 1:
        raise LaunchError(
            f"the {what} {given!r} is empty; every extent must be at least 1, "
            "so skip the launch when there is no work"
        )
    for axis, extent, limit in zip("xyz", (x, y, z), limits, strict=True):
        if extent > limit:
            raise LaunchError(
                f"the {what} is {extent:,} along {axis}, and {machine.name} allows {limit:,}"
            )
    return x, y, z


def geometry(grid: Any, block: Any, machine: Machine) -> tuple[Dim3, Dim3]:
    blocks = _extents(grid, "grid", machine.limits.grid, machine)
    threads = _extents(block, "block", machine.limits.block, machine)
    if math.prod(threads) > machine.limits.threads_per_block:
        raise LaunchError(
            f"the block {block!r} has {math.prod(threads):,} threads, "
            f"and {machine.name} allows {machine.limits.threads_per_block:,}"
        )
    if math.prod(blocks) > _MOST_BLOCKS:
        raise LaunchError(
            f"the grid {grid!r} has {math.prod(blocks):,} blocks, and the limit is {_MOST_BLOCKS:,}"
        )
    return blocks, threads


def as_array(name: str, value: Any) -> Any:
    """An array of any library as a NumPy array of the same memory, and anything else as it is."""
    if not isinstance(value, np.ndarray | type) and hasattr(value, "__dlpack__"):
        try:
            value = np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise LaunchError(
                f"{name} cannot be shared as an array in host memory: {error}"
            ) from error
    return value


def _checked(name: str, value: Any) -> Any:
    value = as_array(name, value)
    if isinstance(value, np.ndarray) and (fault := array_fault(value)):
        raise LaunchError(f"{name} {fault}")
    if isinstance(value, np.generic) and value.dtype not in types.ALL:
        raise LaunchError(
            f"{name} is a {value.dtype}, which is not a type that a GPU computes with"
        )
    return np.asarray(value) if isinstance(value, np.ndarray) else value


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name what only a type checker imports."""
    if sys.version_info < (3, 14):
        return inspect.signature(function)
    from annotationlib import Format

    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def match(
    name: str, signature: inspect.Signature, args: tuple[Any, ...], keywords: dict[str, Any]
) -> inspect.BoundArguments:
    try:
        bound = signature.bind(*args, **keywords)
    except TypeError as error:
        raise LaunchError(f"{name}({', '.join(signature.parameters)}): {error}") from None
    for option in _OPTIONS.intersection(signature.parameters).difference(bound.arguments):
        raise LaunchError(
            f"{name}'s parameter {option} has the name of a launch option; "
            "give it by position, or rename it"
        )
    bound.apply_defaults()
    return bound


def flatten(bound: inspect.BoundArguments, constants: frozenset[str]) -> list[Given]:
    """The arguments, checked, in the order of the parameters."""
    flat = []
    for name, value in bound.arguments.items():
        kind, items = bound.signature.parameters[name].kind, {name: value}
        if kind is inspect.Parameter.VAR_POSITIONAL:
            items = {f"{name}[{index}]": item for index, item in enumerate(value)}
        elif kind is inspect.Parameter.VAR_KEYWORD:
            items = value
        role = (name in constants, kind >= inspect.Parameter.KEYWORD_ONLY)
        flat += [Given(key, _checked(key, item), *role) for key, item in items.items()]
    return flat
