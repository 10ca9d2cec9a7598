"""The host's arrays as device memory. The engine works on them in place."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from gpusim.errors import LaunchError
from gpusim.lower.program import ALLOCATION_SHIFT, FIRST_ARRAY
from gpusim.machines.occupancy import round_up

_STRETCH = 1 << 23  # bytes: enough for NumPy to ask for huge pages
ALIGNMENT = 256
_FOREIGN_ALIGNMENT = 16  # what any allocator gives; the host's higher bits vary from run to run


@dataclass(frozen=True)
class Placement:
    """The simulated addresses of an array's bytes and of its first element."""

    start: int
    end: int
    first: int
    to_host: int


def whole_of(array: NDArray[Any]) -> NDArray[Any]:
    """The outermost array that this one is a view of."""
    owner: Any = array
    while (parent := getattr(owner, "base", None)) is not None:
        if not isinstance(parent, np.ndarray) and not hasattr(parent, "base"):
            break
        owner = parent
    return owner if isinstance(owner, np.ndarray) else array


def origin_of(array: NDArray[Any]) -> int:
    """The host address at which the array's allocation starts."""
    whole = whole_of(array)
    start = byte_bounds(whole)[0]
    return start if whole.base is None else start - start % _FOREIGN_ALIGNMENT


def place(arrays: Sequence[NDArray[Any]], names: Sequence[str]) -> list[Placement]:
    """Give each allocation a 256-byte boundary. Arrays that overlap on the host do so here too."""
    spans = [(origin_of(array), *byte_bounds(array)) for array in arrays]
    groups: list[list[int]] = []  # of arrays in one allocation
    reach = -1
    for index in sorted(range(len(arrays)), key=lambda index: spans[index]):
        origin, _, end = spans[index]
        if not groups or (origin >= reach and origin != spans[groups[-1][0]][0]):
            groups.append([])
        groups[-1].append(index)
        reach = max(reach, end)
    placements: dict[int, Placement] = {}
    free = ALIGNMENT
    for group in sorted(groups, key=min):
        origin = spans[group[0]][0]
        skipped = (min(spans[index][1] for index in group) - origin) // ALIGNMENT * ALIGNMENT
        for index in group:
            array, (_, start, end) = arrays[index], spans[index]
            shift = (FIRST_ARRAY + index << ALLOCATION_SHIFT) + free - origin - skipped
            first = int(array.ctypes.data) + shift
            if array.size and first % array.itemsize:
                raise LaunchError(
                    f"{names[index]} starts {first % array.itemsize} bytes past a multiple of its "
                    f"{array.itemsize}-byte elements, which a GPU cannot address; pass a copy"
                )
            placements[index] = Placement(start + shift, end + shift, first, -shift)
        size = max(spans[index][2] for index in group) - origin - skipped
        free += round_up(size, ALIGNMENT)
    if free >> ALLOCATION_SHIFT:
        raise LaunchError(f"the arrays span {free:,} bytes, and the limit is 1 TiB")
    return [placements[index] for index in range(len(arrays))]


def _compact(array: NDArray[Any]) -> NDArray[Any]:
    """The array, or its bytes if its elements overlap and would make a larger copy."""
    start, end = byte_bounds(array)
    if array.nbytes <= end - start:
        return array
    return np.ctypeslib.as_array((ctypes.c_uint8 * (end - start)).from_address(start))


def _saved(array: NDArray[Any]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Parts of the array, each with what to assign to put it back.

    An output is often blank, and a stretch that repeats one word needs no copy.
    """
    if array.nbytes < 2 * _STRETCH or not array.flags.forc:
        yield array, array.copy(order="K")
        return
    data = array.ravel(order="K").view(np.uint8)
    for start in range(0, len(data), _STRETCH):
        part = data[start : start + _STRETCH]
        part = part.view(np.uint64) if len(part) == _STRETCH else part
        is_blank = part[0] == part[-1] and part.min() == part.max()
        yield part, (part[:1] if is_blank else part).copy()


@contextmanager
def undoing(arrays: Sequence[NDArray[Any]], always: bool = False) -> Iterator[Callable[[], None]]:
    """Put the arrays back as they were if the block raises, or `always`, or when it asks."""
    saved = [part for array in arrays for part in _saved(_compact(array))]

    def undo() -> None:
        for view, copy in saved:
            view[...] = copy

    try:
        yield undo
        saved = saved if always else []
    finally:
        undo()
