"""Timing one warp's memory instruction, from the event that the engine sent for it."""

from __future__ import annotations

import math

from gpusim.engine import events
from gpusim.native.jit import compiled, count_bits, inlined
from gpusim.timing.calendars import book
from gpusim.timing.memory import fetch_line, load_line, store_line, update_line
from gpusim.timing.queues import pop
from gpusim.timing.state import (
    AS_ONE,
    ATOMIC,
    FLOATING,
    L2_LOAD,
    LOAD,
    LOAD_STORE_PIPE,
    STORE,
    SWAPPING,
    Chip,
    Op,
    Queue,
)

_LINE_MASK = (1 << 46) - 1  # so that a cache's key stays positive


@inlined
def banked_access(chip: Chip, op: Op, queue: Queue, time: int) -> int:
    """When a shared or local access that issues at `time` is complete."""
    cost = events.access_cost(pop(chip.inbox, queue))
    wavefronts = max(cost >> 8 if op.meeting == AS_ONE else cost & 0xFF, 1)
    cycles, latency = wavefronts * op.interval, op.latency
    if op.meeting == SWAPPING:  # one lane of each bank gets through in a try, and the rest reload
        cycles += wavefronts * (wavefronts + 1) // 2
        latency *= wavefronts
    chip.load_store_cycles += cycles
    last = book(chip, LOAD_STORE_PIPE, time, cycles)
    replays = (wavefronts - 1) * (chip.wavefront_latency - 1)
    return last + latency + replays + min(op.words, wavefronts) - 1


@compiled
def global_access(chip: Chip, op: Op, queue: Queue, time: int) -> int:
    """When a global access that issues at `time` is complete."""
    memory, multiprocessor = chip.memory, chip.turn
    header = pop(chip.inbox, queue)
    lines, cost = events.access_lines(header), events.access_cost(header)
    moving = 0.0 if op.kind == ATOMIC else cost * memory.wavefront_cycles
    cycles = max(math.ceil(max(lines * memory.line_cycles, moving)), op.interval)
    chip.load_store_cycles += cycles
    last = book(chip, LOAD_STORE_PIPE, time, cycles)
    complete = last + op.latency
    departure = float(last - cycles + 1)
    memory.accepted = 0.0
    for _ in range(lines):
        word = pop(chip.inbox, queue)
        line, sectors = events.line_number(word) & _LINE_MASK, events.line_sectors(word)
        sent, partial = count_bits(sectors), events.line_partial_sectors(word)
        if op.kind == LOAD:
            misses = memory.l1.misses
            ready = load_line(memory, multiprocessor, line, sectors, departure)
            sent = memory.l1.misses - misses
        elif op.kind == L2_LOAD:
            ready = fetch_line(memory, multiprocessor, line, sectors, departure)
        elif op.kind == STORE:
            ready = store_line(memory, multiprocessor, line, sectors, partial, departure)
        else:
            # The event does not say which lines have the repeated addresses.
            passes = 0.0 if op.meeting == AS_ONE else (cost >> 8) / lines
            floats = (cost & 0xFF if lines == 1 else 1) * (op.meeting == FLOATING)
            ready = update_line(
                memory, multiprocessor, line, sectors, partial, passes, floats, departure
            )
        complete = max(complete, ready)
        departure += sent * memory.port_cycles
    return complete
