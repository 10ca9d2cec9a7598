"""The microbenchmarks. Each keeps one part of a GPU busy, or waits on it, and little else."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusim.lang import ids, ordering
from gpusim.lang.allocation import shared
from gpusim.lang.loops import loop, unroll
from gpusim.lang.trace import Const
from gpusim.launch.traced import kernel

UNROLL = 4
"""Accesses in one trip of `sweep`."""

_NEVER = 123_456_789  # a result that no input gives, so that it is needed and yet not stored


def _thread() -> Any:
    return ids.block_idx.x * ids.block_dim.x + ids.thread_idx.x


@kernel
def idle(shared_bytes: Const) -> None:
    shared(shared_bytes, np.uint8)


@kernel
def stream(x: Any, y: Any, reads: Const, writes: Const, width: Const, shared_bytes: Const) -> None:
    """Each thread adds a vector from each of `reads` rows of `x`, and perhaps stores the sum."""
    shared(shared_bytes, np.uint8)
    at = _thread() * width
    rows = [x.load((row, at), width) for row in range(reads)] or [(at.astype(y.dtype),) * width]
    total = tuple(sum(column[1:], column[0]) for column in zip(*rows, strict=True))
    y.store(at if writes else 0, total, where=bool(writes) or sum(total[1:], total[0]) == _NEVER)


@kernel
def repeat(
    x: Any, trips: Any, step: Callable[[Any, Any], Any], steps: Const, chains: Const
) -> None:
    """In each trip, each of `chains` values goes through `step` `steps` times."""
    other, values = x[chains, ids.thread_idx.x], [x[k, ids.thread_idx.x] for k in range(chains)]
    for _ in loop(trips):
        for _ in unroll(steps):
            values = [step(value, other) for value in values]
    for k in range(chains):
        x[k, ids.thread_idx.x] = values[k]


@kernel
def chase(ring: Any, out: Any, trips: Any) -> None:
    """One thread follows eight links in each trip."""
    at = np.int32(0)
    for _ in loop(trips):
        for _ in range(8):
            at = ring[at]
    out[0] = at


@kernel
def chase_shared(x: Any, trips: Any, stride: Const) -> None:
    """Each lane follows a link to itself. They are `stride` words apart."""
    ring, at = shared(1024, np.int32), ids.thread_idx.x * stride
    ring[at] = at + x[0]
    for _ in loop(trips):
        for _ in range(32):
            at = ring[at]
    x[1 + ids.thread_idx.x] = at


def scrambled(number: Any) -> Any:
    """24 bits that look random."""
    mixed = number.astype(np.uint32) * 2654435761
    return ((mixed ^ mixed >> 15) * 2246822519 >> 8).astype(np.int32)


@kernel
def sweep(
    x: Any,
    trips: Any,
    access: Callable[[Any, Any], Any],
    offset: Callable[[Any], Any] | None,
    scatter: Callable[[Any], Any],
    step: Const,
    size: Const,
    in_shared: Const,
) -> None:
    """Warps go round `size` elements, each access `step` further on than the last.

    A lane adds `offset(lane)`. With no `offset`, it goes where `scatter` sends its access's number.
    """
    warps, total = ids.block_dim.x // ids.warp_size(), x.dtype.type(0)
    memory = x
    if in_shared:
        memory = shared(x.size, x.dtype)
        for first in range(0, x.size, ids.block_dim.x):
            memory[first + ids.thread_idx.x] = 0
        ordering.barrier()
    turn = ids.block_idx.x * warps + ids.warp_id()
    for _ in loop(trips):
        for k in range(UNROLL):
            if offset is None:
                at = scatter((turn * UNROLL + k) * ids.warp_size() + ids.lane_id())
            else:
                at = turn % max(size // max(UNROLL * step, 1), 1) * UNROLL * step
                at += offset(ids.lane_id()) + k * step
            for value in access(memory, at) or ():
                total = total + value
        turn += ids.grid_dim.x * warps
    x.store(0, (total,), where=total == _NEVER)
