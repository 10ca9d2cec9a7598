"""The memory that can have a race or be unwritten, and which of its words are under suspicion."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpusim.checks.subject import ATOMIC, BLOCK_SCOPE, WRITES, Span, Subject
from gpusim.engine.state import bytes_at
from gpusim.lower.program import ALLOCATION_SHIFT, FIRST_ARRAY, LOCAL, ON_DEVICE, SHARED
from gpusim.native.jit import inlined
from gpusim.native.structs import Struct, Table, address_of

CELL_BYTES = 8
_BYTES_PER_FLAG_BYTE = 32


class Region(Struct):
    """The row of one allocation. Arrays that overlap share their cells and flags."""

    origin: int  # the address that the first cell and flag stand for
    flags: int  # the address of a bit for each word that is suspect; 0 if none is watched
    cells: int  # the address of the sieve's cells
    shift: int  # a cell stands for 2**shift bytes
    slot_bytes: int  # from one resident block's cells to the next's; 0 in global memory
    only_written: int  # by plain stores
    packed: int  # the address of a word for each group of the sieve's cells; 0 if none are packed
    plane: int  # the cells in each of the screen's planes


@dataclass
class Watched:
    """Bytes that are watched as one, with the allocations and the instructions that reach them."""

    space: str
    numbers: list[int]
    pcs: list[int]
    start: int
    end: int
    shift: int
    widest: int  # access
    finest: int  # the shift of a cell that no access divides
    only_written: bool = False

    @property
    def cell_count(self) -> int:
        return (self.end - self.start >> self.shift) + 1

    @cached_property
    def flags(self) -> NDArray[np.uint8]:
        return np.zeros((self.end - self.start) // _BYTES_PER_FLAG_BYTE + 1, np.uint8)

    def unsuspected(self) -> Watched:
        """The same bytes with no flag set, in cells that no access divides."""
        return replace(self, shift=self.finest)


def _overlapping(arrays: list[Span]) -> list[list[int]]:
    groups: list[list[int]] = []
    reach = 0
    for index in sorted(range(len(arrays)), key=lambda index: arrays[index].start & ON_DEVICE):
        if not groups or arrays[index].start & ON_DEVICE >= reach:
            groups.append([])
        groups[-1].append(index)
        reach = max(reach, arrays[index].end & ON_DEVICE)
    return groups


def _watch(
    subject: Subject, space: str, numbers: list[int], pcs: list[int], start: int, end: int
) -> Watched:
    """A cell is as wide as the accesses allow, and in global memory at least a word."""
    sizes = {subject.program.instructions[pc].size for pc in pcs}
    finest = subject.machine.memory.alignment(min(sizes)).bit_length() - 1
    shift = max(finest, 2) if space == "global" else finest
    start -= start % _BYTES_PER_FLAG_BYTE
    return Watched(space, numbers, pcs, start, end, shift, max(sizes), finest)


def watched_memory(subject: Subject) -> list[Watched]:
    """A block's own memory, and the arrays that are written and not by atomics alone."""
    program, outline, watched = subject.program, subject.outline, []
    for space, number, size in (
        ("shared", SHARED, program.shared_bytes),
        ("local", LOCAL, program.local_bytes * subject.threads),
    ):
        if pcs := [pc for key, some in outline.accesses.items() if key[0] == space for pc in some]:
            watched.append(_watch(subject, space, [number], pcs, 0, size))
    for group in _overlapping(subject.arrays):
        spans = [subject.arrays[index] for index in group]
        if not any(span.written for span in spans):
            continue
        buffers = {span.buffer for span in spans}
        pcs = [
            pc
            for (space, reached), some in outline.accesses.items()
            if space == "global" and (-1 in buffers or not reached or reached & buffers)
            for pc in some
        ]
        effects = set(outline.steps.rows["effects"][pcs].tolist())
        all_atomic = all(each & (ATOMIC | BLOCK_SCOPE) == ATOMIC for each in effects)
        if any(each & WRITES for each in effects) and not all_atomic:
            start, end = spans[0].start & ON_DEVICE, max(span.end & ON_DEVICE for span in spans)
            numbers = [FIRST_ARRAY + index for index in group]
            watched.append(_watch(subject, "global", numbers, pcs, start, end))
            watched[-1].only_written = effects == {WRITES}
    return watched


def region_table(subject: Subject, watched: list[Watched]) -> Table[Region]:
    """With no cells yet."""
    table = Table(Region, FIRST_ARRAY + len(subject.arrays))
    for each in watched:
        slot_bytes = 0 if each.space == "global" else CELL_BYTES * each.cell_count
        for number in each.numbers:
            origin = (number << ALLOCATION_SHIFT) + each.start
            flags = address_of(each.flags)
            table.rows[number] = (origin, flags, 0, each.shift, slot_bytes, each.only_written, 0, 0)
    return table


def reaching(subject: Subject, watched: list[Watched]) -> NDArray[np.bool_]:
    """A flag for each instruction that may touch this memory."""
    flags = np.zeros(len(subject.program.instructions), np.bool_)
    for each in watched:
        flags[each.pcs] = True
    return flags


@inlined
def on_device(address: int) -> int:
    """Without its allocation's number, so that arrays that alias have equal addresses."""
    return address & ON_DEVICE


@inlined
def suspect(region: Region, cell: int) -> None:
    for word in range(cell << region.shift >> 2, (cell + 1 << region.shift) + 3 >> 2):
        bytes_at(region.flags)[word >> 3] |= 1 << (word & 7)


@inlined
def is_suspect(region: Region, address: int) -> bool:
    word = address - region.origin >> 2
    return region.flags != 0 and bool(bytes_at(region.flags)[word >> 3] >> (word & 7) & 1)
