"""Calendars: which cycles of the window are still free, for a scheduler or a pipe.

Warps book cycles oldest first, so the schedule is that of a scheduler which issues, in every cycle,
the oldest warp that can go.
"""

from __future__ import annotations

import numpy as np

from gpusim.native.jit import inlined, location, lowest_bit
from gpusim.native.structs import array_at
from gpusim.timing.state import WINDOW, Chip

_words_at = array_at(np.int64)


@inlined
def turn_to(chip: Chip, multiprocessor: int) -> None:
    first = location(chip.calendar_rows) + 16 * multiprocessor * chip.calendars
    chip.turn = multiprocessor
    chip.free_cycles, chip.booked_until = _words_at(first), _words_at(first + 8 * chip.calendars)


@inlined
def open_calendars(chip: Chip) -> None:
    """Begin the current multiprocessor's window with the work that is left from earlier ones."""
    free, booked, start = chip.free_cycles, chip.booked_until, chip.start
    for calendar in range(chip.calendars):
        taken = max(booked[calendar] - start, 0)
        free[calendar] = -1 << taken if taken < WINDOW else 0


@inlined
def booked_until(chip: Chip, calendar: int) -> int:
    until: int = chip.booked_until[calendar]
    return until


@inlined
def book(chip: Chip, calendar: int, time: int, cycles: int) -> int:
    """Take the first `cycles` free cycles from `time` on, at least one, and return the last."""
    offered = left = last = chip.free_cycles[calendar] & -1 << (time - chip.start)
    while cycles and left:
        last = left
        left &= left - 1
        cycles -= 1
    chip.free_cycles[calendar] ^= offered ^ left
    if not cycles:
        return chip.start + lowest_bit(last)
    until = max(booked_until(chip, calendar), chip.start + WINDOW) + cycles
    chip.booked_until[calendar] = until
    return until - 1
