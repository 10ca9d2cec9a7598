"""Asking the host processor for memory ahead of its use.

The state of a whole chip is larger than the host's nearest caches. So while one block of the agenda
runs, the next three are made ready in stages, each of which reads what the one before asked for.
"""

from __future__ import annotations

from gpusim.engine import events
from gpusim.native.jit import compiled, inlined, location, lowest_bit, prefetch
from gpusim.timing.blocks import queue_of
from gpusim.timing.hashes import set_of
from gpusim.timing.memory_state import Cache, Way
from gpusim.timing.queues import PAGE_WORDS, page_after
from gpusim.timing.routes import home_of, is_route, l1_set, l2_set
from gpusim.timing.state import MOST_REQUESTS, STORE, Appointment, Chip, Queue

_HOST_LINE = 64  # bytes
_BOARD_LINES = 2
_LINE_WAYS = _HOST_LINE // Way.dtype.itemsize
_MOST_WAYS = 16  # the host reads ahead by itself in a wider set


@inlined
def _warps(chip: Chip, due: Appointment) -> None:
    members = due.members
    prefetch(location(queue_of(chip, chip.places[due.place], 0)))
    while members:
        index = due.place * chip.block_warps + lowest_bit(members)
        members &= members - 1
        prefetch(location(chip.warps[index]))
        for line in range(_BOARD_LINES):
            prefetch(location(chip.scoreboards) + 8 * index * chip.rows + line * _HOST_LINE)


@inlined
def _page(chip: Chip, first: int) -> None:
    prefetch(location(chip.inbox.pool) + 8 * first)
    prefetch(location(chip.inbox.pool) + 8 * (first | PAGE_WORDS - 1))


@inlined
def _events(chip: Chip, due: Appointment) -> None:
    members, place = due.members, chip.places[due.place]
    while members:
        head = queue_of(chip, place, lowest_bit(members)).head
        members &= members - 1
        _page(chip, head)


@inlined
def _set(cache: Cache, which: int, index: int) -> None:
    first = (which * cache.sets + index) * cache.associativity
    for way in range(0, min(cache.associativity, _MOST_WAYS), _LINE_WAYS):
        prefetch(location(cache.ways[first + way]))


@inlined
def prefetch_request(chip: Chip, index: int) -> None:
    prefetch(location(chip.requests[index]))


@inlined
def before_serving(chip: Chip, index: int) -> None:
    """The sets beyond L1 that a request will look in."""
    memory, request = chip.memory, chip.requests[index]
    partition = chip.multiprocessors[index // MOST_REQUESTS].partition
    home = home_of(memory, request.route, partition)
    _set(memory.l2, home, l2_set(request.route))
    _set(memory.l2, partition if request.kind < STORE else home, l2_set(request.route))
    if memory.l3.sets:
        _set(memory.l3, 0, set_of(events.line_number(request.word), memory.l3.sets))


@inlined
def _sets_in_page(chip: Chip, multiprocessor: int, first: int, tail: int) -> None:
    """L1's, for the lines from position `first` of the pool to the end of its page or queue."""
    pool, page, routes = chip.inbox.pool, first & -PAGE_WORDS, 0
    for position in range(PAGE_WORDS):
        routes |= is_route(pool[page + position]) << position
    routes &= -1 << first - page
    if tail & -PAGE_WORDS == page:
        routes &= (1 << tail - page) - 1
    while routes:
        route = pool[page + lowest_bit(routes)]
        routes &= routes - 1
        _set(chip.l1, multiprocessor, l1_set(route))


@inlined
def _sets(chip: Chip, due: Appointment) -> None:
    place = chip.places[due.place]
    members = due.members & ~place.local
    while members:
        queue = queue_of(chip, place, lowest_bit(members))
        members &= members - 1
        _sets_in_page(chip, place.multiprocessor, queue.head, queue.tail)
        _page(chip, page_after(chip.inbox, queue, queue.head))


@compiled
def beyond_page(chip: Chip, queue: Queue) -> None:
    """For an access of many lines: the sets of its queue's next page, and the page after that."""
    page = page_after(chip.inbox, queue, queue.head)
    if page != queue.head:
        _sets_in_page(chip, chip.turn, page, queue.tail)
        _page(chip, page_after(chip.inbox, queue, page))


@inlined
def look_ahead(chip: Chip, position: int) -> None:
    """`position` is that of the agenda's block that is about to run."""
    left = chip.agenda_length - position
    if left > 3:
        _warps(chip, chip.agenda[position + 3])
    if left > 2:
        _events(chip, chip.agenda[position + 2])
    if left > 1:
        _sets(chip, chip.agenda[position + 1])
