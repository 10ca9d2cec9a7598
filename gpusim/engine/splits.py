"""Divergence and reconvergence within a block.

Threads that part are parked as splits, and the ready split with the lowest pc runs. The program
is laid out so that this reunites them at the first instruction that they share.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpusim.engine import events, rows
from gpusim.engine.state import (
    AT_BARRIER,
    CHUNK,
    HELD,
    NO_PC,
    READY,
    SPINNING,
    Code,
    Engine,
    Split,
    emit,
    warp_lanes,
)
from gpusim.native.jit import compiled, inlined, lowest_bit


@inlined
def split_of(engine: Engine, index: int) -> Split:
    return engine.splits[engine.slot * engine.splits_per_slot + index]


@inlined
def warps_in(engine: Engine, mask: NDArray[np.uint32]) -> int:
    return rows.nonzero(mask) if engine.warp_size == CHUNK else rows.nonzero_pairs(mask)


@inlined
def refresh(engine: Engine) -> None:
    """Work out what follows from the running split's mask."""
    engine.chunks = rows.nonzero(engine.mask)
    engine.warps = warps_in(engine, engine.mask)
    engine.active_lanes = rows.count_lanes(engine.mask)


@compiled
def park(engine: Engine, mask: NDArray[np.uint32], pc: int, state: int, loops: int) -> None:
    slot = engine.slots[engine.slot]
    if state == READY:
        engine.next_pc = min(engine.next_pc, pc)
    for index in range(slot.splits):
        split = split_of(engine, index)
        if split.pc == pc and split.state == state:
            rows.add_mask(split.mask, mask)
            split.loops |= loops
            return
    split = split_of(engine, slot.splits)
    slot.splits += 1
    split.pc, split.state, split.loops = pc, state, loops
    rows.copy(split.mask, mask)


@compiled
def wake(engine: Engine, state: int) -> None:
    for index in range(engine.slots[engine.slot].splits):
        split = split_of(engine, index)
        if split.state == state:
            split.state = READY
            engine.next_pc = min(engine.next_pc, split.pc)


@compiled
def resume(engine: Engine) -> bool:
    """Run the ready threads that are furthest behind. False if there are none."""
    slot = engine.slots[engine.slot]
    if slot.splits == 1 and split_of(engine, 0).state == AT_BARRIER:
        slot.barrier_pc = NO_PC
        slot.barriers += 1
        wake(engine, AT_BARRIER)
    if engine.next_pc == NO_PC:
        return False
    engine.pc, engine.next_pc = engine.next_pc, NO_PC
    rows.fill(engine.mask, 0, -1)
    index = slot.splits
    while index:
        index -= 1
        split = split_of(engine, index)
        if split.state == READY and split.pc == engine.pc:
            rows.add_mask(engine.mask, split.mask)
            slot.splits -= 1
            last = split_of(engine, slot.splits)
            split.pc, split.state, split.loops = last.pc, last.state, last.loops
            rows.copy(split.mask, last.mask)
        elif split.state == READY:
            engine.next_pc = min(engine.next_pc, split.pc)
    refresh(engine)
    return True


@inlined
def go_to(engine: Engine, pc: int) -> None:
    if pc <= engine.slots[engine.slot].barrier_pc < engine.pc:
        engine.slots[engine.slot].bypassed = 1
    if pc < engine.next_pc:
        engine.pc = pc
    else:
        park(engine, engine.mask, pc, READY, 0)
        resume(engine)


@inlined
def branch(engine: Engine, code: Code, taken_chunks: int) -> None:
    """Send the lanes in the engine's `taken` to the first target, and the rest to the second."""
    first, second = code.targets[0], code.targets[1]
    if not taken_chunks:
        go_to(engine, second)
    elif rows.count_lanes(engine.taken) == engine.active_lanes:
        go_to(engine, first)
    else:
        rows.remove_mask(engine.mask, engine.taken)
        parted = warps_in(engine, engine.mask) & warps_in(engine, engine.taken)
        if parted:
            emit(engine, events.part_header(parted))
        if first < second:
            park(engine, engine.mask, second, READY, 0)
            rows.copy(engine.mask, engine.taken)
        else:
            park(engine, engine.taken, first, READY, 0)
        refresh(engine)
        go_to(engine, min(first, second))


@compiled
def hold_for_spinners(engine: Engine, code: Code) -> None:
    """Hold back each warp that has lanes spinning in a loop that leads here."""
    held, parts = engine.taken, engine.warp_size >> 5
    rows.fill(held, 0, -1)
    for index in range(engine.slots[engine.slot].splits):
        split = split_of(engine, index)
        if split.state == SPINNING and split.loops & code.loops:
            chunks = engine.chunks
            while chunks:
                chunk = lowest_bit(chunks)
                if warp_lanes(engine, split.mask, chunk // parts):
                    held[chunk] = engine.mask[chunk]
                chunks &= chunks - 1
    if rows.nonzero(held):
        park(engine, held, engine.pc, HELD, 0)
        rows.remove_mask(engine.mask, held)
        refresh(engine)
