"""Taking a window's requests through L2 and DRAM, in the order of their multiprocessors."""

from __future__ import annotations

from gpusim.engine import events
from gpusim.native.jit import compiled, inlined
from gpusim.timing.memory import fetch_line, store_line, update_line
from gpusim.timing.memory_state import MemorySystem, Request
from gpusim.timing.prefetch import before_serving, prefetch_request
from gpusim.timing.routes import slice_of
from gpusim.timing.state import ATOMIC, MOST_REQUESTS, STORE, WINDOW, Chip

_AHEAD = 12  # requests, whose sets the host is asked for


@inlined
def _serve(memory: MemorySystem, request: Request) -> int:
    word, time = request.word, request.time
    sectors = events.line_sectors(word)
    memory.line, memory.route = events.line_number(word), request.route
    if request.kind == STORE:
        return store_line(memory, word, request.count, request.repeats > 0, time)
    if request.kind == ATOMIC:
        partial = events.line_partial_sectors(word)
        return update_line(memory, sectors, partial, request.repeats, request.count, time)
    return fetch_line(memory, sectors, time) if sectors else 0


@inlined
def _line_up(chip: Chip) -> int:
    """Fill `serving_order`, and return its length."""
    length = 0
    for multiprocessor in range(chip.multiprocessor_count):
        unit, first = chip.multiprocessors[multiprocessor], multiprocessor * MOST_REQUESTS
        if unit.promises:
            chip.multiprocessor_wakes[multiprocessor] = chip.start + WINDOW
            for index in range(unit.requests):
                chip.serving_order[length + index] = first + index
            length += unit.requests
    return length


@compiled
def serve_requests(chip: Chip) -> None:
    memory, order, length = chip.memory, chip.serving_order, _line_up(chip)
    for position in range(-2 * _AHEAD, length):
        if position + 2 * _AHEAD < length:
            prefetch_request(chip, order[position + 2 * _AHEAD])
        if 0 <= position + _AHEAD < length:
            before_serving(chip, order[position + _AHEAD])
        if position >= 0:
            request = chip.requests[order[position]]
            memory.multiprocessor = order[position] // MOST_REQUESTS
            unit = chip.multiprocessors[memory.multiprocessor]
            memory.partition, memory.accepted = unit.partition, unit.accepted
            distance = memory.multiprocessor * memory.partition_slices + slice_of(request.route)
            request.time = _serve(memory, request) + memory.distances[distance]
            unit.accepted = int(memory.accepted)
