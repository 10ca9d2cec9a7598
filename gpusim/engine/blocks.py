"""Which block runs next. The order depends on the kernel alone, never on timing or on checks.

Blocks start in order. One that does not finish within its turn stays resident, and the resident
blocks take turns, so that those that wait for each other make progress.
"""

from __future__ import annotations

from gpusim.engine import events, rows, splits
from gpusim.engine.state import (
    CHUNK_BYTES,
    DEADLOCK,
    HELD,
    IN_REGISTERS,
    IN_TABLES,
    NO_PC,
    READY,
    RUNNING,
    SPINNING,
    Engine,
    emit,
    words_at,
)
from gpusim.lower.program import ALLOCATION_SHIFT, LOCAL, SHARED
from gpusim.native.jit import compiled

_IDLE_SHARE = 64  # of the step limit, which may pass with every resident block waiting


@compiled
def _next_slot(engine: Engine) -> int:
    can_start = engine.next_block < engine.blocks
    if can_start and engine.slots[engine.slot].occupied and engine.slots_used < engine.resident:
        engine.slots_used += 1
        return engine.slots_used - 1
    slot = engine.slot
    while True:
        slot = slot + 1 if slot + 1 < engine.slots_used else 0
        if can_start or engine.slots[slot].occupied:
            return slot


@compiled
def begin_turn(engine: Engine) -> None:
    engine.slot = _next_slot(engine)
    slot, storage = engine.slots[engine.slot], engine.storage + engine.slot * engine.slot_bytes
    engine.bases[IN_REGISTERS] = storage
    engine.allocations[SHARED].to_host = (
        storage + engine.shared_start - (SHARED << ALLOCATION_SHIFT)
    )
    engine.allocations[LOCAL].to_host = storage + engine.local_start - (LOCAL << ALLOCATION_SHIFT)
    engine.next_pc = NO_PC
    if slot.occupied:
        splits.wake(engine, READY)
        splits.wake(engine, SPINNING)
        splits.wake(engine, HELD)
        splits.resume(engine)
    else:
        slot.occupied, slot.block, slot.steps, slot.barrier_pc = 1, engine.next_block, 0, NO_PC
        slot.version_polled, slot.polls = -1, 0
        engine.next_block += 1
        memory = words_at(storage + engine.shared_start)
        for word in range(engine.slot_bytes - engine.shared_start >> 2):
            memory[word] = 0
        engine.pc = 0
        rows.copy(engine.mask, engine.block_mask)
        splits.refresh(engine)
    rest = slot.block
    for axis in range(3):
        rows.fill(engine.bases[IN_TABLES] + CHUNK_BYTES * axis, rest % engine.grid[axis], -1)
        rest //= engine.grid[axis]
    engine.in_turn, engine.turn_start, engine.turn_version = 1, engine.steps, engine.version
    emit(engine, events.block_header(engine.slot))
    emit(engine, slot.block)


@compiled
def end_turn(engine: Engine, waiting: bool) -> int:
    """`waiting` says that none of the block's threads can go on. Returns DEADLOCK, or RUNNING."""
    slot, steps = engine.slots[engine.slot], engine.steps - engine.turn_start
    engine.in_turn = 0
    slot.steps += steps
    if not slot.splits:
        slot.occupied = 0
        engine.finished_blocks += 1
        engine.last_finish = engine.steps
        emit(engine, events.END)
    if not (waiting and slot.splits and engine.version == engine.turn_version):
        engine.idle_turns = engine.idle_steps = 0
        return RUNNING
    engine.idle_turns += 1
    engine.idle_steps += steps
    everyone_idle = engine.idle_turns > 2 * engine.resident
    if everyone_idle and engine.idle_steps > engine.step_limit // _IDLE_SHARE:
        return DEADLOCK
    return RUNNING
