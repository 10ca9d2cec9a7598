"""Timing one warp's memory instruction, from the event that the engine sent for it."""

from __future__ import annotations

import math

from gpusim.engine import events
from gpusim.native.jit import compiled, count_bits, inlined
from gpusim.timing.calendars import book
from gpusim.timing.memory import fetch_line, load_line, store_line, update_line
from gpusim.timing.queues import pop
from gpusim.timing.state import L2_LOAD, LOAD, LOAD_STORE_PIPE, STORE, Chip, Op, Queue

_LINE_MASK = (1 << 46) - 1  # so that a cache's key stays positive


@inlined
def banked_access(chip: Chip, op: Op, queue: Queue, time: int) -> int:
    """When a shared or local access that issues at `time` is complete."""
    wavefronts = max(events.access_cost(pop(chip.inbox, queue)), 1)
    chip.load_store_cycles += wavefronts * op.interval
    last = book(chip, LOAD_STORE_PIPE, time, wavefronts * op.interval)
    replays = (wavefronts - 1) * (chip.wavefront_latency - 1)
    return last + op.latency + replays + min(op.words, wavefronts) - 1


@compiled
def global_access(chip: Chip, op: Op, queue: Queue, time: int) -> int:
    """When a global access that issues at `time` is complete."""
    memory, multiprocessor = chip.memory, chip.turn
    header = pop(chip.inbox, queue)
    lines, repeats = events.access_lines(header), max(events.access_cost(header), 1)
    moving = min(lines * memory.line_data_cycles, op.interval)
    cycles = max(math.ceil(max(lines * memory.line_cycles, moving)), 1)
    chip.load_store_cycles += cycles
    last = book(chip, LOAD_STORE_PIPE, time, cycles)
    complete = last + op.latency
    departure = float(last - cycles + 1)
    memory.accepted = 0.0
    for _ in range(lines):
        word = pop(chip.inbox, queue)
        line, sectors = events.line_number(word) & _LINE_MASK, events.line_sectors(word)
        sent = count_bits(sectors)
        if op.kind == LOAD:
            misses = memory.l1.misses
            ready = load_line(memory, multiprocessor, line, sectors, departure)
            sent = memory.l1.misses - misses
        elif op.kind == L2_LOAD:
            ready = fetch_line(memory, multiprocessor, line, sectors, departure)
        elif op.kind == STORE:
            partial = events.line_partial_sectors(word)
            ready = store_line(memory, multiprocessor, line, sectors, partial, departure)
        else:
            ready = update_line(memory, multiprocessor, line, sectors, repeats, departure)
            repeats = 1  # the event does not say which line has the repeated address
        complete = max(complete, ready)
        departure += sent * memory.port_cycles
    return complete
