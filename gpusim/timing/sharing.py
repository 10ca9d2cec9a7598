"""Sharing each window's multiprocessors with a second thread, whenever that has time to spare.

The chip offers the upper half, runs the lower, and takes the offer back if nobody has taken it up.
The results are the same whoever runs them. A window takes some microseconds, so both sides spin.
"""

from __future__ import annotations

from gpusim.native.atomics import load_acquired, store_released, swap_if
from gpusim.native.jit import inlined, location
from gpusim.native.structs import struct_at
from gpusim.timing.multiprocessors import run_multiprocessors
from gpusim.timing.queues import take_over_pages
from gpusim.timing.state import Chip

_CLOSED, _OPEN, _TAKEN, _DONE = range(4)  # values of `Offer.status`
_LEAST_BLOCKS = 8  # on the last agenda, for which an offer pays
_PATIENCE = 1 << 20  # looks at the offer, after which the other thread probably has no core

_chip_at = struct_at(Chip)


@inlined
def run_all(chip: Chip) -> None:
    offer, count = chip.offer, chip.multiprocessor_count
    if not offer.helper or chip.busy_blocks < _LEAST_BLOCKS:
        run_multiprocessors(chip, 0, count)
        chip.busy_blocks = chip.agenda_length // 2
        return
    offer.start = chip.start
    store_released(location(offer), _OPEN)
    run_multiprocessors(chip, 0, count // 2)
    chip.busy_blocks = chip.agenda_length
    if swap_if(location(offer), _OPEN, _CLOSED):
        run_multiprocessors(chip, count // 2, count)


@inlined
def await_helper(chip: Chip) -> bool:
    """False if it is still at work after a while."""
    for _ in range(_PATIENCE):
        status = load_acquired(location(chip.offer))
        if status == _DONE:
            take_over_pages(chip.inbox, _chip_at(chip.offer.helper).inbox)
            store_released(location(chip.offer), _CLOSED)
        if status != _TAKEN:
            return True
    return False


@inlined
def help_out(helper: Chip) -> None:
    """Take up offers, until the chip has finished with the awaited batch or stops making them."""
    offer, count, looks = helper.offer, helper.multiprocessor_count, 0
    while looks < _PATIENCE and helper.effort > 0:
        looks += 1
        if load_acquired(location(offer)) == _OPEN and swap_if(location(offer), _OPEN, _TAKEN):
            helper.start, looks = offer.start, 0
            run_multiprocessors(helper, count // 2, count)
            store_released(location(offer), _DONE)
        if offer.batches >= helper.awaited_batches:
            break
