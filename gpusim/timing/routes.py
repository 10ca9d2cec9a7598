"""Where each cache line belongs: its sets, its home partition and its slice.

That depends on the address alone, so it is worked out beside the engine while an earlier batch of
events is being timed. The answer is one word, the line's *route*.
"""

from __future__ import annotations

from gpusim.engine import events
from gpusim.native.jit import entry_point, inlined
from gpusim.native.structs import struct_at
from gpusim.timing.hashes import divided, owner, set_of, spread
from gpusim.timing.memory_state import MemorySystem, Router

_router_at = struct_at(Router)


@inlined
def is_route(word: int) -> bool:
    """No other word in a warp's queue is negative."""
    return word < 0


@inlined
def l2_set(route: int) -> int:
    return route & (1 << 26) - 1


@inlined
def l1_set(route: int) -> int:
    return route >> 26 & (1 << 18) - 1


@inlined
def home_of(memory: MemorySystem, route: int, partition: int) -> int:
    """The partition through which the line reaches DRAM, for a multiprocessor in `partition`."""
    return route >> 44 & 0xFF if memory.homed else partition


@inlined
def slice_of(route: int) -> int:
    """Within a partition."""
    return route >> 52 & 0xFF


@inlined
def _route(router: Router, line: int) -> int:
    l1, l2 = set_of(line, router.l1_sets), set_of(line, router.l2_sets)
    home = owner(line, router.l2_sets, router.homes, router.home_shift)
    # Numbered so that the lines at home in one partition are contiguous.
    within = line & (1 << router.home_shift) - 1
    line = divided(line >> router.home_shift, router.homes)[0] << router.home_shift | within
    span = line >> router.slice_shift
    piece = spread(span >> router.turn_shift & -2 | span & 1, router.slices)
    return l2 | l1 << 26 | home << 44 | piece << 52 | -1 << 63


@entry_point("the timing model's addressing", "timing", "engine/events.py")
def add_routes(address: int) -> int:
    """Every word gets one, so that the loop is SIMD. Only those of lines mean anything."""
    router = _router_at(address)
    words, routes = router.events, router.routes
    for position in range(router.count):
        routes[position] = _route(router, events.line_number(words[position]))
    return 0
