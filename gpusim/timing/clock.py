"""Advancing the chip, window by window, as far as the events seen so far allow.

In each window the dispatcher goes first, then every multiprocessor that has work. Events are
sorted only when a warp or the dispatcher runs out, and the step that ran out is then taken again,
so no result depends on where the engine's buffers end.
"""

from __future__ import annotations

from gpusim.native.jit import compiled, entry_point, inlined, lowest_bit
from gpusim.native.structs import struct_at
from gpusim.timing.accesses import room_in_queue
from gpusim.timing.blocks import can_dispatch, dispatch, retire, unpark
from gpusim.timing.calendars import open_calendars
from gpusim.timing.hashes import scramble
from gpusim.timing.issue import issue_warp
from gpusim.timing.memory import open_window
from gpusim.timing.prefetch import look_ahead
from gpusim.timing.queues import has_room, sort_turn
from gpusim.timing.state import NEVER, NONE, WINDOW, Chip

# Why `advance` returned.
PAUSED, HUNGRY, DONE, TOO_LONG, BAD_EVENTS = range(5)
# Values of `Chip.phase`.
_BETWEEN_WINDOWS, _DISPATCHING, _ISSUING = range(3)

_chip_at = struct_at(Chip)


@inlined
def _awake(chip: Chip, number: int) -> int:
    """A bit for each warp of a block that could issue in this window."""
    members, first, end = 0, number * chip.block_warps, chip.start + WINDOW
    for member in range(chip.block_warps):
        members |= (chip.wakes[first + member] < end) << member
    return members


@inlined
def _run_block(chip: Chip, number: int) -> bool:
    """Run a block's warps to the end of the window, and again whenever its barrier opens.

    No warp of a block has priority over another, so each window begins with a different one.
    """
    place, end = chip.places[number], chip.start + WINDOW
    leading = -1 << (scramble(chip.start) * chip.block_warps >> 16)
    place.wake = chip.start
    while place.wake < end:
        members, place.wake = _awake(chip, number), NEVER
        while True:
            if members & place.throttled and room_in_queue(chip) >= end:
                members &= ~place.throttled
            if not members:
                break
            member = lowest_bit(members & leading or members)
            members ^= 1 << member
            chip.effort -= 1
            if not issue_warp(chip, number, member):
                return False
    wake = NEVER
    for member in range(chip.block_warps):
        wake = min(wake, chip.wakes[number * chip.block_warps + member])
    place.wake = max(wake, end) if place.alive else place.drained
    return True


@inlined
def _draw_up_agenda(chip: Chip) -> None:
    end, length = chip.start + WINDOW, 0
    for multiprocessor in range(chip.multiprocessor_count):
        if chip.multiprocessor_wakes[multiprocessor] < end:
            wake, number = NEVER, chip.multiprocessors[multiprocessor].oldest
            while number != NONE:
                place = chip.places[number]
                is_due = place.wake < end
                chip.agenda[length].place = number
                length += is_due
                wake, number = min(wake, NEVER if is_due else place.wake), place.younger
            chip.multiprocessor_wakes[multiprocessor] = wake
    for position in range(length):
        due = chip.agenda[position]
        due.members = _awake(chip, due.place) & ~chip.places[due.place].throttled
    chip.agenda_length, chip.agenda_position, chip.turn = length, 0, NONE


@compiled
def _run_agenda(chip: Chip) -> bool:
    for position in range(chip.agenda_position, chip.agenda_length):
        number = chip.agenda[position].place
        place = chip.places[number]
        look_ahead(chip, position)
        if place.multiprocessor != chip.turn:
            chip.turn = chip.memory.multiprocessor = place.multiprocessor
            chip.memory.partition = chip.multiprocessors[chip.turn].partition
            open_calendars(chip)
        if not _run_block(chip, number):
            chip.agenda_position = position
            return False
        if place.wake < chip.start + WINDOW:
            retire(chip, number)
        else:
            wakes = chip.multiprocessor_wakes
            wakes[chip.turn] = min(wakes[chip.turn], place.wake)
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
    if chip.phase == _BETWEEN_WINDOWS:
        if chip.parked and has_room(chip.inbox):
            return HUNGRY
        time = _next_work(chip)
        if time == NEVER:
            return DONE if chip.inbox.closed else HUNGRY
        if time >> (61 - chip.op_bits):
            return TOO_LONG
        chip.start = max(time, chip.start + WINDOW)
        open_window(chip.memory, chip.start)
        chip.phase = _DISPATCHING
    if chip.phase == _DISPATCHING:
        if not dispatch(chip):
            return HUNGRY
        _draw_up_agenda(chip)
        chip.phase = _ISSUING
    if not _run_agenda(chip):
        return HUNGRY
    chip.phase = _BETWEEN_WINDOWS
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
