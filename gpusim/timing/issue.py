"""Issuing a warp's instructions: its scheduler's slots, and the pipes."""

from __future__ import annotations

from gpusim.engine import events
from gpusim.native.jit import compiled, inlined, lowest_bit
from gpusim.timing.accesses import banked_access, global_access, room_in_queue
from gpusim.timing.answers import pass_fence
from gpusim.timing.blocks import queue_of, stop_warp
from gpusim.timing.calendars import book, booked_until
from gpusim.timing.promises import later
from gpusim.timing.queues import is_empty, pop
from gpusim.timing.scoreboard import (
    await_operands,
    board_of,
    close_group,
    last_operand,
    pass_on_wait,
    post_results,
)
from gpusim.timing.state import (
    ARITHMETIC,
    AT_BARRIER,
    AWAITING,
    BANKED,
    BARRIER,
    COMMIT,
    FENCE,
    FINISHED,
    ISSUE_SLOTS,
    LOAD,
    LOAD_STORE_PIPE,
    MOST_PROMISES,
    NEVER,
    NONE,
    PARKED,
    PROMISED,
    QUEUE_ROW,
    RUNNING,
    SWAPPING,
    THREAD_ID,
    WINDOW,
    Chip,
    Op,
    Place,
    Queue,
    Warp,
)

_STARVED = -1  # in place of a warp's state: it has run out of events


@compiled
def _await_fetch(chip: Chip, warp: Warp, number: int, time: int) -> int:
    """When an op that its multiprocessor has never run arrives. Straight code is read ahead."""
    unit, op = chip.multiprocessors[chip.turn], chip.ops[number]
    instructions = op.position - chip.ops[unit.fetched].position
    cycles = min(instructions * chip.fetch_interval, chip.fetch_latency)
    unit.fetched = number
    unit.fetched_at = max(unit.fetched_at, time - chip.fetch_latency) + cycles
    arrival = max(int(unit.fetched_at), time)
    op.unfetched += arrival - time
    warp.fetched_at = arrival
    return arrival


@inlined
def _refuse(op: Op, warp: Warp, cycles: int) -> None:
    op.refused += cycles
    warp.throttled += cycles


@inlined
def _await_slot(chip: Chip, op: Op, warp: Warp, time: int) -> int:
    """The first cycle from `time` with a free issue slot and, for arithmetic, a free pipe.

    If the window has none, this is the time at which to ask again.
    """
    start, opening, calendars = chip.start, time, warp.calendars
    open_cycles = -1 << (time - start)
    if op.kind == ARITHMETIC:
        open_cycles &= chip.free_cycles[op.pipe + calendars]
        opening = start + lowest_bit(open_cycles)
        if not open_cycles:
            opening = max(opening, booked_until(chip, op.pipe + calendars))
        op.throttled += opening - time
        warp.throttled += opening - time
    slots = open_cycles & chip.free_cycles[ISSUE_SLOTS + calendars]
    issue = max(opening, start + lowest_bit(slots))
    op.unselected += issue - opening
    return issue


@inlined
def _take_slots(chip: Chip, op: Op, warp: Warp, time: int) -> int:
    """Returns how long a routine's later instructions wait for their turns."""
    op.issued += 1
    slots = ISSUE_SLOTS + warp.calendars
    chip.free_cycles[slots] ^= min(op.slots, 1) << (time - chip.start)
    if op.slots <= 1:
        return 0
    return book(chip, slots, time, op.slots - 1) - (time + op.slots - 1)


@inlined
def _enqueue(chip: Chip, op: Op, place: Place, queue: Queue, time: int) -> tuple[int, int]:
    """Send an op to a pipe that the schedulers share. Those serve warps in order of arrival.

    Returns when it is complete, and when its warp may go on: not before the queues have room.
    """
    room = 0
    if op.kind == BANKED:
        complete = banked_access(chip, op, place, queue, time)
        room = complete if op.meeting == SWAPPING else 0  # its warp runs the loop
    else:
        complete = book(chip, op.pipe, time, op.interval) - op.interval + 1 + op.latency
        if op.kind == THREAD_ID:
            chip.load_store_cycles += 1
            passed = book(chip, LOAD_STORE_PIPE, time, 1)
            op.queued += passed - time
            complete = max(complete, passed + op.latency)
    if op.kind < BANKED:
        room = booked_until(chip, op.pipe) - op.interval * chip.queue_entries
    resume = max(time + op.gap, room)
    op.throttled += resume - time - op.gap
    return complete, resume


@inlined
def _take_detour(chip: Chip, branch: Op, time: int) -> int:
    resume = time + branch.detour
    if branch.idle_accesses:
        chip.load_store_cycles += branch.idle_accesses
        last = book(chip, LOAD_STORE_PIPE, time, branch.idle_accesses)
        resume += last - time
    branch.held += resume - time
    return resume


@compiled
def _take_rare_path(chip: Chip, op: Op, warp: Warp, cycle: int, time: int) -> int:
    last = book(chip, ISSUE_SLOTS + warp.calendars, cycle, op.rare_slots)
    resume = max(time, last - op.rare_slots) + op.rare_latency
    op.rare_issued += 1
    op.held += resume - time
    return resume


@inlined
def _part(chip: Chip, branch: Op, warp: Warp, time: int) -> int:
    """The lanes that stay behind take an issue slot to wait for the rest, and a change of paths."""
    if not branch.parting:
        return time
    resume = book(chip, ISSUE_SLOTS + warp.calendars, time, 1) + branch.parting
    branch.held += resume - time
    return resume


@compiled
def _log(chip: Chip, index: int, number: int, cycle: int, resume: int) -> None:
    if chip.issue_count < chip.issue_limit:
        entry, warp = chip.issues[chip.issue_count], chip.warps[index]
        chip.issue_count += 1
        place, member = divmod(index, chip.block_warps)
        entry.warp = (chip.places[place].logged - 1) * chip.block_warps + member
        entry.op, entry.cycle, entry.resume = number, cycle, resume
        board = board_of(chip, index)
        operands = last_operand(chip, chip.ops[number], board)
        entry.operands = operands if operands < PROMISED else 0  # an unrolled branch awaits none
        entry.queued = entry.operands == board[QUEUE_ROW]
        entry.released, entry.throttled, warp.throttled = warp.released, warp.throttled, 0
        entry.fetched_at = warp.fetched_at


@compiled
def issue_warp(chip: Chip, place_number: int, member: int) -> bool:
    """Issue what one warp can in this window. False if it must first have more events."""
    place, index = chip.places[place_number], place_number * chip.block_warps + member
    warp, queue, board = chip.warps[index], queue_of(chip, place, member), board_of(chip, index)
    time, number, last, end = warp.time, warp.op, warp.last, chip.start + WINDOW
    unit, state = chip.multiprocessors[chip.turn], RUNNING
    place.throttled &= ~(1 << member)
    if time < chip.start:
        _refuse(chip.ops[number], warp, chip.start - time)
        time = chip.start
    while state == RUNNING:
        if not number:
            if time >= end:
                break
            if is_empty(queue):
                state = _STARVED
                break
            number = pop(chip.inbox, queue)
            if not number:
                warp.released = time = _part(chip, chip.ops[last], warp, time)
                continue
            if number != last + 1 and chip.ops[last].detour:
                warp.released = time = _take_detour(chip, chip.ops[last], time)
        op = chip.ops[number]
        if number > unit.fetched:
            time = _await_fetch(chip, warp, number, time)
        if op.trips and warp.trips + 1 < op.trips:
            warp.trips += 1
            if place.logged:
                _log(chip, index, number, time, time)
            last, number = 0, 0
            continue
        ready = await_operands(chip, op, board, time)
        if ready >= end:
            time, state = (time, AWAITING) if ready == NEVER else (ready, RUNNING)
            break
        time = ready if unit.promises <= MOST_PROMISES else end
        if time >= end:
            break
        if (op.kind >= BANKED or op.rare_slots) and is_empty(queue):
            state = _STARVED
            break
        if op.kind >= BANKED:
            room = room_in_queue(chip)
            if room >= end:
                place.throttled |= 1 << member
                break
            _refuse(op, warp, max(room - time, 0))
            time = max(time, room)
        time = _await_slot(chip, op, warp, time)
        if time >= end:
            break

        cycle, crowding = time, _take_slots(chip, op, warp, time)
        if op.kind == ARITHMETIC:
            book(chip, op.pipe + warp.calendars, time, op.interval)
            ready, time = time + op.latency + crowding, time + op.gap
        elif op.kind < LOAD:
            ready, time = _enqueue(chip, op, place, queue, time)
        entry = ready << chip.op_bits | number
        if op.kind >= LOAD:
            entry, time = global_access(chip, index, number, queue, time), time + op.gap
        if place.logged:
            _log(chip, index, number, cycle, time)
        if op.rare_slots and events.access_cost(pop(chip.inbox, queue)):
            warp.released = time = _take_rare_path(chip, op, warp, cycle, max(ready, time))
            entry = time << chip.op_bits | number
        if op.late_reads < op.more_end:
            entry = pass_on_wait(chip, index, number, cycle, entry)
        if op.joins:
            entry = later(chip, index, number, entry, board[op.writes[0]], NONE)
        post_results(chip, op, board, entry)
        if op.kind >= BANKED:
            board[QUEUE_ROW] = chip.departed << chip.op_bits | number
        elif op.trips:
            warp.trips = 0
        if op.kind == BARRIER:
            place.release = max(place.release, ready)
            state = AT_BARRIER
        elif op.kind == FENCE:
            op.held += max(ready - time, 0)
            time = pass_fence(chip, warp, number, max(ready, time))
            state = AWAITING if warp.unanswered else RUNNING
        elif op.kind == COMMIT:
            close_group(chip, board)
        last, number = number, op.next

    warp.time, warp.op, warp.last = time, number, last
    chip.wakes[index] = NEVER if state == AWAITING or place.throttled >> member & 1 else time
    place.local = place.local & ~(1 << member) | chip.ops[last].local << member
    if state == _STARVED:
        if chip.inbox.streams[place.stream].ended:
            state = FINISHED
        elif chip.may_park:
            state = PARKED
        else:
            return False
    if state == AWAITING:
        warp.state = AWAITING
    elif state != RUNNING:
        stop_warp(chip, place_number, index, state)
    return True
