"""A second sieve, for arrays that blocks hand to each other by fences.

The first knows nothing of fences, and suspects every such word. This one has the exact order, but
keeps only a word's last write and a few reads since. A word whose every access follows those has no
race, since order is transitive. Any other stays a suspect, and is judged by its full history.
"""

from __future__ import annotations

import numpy as np

from gpusim.checks import order as ordering
from gpusim.checks import regions
from gpusim.checks.order import Block, Order
from gpusim.checks.regions import Region, Watched
from gpusim.checks.subject import ATOMIC, WRITES, Step, Subject
from gpusim.engine.state import Code
from gpusim.lower.program import ALLOCATION_SHIFT
from gpusim.native.jit import compiled, inlined, lowest_bit
from gpusim.native.structs import Struct, Table, address_of, array_at

_READS = 3  # that are kept for a cell
_TOO_MANY = -1  # in place of the last of those
_THREAD_BITS = 10

_marks_at = array_at(np.int64)


class Screen(Struct):
    """A *mark* is an access's time, block and thread, or 0 for none.

    A region's cells are a plane of marks for the writes, then one for each read.
    """

    suspects: Table[Region]
    remaining: Table[Region]
    time_shift: int
    lockstep: int


@inlined
def _follows(screen: Screen, order: Order, block: Block, thread: int, mark: int) -> bool:
    other_block = (mark & (1 << screen.time_shift) - 1) >> _THREAD_BITS
    other, time = mark & (1 << _THREAD_BITS) - 1, mark >> screen.time_shift
    return ordering.precedes(order, block, thread, other_block, other, time) != ordering.UNORDERED


@inlined
def _passes(
    screen: Screen, order: Order, block: Block, mark: int, cell: int, plane: int, writes: bool
) -> bool:
    """Whether an access is in order, at the cell with this address. If so, it is recorded."""
    marks, thread = _marks_at(cell), mark & (1 << _THREAD_BITS) - 1
    if marks[0] and not _follows(screen, order, block, thread, marks[0]):
        return False
    if not writes:
        at = plane
        while marks[at] > 0 and not _follows(screen, order, block, thread, marks[at]):
            if at == _READS * plane:
                mark = _TOO_MANY
                break
            at += plane
        marks[at] = min(marks[at], 0) or mark
        return True
    is_anothers = (marks[0] ^ mark) & (1 << screen.time_shift) - 1 != 0
    if screen.lockstep and is_anothers and marks[0] >> screen.time_shift >= block.barrier:
        return False  # an update can be lost even in order
    at = plane
    while at <= _READS * plane and marks[at]:
        if marks[at] == _TOO_MANY or not _follows(screen, order, block, thread, marks[at]):
            return False
        marks[at], at = 0, at + plane
    marks[0] = mark
    return True


@compiled
def sift(screen: Screen, order: Order, block: Block, code: Code, step: Step) -> None:
    """The warp's access to global memory that the engine is at."""
    engine, writes = order.engine, step.effects & WRITES != 0
    lanes, offsets = engine.access_lanes, engine.patterns[code.pattern].offsets
    is_plain = not (step.effects & ATOMIC or step.is_async or order.now >> 63 - screen.time_shift)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address = engine.access_base + offsets[lane]
        region = screen.remaining[address >> ALLOCATION_SHIFT]
        if not region.cells:
            continue
        thread = engine.access_warp * engine.warp_size + lane
        mark = order.now << screen.time_shift | block.block - 1 << _THREAD_BITS | thread
        ordering.note_access(order, block, thread)
        start, suspects = address - region.origin, screen.suspects[address >> ALLOCATION_SHIFT]
        for cell in range(start >> region.shift, (start + code.size - 1 >> region.shift) + 1):
            if not regions.is_suspect(suspects, region.origin + (cell << region.shift)):
                continue
            at, plane = region.cells + regions.CELL_BYTES * cell, region.plane
            if not (is_plain and _passes(screen, order, block, mark, at, plane, writes)):
                regions.suspect(region, cell)


class Screening:
    """`remaining` is the memory of `suspects` again, with the words flagged that do not pass."""

    def __init__(self, subject: Subject, suspects: list[Watched]) -> None:
        self.remaining = [each.unsuspected() for each in suspects]
        table = regions.region_table(subject, self.remaining)
        self._cells = [np.zeros((1 + _READS, each.cell_count), np.int64) for each in self.remaining]
        for each, cells in zip(self.remaining, self._cells, strict=True):
            table.rows["cells"][each.numbers] = address_of(cells)
            table.rows["plane"][each.numbers] = each.cell_count
        self.state = Screen(
            suspects=regions.region_table(subject, suspects),
            remaining=table,
            time_shift=_THREAD_BITS + subject.blocks.bit_length(),
            lockstep=subject.machine.lockstep,
        )
