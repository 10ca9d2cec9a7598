"""Advancing the chip, window by window, as far as the events seen so far allow.

In each window the dispatcher goes first, then every multiprocessor that has work. Events are
sorted only when a warp or the dispatcher runs out, and the step that ran out is then taken again,
so no result depends on where the engine's buffers end.
"""

from __future__ import annotations

from gpusim.native.jit import compiled, entry_point, inlined
from gpusim.native.structs import struct_at
from gpusim.timing.blocks import can_dispatch, dispatch, queue_of, retire, unpark
from gpusim.timing.calendars import open_calendars
from gpusim.timing.issue import issue_warp
from gpusim.timing.memory import open_window
from gpusim.timing.prefetch import prefetch
from gpusim.timing.queues import has_room, sort_turn
from gpusim.timing.state import NEVER, NONE, WINDOW, Chip

# Why `advance` returned.
PAUSED, HUNGRY, DONE, TOO_LONG, BAD_EVENTS = range(5)
# Values of `Chip.turn` before the multiprocessors.
BETWEEN_WINDOWS, _DISPATCHER = -2, -1

_chip_at = struct_at(Chip)


@inlined
def _run_block(chip: Chip, number: int) -> bool:
    """Run a block's warps to the end of the window, and again whenever its barrier opens."""
    place, wakes = chip.places[number], chip.wakes
    first, end = number * chip.block_warps, chip.start + WINDOW
    while place.wake < end and place.alive:
        for member in range(chip.block_warps):
            if wakes[first + member] < end:
                chip.effort -= 1
                if not issue_warp(chip, number, member):
                    return False
                if wakes[first + member] < end:
                    break  # it opened the barrier, and older warps go first
        wake = NEVER
        for member in range(chip.block_warps):
            wake = min(wake, wakes[first + member])
        place.wake = wake if place.alive else place.drained
    return True


@inlined
def _prefetch_block(chip: Chip, number: int) -> None:
    place = chip.places[number]
    if place.wake < chip.start + WINDOW:
        for member in range(chip.block_warps):
            prefetch(chip.inbox.pool, queue_of(chip, place, member).head)
            board = (number * chip.block_warps + member) * chip.rows
            prefetch(chip.scoreboards, board + chip.first_register_row)


@compiled
def _run_multiprocessor(chip: Chip) -> bool:
    if not chip.opened:
        open_calendars(chip)
        chip.opened = 1
    wake, older, number = NEVER, NONE, chip.multiprocessors[chip.turn].oldest
    while number != NONE:
        place = chip.places[number]
        if place.younger != NONE:
            _prefetch_block(chip, place.younger)
        if not _run_block(chip, number):
            return False
        younger = place.younger
        if place.wake < chip.start + WINDOW:
            retire(chip, number, older)
        else:
            wake, older = min(wake, place.wake), number
        number = younger
    chip.multiprocessor_wakes[chip.turn] = wake
    chip.opened = 0
    return True


@inlined
def _next_work(chip: Chip) -> int:
    time = int(chip.next_dispatch) if can_dispatch(chip) else NEVER
    for multiprocessor in range(chip.multiprocessor_count):
        time = min(time, chip.multiprocessor_wakes[multiprocessor])
    return time


@inlined
def _run_window(chip: Chip) -> int:
    """Open the next window that has work, or go on with the one that is open."""
    if chip.turn == BETWEEN_WINDOWS:
        if chip.parked and has_room(chip.inbox):
            return HUNGRY
        time = _next_work(chip)
        if time == NEVER:
            return DONE if chip.inbox.closed else HUNGRY
        if time >> (61 - chip.op_bits):
            return TOO_LONG
        chip.start = max(time, chip.start + WINDOW)
        open_window(chip.memory, chip.start)
        chip.turn = _DISPATCHER
    if chip.turn == _DISPATCHER:
        if not dispatch(chip):
            return HUNGRY
        chip.turn = 0
    end = chip.start + WINDOW
    for multiprocessor in range(chip.turn, chip.multiprocessor_count):
        if chip.multiprocessor_wakes[multiprocessor] < end:
            chip.turn = multiprocessor
            if not _run_multiprocessor(chip):
                return HUNGRY
    chip.turn = BETWEEN_WINDOWS
    return PAUSED


@inlined
def _end_streams(chip: Chip) -> None:
    """End the blocks that the engine left unfinished."""
    inbox = chip.inbox
    for slot in range(inbox.slots):
        stream = inbox.slot_streams[slot]
        if stream != NONE:
            inbox.slot_streams[slot] = NONE
            inbox.streams[stream].ended = 1
            unpark(chip, stream)


@entry_point("the timing model", "timing", "engine/events.py")
def advance(address: int) -> int:
    chip = _chip_at(address)
    inbox = chip.inbox
    if inbox.closed:
        _end_streams(chip)
    while chip.effort > 0:
        chip.effort -= 1
        status = _run_window(chip)
        if status == PAUSED:
            continue
        if status != HUNGRY or inbox.position >= inbox.count:
            return status
        stream = sort_turn(inbox) if has_room(inbox) else NONE
        if stream == NONE:
            return BAD_EVENTS
        unpark(chip, stream)
    return PAUSED
