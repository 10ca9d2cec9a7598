"""The accesses to each suspect word that a later one could still race with.

A word has a list of *sites*, one for each instruction and set of bytes, and each site a stack of
entries, the newest on top. An entry goes when later ones of its site come after it: whatever would
race with it then races with one of those, which makes the same pair of lines.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np

from gpusim.checks import order as ordering
from gpusim.checks import reports
from gpusim.checks.order import Block, Order
from gpusim.checks.reports import Map
from gpusim.checks.subject import ATOMIC, BLOCK_SCOPE, READS, WRITES
from gpusim.engine.state import Int32
from gpusim.native.jit import as_int, compiled, inlined
from gpusim.native.structs import Struct, Table

NOT_YET = 1 << 62
"""The time of a copy that has not been waited for."""

Int8 = Annotated[int, np.int8]
UInt32 = Annotated[int, np.uint32]


class Entry(Struct):
    time: int
    block: UInt32
    value: UInt32  # that was written, in its place in the word
    successor: UInt32  # that of a write of this site that comes after it, if `succeeded`
    below: Int32
    unlike: Int32  # the nearest entry below with another value
    next_copy: Int32  # of its thread's, in flight
    group: Int32
    thread: Annotated[int, np.int16]
    bytes: Int8  # a bit for each that still matters
    succeeded: Int8


class Site(Struct):
    pc: Int32
    top: Int32
    next: Int32
    block: UInt32  # that used it last
    # All its entries come before the threads of this block, plus 1, that have this clock.
    clear_block: int
    clear_clock: Int32
    allocation: Int32  # through which it reached the word
    bytes: Int8
    effects: Int8
    spans_blocks: Int8  # more than one has used it


class History(Struct):
    order: Order
    words: Map  # to the first site
    sites: Table[Site]  # row 0 of each table stands for none
    site_count: int
    entries: Table[Entry]
    entry_count: int
    free: int
    room: int
    full: int
    # The piece of an access that is being judged
    thread: int
    allocation: int
    effects: int
    bytes: int
    value: int


def make_history(order: Order, room: int) -> History:
    words, sites, entries = reports.make_map(room), Table(Site, room + 1), Table(Entry, room + 1)
    return History(order=order, words=words, sites=sites, entries=entries, room=room)


@inlined
def is_full(history: History) -> int:
    return history.full | history.order.full | history.order.clocks.full


@inlined
def only_writes(effects: int) -> bool:
    return effects & (READS | WRITES) == WRITES


@inlined
def _differing_bytes(a: int, b: int) -> int:
    found = 0
    for byte in range(4):
        found |= as_int((a ^ b) >> 8 * byte & 0xFF != 0) << byte
    return found


@inlined
def _precedes(history: History, block: Block, entry: Entry) -> int:
    return ordering.precedes(
        history.order, block, history.thread, entry.block, entry.thread, entry.time
    )


@inlined
def _release(history: History, index: int) -> None:
    history.entries[index].below, history.free = history.free, index


@compiled
def forget_others(history: History, block: Block, site: Site) -> None:
    """In shared memory, where each block starts afresh."""
    while site.top and site.block != block.block - 1:
        index, site.top = as_int(site.top), history.entries[site.top].below
        _release(history, index)


@compiled
def rival(history: History, block: Block, site: Site) -> int:
    """The newest of the site's entries that the access races with, or 0."""
    both, clock = (
        site.effects & history.effects,
        ordering.thread_of(history.order, history.thread).known,
    )
    common = site.bytes & history.bytes
    either = site.effects | history.effects
    if not common or not either & WRITES:
        return 0
    is_own_block = site.block == block.block - 1 and not site.spans_blocks
    if both & ATOMIC and (is_own_block or not either & BLOCK_SCOPE):
        return 0
    if site.clear_block == block.block and site.clear_clock == clock:
        return 0
    by_value = only_writes(site.effects) and only_writes(history.effects)
    index, is_clear = as_int(site.top), True
    while index:
        entry = history.entries[index]
        differing = common & _differing_bytes(entry.value, history.value) if by_value else common
        if not differing:
            index, is_clear = as_int(entry.unlike), False
            continue
        reason = _precedes(history, block, entry)
        in_scope = both & ATOMIC and entry.block == block.block - 1
        if reason == ordering.UNORDERED and differing & entry.bytes and not in_scope:
            return index
        index, is_clear = as_int(entry.below), is_clear and reason == ordering.BY_BLOCK_OR_CLOCK
    if is_clear:
        site.clear_block, site.clear_clock = block.block, clock
    return 0


@compiled
def has_seen(history: History, block: Block, reader: Site, write: Entry) -> bool:
    """Whether an atomic read of the site follows that atomic write, and comes before the access."""
    index = as_int(reader.top)
    while index and history.entries[index].time >= write.time:
        entry = history.entries[index]
        follows = entry.time > write.time or entry.thread >= write.thread
        if follows and _precedes(history, block, entry):
            return True
        index = entry.below
    return False


@inlined
def _push(history: History, site: Site, index: int) -> None:
    entry, top = history.entries[index], history.entries[site.top]
    entry.below, entry.unlike = site.top, top.unlike if top.value == entry.value else site.top
    site.top = index


@inlined
def _succeed(history: History, entry: Entry) -> None:
    """Writes of one value do not race, so a byte goes when its own value or two others follow."""
    if not only_writes(history.effects):
        entry.bytes = 0
        return
    entry.bytes &= _differing_bytes(entry.value, history.value)
    if entry.succeeded:
        entry.bytes &= ~_differing_bytes(entry.successor, history.value)
    entry.successor, entry.succeeded = history.value, 1


@compiled
def record(history: History, block: Block, site: Site, time: int) -> int:
    """Add the access to its site. Returns its entry, or 0 if it needs none or there is no room."""
    entries, survivors = history.entries, 0
    top = entries[site.top]
    if site.top and site.block != block.block - 1:
        site.spans_blocks = 1
    is_alike = site.top and top.value == history.value and not site.effects & ATOMIC
    if is_alike and ordering.is_silent(history.order, top.block):
        return 0  # whatever would race with this races with that
    while site.top and _precedes(history, block, entries[site.top]):
        index, site.top = as_int(site.top), entries[site.top].below
        _succeed(history, entries[index])
        if entries[index].bytes:
            entries[index].below, survivors = survivors, index
        else:
            _release(history, index)
    while survivors:
        index, survivors = survivors, as_int(entries[survivors].below)
        _push(history, site, index)
    index = history.free
    if index:
        history.free = entries[index].below
    elif history.entry_count < history.room:
        index = history.entry_count = history.entry_count + 1
    else:
        history.full = 1
        return 0
    entry = entries[index]
    entry.time, entry.block, entry.thread = time, block.block - 1, history.thread
    entry.value, entry.bytes, entry.succeeded = history.value, history.bytes, 0
    _push(history, site, index)
    site.block, site.clear_block = block.block - 1, 0
    return index


@inlined
def is_own(history: History, site: Site, pc: int) -> bool:
    same_place = site.bytes == history.bytes and site.allocation == history.allocation
    return same_place and site.pc == pc and site.effects == history.effects


@compiled
def add_site(history: History, place: int, word: int, pc: int) -> int:
    """For the word with that key and place. Returns 0 if there is no room."""
    if history.site_count == history.room or not reports.claim(history.words, place, word):
        history.full = 1
        return 0
    history.site_count += 1
    site = history.sites[history.site_count]
    site.pc, site.bytes, site.effects = pc, history.bytes, history.effects
    site.allocation = history.allocation
    site.next, history.words.values[place] = history.words.values[place], history.site_count
    return history.site_count


@compiled
def _read_at(
    history: History, block: Block, site: Site, thread: int, since: int, until: int
) -> int:
    """The time of the thread's last plain read of these bytes within those times, or 0."""
    index = as_int(site.top) if site.effects == READS and site.bytes & history.bytes else 0
    while index and history.entries[index].time >= since:
        entry = history.entries[index]
        if entry.thread == thread and entry.block == block.block - 1 and entry.time <= until:
            return entry.time
        index = entry.below
    return 0


@compiled
def stale_read(history: History, block: Block, first_site: int, written: Entry) -> int:
    """The site at which this lane last read the word, if the lane that has since `written` it read
    it in the same instruction. A store now loses that update, even in lockstep."""
    order, found, latest = history.order, 0, 0
    since = max(block.barrier, ordering.thread_of(order, history.thread).synchronised)
    is_neighbour = 0 < written.thread ^ history.thread < order.engine.warp_size
    if not is_neighbour or written.block != block.block - 1 or written.time < since:
        return 0
    while first_site:
        site = history.sites[first_site]
        time = _read_at(history, block, site, history.thread, since, order.now)
        if time > latest:
            found, latest = first_site, time
        first_site = site.next
    if not found or latest > written.time:
        return 0
    together = _read_at(history, block, history.sites[found], written.thread, latest, latest)
    return found * (together != 0)
