"""Issuing a warp's instructions: the scoreboard, its scheduler's slots and the pipes."""

from __future__ import annotations

from gpusim.native.jit import compiled, inlined, lowest_bit
from gpusim.timing.accesses import banked_access, global_access
from gpusim.timing.blocks import queue_of, stop_warp
from gpusim.timing.calendars import book, booked_until
from gpusim.timing.queues import has_room, is_empty, pop
from gpusim.timing.state import (
    ARITHMETIC,
    AT_BARRIER,
    BANKED,
    BARRIER,
    COMMIT,
    COPIES_ROW,
    FENCE,
    FINISHED,
    ISSUE_SLOTS,
    LOAD,
    LOAD_STORE_PIPE,
    PARKED,
    RUNNING,
    SUNK,
    WINDOW,
    Chip,
    Op,
    Queue,
    Warp,
)

_STARVED = -1  # in place of a warp's state: it has run out of events


@inlined
def _latest_of_more(chip: Chip, op: Op, board: int) -> int:
    latest = 0
    for position in range(op.more_reads, op.more_writes):
        latest = max(latest, chip.scoreboards[board + chip.more_rows[position]])
    return latest


@inlined
def _last_operand(chip: Chip, op: Op, board: int) -> int:
    rows, reads = chip.scoreboards, op.reads
    latest: int = max(
        max(rows[board + reads[0]], rows[board + reads[1]]),
        max(rows[board + reads[2]], rows[board + reads[3]]),
    )
    if op.more_reads != op.more_writes:
        latest = max(latest, _latest_of_more(chip, op, board))
    return latest


@inlined
def _await_operands(chip: Chip, op: Op, board: int, time: int) -> int:
    """When the op's registers are ready. The wait is charged to the op that writes the last."""
    latest = _last_operand(chip, op, board)
    ready = latest >> chip.op_bits
    if ready <= time:
        return time
    chip.ops[latest & (1 << chip.op_bits) - 1].awaited += ready - time
    return ready


@inlined
def _post_results(chip: Chip, op: Op, number: int, board: int, ready: int) -> None:
    # The later of two writes wins: each may be for other lanes of a diverged warp.
    rows, entry = chip.scoreboards, ready << chip.op_bits | number
    first, second = board + op.writes[0], board + op.writes[1]
    rows[first] = max(rows[first], entry)
    rows[second] = max(rows[second], entry)
    for position in range(op.more_writes, op.more_end):
        row = board + chip.more_rows[position]
        rows[row] = max(rows[row], entry)


@inlined
def _await_slot(chip: Chip, op: Op, warp: Warp, time: int) -> int:
    """The first cycle from `time` with a free issue slot and, for arithmetic, a free pipe.

    If the window has none, this is the time at which to ask again.
    """
    start, opening = chip.start, time
    open_cycles = -1 << (time - start)
    if op.kind == ARITHMETIC:
        open_cycles &= chip.free_cycles[op.pipe + warp.calendars]
        opening = start + lowest_bit(open_cycles)
        if not open_cycles:
            opening = max(opening, booked_until(chip, op.pipe + warp.calendars))
        op.throttled += opening - time
        warp.throttled += opening - time
    slots = open_cycles & chip.free_cycles[ISSUE_SLOTS + warp.calendars]
    issue = max(opening, start + lowest_bit(slots))
    op.unselected += issue - opening
    return issue


@inlined
def _enqueue(chip: Chip, op: Op, warp: Warp, queue: Queue, time: int) -> tuple[int, int]:
    """Send an op to a pipe that the schedulers share. Those serve warps in order of arrival.

    Returns when it is complete, and when its warp may go on: not before the queues have room.
    """
    room = 0
    if op.kind == SUNK:
        return time + op.latency, time + op.gap
    if op.kind == BANKED:
        complete = banked_access(chip, op, queue, time)
    elif op.kind >= LOAD:
        complete = global_access(chip, op, queue, time)
        warp.drained = max(warp.drained, complete)
        if chip.in_order_accesses:
            complete = warp.drained
        if op.batch:
            complete = warp.drained if op.ends_batch and not warp.trips else time
            warp.trips = (warp.trips + op.ends_batch) % op.batch
        room = int(chip.memory.accepted) - chip.memory.backlog_cycles
    else:
        complete = book(chip, op.pipe, time, op.interval) - op.interval + 1 + op.latency
    room = max(room, booked_until(chip, op.pipe) - chip.queue_cycles)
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
def _pass_on_wait(chip: Chip, op: Op, board: int) -> None:
    rows, latest = chip.scoreboards, 0
    for position in range(4):
        latest = max(latest, rows[board + op.late_reads[position]])
    for position in range(2):
        row = board + op.writes[position]
        rows[row] = max(rows[row], latest + (op.latency << chip.op_bits))


@compiled
def _close_group(chip: Chip, board: int) -> None:
    for row in range(board + chip.first_register_row - 1, board + COPIES_ROW, -1):
        chip.scoreboards[row] = chip.scoreboards[row - 1]


@compiled
def _log(chip: Chip, index: int, number: int, cycle: int, resume: int) -> None:
    if chip.issue_count < chip.issue_limit:
        entry, warp = chip.issues[chip.issue_count], chip.warps[index]
        chip.issue_count += 1
        place, member = divmod(index, chip.block_warps)
        entry.warp = (chip.places[place].logged - 1) * chip.block_warps + member
        entry.op, entry.cycle, entry.resume = number, cycle, resume
        entry.operands = _last_operand(chip, chip.ops[number], index * chip.rows)
        entry.released, entry.throttled, warp.throttled = warp.released, warp.throttled, 0


@compiled
def issue_warp(chip: Chip, place_number: int, member: int) -> bool:
    """Issue what one warp can in this window. False if it must first have more events."""
    place, index = chip.places[place_number], place_number * chip.block_warps + member
    warp, queue, board = chip.warps[index], queue_of(chip, place, member), index * chip.rows
    time, number, last, end = warp.time, warp.op, warp.last, chip.start + WINDOW
    slots, state = ISSUE_SLOTS + warp.calendars, RUNNING
    while state == RUNNING:
        if not number:
            if time >= end:
                break
            if is_empty(queue):
                state = _STARVED
                break
            number = pop(chip.inbox, queue)
            if number != last + 1 and chip.ops[last].detour:
                warp.released = time = _take_detour(chip, chip.ops[last], time)
        op = chip.ops[number]
        time = _await_operands(chip, op, board, time)
        if time >= end:
            break
        if op.kind >= BANKED and is_empty(queue):
            state = _STARVED
            break
        time = _await_slot(chip, op, warp, time)
        if time >= end:
            break

        chip.free_cycles[slots] ^= min(op.slots, 1) << (time - chip.start)
        if op.slots > 1:
            book(chip, slots, time, op.slots - 1)
        op.issued += 1
        cycle = time
        if op.kind == ARITHMETIC:
            book(chip, op.pipe + warp.calendars, time, op.interval)
            ready, time = time + op.latency, time + op.gap
        else:
            ready, time = _enqueue(chip, op, warp, queue, time)
        if place.logged:
            _log(chip, index, number, cycle, time)
        _post_results(chip, op, number, board, ready)
        if op.kind == BARRIER:
            place.release = max(place.release, ready)
            state = AT_BARRIER
        elif op.kind == FENCE:
            held = max(max(ready, warp.drained) - time, 0)
            op.held += held
            warp.released = time = time + held
        elif op.kind == COMMIT:
            _close_group(chip, board)
        elif op.kind == SUNK:
            _pass_on_wait(chip, op, board)
        last, number = number, op.next

    warp.time, warp.op, warp.last = time, number, last
    chip.wakes[index] = time
    if state == _STARVED:
        if chip.inbox.streams[place.stream].ended:
            state = FINISHED
        elif has_room(chip.inbox):
            return False
        else:
            state = PARKED
    if state != RUNNING:
        stop_warp(chip, place_number, index, state)
    return True
