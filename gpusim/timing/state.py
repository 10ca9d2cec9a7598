"""The state of the timing model, shared by Python and compiled code."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gpusim.native.structs import Struct, Table

Int32 = Annotated[int, np.int32]

NEVER = 1 << 62
NONE = -1
WINDOW = 64
"""Time advances in windows of this many cycles, so that a pipe's free cycles fit in one word."""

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

RUNNING, AT_BARRIER, PARKED, FINISHED = range(4)  # a warp; a parked one waits for its events


class Router(Struct):
    """What it takes to give a batch of events their routes."""

    events: NDArray[np.int64]
    count: int
    routed: NDArray[np.int64]
    l1_sets: int
    l2_sets: int
    homes: int  # partitions, or 1 if lines have no home
    slices: int  # in each partition
    home_shift: int  # this and the next turn a line's number into that of a span of lines
    slice_shift: int
    turn_shift: int  # two slices alternate for `1 << turn_shift` spans each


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
    trips: Int32  # of an unrolled loop, of which only the last has this branch; or 0
    joins: Int32  # whether its result is ready only with the last one in that register
    follows_store: Int32  # whether it is a store that goes out on the heels of another
    local: Int32  # whether the ops after it come to a barrier before any global access
    position: Int32  # the machine instructions up to and with it
    issued: int
    awaited: int  # warp-cycles for which others waited for its result
    throttled: int  # for which it waited for its pipe
    unselected: int  # for which it was ready, and other warps issued
    queued: int  # for which an access waited in the load/store pipe, after it issued
    refused: int  # and for room in that pipe's queue, before
    unfetched: int  # for which it was awaited from beyond the instruction cache
    held: int  # for which it held its warp after it issued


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
    position: int
    count: int
    entries: NDArray[np.int32]  # by pc: the first op of the run that starts there
    pool: NDArray[np.int64]
    free_pages: int
    free_page: int  # heads a list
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
    trips: int  # since an unrolled loop last branched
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
    logged: Int32  # its block's place among the recorded ones, from 1; or 0


class Appointment(Struct):
    """A block that has work in the window."""

    place: int
    members: int  # a bit for each warp that is likely to issue


class Server(Struct):
    """Something that serves requests in turn: a port, a slice of L2 or a DRAM channel."""

    free: float  # when it will have served them all
    busy: float
    unwritten: float  # a channel's cycles of writing that wait for a full batch
    latest: int  # a slice: its last atomic's line; a channel: whether it has read since writing


class Multiprocessor(Struct):
    oldest: int  # place
    youngest: int
    partition: int
    started: int  # when it has the kernel's arguments
    fetched: int  # the op up to which it has the program
    fetched_at: float
    access_cycles: float  # of its load/store pipe: the mean over its recent accesses


class Way(Struct):
    key: int  # from the low end: valid sectors 8, dirty 8, filled 8, its line plus one
    ready: int  # when the sectors last fetched arrive


class Cache(Struct):
    """Several like caches. The ways of a set are kept in order, the most recently used first."""

    ways: Table[Way]
    associativity: int
    sets: int  # in each
    latency: int
    sectors: int  # asked for
    misses: int
    evicted: int  # the key that the last look-up pushed out
    first: int  # the first way of its set
    used: NDArray[np.int32]  # the sets that are not empty
    used_count: int


class MemorySystem(Struct):
    l1: Cache
    l2: Cache
    l3: Cache  # it has no sets if there is none
    multiprocessor: int  # this and the next three are the current request's
    partition: int
    line: int
    route: int
    now: float  # the start of the window
    loaded_latency: int
    load: float  # the recent busy share of L2, the link or DRAM, whichever is most
    link_work: float  # this and the next three: cycles of it that have come since the last window
    dram_work: float
    slice_work: float
    write_work: float
    write_load: float  # DRAM's recent share of writing
    writing_latency: int
    congestion: float  # what the load now adds to a latency, on average
    interference: float  # and the writing to that of DRAM
    lucks: NDArray[np.float64]  # a line's hash picks a factor for both; their mean is one
    first_return: int  # when DRAM first delivered anything
    ports: Table[Server]  # two for each multiprocessor: inwards, outwards
    slices: Table[Server]  # for requests
    slice_data: Table[Server]
    link: Table[Server]  # one, between the partitions
    l3_banks: Table[Server]  # one for each channel
    channels: Table[Server]
    open_rows: NDArray[np.int64]  # by bank: its row's number plus one
    banks: int
    row_shift: int  # turns a line's number into its row's
    channel_shift: int  # and into that of a span in one channel
    dirty_ways: float
    partial_ways: int
    sector_share: int  # of a line, in 64ths
    slice_count: int
    partition_slices: int
    channel_count: int
    homed: int
    keeps_stores: int
    joined_lines: int
    writer: int  # the current store's warp, in eight bits
    far_latency: int
    dram_latency: int
    refresh_interval: int
    refresh_cycles: int
    refreshed: int  # the end of the refresh that this window is in, or of the last
    dram_delays: NDArray[np.int64]  # a row's hash picks what it adds to that; their mean is zero
    fetches: NDArray[np.uint8]  # by mask of sectors missed: the mask that DRAM delivers
    line_cycles: float  # of the load/store pipe, to look a line up
    wavefront_cycles: float  # and for one pass over L1's banks
    port_cycles: float  # this and the next six are for one sector
    store_port_cycles: float
    l3_cycles: float
    read_cycles: float
    write_cycles: float
    link_cycles: float
    dram_cycles: float
    row_miss_cycles: float
    row_open_cycles: float
    least_read_cycles: float
    least_write_cycles: float
    merge_cycles: float
    least_atomic_cycles: float
    atomic_cycles: float
    float_atomic_cycles: float
    turnaround: float
    write_batch_cycles: float
    backlog_cycles: int
    accepted: float  # when the last server takes up the current access
    dram_read_sectors: int
    dram_write_sectors: int


class Chip(Struct):
    inbox: Inbox
    memory: MemorySystem
    ops: Table[Op]
    more_rows: NDArray[np.int32]
    scoreboards: NDArray[np.int64]  # for each warp and row: when it is ready, and the op to blame
    rows: int
    first_register_row: int
    op_bits: int
    warps: Table[Warp]
    wakes: NDArray[np.int64]  # by warp: its time if it is running, else NEVER
    block_warps: int
    places: Table[Place]
    place_count: int
    multiprocessors: Table[Multiprocessor]
    multiprocessor_wakes: NDArray[np.int64]
    multiprocessor_count: int
    schedulers: int
    scheduler_calendars: int
    calendars: int
    free_cycles: NDArray[np.int64]  # by calendar of the current multiprocessor: a bit a cycle
    booked_until: NDArray[np.int64]  # by multiprocessor and calendar: work beyond the window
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
    agenda_position: int
    turn: int  # the multiprocessor whose calendars are in `free_cycles`
    parked: int
    finish: int  # when the last block retired
    effort: int  # left before Python gets control again
    dispatched: int  # blocks
    logged_blocks: NDArray[np.int64]  # those to record, in order, and then NONE
    logged: int  # how many of them have started
    issues: Table[Issue]
    issue_count: int
    issue_limit: int
