"""The watcher of every checked launch. It may suspect too many words, but never too few."""

from __future__ import annotations

import numpy as np

from gpusim.checks import cells, footprints, periods, pieces, regions
from gpusim.checks.cells import GROUP, UNPACKED, WARP_SHIFT, WHOLE_GROUP
from gpusim.checks.footprints import SPARE
from gpusim.checks.periods import Block, Copy, Sieve, Warp
from gpusim.checks.regions import CELL_BYTES, Region, Watched
from gpusim.checks.subject import (
    ATOMIC,
    BLOCK_SCOPE,
    BRANCH,
    COMMIT,
    READS,
    SHUFFLE,
    SOURCES,
    SYNC_WARP,
    WAIT,
    WRITES,
    Step,
    Subject,
)
from gpusim.engine import lane_ops
from gpusim.engine.state import CHUNK, Code, Engine, warp_lanes
from gpusim.engine.watchers import Watcher
from gpusim.lower.program import ALLOCATION_SHIFT, SHARED
from gpusim.native.jit import (
    as_int,
    compiled,
    count_bits,
    entry_point,
    inlined,
    location,
    lowest_bit,
)
from gpusim.native.structs import Table, address_of, array_at, struct_at

_FAR = 1 << ALLOCATION_SHIFT - 1  # addresses further apart than this are in different allocations


_sieve_at, _cells_at = struct_at(Sieve), array_at(np.int64)


@compiled
def _suspect(sieve: Sieve, region: Region, cell: int, entry: int, found: int) -> None:
    """`found` has a bit for each of a footprint's entries from `entry` on."""
    sieve.has_suspects = 1
    while found:
        offset = sieve.prints.offsets[entry + lowest_bit(found)]
        regions.suspect(region, cell + offset // CELL_BYTES)
        found &= found - 1


@inlined
def _unpack(region: Region, cell: int) -> None:
    """Give the group of this cell its own memory, for good."""
    packed, group = _cells_at(region.packed), cell >> 3
    if packed[group] != UNPACKED:
        if packed[group]:
            cells.unpack(packed[group], region.cells + CELL_BYTES * GROUP * group)
        packed[group] = UNPACKED


@compiled
def _excuse_equal_writes(sieve: Sieve, region: Region, index: int, cell: int, verdict: int) -> None:
    """Where nothing reads, writes race only if their values differ. Memory has the last one."""
    engine, prints = sieve.engine, sieve.prints
    code, first = engine.code[engine.pc], index * prints.room
    varies = pieces.overwrites(engine, code) if verdict >> GROUP else False
    if prints.headers[index].collides and not varies:
        varies = pieces.disagree(engine, code)
    for entry in range(first, first + prints.headers[index].count):
        _unpack(region, cell + prints.offsets[entry] // CELL_BYTES)
        summary = _cells_at(region.cells + CELL_BYTES * cell + prints.offsets[entry])
        summary[0] |= cells.VARIED * varies
        if verdict & WHOLE_GROUP and summary[0] & cells.VARIED:
            _suspect(sieve, region, cell, entry, 1)


@compiled
def _start_copies(sieve: Sieve, block: Block, region: Region, index: int, cell: int) -> None:
    """Remember the cells until the wait. One that cannot be remembered is a suspect."""
    engine, prints = sieve.engine, sieve.prints
    for entry in range(index * prints.room, index * prints.room + prints.headers[index].count):
        if not region.slot_bytes or block.copies == sieve.copies_per_block:
            _suspect(sieve, region, cell, entry, 1)
            continue
        copy = sieve.copies[engine.slot * sieve.copies_per_block + block.copies]
        block.copies += 1
        copy.cell = CELL_BYTES * cell + prints.offsets[entry]
        copy.thread = engine.access_warp * engine.warp_size + (prints.shares[entry] & cells.LANE)
        copy.group = sieve.commits[periods.first_thread(sieve) + copy.thread]


@compiled
def _finish_copies(sieve: Sieve, block: Block, pending_groups: int) -> None:
    """A copy that has been waited for is a write by its thread, now."""
    engine, region = sieve.engine, sieve.regions[SHARED]
    first, kept = engine.slot * sieve.copies_per_block, 0
    base, lane_bits = region.cells + engine.slot * region.slot_bytes, lowest_bit(engine.warp_size)
    written = cells.BYTES | cells.WRITE * cells.IN_EVERY_PERIOD
    for index in range(first, first + block.copies):
        copy = sieve.copies[index]
        thread = as_int(copy.thread)
        is_due = sieve.commits[periods.first_thread(sieve) + thread] - copy.group > pending_groups
        if is_due and engine.mask[thread >> 5] >> (thread & 31) & 1:
            number, lane = thread >> lane_bits, thread & engine.warp_size - 1
            warp = periods.warp_of(sieve, block, number)
            warp.busy |= 1 << lane
            _cells_at(base + copy.cell)[0] = warp.stamp | number << WARP_SHIFT | lane | written
        else:
            moved = sieve.copies[first + kept]
            moved.cell, moved.thread, moved.group = copy.cell, thread, copy.group
            kept += 1
    block.copies = kept


@inlined
def _sift(sieve: Sieve, block: Block, warp: Warp, index: int, base: int, lanes: int) -> None:
    """Apply footprint `index` at the address `base`."""
    engine, prints, region = sieve.engine, sieve.prints, sieve.regions[base >> ALLOCATION_SHIFT]
    step, header = sieve.steps[engine.pc], prints.headers[index]
    kind = cells.WRITE if step.effects & WRITES else cells.READ
    kind = cells.ATOMIC if step.effects & (ATOMIC | BLOCK_SCOPE) == ATOMIC else kind
    access = warp.stamp | engine.access_warp << WARP_SHIFT | kind * cells.IN_EVERY_PERIOD
    access |= cells.IN_FLIGHT if step.is_async and step.effects == WRITES else 0
    clashes = cells.CLASHES | (cells.THREADS_CLASH if lanes & ~warp.informed else 0)
    banned = cells.IN_FLIGHT | (cells.BROADCAST if sieve.lockstep and kind == cells.WRITE else 0)
    foreign = 0 if region.slot_bytes else cells.LASTING
    warp.busy |= lanes
    cell = base - region.origin >> region.shift
    start = region.cells + engine.slot * region.slot_bytes + CELL_BYTES * cell
    first, unit, barrier = index * prints.room, 1 << sieve.block_shift, block.barrier
    offsets, shares, explicit, any_of, all_of = prints.offsets, prints.shares, warp.explicit, 0, -1
    entry, end, adjacent = first, first + header.count, first + header.adjacent - GROUP
    packed = _cells_at(region.packed)
    while entry < end:
        together, at, staged = entry <= adjacent, cell + (offsets[entry] >> 3), False
        if region.packed and together and not at & GROUP - 1:
            staged = packed[at >> 3] != UNPACKED
        elif region.packed:
            for each in range(entry, entry + GROUP):
                _unpack(region, cell + (offsets[each] >> 3))
        if staged:
            cells.unpack(packed[at >> 3], sieve.group)
        verdict = cells.update(
            location(sieve.group) - offsets[entry] if staged else start,
            offsets,
            shares,
            entry,
            together,
            access,
            unit,
            barrier,
            explicit,
            foreign,
            clashes,
            banned,
        )
        if staged:
            packed[at >> 3] = cells.pack(sieve.group)
            if packed[at >> 3] == UNPACKED:
                cells.copy(start + offsets[entry], sieve.group)
        if verdict & WHOLE_GROUP and not region.only_written:
            _suspect(sieve, region, cell, entry, verdict & WHOLE_GROUP)
        any_of, all_of = any_of | verdict, all_of & verdict
        entry += GROUP
    if region.only_written and any_of:
        _excuse_equal_writes(sieve, region, index, cell, any_of)
    if all_of >> GROUP != WHOLE_GROUP and region.slot_bytes and step.effects & READS:
        sieve.has_undefined = 1
    if step.is_async:
        _start_copies(sieve, block, region, index, cell)


@inlined
def _access(sieve: Sieve, code: Code) -> None:
    engine, prints, block = sieve.engine, sieve.prints, periods.running_block(sieve)
    pattern, warp = engine.patterns[code.pattern], periods.warp_of(sieve, block, engine.access_warp)
    if sieve.lockstep:
        periods.synchronise(sieve, block, warp, warp_lanes(engine, engine.mask, engine.access_warp))
    rest = engine.access_lanes
    while rest:  # once for each allocation that the lanes use
        lanes, index, offset = rest, as_int(code.pattern), pattern.offsets[lowest_bit(rest)]
        if pattern.highest - pattern.lowest >= _FAR:
            index = SPARE
            for lane in range(engine.warp_size):
                lanes &= ~(as_int(abs(pattern.offsets[lane] - offset) >= _FAR) << lane)
        rest &= ~lanes
        base = engine.access_base + offset
        region = sieve.regions[base >> ALLOCATION_SHIFT]
        if not region.cells:
            continue
        key = pattern.serial << 3 | region.shift
        if prints.headers[index].key != key or index == SPARE:
            prints.headers[index].key, start = key, base & (1 << region.shift) - 1
            footprints.trace(prints, index, code, pattern, lanes, start - offset, region.shift)
        _sift(sieve, block, warp, index, base, 0xFFFFFFFF if pieces.is_matrix(code) else lanes)


@compiled
def _reads_inactive_lane(engine: Engine, code: Code, step: Step, warp: int) -> bool:
    lanes = warp_lanes(engine, engine.mask, warp)
    if count_bits(lanes) == engine.warp_size and step.mask_operand < 0:
        return False
    for part in range(engine.warp_size >> 5):
        lane_ops.find_sources(engine, code, warp * (engine.warp_size >> 5) + part)
        for lane in range(CHUNK):
            present = pieces.members(engine, step, warp * engine.warp_size + lane, lanes)
            if lanes >> CHUNK * part + lane & ~(present >> engine.sources[lane]) & 1:
                return True
    return False


@inlined
def _synchronise(sieve: Sieve, block: Block, index: int, lanes: int) -> None:
    engine, warp = sieve.engine, periods.warp_of(sieve, block, index)
    step = sieve.steps[engine.pc]
    while lanes:
        group = pieces.members(engine, step, index * engine.warp_size + lowest_bit(lanes), lanes)
        lanes &= ~group
        periods.synchronise(sieve, block, warp, group)
        if step.role == SYNC_WARP and group == warp_lanes(engine, engine.block_mask, index):
            warp.explicit = warp.stamp


@inlined
def _instruction(sieve: Sieve, code: Code) -> None:
    engine, block = sieve.engine, periods.running_block(sieve)
    step, warps = sieve.steps[engine.pc], engine.warps
    if step.role == WAIT:
        _finish_copies(sieve, block, step.groups)
        return
    while warps:
        index = lowest_bit(warps)
        warps &= warps - 1
        lanes = warp_lanes(engine, engine.mask, index)
        if step.role == SHUFFLE:
            if not sieve.has_undefined:
                sieve.has_undefined = _reads_inactive_lane(engine, code, step, index)
        elif step.role == COMMIT:
            first = periods.first_thread(sieve) + index * engine.warp_size
            for lane in range(engine.warp_size):
                sieve.commits[first + lane] += lanes >> lane & 1
        else:
            _synchronise(sieve, block, index, lanes)


@entry_point("the checks", *SOURCES)
def _watch(address: int) -> int:
    sieve = _sieve_at(address)
    code = sieve.engine.code[sieve.engine.pc]
    if sieve.engine.access_lanes:
        _access(sieve, code)
    else:
        _instruction(sieve, code)
    return 0


class Sifting:
    """The sieve, attached to an engine. It flags suspect words in `watched`."""

    def __init__(self, subject: Subject, watched: list[Watched], engine: Engine) -> None:
        outline, machine, resident = subject.outline, subject.machine, subject.resident
        table = regions.region_table(subject, watched)
        self._cells = []
        for each in watched:
            counts = {"cells": resident * each.cell_count}
            if each.space == "global":
                groups = -(-each.cell_count // GROUP)
                counts = {"cells": GROUP * groups, "packed": groups}
            for name, count in counts.items():
                self._cells.append(np.zeros(count, np.int64))
                table.rows[name][each.numbers] = address_of(self._cells[-1])
        has_copies = bool(outline.steps.rows["is_async"].any())
        in_flight = sum(each.cell_count for each in watched if each.space == "shared") * has_copies
        per_lane = max((each.widest >> each.shift for each in watched), default=1)
        self.state = Sieve(
            engine=engine,
            steps=outline.steps,
            regions=table,
            prints=footprints.make_footprints(machine.warp_size * max(per_lane, 1)),
            lockstep=machine.lockstep,
            block_shift=63 - max((subject.blocks - 1).bit_length(), 1),
            blocks=Table(Block, resident),
            warps=Table(Warp, resident * subject.warps),
            warps_per_block=subject.warps,
            copies=Table(Copy, resident * in_flight),
            copies_per_block=in_flight,
            commits=np.zeros(resident * subject.warps * machine.warp_size * has_copies, np.int32),
            has_undefined=outline.reads_unwritten,
        )
        roles = [SHUFFLE, SYNC_WARP] + [COMMIT, WAIT] * has_copies + [BRANCH] * machine.lockstep
        accesses = regions.reaching(subject, watched)
        Watcher(_watch, self.state, outline.having(*roles), accesses).attach(engine)

    def finish(self) -> tuple[bool, bool]:
        """Free the cells. Returns whether a word is suspect, and whether one was undefined."""
        self.state.engine.watching, self._cells = 0, []
        return bool(self.state.has_suspects), bool(self.state.has_undefined)
