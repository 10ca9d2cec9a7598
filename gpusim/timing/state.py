"""The state of the timing model, shared by Python and compiled code."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gpusim.native.structs import Struct, Table
from gpusim.timing.memory_state import Cache, MemorySystem, OpenStore, Request

Int32 = Annotated[int, np.int32]

NEVER = 1 << 62
NONE = -1
WINDOW = 64
"""Time advances in windows of this many cycles, so that a pipe's free cycles fit in one word."""
PROMISED = 1 << 62
"""Added to an index, this stands for a time that the end of the window will tell."""
MOST_PROMISES = 1001  # with which a multiprocessor may still issue in a window
MOST_REQUESTS = 1001  # of one multiprocessor in a window; several times what its pipe can pass

# How an operation is timed. Those from QUEUED on wait in a queue, and need no free pipe to issue.
# THREAD_ID also passes through the load/store pipe.
ARITHMETIC, QUEUED, THREAD_ID, COMMIT, BARRIER, FENCE = range(6)
BANKED, LOAD, L2_LOAD, STORE, ATOMIC = range(6, 11)

# How the lanes of an atomic that have one address go.
IN_TURN, AS_ONE, SWAPPING, FLOATING = range(4)

# Calendars of a multiprocessor: two that its schedulers share, then for each scheduler its issue
# slots and its pipes.
LOAD_STORE_PIPE, BARRIER_PIPE, ISSUE_SLOTS = range(3)

# Rows of a scoreboard that stand for no register: one always ready, one never read, one for the
# warp's last access to leave its queue, one for what deferred ops have not waited for, and one for
# all asynchronous copies so far. After that come the groups of copies, newest first, each with
# those before it; then the registers.
READY_ROW, UNUSED_ROW, QUEUE_ROW, OWED_ROW, COPIES_ROW, FIRST_GROUP_ROW = range(6)

# A warp. One that is parked waits for its events, and one that is awaiting for a promise.
RUNNING, AWAITING, AT_BARRIER, PARKED, FINISHED = range(5)


class Op(Struct):
    """A counted instruction, and what it has cost so far. Number 0 stands for the end of a run."""

    reads: Annotated[NDArray[np.int32], 3]  # scoreboard rows
    writes: Annotated[NDArray[np.int32], 2]
    more_reads: Int32  # further rows are in `Chip.more_rows`, between these four positions
    more_writes: Int32
    late_reads: Int32  # those that a deferred op does not wait for
    more_end: Int32
    next: Int32
    kind: Int32
    pipe: Int32  # a calendar; for ARITHMETIC, that of scheduler 0
    interval: Int32  # cycles of the pipe; for a memory access, of each wavefront or at most
    latency: Int32
    slots: Int32
    gap: Int32  # cycles until the warp may issue again
    words: Int32  # that each lane moves
    meeting: Int32  # of an atomic's lanes
    detour: Int32  # cycles lost if the warp's next op is not the next in the program
    idle_accesses: Int32  # and accesses then issued with no lane, as predicates skipped them
    parting: Int32  # cycles lost if a branch sends its lanes both ways
    rare_slots: Int32  # this and the next are added if its event says so
    rare_latency: Int32
    trips: Int32  # of an unrolled loop, of which only the last has this branch; or 0
    joins: Int32  # whether its result is ready only with the last one in that register
    local: Int32  # whether the ops after it come to a barrier before any global access
    position: Int32  # the machine instructions up to and with it
    issued: int
    rare_issued: int
    awaited: int  # warp-cycles for which others waited for its result
    throttled: int  # for which it waited for its pipe
    unselected: int  # for which it was ready, and other warps issued
    queued: int  # for which an access waited in the load/store pipe, after it issued
    refused: int  # and for room in that pipe's queue, before
    unfetched: int  # for which it was awaited from beyond the instruction cache
    held: int  # for which it held its warp after it issued


OP_COUNTS = tuple(name for name in Op.field_types if Op.dtype[name] == np.int64)


class Queue(Struct):
    """One warp's events that have not been timed yet: two positions in the pool."""

    head: Int32
    tail: Int32


class Stream(Struct):
    """The events of one block, from when the engine starts it until it retires here."""

    next: Int32  # in the list of those not yet dispatched, or of free streams
    place: Int32
    ended: Int32


class Inbox(Struct):
    """The engine's buffer, and the queues that it is sorted into."""

    events: NDArray[np.int64]
    routes: NDArray[np.int64]  # of their lines
    position: int
    count: int
    entries: NDArray[np.int32]  # by pc: the first op of the run that starts there
    pool: NDArray[np.int64]
    free_pages: int
    free_page: int  # heads a list
    last_free_page: int
    fresh_page: int  # no page from here on has been touched
    queues: Table[Queue]  # `warps` for each stream
    warps: int
    streams: Table[Stream]
    free_stream: int
    fresh_stream: int
    first_pending: int
    last_pending: int
    slot_streams: NDArray[np.int32]  # by the engine's slot
    slots: int
    current: int  # the slot whose events come next
    unstarted: int  # blocks
    closed: int  # no more events will come


class Warp(Struct):
    time: int  # the first cycle in which it might issue
    drained: int  # when its loads and stores will all be complete
    op: Int32
    state: Int32
    calendars: Int32  # how far its scheduler's are from those of scheduler 0
    last: Int32  # the op that it issued last
    trips: Int32  # since an unrolled loop last branched
    unanswered: Int32  # whether it has made a promise in this window
    released: int  # when its block, a barrier or a fence last let it go
    fetched_at: int  # when the last instruction that it had to fetch arrived
    throttled: int  # cycles spent waiting for pipes since its last logged issue


class Issue(Struct):
    """An instruction of a recorded block."""

    warp: Int32  # counted over the recorded blocks
    op: Int32
    cycle: int
    resume: int  # when its warp may issue again
    operands: int  # the scoreboard's entry for the last of them to be ready
    queued: int  # whether that stands for an access that had not left the pipe's queue
    released: int  # this and the next two are its warp's
    fetched_at: int
    throttled: int


class Place(Struct):
    """Room for one block on a multiprocessor."""

    wake: int  # the earliest time of its running warps; once none is alive, when it retires
    release: int  # of the barrier, going by the warps that have arrived
    drained: int
    stream: Int32
    multiprocessor: Int32
    younger: Int32  # the next place of the multiprocessor; or, while free, the next free place
    alive: Int32
    at_barrier: Int32
    parked: Int32
    throttled: int  # a bit for each warp that waits for room in the load/store pipe's queue
    local: int  # and for each that will reach a barrier before any global access
    swapped: Int32  # the range of words of its last float atomic in shared memory
    swapped_until: int
    logged: Int32  # its block's place among the recorded ones, from 1; or 0


class Appointment(Struct):
    """A block that has work in the window."""

    place: int
    members: int  # a bit for each warp that is likely to issue


class Promise(Struct):
    """A scoreboard's entry that is the later of two, either of which may be promised itself."""

    entry: int  # once the promise is kept, the result
    other: int  # for an access, NONE: its requests take this place
    issued: int  # unless NONE, the other is later by as much as the entry is after this cycle
    warp: Int32
    op: Int32


class Multiprocessor(Struct):
    oldest: int  # place
    youngest: int
    partition: int
    started: int  # when it has the kernel's arguments
    fetched: int  # the op up to which it has the program
    fetched_at: float
    access_cycles: float  # of its load/store pipe: the mean over its recent accesses
    replays: float  # and the part of a cycle that it owes to loads that had to wait
    starved: int  # whether it stopped short of the window's end, for lack of events
    requests: int  # this and the next: how many it has made in the window
    promises: int
    accepted: int  # when L2 and DRAM will have taken those requests up
    next_open: int  # which of its open stores is the oldest
    first_retired: int  # its places that are not yet on the chip's free list
    last_retired: int


class Offer(Struct):
    """How a chip hands half of a window's multiprocessors to a second thread."""

    status: int  # it comes first, as it is reached by the offer's address
    start: int  # of the window
    batches: int  # of events that the chip has finished with
    helper: int  # the address of that thread's own `Chip`, or 0


class Chip(Struct):
    """A helper has one too. It shares the tables, and keeps its own counts."""

    inbox: Inbox
    memory: MemorySystem
    offer: Offer
    awaited_batches: int  # a helper stops once the chip has had so many; the chip itself has 0
    busy_blocks: int  # on half of the multiprocessors, in the last window
    l1: Cache
    keeps_stores: int
    interleaved_stores: int
    open_lines: int
    open_stores: Table[OpenStore]  # `open_lines` for each multiprocessor
    backlog_cycles: int
    line_cycles: float  # of the load/store pipe, to look a line up
    wavefront_cycles: float  # and for one pass over L1's banks
    replay_share: float
    requests: Table[Request]  # `MOST_REQUESTS` for each multiprocessor
    serving_order: NDArray[np.int32]  # the indices of those made in this window
    promises: Table[Promise]  # `promise_rows` for each multiprocessor
    promise_rows: int
    ops: Table[Op]
    more_rows: NDArray[np.int32]
    scoreboards: NDArray[np.int64]  # for each warp and row: when it is ready, and the op to blame
    rows: int
    first_register_row: int
    op_bits: int
    warps: Table[Warp]
    wakes: NDArray[np.int64]  # by warp: its time if it is running and not throttled, else NEVER
    block_warps: int
    places: Table[Place]
    place_count: int
    multiprocessors: Table[Multiprocessor]
    multiprocessor_wakes: NDArray[np.int64]
    multiprocessor_count: int
    schedulers: int
    scheduler_calendars: int
    calendars: int
    calendar_rows: NDArray[np.int64]  # for each multiprocessor, the next two
    free_cycles: NDArray[np.int64]  # by calendar of the current multiprocessor: a bit a cycle
    booked_until: NDArray[np.int64]  # and its work beyond the window
    queue_entries: int
    wavefront_latency: int
    departed: int  # when the last access left the load/store pipe's queue
    load_store_cycles: int  # taken by memory accesses
    blocked_cycles: int  # for which such pipes stood still
    block_interval: float
    block_latency: int
    warp_interval: float
    in_order_accesses: int
    waits_for_stores: int
    argument_cycles: int
    fetch_interval: float
    fetch_latency: int
    next_dispatch: float
    fresh_place: int
    first_free: int
    last_free: int
    start: int  # of the window
    phase: int  # of the window
    agenda: Table[Appointment]  # by multiprocessor, and there the oldest first
    agenda_length: int
    range_entry: int  # the address of `run_range`, which runs the multiprocessors between these:
    range_first: int
    range_beyond: int
    turn: int  # the current multiprocessor
    laggard: int  # the first that may not have finished the window
    may_park: int  # whether a warp with no events is to wait while the others go on
    parked: int
    finish: int  # when the last block retired
    effort: int  # left before Python gets control again
    dispatched: int  # blocks
    logged_blocks: NDArray[np.int64]  # those to record, in order, and then NONE
    logged: int  # how many of them have started
    issues: Table[Issue]
    issue_count: int
    issue_limit: int
