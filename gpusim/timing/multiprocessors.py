"""Running multiprocessors to the end of a window. None reads what another writes there."""

from __future__ import annotations

import math

from gpusim.native.jit import call_entry, count_bits, entry_point, inlined, lowest_bit
from gpusim.native.structs import struct_at
from gpusim.timing.accesses import room_in_queue
from gpusim.timing.answers import take_answers
from gpusim.timing.blocks import retire
from gpusim.timing.calendars import open_calendars, turn_to
from gpusim.timing.hashes import scramble
from gpusim.timing.issue import issue_warp
from gpusim.timing.prefetch import look_ahead
from gpusim.timing.state import NEVER, NONE, WINDOW, Chip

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
        members, place.wake = _awake(chip, number) | place.throttled, NEVER
        while True:
            if members & place.throttled and room_in_queue(chip) >= end:
                members &= ~place.throttled
            if not members:
                break
            member = lowest_bit(members & leading or members)
            members ^= 1 << member
            chip.effort -= 1
            if not issue_warp(chip, number, member):
                place.wake = chip.start
                return False
    wake = NEVER
    for member in range(chip.block_warps):
        wake = min(wake, chip.wakes[number * chip.block_warps + member])
    place.wake = max(wake, end) if place.alive else place.drained
    return True


@inlined
def _open_window(chip: Chip) -> int:
    """Returns about how many accesses the load/store pipe's queue will take in it."""
    unit = chip.multiprocessors[chip.turn]
    if unit.promises:
        take_answers(chip)
    open_calendars(chip)
    cycles = max(chip.start + WINDOW - room_in_queue(chip), 0)
    return math.ceil(cycles / max(unit.access_cycles, 1.0))


@inlined
def _list_blocks(chip: Chip, length: int) -> int:
    """Add those of the current multiprocessor to the agenda, and return its length.

    Warps that wait for room in the queue are woken oldest first, as far as there will be any.
    """
    unit, end = chip.multiprocessors[chip.turn], chip.start + WINDOW
    room = 0 if unit.starved else _open_window(chip)
    wake, throttled, number = NEVER, 0, unit.oldest
    while number != NONE:
        place, due = chip.places[number], chip.agenda[length]
        due.place, due.members = number, place.throttled * (room > 0)
        if due.members:
            place.wake = min(place.wake, chip.start)
            room -= count_bits(due.members)
        throttled |= place.throttled
        length += place.wake < end
        wake, number = min(wake, NEVER if place.wake < end else place.wake), place.younger
    if throttled:
        wake = min(wake, max(room_in_queue(chip), end))
    if not unit.starved:
        chip.multiprocessor_wakes[chip.turn] = wake
    unit.starved = False
    return length


@inlined
def _draw_up_agenda(chip: Chip, first: int, beyond: int) -> None:
    length = 0
    for multiprocessor in range(first, beyond):
        is_awake = chip.multiprocessor_wakes[multiprocessor] < chip.start + WINDOW
        if is_awake or chip.multiprocessors[multiprocessor].starved:
            turn_to(chip, multiprocessor)
            length = _list_blocks(chip, length)
    for position in range(length):
        due = chip.agenda[position]
        due.members |= _awake(chip, due.place)
    chip.agenda_length = length


@entry_point("the timing model's multiprocessors", "timing", "engine/events.py")
def run_range(address: int) -> int:
    chip = _chip_at(address)
    _draw_up_agenda(chip, chip.range_first, chip.range_beyond)
    wakes = chip.multiprocessor_wakes
    for position in range(chip.agenda_length):
        number = chip.agenda[position].place
        place = chip.places[number]
        unit = chip.multiprocessors[place.multiprocessor]
        if unit.starved:
            continue
        look_ahead(chip, position)
        turn_to(chip, place.multiprocessor)
        if not _run_block(chip, number):
            unit.starved = True
        elif place.wake < chip.start + WINDOW:
            retire(chip, number)
        else:
            wake = chip.start + WINDOW if place.throttled else place.wake
            wakes[chip.turn] = min(wakes[chip.turn], wake)
    return 0


@inlined
def run_multiprocessors(chip: Chip, first: int, beyond: int) -> None:
    """One whose warp runs out of events stops there, and goes on when it is run again."""
    chip.range_first, chip.range_beyond = first, beyond
    call_entry(chip.range_entry, chip)
