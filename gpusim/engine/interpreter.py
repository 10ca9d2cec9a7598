"""The instruction loop."""

from __future__ import annotations

from gpusim.engine import blocks, events, lane_ops, rows, splits, watchers
from gpusim.engine.state import (
    ARITHMETIC,
    AT_BARRIER,
    BARRIER,
    BRANCH,
    CHECK,
    CONVERGE,
    DIVERGENT_BARRIER,
    EXIT,
    FAILED_CHECK,
    FINISHED,
    JUMP,
    MEMORY,
    NO_PC,
    PAUSED,
    PRINT,
    PRINTING,
    READY,
    RUNNING,
    SHUFFLE,
    SPINNING,
    STALLED,
    STEP_LIMIT,
    VOTE,
    Code,
    Engine,
    emit,
    engine_at,
    read_address,
)
from gpusim.native.jit import call_entry, count_bits, entry_point, inlined, lowest_bit

_MOST_POLLS = 1024  # before a polling loop yields even though it changes memory
_TURN_OVER = -1


@inlined
def _give_way(engine: Engine) -> int:
    """The running split has stopped: run another, or end the turn."""
    if splits.resume(engine):
        return RUNNING
    return blocks.end_turn(engine, True) or _TURN_OVER


@inlined
def _jump(engine: Engine, code: Code) -> int:
    if code.loops:
        slot = engine.slots[engine.slot]
        spinning = slot.version_polled == engine.version or slot.polls >= _MOST_POLLS
        slot.version_polled, slot.polls = engine.version, 0 if spinning else slot.polls + 1
        if spinning:
            splits.park(engine, engine.mask, code.targets[0], SPINNING, code.loops)
            return _give_way(engine)
    splits.go_to(engine, code.targets[0])
    return RUNNING


@inlined
def _barrier(engine: Engine) -> int:
    slot = engine.slots[engine.slot]
    if not slot.splits:
        slot.barriers += 1
        engine.pc += 1
        return RUNNING
    if slot.barrier_pc != NO_PC and (slot.barrier_pc != engine.pc or slot.bypassed):
        return DIVERGENT_BARRIER
    slot.barrier_pc = engine.pc
    splits.park(engine, engine.mask, engine.pc + 1, AT_BARRIER, 0)
    return _give_way(engine)


@inlined
def _converge(engine: Engine, code: Code) -> int:
    splits.hold_for_spinners(engine, code)
    if not engine.chunks:
        return _give_way(engine)
    splits.go_to(engine, engine.pc + 1)
    return RUNNING


@inlined
def _fails(engine: Engine, code: Code) -> bool:
    failing, chunks = 0, engine.chunks
    while chunks:
        chunk = lowest_bit(chunks)
        failing |= engine.mask[chunk] & ~rows.nonzero(read_address(engine, code, 0, chunk))
        chunks &= chunks - 1
    return failing != 0


@inlined
def _start_run(engine: Engine, code: Code) -> int:
    """Between runs the engine can stop, and be started again as if it had not."""
    if engine.steps >= engine.pause_at or engine.event_count > engine.event_limit:
        return PAUSED
    taken = engine.steps - engine.turn_start
    if engine.slots[engine.slot].steps + taken > engine.step_limit:
        return STEP_LIMIT
    if engine.steps - engine.last_finish > engine.patience:
        return STALLED
    if taken >= engine.quantum:
        splits.park(engine, engine.mask, engine.pc, READY, 0)
        return blocks.end_turn(engine, False) or _TURN_OVER
    warps = count_bits(engine.warps)
    code.warps_run += warps
    code.lanes_run += engine.active_lanes
    engine.steps += warps * code.run_length
    emit(engine, events.run_header(engine.pc, engine.warps))
    return RUNNING


@inlined
def _execute(engine: Engine, code: Code) -> int:
    kind = code.kind
    if kind == ARITHMETIC:
        engine.pc = call_entry(engine.arithmetic_entry, engine)
        return RUNNING
    if kind == BRANCH:
        splits.branch(engine, code, lane_ops.find_true(engine, code))
        return RUNNING
    if kind == JUMP:
        return _jump(engine, code)
    if kind == BARRIER:
        return _barrier(engine)
    if kind == EXIT:
        engine.slots[engine.slot].bypassed = 0
        return _give_way(engine)
    if kind == CONVERGE:
        return _converge(engine, code)
    if kind == MEMORY:
        fault = call_entry(engine.memory_entry, engine)
        if fault:
            return fault
    elif kind == CHECK and _fails(engine, code):
        return FAILED_CHECK
    elif kind == SHUFFLE:
        lane_ops.shuffle(engine, code)
    elif kind == VOTE:
        lane_ops.vote(engine, code)
    engine.pc += 1
    return PRINTING if kind == PRINT else RUNNING


@entry_point("the engine", "engine", "lower/program.py", "ir/meanings.py")
def advance(address: int) -> int:
    """Run until the launch ends or faults, or Python has something to do. Returns which."""
    engine = engine_at(address)
    while True:
        if not engine.in_turn:
            if engine.finished_blocks == engine.blocks or engine.scouting:
                return FINISHED
            blocks.begin_turn(engine)
        code = engine.code[engine.pc]
        status = _start_run(engine, code) if code.run_length else RUNNING
        if status == RUNNING:
            if engine.record_entry:
                call_entry(engine.record_entry, engine.recorder)
            if code.watchers:
                watchers.before_instruction(engine, code)
            status = _execute(engine, code)
        if status > RUNNING:
            return status
