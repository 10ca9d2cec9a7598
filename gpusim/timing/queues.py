"""Sorting the engine's events into one queue for each warp.

The queues are chains of pages from one pool. A RUN becomes the number of its first op, a PART
becomes 0, and an ACCESS is kept as it came, with its lines' routes.
"""

from __future__ import annotations

from gpusim.engine import events
from gpusim.native.jit import compiled, inlined, lowest_bit
from gpusim.timing.state import NONE, Inbox, Queue

PAGE_WORDS = 16
_LINK = PAGE_WORDS - 1  # a page's last word is the position of the next page
_WITHOUT_PC = (1 << 40) - 1
SPARE_PAGES = 32  # the most that one event takes: a page for each warp


@inlined
def has_room(inbox: Inbox) -> bool:
    return inbox.free_pages >= SPARE_PAGES


@inlined
def _take_page(inbox: Inbox) -> int:
    inbox.free_pages -= 1
    page = inbox.free_page
    if page == NONE:
        page = inbox.fresh_page
        inbox.fresh_page += PAGE_WORDS
    else:
        inbox.free_page = inbox.pool[page + _LINK]
    return page


@inlined
def _free_page(inbox: Inbox, position: int) -> None:
    if not inbox.free_pages:
        inbox.last_free_page = position & ~_LINK
    inbox.pool[position | _LINK] = inbox.free_page
    inbox.free_page = position & ~_LINK
    inbox.free_pages += 1


@inlined
def take_over_pages(inbox: Inbox, helpers: Inbox) -> None:
    """A helper frees pages, and never takes one."""
    if helpers.free_pages:
        inbox.pool[helpers.last_free_page | _LINK] = inbox.free_page
        inbox.free_page = helpers.free_page
        inbox.free_pages += helpers.free_pages
        helpers.free_pages = 0


@inlined
def _push(inbox: Inbox, queue: Queue, word: int) -> None:
    inbox.pool[queue.tail] = word
    tail = queue.tail + 1
    if tail & _LINK == _LINK:
        page = _take_page(inbox)
        inbox.pool[tail] = page
        tail = page
    queue.tail = tail


@inlined
def is_empty(queue: Queue) -> bool:
    return queue.head == queue.tail


@inlined
def page_after(inbox: Inbox, queue: Queue, position: int) -> int:
    """The start of the queue's next page, or `position` if that is in its last."""
    is_last = position | _LINK == queue.tail | _LINK
    return position if is_last else inbox.pool[position | _LINK]


@inlined
def pop(inbox: Inbox, queue: Queue) -> int:
    word: int = inbox.pool[queue.head]
    head = queue.head + 1
    if head & _LINK == _LINK:
        page = inbox.pool[head]
        _free_page(inbox, head)
        head = page
    queue.head = head
    return word


@inlined
def _open_stream(inbox: Inbox) -> int:
    number = inbox.free_stream
    if number == NONE:
        number = inbox.fresh_stream
        inbox.fresh_stream += 1
    else:
        inbox.free_stream = inbox.streams[number].next
    stream = inbox.streams[number]
    stream.next, stream.place, stream.ended = NONE, NONE, 0
    for warp in range(inbox.warps):
        queue = inbox.queues[number * inbox.warps + warp]
        queue.head = queue.tail = _take_page(inbox)
    if inbox.first_pending == NONE:
        inbox.first_pending = number
    else:
        inbox.streams[inbox.last_pending].next = number
    inbox.last_pending = number
    inbox.unstarted -= 1
    return number


@inlined
def free_queues(inbox: Inbox, stream: int) -> None:
    for warp in range(inbox.warps):
        _free_page(inbox, inbox.queues[stream * inbox.warps + warp].head)


@inlined
def free_stream(inbox: Inbox, number: int) -> None:
    inbox.streams[number].next = inbox.free_stream
    inbox.free_stream = number


@compiled
def sort_turn(inbox: Inbox) -> int:
    """Queue the events of one block, as far as there is room. Returns its stream.

    Returns NONE if the events belong to no block of the launch.
    """
    words, position = inbox.events, inbox.position
    if events.kind_of(words[position]) == events.BLOCK:
        inbox.current = events.block_slot(words[position])
        position += 2
        if not 0 <= inbox.current < inbox.slots:
            return NONE
        if inbox.slot_streams[inbox.current] == NONE and inbox.unstarted:
            inbox.slot_streams[inbox.current] = _open_stream(inbox)
    stream: int = inbox.slot_streams[inbox.current]
    if stream == NONE:
        return NONE
    first_queue = stream * inbox.warps
    while position < inbox.count and has_room(inbox):
        header = words[position]
        kind = events.kind_of(header)
        if kind == events.ACCESS:
            queue = inbox.queues[first_queue + events.access_warp(header)]
            _push(inbox, queue, header & _WITHOUT_PC)
            for _ in range(events.access_lines(header)):
                position += 1
                _push(inbox, queue, words[position])
                _push(inbox, queue, inbox.routes[position])
        elif kind in (events.RUN, events.PART):
            op = inbox.entries[events.run_pc(header)] if kind == events.RUN else 0
            warps = events.run_warps(header) if op or kind == events.PART else 0
            while warps:
                _push(inbox, inbox.queues[first_queue + lowest_bit(warps)], op)
                warps &= warps - 1
        else:
            if kind == events.END:
                inbox.streams[stream].ended = 1
                inbox.slot_streams[inbox.current] = NONE
                position += 1
            break
        position += 1
    inbox.position = position
    return stream
