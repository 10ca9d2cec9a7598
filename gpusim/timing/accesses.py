"""Timing one warp's memory instruction in the load/store pipe and L1, from the engine's event."""

from __future__ import annotations

import math

from gpusim.engine import events
from gpusim.native.jit import compiled, count_bits, inlined
from gpusim.timing.caches import look_up, mark, note_store, store_entry, valid_sectors
from gpusim.timing.calendars import book, booked_until
from gpusim.timing.hashes import scramble
from gpusim.timing.memory_state import Request
from gpusim.timing.prefetch import beyond_page
from gpusim.timing.promises import promise
from gpusim.timing.queues import PAGE_WORDS, pop
from gpusim.timing.routes import l1_set
from gpusim.timing.state import (
    AS_ONE,
    ATOMIC,
    FLOATING,
    LOAD,
    LOAD_STORE_PIPE,
    MOST_REQUESTS,
    NEVER,
    NONE,
    PROMISED,
    STORE,
    SWAPPING,
    Chip,
    Op,
    Place,
    Queue,
)

_REMEMBERED = 16  # accesses
_MOST_LINES = 255  # of an event


@inlined
def room_in_queue(chip: Chip) -> int:
    """When the load/store pipe's queue can take another access."""
    unit = chip.multiprocessors[chip.turn]
    if unit.requests > MOST_REQUESTS - _MOST_LINES:
        return NEVER
    return booked_until(chip, LOAD_STORE_PIPE) - int(unit.access_cycles * chip.queue_entries)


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
def _replay(chip: Chip, time: int, passes: int) -> None:
    """Lines that a load must wait for may arrive apart, and then take a pass each."""
    if passes > 0:
        unit = chip.multiprocessors[chip.turn]
        unit.replays += passes * chip.replay_share
        cycles = int(unit.replays)
        if cycles:
            unit.replays -= cycles
            chip.load_store_cycles += cycles
            book(chip, LOAD_STORE_PIPE, time, cycles)


@inlined
def hold_back(chip: Chip) -> None:
    """The pipe stands still while its requests are too far ahead of L2 and DRAM."""
    unit, free = chip.multiprocessors[chip.turn], booked_until(chip, LOAD_STORE_PIPE)
    until = unit.accepted - chip.backlog_cycles
    blocked = until - max(free, chip.start)
    if blocked > 0:
        chip.booked_until[LOAD_STORE_PIPE] = until
        chip.blocked_cycles += blocked
        unit.access_cycles += blocked / _REMEMBERED


@compiled
def _await_swaps(chip: Chip, op: Op, place: Place, queue: Queue, time: int) -> int:
    """How long other warps' swaps defeat this one's. Of the tries on a word, one succeeds.

    The next warp's first try is half done when the last of these ends.
    """
    word = pop(chip.inbox, queue)
    pop(chip.inbox, queue)  # a route, which means nothing
    if op.meeting != SWAPPING:
        return 0
    begin = max(time, place.swapped_until * (place.swapped == events.crowd_range(word)))
    place.swapped = events.crowd_range(word)
    tries = op.latency * events.crowd_lanes(word) >> events.crowd_shift(word)
    place.swapped_until = begin + tries - min(tries, op.latency) // 2
    return begin - time


@inlined
def banked_access(chip: Chip, op: Op, place: Place, queue: Queue, time: int) -> int:
    """When a shared or local access that issues at `time` is complete."""
    header = pop(chip.inbox, queue)
    cost = events.access_cost(header)
    wavefronts = max(cost >> 8 if op.meeting == AS_ONE else cost & 0xFF, 1)
    cycles, latency = wavefronts * op.interval, op.latency
    if op.meeting == SWAPPING:  # one lane of each bank gets through in a try, and the rest reload
        cycles += wavefronts * (wavefronts + 1) // 2
        latency *= wavefronts
    if events.access_lines(header):
        latency += _await_swaps(chip, op, place, queue, time)
    last = _take_pipe(chip, op, time, cycles)
    replays = (wavefronts - 1) * (chip.wavefront_latency - 1)
    return last + latency + replays + min(op.words, wavefronts) - 1


@inlined
def request_at(chip: Chip, index: int) -> Request:
    """One of the current multiprocessor's."""
    return chip.requests[chip.turn * MOST_REQUESTS + index]


@inlined
def _load_line(chip: Chip, request: Request, index: int) -> int:
    """Leave the request the sectors that L1 lacks. Returns when the line is there."""
    sectors, line = events.line_sectors(request.word), events.line_number(request.word)
    way = look_up(chip.l1, chip.turn, l1_set(request.route), line)
    missing = sectors & ~valid_sectors(way.key)
    chip.l1.sectors += count_bits(sectors)
    chip.l1.misses += count_bits(missing)
    request.word ^= sectors ^ missing
    request.earlier = way.ready
    if missing:
        mark(way, missing, 0)
        way.ready = PROMISED + index
    return way.ready


@inlined
def _follows_closely(chip: Chip, lines: int) -> bool:
    """Whether the lines of a warp's last store are still open.

    Here its stores come in a row. A card takes some from other warps between them, by chance.
    """
    apart = 2 + (chip.interleaved_stores - 2) * (scramble(chip.departed) + 1) / (1 << 16)
    return lines * apart <= chip.open_lines


@inlined
def _store_line(chip: Chip, request: Request, warp: int, is_close: bool) -> None:
    """Leave the request the sectors that it adds to any store that it joins."""
    word, joins = request.word, False
    sectors, line = events.line_sectors(word), events.line_number(word)
    if chip.keeps_stores:
        way = look_up(chip.l1, chip.turn, l1_set(request.route), line)
        mark(way, sectors & ~events.line_partial_sectors(word), 0)
        unit, entry = chip.multiprocessors[chip.turn], store_entry(way.key)
        open_store = chip.open_stores[chip.turn * chip.open_lines + entry]
        joins = open_store.line == line + 1 and (is_close or open_store.warp != warp)
        if joins:
            open_store.warp = warp if open_store.warp == warp else NONE
        else:
            entry = unit.next_open
            unit.next_open = (entry + 1) * (entry + 1 < chip.open_lines)
            open_store = chip.open_stores[chip.turn * chip.open_lines + entry]
            open_store.line, open_store.warp = line + 1, warp
        sectors = note_store(way, entry, sectors, joins)
    request.count, request.repeats = count_bits(sectors), joins


@compiled
def global_access(chip: Chip, warp: int, number: int, queue: Queue, time: int) -> int:
    """The scoreboard's entry for op `number`, if it issues at `time`."""
    op, unit, header = chip.ops[number], chip.multiprocessors[chip.turn], pop(chip.inbox, queue)
    lines, cost = events.access_lines(header), events.access_cost(header)
    moving = 0.0 if op.kind == ATOMIC else cost * chip.wavefront_cycles
    cycles = max(math.ceil(max((lines - 1) * chip.line_cycles, moving)), op.interval)
    replays = max(cost - op.words, 0) * (op.kind == LOAD)
    complete = _take_pipe(chip, op, time, cycles) + op.latency
    complete += replays * (chip.wavefront_latency - 1)
    departure, index = float(chip.departed + replays), unit.requests
    owner, awaited = chip.warps[warp], 0
    is_close = op.kind == STORE and _follows_closely(chip, lines)
    page = NONE if lines > 2 else queue.head // PAGE_WORDS
    for _ in range(lines):
        if queue.head // PAGE_WORDS != page:
            page = queue.head // PAGE_WORDS
            beyond_page(chip, queue)
        request = request_at(chip, index)
        request.word = pop(chip.inbox, queue)
        request.route = pop(chip.inbox, queue)
        request.kind, request.promise, request.time = op.kind, unit.promises, departure
        if op.kind == LOAD:
            ready = _load_line(chip, request, index)
            awaited += ready > chip.departed
            if ready < PROMISED:
                complete = max(complete, ready)
                continue
        elif op.kind == STORE:
            _store_line(chip, request, warp, is_close)
        elif op.kind == ATOMIC:
            # The event does not say which lines have the repeated addresses.
            request.repeats = 0.0 if op.meeting == AS_ONE else (cost >> 8) / lines
            request.count = (cost & 0xFF if lines == 1 else 1) * (op.meeting == FLOATING)
        departure += count_bits(events.line_sectors(request.word)) * chip.memory.port_cycles
        index += 1

    _replay(chip, time, awaited + (awaited < lines) - cycles)
    if index > unit.requests or (chip.in_order_accesses and owner.unanswered):
        unit.requests = index
        return promise(chip, warp, number, complete << chip.op_bits | number, NONE, NONE)
    owner.drained = max(owner.drained, complete)
    return (owner.drained if chip.in_order_accesses else complete) << chip.op_bits | number
