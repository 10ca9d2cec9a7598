"""An array in a golden file, and the first element in which another differs from it.

A small array is written out. Of a large one there are the first values, and a line for each part
with its hash, its first value, and two sums that find and restore any one changed element.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.ir import types
from gpusim.tools.digests import bits_of, digest

_WHOLE = 1024  # elements: the largest array that is written out
_HEAD = 128  # values that are written of a larger one
_PARTS = 32
_ROW = 16  # values on a line


@dataclass(frozen=True)
class Difference:
    """`expected` is None if all that is known is that something in `index:stop` differs."""

    index: int
    expected: str | None
    stop: int = 0


def spell(values: NDArray[Any]) -> list[str]:
    """Text that differs whenever the bits do."""
    if values.dtype not in types.FLOATS:
        return list(map(str, values.tolist()))
    bits = bits_of(values).tolist()
    with np.errstate(invalid="ignore"):
        wide = values.astype(np.float32) if values.dtype in types.SMALL_FLOATS else values
    return [str(x) if x == x else f"nan:{b:#x}" for x, b in zip(wide, bits, strict=True)]


def _sums(part: NDArray[Any]) -> tuple[int, int]:
    bits = bits_of(part).astype(np.uint64)
    return int(bits.sum()), int((bits * np.arange(1, len(bits) + 1, dtype=np.uint64)).sum())


def _parts(flat: NDArray[Any]) -> list[tuple[int, NDArray[Any]]]:
    length = 1 << (-(-len(flat) // _PARTS) - 1).bit_length()
    return [(start, flat[start : start + length]) for start in range(0, len(flat), length)]


def describe(array: NDArray[Any]) -> dict[str, Any]:
    flat = np.ascontiguousarray(array).ravel()
    words = spell(flat if len(flat) <= _WHOLE else flat[:_HEAD])
    rows = [f"{at}: {' '.join(words[at : at + _ROW])}" for at in range(0, len(words), _ROW)]
    pinned = {"dtype": array.dtype.name, "shape": str(array.shape), "values": rows}
    if len(flat) > _WHOLE:
        pinned["parts"] = [
            f"{start}: {spell(part[:1])[0]} {digest(part)} {total:x} {weighted:x}"
            for start, part in _parts(flat)
            for total, weighted in [_sums(part)]
        ]
    return pinned


def _restore(part: NDArray[Any], hashed: str, total: int, weighted: int) -> tuple[int, str] | None:
    """If one element changed, its place and what it was."""
    sums = _sums(part)
    change, moment = (
        np.uint64((a - b) % (1 << 64)) for a, b in zip((total, weighted), sums, strict=True)
    )
    places = np.flatnonzero(np.arange(1, len(part) + 1, dtype=np.uint64) * change == moment)
    for place in places[:_WHOLE].tolist():
        restored = bits_of(part).copy()
        restored[place] = (int(restored[place]) + int(change)) % (1 << 8 * part.itemsize)
        if digest(restored) == hashed:
            return place, spell(restored[place : place + 1].view(part.dtype))[0]
    return None


def first_difference(array: NDArray[Any], pinned: dict[str, Any]) -> Difference | None:
    """For an array of the pinned type and shape."""
    flat = np.ascontiguousarray(array).ravel()
    words = [word for row in pinned["values"] for word in row.split()[1:]]
    ours = spell(flat if len(flat) <= _WHOLE else flat[:_HEAD])
    for index, (expected, actual) in enumerate(zip(words, ours, strict=True)):
        if expected != actual:
            return Difference(index, expected)
    if len(flat) <= _WHOLE:
        return None
    for line, (start, part) in zip(pinned["parts"], _parts(flat), strict=True):
        _, first, hashed, total, weighted = line.split()
        if digest(part) == hashed:
            continue
        if spell(part[:1]) != [first]:
            return Difference(start, first)
        if found := _restore(part, hashed, int(total, 16), int(weighted, 16)):
            return Difference(start + found[0], found[1])
        return Difference(start, None, start + len(part))
    return None
