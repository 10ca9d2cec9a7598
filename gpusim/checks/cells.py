"""The sieve's summary of all that has touched a word: 64 bits, updated eight words at a time.

A cell names the last access, by block, time, warp and lane, and sums up the accesses in three
nested periods: the launch, the time since the block's last barrier, and the time since the warp
last synchronised. For each it keeps the kinds of access, and whether they came from several
blocks, warps or lanes. Several parties with kinds that clash make the word a suspect.

Most groups of eight cells in an array differ only in their lanes, which count up. Such a group is
kept *packed*, as its first cell, so that the memory for the rest is never touched.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusim.native.jit import emitted
from gpusim.native.lanes import I64, Lanes

GROUP = 8
WHOLE_GROUP = (1 << GROUP) - 1

# Kinds of access. Two clash if together they have both bits.
READ, ATOMIC, WRITE = 1, 2, 3

# Who it was. Accesses with the same LANE and SHARING give each byte to the same lane.
LANE, SHARING_SHIFT, WARP_SHIFT = 0x3F, 6, 8
ONE_LANE, IRREGULAR = 0, 3 << SHARING_SHIFT  # or consecutive lanes, 1 or 2 bytes each
WHO, WARP = 0xFF, 0x1F << WARP_SHIFT
# The bytes of the word that have been touched
BYTES_SHIFT = 13
BYTES = 0xF << BYTES_SHIFT
# Each period's two bits of kinds lie just above its flag.
MANY_LANES, MANY_WARPS, MANY_BLOCKS = 1 << 17, 1 << 20, 1 << 24
MANY_THREADS = 1 << 23  # since the barrier; just above that period's kinds
BROADCAST = 1 << 27  # several lanes touched it at once, and the kernel has not synchronised since
IN_FLIGHT = 1 << 28  # an asynchronous copy to it has not been waited for
VARIED = 1 << 29  # in an array that is only written: not all writes had one value
TIME_SHIFT = 30  # the time, and above it the block, make up a *stamp*

IN_EVERY_PERIOD = 2 * (MANY_LANES | MANY_WARPS | MANY_BLOCKS)  # times a kind
CLASHES = MANY_LANES | MANY_WARPS | MANY_BLOCKS
THREADS_CLASH = MANY_THREADS >> 2
COLLIDING = MANY_LANES | MANY_THREADS | BROADCAST

UNPACKED = -1  # in place of a packed group
_LANE_STEPS = 0x0241  # from one cell to the next: a nibble for each kind of sharing

_SINCE_SYNC = 7 * MANY_LANES
_SINCE_BARRIER = 7 * MANY_WARPS | MANY_THREADS | BROADCAST
LASTING = 7 * MANY_BLOCKS | BYTES | IN_FLIGHT | VARIED


def _updated(
    cell: Any,
    access: Any,
    block_unit: Any,
    barrier: Any,
    explicit: Any,
    foreign: Any,
    clashes: Any,
    banned: Any,
) -> tuple[Any, Any, Any]:
    """The new cell, whether it is suspect, and whether these bytes had been touched.

    `access` is a cell for this access alone. `barrier` and `explicit` are the stamps of the block's
    last barrier and the warp's last sync_warp. `foreign` has the bits to keep of another block's
    cell, and `banned` those that are suspect in themselves.
    """
    differences = cell ^ access
    same_block, same_warp = differences < block_unit, differences & WARP == 0
    since_barrier = same_block & (cell >= barrier)
    since_sync = since_barrier & same_warp & (cell >= access & -1 << TIME_SHIFT)
    stranger = (differences & WHO != 0) | (access & IRREGULAR == IRREGULAR)
    kept = np.where(since_barrier, cell & (LASTING | _SINCE_BARRIER), cell & LASTING)
    kept = np.where(since_sync, kept | cell & _SINCE_SYNC, kept)
    kept = np.where(cell < explicit, kept & ~BROADCAST, kept)
    kept = np.where(same_block, kept, cell & foreign)
    new = kept | access
    new = np.where(~same_block & (kept != 0), new | MANY_BLOCKS, new)
    new = np.where(since_barrier & ~same_warp, new | MANY_WARPS, new)
    new = np.where(since_barrier & stranger, new | MANY_THREADS, new)
    new = np.where(since_sync & stranger, new | MANY_LANES, new)
    touched = kept & access & BYTES != 0
    clash = new & new >> 1 & new >> 2 & clashes | kept & banned != 0
    return new, clash & (touched | (access & BROADCAST != 0)), touched


def _either(builder: Any, flag: Any, *arms: Callable[[], Any]) -> Any:
    """What the first arm gives if `flag` is not zero, and else what the second does."""
    results = []
    with builder.if_else(builder.icmp_signed("!=", flag, I64(0))) as branches:
        for branch, arm in zip(branches, arms, strict=True):
            with branch:
                results.append((arm(), builder.block))
    merged = builder.phi(I64)
    for result in results:
        merged.add_incoming(*result)
    return merged


def _group_from(builder: Any, first: Any) -> Any:
    cell: Any = Lanes.splat(builder, first, np.int64, GROUP)
    steps = cell.full(_LANE_STEPS) >> (cell >> SHARING_SHIFT - 2 & 12) & 15
    return np.where(cell == 0, cell, cell + steps * np.arange(GROUP))


@emitted
def unpack(builder: Any, first: Any, group: Any) -> None:
    """Write the group that is packed as `first` at the address `group`."""
    _group_from(builder, first).store(group)


@emitted
def pack(builder: Any, group: Any) -> Any:
    """The group at this address, packed, or UNPACKED if that would lose anything."""
    cells: Any = Lanes.load(builder, group, np.int64, GROUP)
    differences = (cells != _group_from(builder, cells.lane(0))).to_bits()
    is_exact = builder.icmp_signed("==", differences, I64(0))
    return builder.select(is_exact, cells.lane(0), I64(UNPACKED))


@emitted
def copy(builder: Any, group: Any, source: Any) -> None:
    Lanes.load(builder, source, np.int64, GROUP).store(group)


@emitted
def update(
    builder: Any,
    base: Any,
    offsets: Any,
    shares: Any,
    entry: Any,
    adjacent: Any,
    access: Any,
    block_unit: Any,
    barrier: Any,
    explicit: Any,
    foreign: Any,
    clashes: Any,
    banned: Any,
) -> Any:
    """Update the group of cells at `base` plus the offsets from `entry` on, each with its share.

    Returns a bit for each that is suspect, and above those a bit for each that had been touched.
    """
    scalars = (access, block_unit, barrier, explicit, foreign, clashes, banned)
    common, *others = (Lanes.splat(builder, each, np.int64, GROUP) for each in scalars)
    offsets, shares = (builder.add(a, builder.mul(entry, I64(8))) for a in (offsets, shares))
    accesses = common | Lanes.load(builder, shares, np.int64, GROUP)

    def address(index: int) -> Any:
        table = builder.inttoptr(offsets, I64.as_pointer())
        return builder.add(base, builder.load(builder.gep(table, [I64(index)])))

    def sift(cell: Any, store: Callable[[Lanes], None]) -> Any:
        def first_touch() -> Any:
            store(accesses)
            return I64(0)

        def later_touch() -> Any:
            new, suspect, touched = _updated(cell, accesses, *others)
            store(new)
            return builder.or_(suspect.to_bits(), builder.shl(touched.to_bits(), I64(GROUP)))

        unit, kept = others[0], others[3]
        past = np.where(cell ^ accesses < unit, cell, cell & kept) | accesses & BROADCAST
        return _either(builder, (past != 0).to_bits(), later_touch, first_touch)

    def together() -> Any:
        first = address(0)
        return sift(Lanes.load(builder, first, np.int64, GROUP), lambda new: new.store(first))

    def apart() -> Any:
        pointers = [builder.inttoptr(address(i), I64.as_pointer()) for i in range(GROUP)]
        vector = common.value
        for index, pointer in enumerate(pointers):
            vector = builder.insert_element(vector, builder.load(pointer), I64(index))

        def scatter(new: Lanes) -> None:
            for index, pointer in enumerate(pointers):
                builder.store(new.lane(index), pointer)

        return sift(Lanes(builder, vector, np.int64), scatter)

    return _either(builder, adjacent, together, apart)
