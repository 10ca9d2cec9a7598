"""Timing one warp's memory instruction, from the event that the engine sent for it."""

from __future__ import annotations

import math

from gpusim.engine import events
from gpusim.native.jit import compiled, count_bits, inlined
from gpusim.timing.calendars import book, booked_until
from gpusim.timing.memory import fetch_line, load_line, store_line, update_line
from gpusim.timing.prefetch import beyond_page
from gpusim.timing.queues import PAGE_WORDS, pop
from gpusim.timing.state import (
    AS_ONE,
    ATOMIC,
    FLOATING,
    L2_LOAD,
    LOAD,
    LOAD_STORE_PIPE,
    NONE,
    STORE,
    SWAPPING,
    Chip,
    Op,
    Queue,
)

_REMEMBERED = 16  # accesses


@inlined
def room_in_queue(chip: Chip) -> int:
    """When the load/store pipe's queue can take another access."""
    depth = chip.multiprocessors[chip.turn].access_cycles * chip.queue_entries
    return booked_until(chip, LOAD_STORE_PIPE) - int(depth)


@inlined
def _take_pipe(chip: Chip, op: Op, time: int, cycles: int) -> int:
    """Returns the access's last cycle in the load/store pipe."""
    unit, last = chip.multiprocessors[chip.turn], book(chip, LOAD_STORE_PIPE, time, cycles)
    unit.access_cycles += (cycles - unit.access_cycles) / _REMEMBERED
    chip.load_store_cycles += cycles
    op.queued += last - time
    chip.departed = last - cycles + 1
    return last


@inlined
def _hold_back(chip: Chip, time: int, last: int) -> None:
    """The pipe stands still while its requests are too far ahead of L2 and DRAM."""
    free = max(last, booked_until(chip, LOAD_STORE_PIPE))
    blocked = int(chip.memory.accepted) - chip.memory.backlog_cycles - free
    if blocked > 0:
        book(chip, LOAD_STORE_PIPE, time, blocked)
        chip.blocked_cycles += blocked
        chip.multiprocessors[chip.turn].access_cycles += blocked / _REMEMBERED


@inlined
def banked_access(chip: Chip, op: Op, queue: Queue, time: int) -> int:
    """When a shared or local access that issues at `time` is complete."""
    cost = events.access_cost(pop(chip.inbox, queue))
    wavefronts = max(cost >> 8 if op.meeting == AS_ONE else cost & 0xFF, 1)
    cycles, latency = wavefronts * op.interval, op.latency
    if op.meeting == SWAPPING:  # one lane of each bank gets through in a try, and the rest reload
        cycles += wavefronts * (wavefronts + 1) // 2
        latency *= wavefronts
    last = _take_pipe(chip, op, time, cycles)
    replays = (wavefronts - 1) * (chip.wavefront_latency - 1)
    return last + latency + replays + min(op.words, wavefronts) - 1


@compiled
def global_access(chip: Chip, op: Op, queue: Queue, time: int) -> int:
    """When a global access that issues at `time` is complete."""
    memory = chip.memory
    header = pop(chip.inbox, queue)
    lines, cost = events.access_lines(header), events.access_cost(header)
    moving = 0.0 if op.kind == ATOMIC else cost * memory.wavefront_cycles
    cycles = max(math.ceil(max(lines * memory.line_cycles, moving)), op.interval)
    last = _take_pipe(chip, op, time, cycles)
    complete = last + op.latency
    departure = float(chip.departed)
    memory.accepted = 0.0
    page = NONE if lines > 2 else queue.head // PAGE_WORDS
    for _ in range(lines):
        if queue.head // PAGE_WORDS != page:
            page = queue.head // PAGE_WORDS
            beyond_page(chip, queue)
        word = pop(chip.inbox, queue)
        memory.line, memory.route = events.line_number(word), pop(chip.inbox, queue)
        sectors = events.line_sectors(word)
        sent, partial = count_bits(sectors), events.line_partial_sectors(word)
        if op.kind == LOAD:
            misses = memory.l1.misses
            ready = load_line(memory, sectors, departure)
            sent = memory.l1.misses - misses
        elif op.kind == L2_LOAD:
            ready = fetch_line(memory, sectors, departure)
        elif op.kind == STORE:
            joins = op.follows_store != 0 and lines <= memory.joined_lines
            ready = store_line(memory, word, joins, departure)
        else:
            # The event does not say which lines have the repeated addresses.
            passes = 0.0 if op.meeting == AS_ONE else (cost >> 8) / lines
            floats = (cost & 0xFF if lines == 1 else 1) * (op.meeting == FLOATING)
            ready = update_line(memory, sectors, partial, passes, floats, departure)
        complete = max(complete, ready)
        departure += sent * memory.port_cycles
    _hold_back(chip, time, last)
    return complete
