"""The life of a block: dispatch, barriers, its warps' ends, and retirement."""

from __future__ import annotations

from gpusim.native.jit import compiled, inlined
from gpusim.timing.queues import free_queues, free_stream, has_room, is_empty
from gpusim.timing.state import (
    AT_BARRIER,
    FINISHED,
    NEVER,
    NONE,
    PARKED,
    RUNNING,
    WINDOW,
    Chip,
    Multiprocessor,
    Place,
    Queue,
)


@inlined
def queue_of(chip: Chip, place: Place, warp: int) -> Queue:
    return chip.inbox.queues[place.stream * chip.block_warps + warp]


@inlined
def _wake_block(chip: Chip, place: Place, time: int) -> None:
    place.wake = min(place.wake, time)
    wakes = chip.multiprocessor_wakes
    wakes[place.multiprocessor] = min(wakes[place.multiprocessor], time)


@inlined
def _run_warp(chip: Chip, place: Place, index: int, time: int) -> None:
    warp = chip.warps[index]
    warp.state, warp.time, warp.released, warp.throttled = RUNNING, time, time, 0
    chip.wakes[index] = time
    _wake_block(chip, place, time)


@inlined
def can_dispatch(chip: Chip) -> bool:
    """Whether there is a free place, and a block for it that is queued or could be."""
    inbox = chip.inbox
    has_place = chip.fresh_place < chip.place_count or chip.first_free != NONE
    may_come = inbox.unstarted > 0 and has_room(inbox) and not inbox.closed
    return has_place and (inbox.first_pending != NONE or may_come)


@inlined
def _take_place(chip: Chip) -> int:
    """Unused places come first, one multiprocessor after another; then in the order freed."""
    number = chip.fresh_place
    if number == chip.place_count:
        number = chip.first_free
        chip.first_free = chip.places[number].younger
        return number
    chip.fresh_place += 1
    layer, multiprocessor = divmod(number, chip.multiprocessor_count)
    chip.places[number].multiprocessor = multiprocessor
    for member in range(chip.block_warps):
        scheduler = (layer * chip.block_warps + member) % chip.schedulers
        warp = chip.warps[number * chip.block_warps + member]
        warp.calendars = scheduler * chip.scheduler_calendars
    return number


@inlined
def _start_block(chip: Chip, time: int) -> None:
    inbox, number = chip.inbox, _take_place(chip)
    place = chip.places[number]
    place.stream = inbox.first_pending
    inbox.first_pending = inbox.streams[place.stream].next
    inbox.streams[place.stream].place = number

    unit = chip.multiprocessors[place.multiprocessor]
    if unit.oldest == NONE:
        unit.oldest = number
    else:
        chip.places[unit.youngest].younger = number
    unit.youngest = number
    time = max(max(time, place.drained) + chip.block_latency, chip.start)
    if unit.started == NONE:
        unit.started = time + chip.argument_cycles
    time = max(time, unit.started)

    place.logged = 0
    if chip.logged_blocks[chip.logged] == chip.dispatched:
        chip.logged += 1
        place.logged = chip.logged
    chip.dispatched += 1

    place.younger, place.alive, place.wake, place.local = NONE, chip.block_warps, NEVER, 0
    for member in range(chip.block_warps):
        index = number * chip.block_warps + member
        warp = chip.warps[index]
        warp.op = warp.last = warp.trips = 0
        _run_warp(chip, place, index, time + int(member * chip.warp_interval))


@inlined
def dispatch(chip: Chip) -> bool:
    """Start the blocks whose turn falls in this window. False if that needs more events."""
    while chip.next_dispatch < chip.start + WINDOW and can_dispatch(chip):
        if chip.inbox.first_pending == NONE:
            return False
        # The places on offer were freed during the window before.
        time = max(chip.next_dispatch, chip.start - WINDOW)
        chip.next_dispatch = time + chip.block_interval
        _start_block(chip, int(time))
    return True


@inlined
def retire(chip: Chip, number: int) -> None:
    """Take a block whose warps have finished off its multiprocessor."""
    place = chip.places[number]
    unit = chip.multiprocessors[place.multiprocessor]
    older, following = NONE, unit.oldest
    while following != number:
        older, following = following, chip.places[following].younger
    if older == NONE:
        unit.oldest = place.younger
    else:
        chip.places[older].younger = place.younger
    if unit.youngest == number:
        unit.youngest = older
    place.younger = NONE
    if unit.first_retired == NONE:
        unit.first_retired = number
    else:
        chip.places[unit.last_retired].younger = number
    unit.last_retired = number
    free_queues(chip.inbox, place.stream)


@inlined
def free_places(chip: Chip, unit: Multiprocessor) -> None:
    """Offer the dispatcher those of a multiprocessor's retired blocks."""
    number, unit.first_retired = unit.first_retired, NONE
    if number == NONE:
        return
    if chip.first_free == NONE:
        chip.first_free = number
    else:
        chip.places[chip.last_free].younger = number
    chip.last_free = unit.last_retired
    while number != NONE:
        place = chip.places[number]
        chip.finish = max(chip.finish, place.drained)
        free_stream(chip.inbox, place.stream)
        number = place.younger


@compiled
def try_release(chip: Chip, number: int) -> None:
    """Open the block's barrier if every warp that will come has come."""
    place, first = chip.places[number], number * chip.block_warps
    if not place.at_barrier or place.at_barrier + place.parked < place.alive:
        return
    if place.parked:
        # If the engine took a warp past this barrier, those with no events had exited before it.
        passed = False
        for warp in range(chip.block_warps):
            passed |= not is_empty(queue_of(chip, place, warp))
        if not passed:
            return
    release = max(place.release, chip.start)
    for index in range(first, first + chip.block_warps):
        waiter = chip.warps[index]
        if waiter.state == AT_BARRIER:
            time = max(release, waiter.time)
            chip.ops[waiter.last].held += time - waiter.time
            _run_warp(chip, place, index, time)
    place.at_barrier = 0


@inlined
def stop_warp(chip: Chip, number: int, index: int, state: int) -> None:
    """Take a warp off its scheduler: at a barrier, parked or finished."""
    place, warp = chip.places[number], chip.warps[index]
    warp.state = state
    chip.wakes[index] = NEVER
    if state == AT_BARRIER:
        place.at_barrier += 1
    elif state == FINISHED:
        place.alive -= 1
        place.release = max(place.release, warp.time)
        drained = max(warp.drained, (chip.start + WINDOW) * warp.unanswered)
        place.drained = max(place.drained, warp.time, drained * chip.waits_for_stores)
    else:
        place.parked += 1
        chip.parked += 1
    if place.at_barrier + place.parked == place.alive:
        try_release(chip, number)


@compiled
def unpark(chip: Chip, stream: int) -> None:
    """Resume the warps of `stream` that were parked, if it now has news for them."""
    number, ended = chip.inbox.streams[stream].place, chip.inbox.streams[stream].ended
    if number == NONE or not chip.places[number].parked:
        return
    place = chip.places[number]
    for warp in range(chip.block_warps):
        index = number * chip.block_warps + warp
        has_news = ended or not is_empty(queue_of(chip, place, warp))
        if chip.warps[index].state == PARKED and has_news:
            place.parked -= 1
            chip.parked -= 1
            _run_warp(chip, place, index, max(chip.warps[index].time, chip.start))
    try_release(chip, number)
