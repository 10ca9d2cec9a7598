"""One report for each pair of lines, and the hash table that finds it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpusim.checks.subject import Subject
from gpusim.native.jit import as_int, inlined
from gpusim.native.structs import Struct, Table

MOST_REPORTS = 256

# Report.reason for a race, by the reach of its remedy
LOCKSTEP, LANES, WARPS, BLOCKS, IN_FLIGHT = range(5)
# and for an undefined value, by where it ends up
STORED, ADDRESS, CONDITION, FAULT = range(4)


class Map(Struct):
    """From numbers other than 0 to numbers. It holds `room` more."""

    keys: NDArray[np.int64]
    values: NDArray[np.int32]
    mask: int
    room: int


def make_map(room: int) -> Map:
    size = 1 << (room + room // 2).bit_length()
    return Map(
        keys=np.zeros(size, np.int64), values=np.zeros(size, np.int32), mask=size - 1, room=room
    )


@inlined
def place_of(table: Map, key: int) -> int:
    """Where the key is, or else an empty place, whose value is 0."""
    place = key * 0x1E3779B97F4A7C15 >> 29 & table.mask
    while table.keys[place] and table.keys[place] != key:
        place = place + 1 & table.mask
    return place


@inlined
def claim(table: Map, place: int, key: int) -> bool:
    """Put the key at its place, unless the table is full."""
    if not table.keys[place] and table.room:
        table.keys[place] = key
        table.room -= 1
    return as_int(table.keys[place]) != 0


class Report(Struct):
    """The pair's count, and one example: an access, and the other one or the value's origin."""

    count: int
    counted: int  # the last access that was, so that a vector counts once
    reason: int
    pc: int
    block: int
    thread: int
    address: int
    other_pc: int  # past the instructions, an undefined operand
    other_block: int
    other_thread: int
    other_address: int  # from a shuffle, the lane that it read


class Reports(Struct):
    lines: NDArray[np.int32]
    by_pair: Map
    found: Table[Report]  # from row 1; row 0 takes what there is no room for


def make_reports(subject: Subject) -> Reports:
    found = Table(Report, MOST_REPORTS + 1)
    return Reports(lines=subject.outline.lines, by_pair=make_map(MOST_REPORTS), found=found)


def copy_of(subject: Subject, reports: Reports) -> Reports:
    copy, pairs = make_reports(subject), reports.by_pair
    copy.found.rows[:], copy.by_pair.room = reports.found.rows, pairs.room
    copy.by_pair.keys[:], copy.by_pair.values[:] = pairs.keys, pairs.values
    return copy


def listed(reports: Reports) -> list[Report]:
    """In the order in which they were found."""
    return [reports.found[row] for row in range(1, MOST_REPORTS - reports.by_pair.room + 1)]


@inlined
def count(reports: Reports, line: int, other_line: int, access: int) -> Report:
    """`access` differs for each lane of each instruction that is executed."""
    pairs, key = reports.by_pair, line + 1 << 24 | other_line
    place = place_of(pairs, key)
    if not pairs.values[place] and claim(pairs, place, key):
        pairs.values[place] = MOST_REPORTS - pairs.room
        reports.found[pairs.values[place]].reason = -1
    report = reports.found[pairs.values[place]]
    report.count += report.counted != access
    report.counted = access
    return report
