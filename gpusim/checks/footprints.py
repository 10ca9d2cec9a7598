"""The cells that a pattern of addresses touches, worked out once for each pattern."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gpusim.checks.cells import (
    BYTES,
    BYTES_SHIFT,
    COLLIDING,
    GROUP,
    IRREGULAR,
    LANE,
    ONE_LANE,
    SHARING_SHIFT,
    WHO,
)
from gpusim.checks.pieces import is_matrix
from gpusim.checks.regions import CELL_BYTES
from gpusim.engine.patterns import PATTERN_BITS
from gpusim.engine.state import Code, Pattern
from gpusim.native.jit import compiled, lowest_bit
from gpusim.native.structs import Struct, Table

_MOST_CELLS = 64 * 16
_HASH_BITS = 11
SPARE = 1 << PATTERN_BITS
"""The index of the footprint that belongs to no pattern."""


class Footprint(Struct):
    key: int
    count: int
    adjacent: int  # how many of the first cells follow one another
    collides: int  # two lanes touch one byte


class Footprints(Struct):
    """Each has `room` entries, which are padded to whole groups by repeating the last."""

    headers: Table[Footprint]
    room: int
    offsets: NDArray[np.int64]  # bytes, from the cell of the pattern's base
    shares: NDArray[np.int64]  # the bits that say who touches it, and which of its bytes
    # While one is made: a hash table of its entries, each plus 1, and their places there
    found: Annotated[NDArray[np.int16], 1 << _HASH_BITS]
    places: Annotated[NDArray[np.int16], _MOST_CELLS]
    leaders: Annotated[NDArray[np.int16], _MOST_CELLS]  # who has byte 0, if lanes are consecutive


def make_footprints(room: int) -> Footprints:
    offsets, shares = np.empty((2, (SPARE + 1) * room), np.int64)
    return Footprints(
        headers=Table(Footprint, SPARE + 1), room=room, offsets=offsets, shares=shares
    )


@compiled
def _add(prints: Footprints, index: int, cell: int, share: int, leader: int, size: int) -> None:
    header, first = prints.headers[index], index * prints.room
    place = cell * 0x1E3779B97F4A7C15 >> 64 - _HASH_BITS & (1 << _HASH_BITS) - 1
    while prints.found[place]:
        entry = prints.found[place] - 1
        if prints.offsets[first + entry] == CELL_BYTES * cell:
            old = prints.shares[first + entry]
            who = IRREGULAR
            if old & share & BYTES:
                who, header.collides = IRREGULAR | COLLIDING, 1
            elif leader == prints.leaders[entry] and old & IRREGULAR != IRREGULAR:
                who = leader & LANE | size << SHARING_SHIFT
            prints.shares[first + entry] = (old | share) & ~WHO | who
            return
        place = place + 1 & (1 << _HASH_BITS) - 1
    entry = header.count
    header.count += 1
    prints.found[place], prints.places[entry], prints.leaders[entry] = entry + 1, place, leader
    prints.offsets[first + entry], prints.shares[first + entry] = CELL_BYTES * cell, share
    if header.adjacent == entry and CELL_BYTES * (cell - entry) == prints.offsets[first]:
        header.adjacent += 1


@compiled
def trace(
    prints: Footprints, index: int, code: Code, pattern: Pattern, lanes: int, start: int, shift: int
) -> None:
    """Make footprint `index` of these lanes, whose base is `start` bytes into its cell."""
    header, first, size = prints.headers[index], index * prints.room, code.size
    header.count = header.adjacent = header.collides = 0
    # The lanes that give a matrix's addresses are not those that hold its elements.
    sharing = IRREGULAR if is_matrix(code) else ONE_LANE
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address = start + pattern.offsets[lane]
        touched, leader = 0xF, lane
        if size < 1 << shift:
            touched, leader = (1 << size) - 1 << (address & 3), lane - ((address & 3) >> size - 1)
        for cell in range(address >> shift, (address + size - 1 >> shift) + 1):
            _add(prints, index, cell, lane | sharing | touched << BYTES_SHIFT, leader, size)
    for entry in range(header.count):
        prints.found[prints.places[entry]] = 0
    for entry in range(first + header.count, first + (header.count + GROUP - 1 & -GROUP)):
        prints.offsets[entry] = prints.offsets[entry - 1]
        prints.shares[entry] = prints.shares[entry - 1]
