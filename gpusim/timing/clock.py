"""Advancing the chip, window by window, as far as the events seen so far allow.

In each window the dispatcher goes first, then every multiprocessor that has work, then L2 and DRAM.
Events are sorted only when a warp or the dispatcher runs out, and the step that ran out is then
taken again, so no result depends on where the engine's buffers end.
"""

from __future__ import annotations

from gpusim.native.jit import entry_point, inlined
from gpusim.native.structs import struct_at
from gpusim.timing.blocks import can_dispatch, dispatch, free_places, unpark
from gpusim.timing.memory import open_window
from gpusim.timing.multiprocessors import run_multiprocessors
from gpusim.timing.queues import has_room, sort_turn
from gpusim.timing.serving import serve_requests
from gpusim.timing.sharing import await_helper, help_out, run_all
from gpusim.timing.state import NEVER, NONE, WINDOW, Chip

# Why `advance` returned.
PAUSED, HUNGRY, DONE, TOO_LONG, BAD_EVENTS, AWAITING_HELPER = range(6)
# Values of `Chip.phase`.
_BETWEEN_WINDOWS, _DISPATCHING, _ISSUING, _CATCHING_UP = range(4)

_chip_at = struct_at(Chip)


@inlined
def _catch_up(chip: Chip) -> bool:
    """Go on with the multiprocessors that ran out of events. False if one needs more."""
    chip.may_park = not has_room(chip.inbox)
    while chip.laggard < chip.multiprocessor_count:
        unit = chip.multiprocessors[chip.laggard]
        if unit.starved:
            run_multiprocessors(chip, chip.laggard, chip.laggard + 1)
            if unit.starved:
                return False
        chip.laggard += 1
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
        chip.phase, chip.may_park = _ISSUING, False
        run_all(chip)
    if chip.phase == _ISSUING:
        if not await_helper(chip):
            return AWAITING_HELPER
        chip.phase, chip.laggard = _CATCHING_UP, 0
    if not _catch_up(chip):
        return HUNGRY
    serve_requests(chip)
    for multiprocessor in range(chip.multiprocessor_count):
        free_places(chip, chip.multiprocessors[multiprocessor])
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
    if chip.awaited_batches:
        help_out(chip)
        return PAUSED if chip.effort <= 0 else DONE
    if inbox.closed and chip.phase != _ISSUING:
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
