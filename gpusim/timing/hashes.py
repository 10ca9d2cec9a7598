"""Spreading addresses over sets, partitions, slices and channels, in the manner of a GPU."""

from __future__ import annotations

import numpy as np

from gpusim.native.jit import as_int, inlined

_GROUP_BITS = 5
_GROUPS = 64  # that change places with each other
_WHOLE = 1.5 * 2**52
_WHOLE_BITS = int(np.float64(_WHOLE).view(np.int64))


@inlined
def scramble(number: int) -> int:
    """Sixteen bits that look random. LLVM assumes that a signed product does not wrap."""
    mixed = np.uint64(number) * np.uint64(0x2545F4914F6CDD1D)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0x5851F42D4C957F2D)
    return as_int(mixed >> np.uint64(48))


@inlined
def divided(number: int, count: int) -> tuple[int, int]:
    """`divmod` in floats, for SIMD. It is exact for the 40 bits of a line's number.

    A float from 2 ** 52 on has a whole number in its low bits. AVX2 has no other way to convert.
    """
    whole = np.int64(number | _WHOLE_BITS).view(np.float64) - _WHOLE
    rounded = np.float64((whole - (count - 1) / 2) * (1 / count) + _WHOLE)
    quotient = as_int(rounded.view(np.int64)) - _WHOLE_BITS
    return quotient, number - quotient * count


@inlined
def spread(number: int, count: int) -> int:
    """Which of `count` units serves `number`.

    Numbers change places within aligned groups, and groups among their neighbours. So one group
    never meets itself, a few meet by chance, a long range is even, and no stride favours a unit.
    """
    group = number >> _GROUP_BITS
    moved = (group ^ group >> 3 & 7) * 45 & _GROUPS - 1 | group & -_GROUPS
    within = (number ^ scramble(group)) & (1 << _GROUP_BITS) - 1
    return divided(moved << _GROUP_BITS | within, count)[1]


@inlined
def _folded(line: int, sets: int) -> int:
    # Flipping the low bits by a hash of the rest spreads power-of-two strides over the sets, and
    # still lets a contiguous range fill them evenly.
    low = (sets & -sets) - 1
    return line ^ scramble(line & ~low) & low


@inlined
def set_of(line: int, sets: int) -> int:
    return divided(_folded(line, sets), sets)[1]


@inlined
def owner(line: int, sets: int, count: int, shift: int) -> int:
    """Which of `count` caches `line` belongs to, in spans of `1 << shift` lines.

    The lines of one set take turns, and so do neighbouring spans.
    """
    row, index = divided(_folded(line, sets), sets)
    span = index >> shift
    return divided(row + span + scramble(divided(span, count)[0]), count)[1]
