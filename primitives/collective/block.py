"""Collectives over a block. Every thread must call. Each owns its scratch and can be repeated."""

from __future__ import annotations

import operator
from typing import Any

import gpusim as gs
from primitives.collective.scratch import shared_scratch
from primitives.collective.warp import (
    Operator,
    block_threads,
    lanes_present,
    warp_broadcast,
    warp_exclusive_scan,
    warp_reduce,
    warp_scan,
)


class _Scratch:
    """Shared slots for values shaped like `model`: one tensor for each of its numbers."""

    def __init__(self, slots: int, model: Any, path: tuple[int, ...] = ()) -> None:
        self.kind = type(model)
        if isinstance(model, tuple):
            self.parts: Any = [_Scratch(slots, part, (*path, n)) for n, part in enumerate(model)]
        else:
            self.parts = shared_scratch(slots, getattr(model, "dtype", self.kind), path)

    def __getitem__(self, slot: Any) -> Any:
        if isinstance(self.parts, list):
            return tuple.__new__(self.kind, [part[slot] for part in self.parts])
        return self.parts[slot]

    def __setitem__(self, slot: Any, value: Any) -> None:
        if isinstance(self.parts, list):
            for part, item in zip(self.parts, value, strict=True):
                part[slot] = item
        else:
            self.parts[slot] = value


def _warps() -> int:
    return -(-block_threads() // gs.warp_size())


@gs.device
def block_reduce(value: Any, op: Operator = operator.add) -> Any:
    """All the threads' values combined, in every thread.

    Each warp reduces its own, and the first warp reduces their results. Those and the total have
    separate slots, so the two barriers also keep one call from overtaking the call before.
    """
    warps, warp, lane = _warps(), gs.warp_id(), gs.lane_id()
    value = warp_reduce(value, op, broadcast=warps == 1)
    if warps == 1:
        return value
    partial, total = _Scratch(warps, value), _Scratch(1, value)
    if lane == 0:
        partial[warp] = value
    gs.barrier()
    if warp == 0:
        value = warp_reduce(partial[min(lane, warps - 1)], op, valid=warps, broadcast=False)
        if lane == 0:
            total[0] = value
    gs.barrier()
    return total[0]


@gs.device
def _after_earlier_warps(scanned: Any, op: Operator) -> Any:
    """From a warp's inclusive scan, the result for all the warps before it. Warp 0 gets junk."""
    warps, warp, lane = _warps(), gs.warp_id(), gs.lane_id()
    totals, prefixes = _Scratch(warps, scanned), _Scratch(warps, scanned)
    if lane == lanes_present(gs.warp_size()) - 1:
        totals[warp] = scanned
    gs.barrier()
    if warp == 0:
        prefix = warp_scan(totals[min(lane, warps - 1)], op, width=1 << (warps - 1).bit_length())
        if lane < warps:
            prefixes[lane] = prefix
    gs.barrier()
    return prefixes[max(warp - 1, 0)]


@gs.device
def block_scan(value: Any, op: Operator = operator.add) -> Any:
    """The values of the threads up to and including this one, combined."""
    value = warp_scan(value, op)
    if _warps() == 1:
        return value
    prefix = _after_earlier_warps(value, op)
    return op(prefix, value) if gs.warp_id() else value


@gs.device
def block_exclusive_scan(value: Any, op: Operator = operator.add, initial: Any = 0) -> Any:
    """`initial` and the values of the threads before this one, combined."""
    if _warps() == 1:
        return warp_exclusive_scan(value, op, initial)
    scanned = warp_scan(value, op)
    prefix = _after_earlier_warps(scanned, op)
    start = op(initial, prefix) if gs.warp_id() else initial
    before = gs.shuffle_up(scanned, 1)
    return op(start, before) if gs.lane_id() else start


@gs.device
def block_broadcast(value: Any, thread: Any = 0) -> Any:
    """The value of one thread, which is counted with x fastest and is the same for all."""
    assert 0 <= thread < block_threads(), f"a block of {block_threads()} has no thread {thread}"
    if _warps() == 1:
        return warp_broadcast(value, thread)
    slot = _Scratch(1, value)
    if gs.warp_id() * gs.warp_size() + gs.lane_id() == thread:
        slot[0] = value
    gs.barrier()
    value = slot[0]
    gs.barrier()  # before a later call writes the slot again
    return value
