"""Happens-before, exactly.

Time is one count for the whole launch, and to know a thread up to a time is to come after all its
earlier accesses. A thread knows its block up to the last barrier, its warp's lanes by a row of
times, and anyone else by a vector clock that reached it through fences and atomics.

A kernel with fences or atomics of block scope has a second, *near* set of signals, which only the
threads of one block exchange.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gpusim.checks import reports
from gpusim.checks.knowledge import Clocks, join, make_clocks, raised, time_of
from gpusim.checks.reports import Map
from gpusim.checks.subject import SYNC_WARP, Subject
from gpusim.engine.state import Engine, Int32
from gpusim.native.jit import as_int, compiled, inlined, lowest_bit
from gpusim.native.structs import Struct, Table

# Why an access comes before the running thread's
UNORDERED, BY_WARP, BY_BLOCK_OR_CLOCK = range(3)


class Block(Struct):
    block: int  # plus 1
    barriers: int
    barrier: int  # the time of the last one
    accessed: int  # a time after its last access that is in a history
    settled: int  # what that was at the barrier
    communicates: int  # some thread has a clock, or has released its own accesses
    signalled: int  # one of its atomics has passed a clock on


class Thread(Struct):
    known: Int32  # clocks
    observed: Int32  # what its atomics have read, which its next fence makes known
    released: Int32  # what its atomics will pass on
    near_observed: Int32
    near_released: Int32
    row: Int32
    fenced: int  # with `released` go its own accesses up to this time
    accessed: int
    synchronised: int  # when it last called sync_warp
    agreeing: int  # in a warp's first thread: lanes that have done nothing since they last met
    pooled: int  # likewise: lanes that still have the same clocks


class Order(Struct):
    engine: Engine
    now: int
    clocks: Clocks
    messages: Map  # from an atomic's location to the clock that it carries
    full: int
    blocks: Table[Block]
    silent: NDArray[np.uint8]  # a bit for each block that has ended without signalling
    threads: Table[Thread]
    threads_per_block: int  # in whole warps
    rows: NDArray[np.int64]  # a row for each lane of a warp; lanes that synchronised share one
    row_length: int  # 0 if lanes never do, so that one row of zeros serves them all
    merged: Annotated[NDArray[np.int64], 64]
    # The last clock that was asked for a whole block's time, which neighbours ask again
    asked_clock: int
    asked_block: int
    answer: int


def make_order(subject: Subject, engine: Engine, room: int) -> Order:
    lanes = subject.machine.warp_size
    threads = subject.warps * lanes
    row_length = lanes if subject.machine.lockstep or subject.outline.having(SYNC_WARP).any() else 0
    return Order(
        engine=engine,
        clocks=make_clocks(subject.blocks * (threads + 1), room),
        messages=reports.make_map(room // 8),
        blocks=Table(Block, subject.resident),
        silent=np.zeros(subject.blocks // 8 + 1, np.uint8),
        threads=Table(Thread, subject.resident * threads),
        threads_per_block=threads,
        rows=np.zeros(subject.resident * threads * row_length + lanes, np.int64),
        row_length=row_length,
    )


@inlined
def thread_of(order: Order, thread: int) -> Thread:
    """Of the running block."""
    return order.threads[order.engine.slot * order.threads_per_block + thread]


@inlined
def is_silent(order: Order, block: int) -> bool:
    """Nothing will ever come after the accesses of such a block."""
    return bool(order.silent[block >> 3] >> (block & 7) & 1)


@inlined
def _stir(order: Order, index: int) -> None:
    """The thread's clocks have changed, and its warp's other lanes do not know of it."""
    first = thread_of(order, index & -order.engine.warp_size)
    first.agreeing = first.pooled = 0


@inlined
def note_access(order: Order, block: Block, index: int) -> None:
    """The thread has made an access that a history keeps."""
    block.accessed = thread_of(order, index).accessed = order.now + 1
    thread_of(order, index & -order.engine.warp_size).agreeing = 0


@inlined
def _key(order: Order, block: int, thread: int) -> int:
    """Thread -1 stands for the whole block."""
    return block * (order.threads_per_block + 1) + thread + 1


@inlined
def _row(order: Order, first: int, row: int) -> int:
    """Where a row of the warp that starts at thread `first` is."""
    return (order.engine.slot * order.threads_per_block + first + row) * order.row_length


@compiled
def _pool(order: Order, block: Block, first: int, end: int, lanes: int) -> None:
    """Give each thread what any of them has. `lanes` picks among the threads of each 64."""
    clocks, known, observed, released = order.clocks, 0, 0, 0
    near_observed = near_released = 0
    for index in range(first, end):
        if lanes >> (index - first & 63) & 1:
            thread = thread_of(order, index)
            known = join(clocks, known, thread.known)
            observed = join(clocks, observed, thread.observed)
            released = join(clocks, released, thread.released)
            near_observed = join(clocks, near_observed, thread.near_observed)
            near_released = join(clocks, near_released, thread.near_released)
    unshared = clocks.count
    for index in range(first, end):
        fenced = thread_of(order, index).fenced
        if fenced and lanes >> (index - first & 63) & 1:
            key = _key(order, block.block - 1, index)
            released = raised(clocks, released, key, fenced, unshared)
    for index in range(first, end):
        if lanes >> (index - first & 63) & 1:
            thread = thread_of(order, index)
            thread.known, thread.observed, thread.released = known, observed, released
            thread.near_observed, thread.near_released = near_observed, near_released
            thread.fenced = 0


@compiled
def _release_together(order: Order, block: Block) -> None:
    """At a barrier. If all the accesses since the last were fenced, one key stands for them."""
    fenced = 0
    for index in range(order.threads_per_block):
        thread = thread_of(order, index)
        if thread.accessed > block.barrier and thread.fenced != thread.accessed:
            return
        fenced |= thread.fenced
    if fenced:
        key, clocks, first = _key(order, block.block - 1, -1), order.clocks, thread_of(order, 0)
        first.released = raised(clocks, first.released, key, block.accessed, clocks.count)
        for index in range(order.threads_per_block):
            thread_of(order, index).fenced = 0


@compiled
def tick(order: Order) -> Block:
    """The running block, with the barriers that it has passed since it was last seen."""
    slot, block = order.engine.slots[order.engine.slot], order.blocks[order.engine.slot]
    order.now += 1
    if block.block != slot.block + 1:
        if block.block and not block.signalled:
            order.silent[block.block - 1 >> 3] |= 1 << (block.block - 1 & 7)
        block.signalled = 0
        for index in range(order.threads_per_block * block.communicates):
            thread = thread_of(order, index)
            thread.known = thread.observed = thread.released = thread.fenced = 0
            thread.near_observed = thread.near_released = 0
        block.block, block.barriers, block.accessed, block.communicates = slot.block + 1, -1, 0, 0
    if block.barriers != slot.barriers:
        if block.communicates:
            _release_together(order, block)
        block.barriers, block.barrier, block.settled = slot.barriers, order.now, block.accessed
        if block.communicates:
            _pool(order, block, 0, order.threads_per_block, -1)
            for index in range(order.threads_per_block):
                _acquire(order, thread_of(order, index), False)
    return block


@inlined
def _acquire(order: Order, thread: Thread, near: bool) -> None:
    thread.known, thread.near_observed = join(order.clocks, thread.known, thread.near_observed), 0
    if not near:
        thread.known, thread.observed = join(order.clocks, thread.known, thread.observed), 0


@compiled
def synchronise(order: Order, block: Block, first: int, lanes: int) -> None:
    """These lanes of the warp that starts at thread `first` meet."""
    if not lanes & ~thread_of(order, first).agreeing:
        return
    thread_of(order, first).agreeing = lanes
    width, merged, rows = order.engine.warp_size, order.merged, order.rows
    ours = theirs = 0  # the rows in use
    for lane in range(width):
        bit, here = 1 << thread_of(order, first + lane).row, -(lanes >> lane & 1)
        ours, theirs, merged[lane] = ours | bit & here, theirs | bit & ~here, order.now & here
    while ours:
        start = _row(order, first, lowest_bit(ours))
        ours &= ours - 1
        for lane in range(width):
            merged[lane] = max(merged[lane], rows[start + lane])
    free = lowest_bit(~theirs)
    start = _row(order, first, free)
    for lane in range(width):
        rows[start + lane] = merged[lane]
        if lanes >> lane & 1:
            thread_of(order, first + lane).row = free
    if block.communicates and lanes & ~thread_of(order, first).pooled:
        thread_of(order, first).pooled = lanes
        _pool(order, block, first, first + width, lanes)


@compiled
def fence(order: Order, block: Block, first: int, lanes: int, near: bool) -> None:
    """Each lane acquires what it has observed, and will release all that it knows."""
    clocks, known, row, released = order.clocks, -1, -1, 0
    block.communicates = 1
    _stir(order, first)
    while lanes:
        index = first + lowest_bit(lanes)
        thread = thread_of(order, index)
        lanes &= lanes - 1
        _acquire(order, thread, near)
        if thread.known != known or thread.row != row:
            known, row, unshared = as_int(thread.known), as_int(thread.row), clocks.count
            released = raised(
                clocks, known, _key(order, block.block - 1, -1), block.settled, unshared
            )
            for lane in range(order.engine.warp_size):
                time = order.rows[_row(order, first, row) + lane]
                time = min(time, thread_of(order, first + lane).accessed)
                if time > block.barrier:
                    key = _key(order, block.block - 1, first + lane)
                    released = raised(clocks, released, key, time, unshared)
        own = thread.accessed if thread.accessed > block.barrier else 0
        if near:
            key = _key(order, block.block - 1, index)
            thread.near_released = raised(clocks, released, key, own, clocks.count)
        else:
            thread.released, thread.fenced = released, own


@compiled
def observe(
    order: Order, block: Block, index: int, location: int, at_once: bool, near: bool
) -> None:
    """A thread's atomic reads a location."""
    thread, messages = thread_of(order, index), order.messages
    clock = messages.values[reports.place_of(messages, location)]
    if clock:
        block.communicates = 1
        _stir(order, index)
        if at_once:
            thread.known = join(order.clocks, thread.known, clock)
        elif near:
            thread.near_observed = join(order.clocks, thread.near_observed, clock)
        else:
            thread.observed = join(order.clocks, thread.observed, clock)


@compiled
def publish(
    order: Order, block: Block, index: int, location: int, continues: bool, near: bool
) -> None:
    """A thread's atomic writes a location. One that reads it too continues what it carried."""
    thread, clocks, messages = thread_of(order, index), order.clocks, order.messages
    place = reports.place_of(messages, location)
    block.signalled |= thread.released | thread.fenced
    clock = join(clocks, thread.released, messages.values[place] if continues else 0)
    if near:
        clock = join(clocks, clock, thread.near_released)
    clock = raised(clocks, clock, _key(order, block.block - 1, index), thread.fenced, clocks.count)
    if clock != messages.values[place]:
        if reports.claim(messages, place, location):
            messages.values[place] = clock
        else:
            order.full = 1


@inlined
def precedes(
    order: Order, block: Block, index: int, other_block: int, other: int, time: int
) -> int:
    """Why, if at all, another thread's access at `time` comes before thread `index`'s now."""
    thread, first = thread_of(order, index), index & -order.engine.warp_size
    if other_block == block.block - 1:
        if time < block.barrier:
            return BY_BLOCK_OR_CLOCK
        if other == index and time <= order.now:
            return BY_WARP
        in_warp = other & -order.engine.warp_size == first
        if in_warp and time < order.rows[_row(order, first, thread.row) + other - first]:
            return BY_WARP
    if thread.known:
        if order.asked_clock != thread.known or order.asked_block != other_block:
            order.asked_clock, order.asked_block = thread.known, other_block
            order.answer = time_of(order.clocks, thread.known, _key(order, other_block, -1))
        key = _key(order, other_block, other)
        if time < order.answer or time < time_of(order.clocks, thread.known, key):
            return BY_BLOCK_OR_CLOCK
    return UNORDERED
