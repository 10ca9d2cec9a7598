"""A memory instruction, warp by warp: check the addresses, move the data, count and report."""

from __future__ import annotations

from gpusim.engine import arithmetic, events, patterns, rows, transfers, watchers
from gpusim.engine.state import (
    CHUNK,
    DIVERGENT_BARRIER,
    LOAD,
    LOAD_MATRIX,
    LOCAL_SPACE,
    MISALIGNED,
    OBSERVE,
    OUT_OF_BOUNDS,
    PARTIAL_WARP,
    RUNNING,
    STORE,
    STORE_MATRIX,
    UPDATE,
    Code,
    Engine,
    Pattern,
    engine_at,
    read_address,
    warp_lanes,
    write_address,
)
from gpusim.lower.program import ALLOCATION_SHIFT, ON_DEVICE
from gpusim.native.jit import compiled, count_bits, entry_point, inlined, lowest_bit


@inlined
def _holds(engine: Engine, number: int, start: int, end: int) -> bool:
    if not 0 <= number < engine.allocation_count:
        return False
    allocation = engine.allocations[number]
    return allocation.start <= start and start < end <= allocation.end


@compiled
def _check_each_lane(engine: Engine, code: Code, first_chunk: int, lanes: int, base: int) -> int:
    """Find the lane at fault. If lanes merely use several allocations, rebase their offsets."""
    while lanes:
        lane = lowest_bit(lanes)
        address = base + engine.offsets[lane]
        number = address >> ALLOCATION_SHIFT
        engine.fault_thread, engine.fault_address = CHUNK * first_chunk + lane, address
        if not _holds(engine, number, address, address + code.size):
            return OUT_OF_BOUNDS
        if address & code.alignment - 1:
            return MISALIGNED
        first = engine.allocations[base >> ALLOCATION_SHIFT]
        engine.offsets[lane] += engine.allocations[number].to_host - first.to_host
        lanes &= lanes - 1
    return RUNNING


@compiled
def _apply_guard(engine: Engine, code: Code, first_chunk: int, lanes: int) -> int:
    """The lanes whose guard is true. The others' results are zero."""
    enabled = 0
    for part in range(engine.warp_size >> 5):
        chunk = first_chunk + part
        guard = rows.nonzero(read_address(engine, code, transfers.GUARD, chunk))
        enabled |= guard << CHUNK * part
        for word in range(code.write_count):
            rows.fill(write_address(engine, code, word, chunk), 0, engine.mask[chunk] & ~guard)
    return lanes & enabled


@compiled
def _crowd(code: Code, pattern: Pattern, base: int) -> int:
    """Warps that draw their addresses from one table mostly get the same range."""
    shift = 0
    while pattern.highest - pattern.lowest >= code.size << shift:
        shift += 1
    middle = (base + (pattern.lowest + pattern.highest >> 1) & 0xFFFFFF) // code.size
    return events.crowd_word(count_bits(pattern.lanes), shift, middle & -1 << shift)


@inlined
def _record(engine: Engine, code: Code, warp: int, pattern: Pattern, base: int) -> None:
    code.requests += 1
    code.cost += pattern.cost
    code.ideal += pattern.ideal
    if engine.emitting:
        stream, at, count = engine.events, engine.event_count, pattern.line_count
        first = events.line_word(base >> engine.line_shift, 0, 0, 0)
        on_device = events.line_word(ON_DEVICE >> engine.line_shift, 0xFF, 0xFF, 0xFF)
        for index in range(count):
            stream[at + 1 + index] = pattern.lines[index] + first & on_device
        if code.crowds:
            stream[at + 1], count = _crowd(code, pattern, base), 1
        stream[at] = events.access_header(warp, count, pattern.event_cost, engine.pc)
        engine.event_count = at + 1 + count


@inlined
def _access(engine: Engine, code: Code, warp: int, strays: bool) -> int:
    first_chunk, mode = warp * (engine.warp_size >> 5), code.mode
    lanes = warp_lanes(engine, engine.mask, warp)
    if LOAD_MATRIX <= mode <= STORE_MATRIX and lanes != 0xFFFFFFFF:
        engine.fault_thread = CHUNK * first_chunk + lowest_bit(lanes)
        return PARTIAL_WARP
    lanes &= code.lanes
    if code.guarded:
        lanes = _apply_guard(engine, code, first_chunk, lanes)
        if not lanes:
            if engine.emitting and code.counted:
                engine.events[engine.event_count] = events.access_header(warp, 0, 0, engine.pc)
                engine.event_count += 1
            return RUNNING
    if strays:
        return DIVERGENT_BARRIER
    base = patterns.find_offsets(engine, code, first_chunk, lanes)
    pattern = patterns.recognise(engine, code, lanes, base)
    number, end = base >> ALLOCATION_SHIFT, base + pattern.highest + code.size
    misaligned = (base | pattern.stray_bits) & code.alignment - 1
    if misaligned or not _holds(engine, number, base + pattern.lowest, end):
        fault = _check_each_lane(engine, code, first_chunk, lanes, base)
        if fault:
            return fault
    host = base + engine.allocations[number].to_host
    if mode >= UPDATE:
        transfers.atomic(engine, code, first_chunk, lanes, host)
    if code.access_watchers:
        watchers.on_access(engine, code, warp, lanes, base)
    if mode <= STORE:
        for part in range(engine.warp_size >> 5):
            chunk, first = first_chunk + part, CHUNK * part
            active = lanes >> first & 0xFFFFFFFF
            if mode == LOAD:
                transfers.load(engine, code, chunk, first, active, host, pattern.contiguous)
            else:
                transfers.store(engine, code, chunk, first, active, host, pattern.contiguous)
    elif mode < UPDATE:
        transfers.matrices(engine, code, first_chunk, host)
    if code.counted:
        _record(engine, code, warp, pattern, base)
    return RUNNING


@entry_point("the engine's memory system", "engine", "lower/program.py", *arithmetic.SOURCES)
def run_memory(address: int) -> int:
    """Execute the memory instruction at the engine's pc. Returns a fault, or RUNNING."""
    engine = engine_at(address)
    code = engine.code[engine.pc]
    writes = code.mode != LOAD and code.mode != LOAD_MATRIX and code.mode != OBSERVE
    strays = False  # these threads have passed a barrier by, and have more to do
    if writes and code.space != LOCAL_SPACE:
        slot = engine.slots[engine.slot]
        strays = engine.pc > slot.barrier_pc or slot.bypassed != 0
        engine.version += code.mode < UPDATE
    warps = engine.warps
    while warps:
        fault = _access(engine, code, lowest_bit(warps), strays)
        if fault:
            return fault
        warps &= warps - 1
    return RUNNING
