"""The sieve's state, and its rough idea of order: when each block and warp last synchronised."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gpusim.checks.cells import GROUP, TIME_SHIFT
from gpusim.checks.footprints import Footprints
from gpusim.checks.regions import Region
from gpusim.checks.subject import Step
from gpusim.engine.state import Engine, Int32
from gpusim.native.jit import inlined
from gpusim.native.structs import Struct, Table


class Block(Struct):
    """The block that a slot held when it was last seen."""

    block: int  # plus 1
    barriers: int
    barrier: int  # the stamp of the last one
    latest: int  # of its warps' stamps
    copies: int  # in flight


class Warp(Struct):
    stamp: int  # of its last synchronisation
    explicit: int  # of its last sync_warp with every lane, which lockstep does not stand in for
    informed: int  # the lanes that are ordered after all that the warp did before that
    busy: int  # those that have made an access since


class Copy(Struct):
    """A cell that an asynchronous copy is filling."""

    cell: int
    thread: Int32
    group: Int32


class Sieve(Struct):
    engine: Engine
    steps: Table[Step]
    regions: Table[Region]
    prints: Footprints
    lockstep: int
    block_shift: int
    blocks: Table[Block]
    warps: Table[Warp]
    warps_per_block: int
    copies: Table[Copy]
    copies_per_block: int
    commits: NDArray[np.int32]  # by thread: the groups that it has closed
    group: Annotated[NDArray[np.int64], 2 * GROUP]  # a packed one, while it is updated
    # What it has found
    has_suspects: int
    has_undefined: int


@inlined
def _later(sieve: Sieve, stamp: int) -> int:
    """When its bits run out, time stands still, and nothing more is taken to be in order."""
    later = stamp + (1 << TIME_SHIFT)
    return later if later >> sieve.block_shift == stamp >> sieve.block_shift else stamp


@inlined
def running_block(sieve: Sieve) -> Block:
    """The running block, with the barriers that it has passed since it was last seen."""
    slot, block = sieve.engine.slots[sieve.engine.slot], sieve.blocks[sieve.engine.slot]
    if block.block != slot.block + 1:
        block.block, block.latest, block.copies = slot.block + 1, slot.block << sieve.block_shift, 0
        block.barriers = -1
    if block.barriers != slot.barriers:
        block.barriers = slot.barriers
        block.barrier = block.latest = _later(sieve, block.latest)
    return block


@inlined
def warp_of(sieve: Sieve, block: Block, index: int) -> Warp:
    warp = sieve.warps[sieve.engine.slot * sieve.warps_per_block + index]
    if warp.stamp < block.barrier:
        warp.stamp, warp.informed, warp.busy = block.barrier, -1, 0
    return warp


@inlined
def synchronise(sieve: Sieve, block: Block, warp: Warp, lanes: int) -> None:
    """It counts only if these lanes, between them, know of all that the warp has done."""
    if warp.busy & ~lanes or not warp.informed & lanes:
        return
    if not warp.busy:
        warp.informed |= lanes
        return
    warp.stamp, warp.informed, warp.busy = _later(sieve, warp.stamp), lanes, 0
    block.latest = max(block.latest, warp.stamp)


@inlined
def first_thread(sieve: Sieve) -> int:
    return sieve.engine.slot * sieve.warps_per_block * sieve.engine.warp_size
