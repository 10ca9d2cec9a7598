"""Reducing a tile, in up to three steps: in each thread, across lanes, and across waves.

After the first step, the threads that held parts of one row stand for the same element of the
accumulator. They differ along its new Rs, which the other two steps fold.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple, overload

from numpy.typing import DTypeLike

import gpusim as gs
from gpusim.lang.promotion import as_dtype
from primitives.ck.convert import Scalar, has_type, type_convert
from primitives.ck.indices import Condition, both
from primitives.ck.slice_window import Operator, call
from primitives.ck_tile.distribution import Component
from primitives.ck_tile.elementwise import set_tile
from primitives.ck_tile.encodings import make_reduce_tile_distribution_encoding, reduced_dims
from primitives.ck_tile.tensor import (
    Replication,
    StaticDistributedTensor,
    get_partition_index,
    require_tiles,
    speaks_for_copies,
)
from primitives.ck_tile.warp import warp_shuffle_down, warp_shuffle_up
from primitives.collective.scratch import shared_scratch


@overload
def block_tile_reduce(
    acc: StaticDistributedTensor,
    tile: StaticDistributedTensor,
    reduce_dims: Sequence[int],
    reduce_func: Operator,
) -> None: ...


@overload
def block_tile_reduce(
    tile: StaticDistributedTensor,
    reduce_dims: Sequence[int],
    reduce_func: Operator,
    reduce_init: Scalar,
    acc_dtype: DTypeLike | None = None,
) -> StaticDistributedTensor: ...


def block_tile_reduce(*args: Any, **options: Any) -> StaticDistributedTensor | None:
    """Each thread folds its own elements along `reduce_dims`, in ascending order.

    `(acc, tile, reduce_dims, reduce_func)` folds into `acc`. `(tile, reduce_dims, reduce_func,
    reduce_init)` returns a new accumulator, which every thread starts at `reduce_init`.
    """
    if len(args) > 1 and isinstance(args[1], StaticDistributedTensor):
        _reduce_into(*args, **options)
        return None
    return _reduce(*args, **options)


def _reduce(
    tile: StaticDistributedTensor,
    reduce_dims: Sequence[int],
    reduce_func: Operator,
    reduce_init: Scalar,
    acc_dtype: DTypeLike | None = None,
) -> StaticDistributedTensor:
    require_tiles(tile)
    acc_dtype = tile.dtype if acc_dtype is None else as_dtype(acc_dtype)
    if has_type(reduce_init) and reduce_init.dtype not in (tile.dtype, acc_dtype):
        raise gs.CompileError(
            f"the initial value is {reduce_init.dtype}, but the tile holds {tile.dtype}: "
            "give a Python number, or convert it"
        )
    reduced = make_reduce_tile_distribution_encoding(tile.distribution, reduce_dims)
    acc = StaticDistributedTensor(acc_dtype, reduced)
    set_tile(acc, reduce_init)
    _reduce_into(acc, tile, reduce_dims, reduce_func)
    return acc


def _reduce_into(
    acc: StaticDistributedTensor,
    tile: StaticDistributedTensor,
    reduce_dims: Sequence[int],
    reduce_func: Operator,
) -> None:
    require_tiles(acc, tile)
    dims = reduced_dims(tile.distribution, reduce_dims)
    needed = make_reduce_tile_distribution_encoding(tile.distribution, dims)
    if acc.distribution != needed:
        raise gs.CompileError(
            f"reducing dims {dims} needs an accumulator with {needed}, not {acc.distribution}: "
            "make it with make_reduce_tile_distribution_encoding"
        )
    for index in tile.distribution.distributed_indices():
        row = tuple(part for dim, part in enumerate(index) if dim not in dims)
        acc[row] = call(reduce_func, acc[row], tile[index])
    for r in needed.thread_rs:
        # The tile's own Rs hold copies, unless an earlier reduction has yet to be synced.
        partial = r not in tile.replication or tile.replication[r].partial
        acc.replication[r] = Replication(partial, partial)


def block_tile_reduce_sync(
    acc: StaticDistributedTensor, reduce_func: Operator, broadcast: bool = True
) -> None:
    """Fold across the lanes of each wave, by a tree that halves the distance at each step.

    The first lane of each group then holds the result. With `broadcast` it sends that back down
    the tree; without, the other lanes hold junk. Waves are not combined.
    """
    groups = _lane_groups(acc)
    for slot in acc.slots:
        for group in groups:
            for distance in reversed(group.distances):
                remote = warp_shuffle_down(acc.thread_buffer[slot], distance * group.lane_step)
                _fold(acc, slot, reduce_func, remote, group.foldable)
        for group in groups if broadcast else ():
            for distance in group.distances:
                own = acc.thread_buffer[slot]
                remote = warp_shuffle_up(own, distance * group.lane_step)
                acc.thread_buffer[slot] = gs.select(group.place < distance, own, remote)
    acc.mark_equal(group.r for group in groups)


def block_tile_reduce_xor_sync(acc: StaticDistributedTensor, reduce_func: Operator) -> None:
    """Fold across the lanes of each wave by a butterfly, which leaves a result in every lane."""
    groups = _lane_groups(acc)
    for slot in acc.slots:
        for group in groups:
            for distance in group.distances:
                remote = gs.shuffle_xor(acc.thread_buffer[slot], distance * group.lane_step)
                _fold(acc, slot, reduce_func, remote, group.foldable)
    acc.mark_equal(group.r for group in groups)


@gs.device
def block_tile_reduce_cross_warp_sync(acc: StaticDistributedTensor, reduce_func: Operator) -> None:
    """Fold across waves, in their order, through shared memory. All threads must call it."""
    require_tiles(acc)
    distribution, replication = acc.distribution, acc.replication
    digits = distribution.split_ps(get_partition_index(distribution))
    lane_rs = [r for r in replication if r in distribution.ps[-1]]
    wave_rs = [r for r in replication if r not in lane_rs and not _never(replication[r].foldable)]
    if not wave_rs:
        return

    # Each thread has a column of the scratch, except that lanes with copies share their first's.
    columns = [
        part for part in digits if part not in lane_rs or not _never(replication[part].partial)
    ]
    scratch = shared_scratch((len(acc.slots), prod(distribution.lengths_of(columns))), acc.dtype)
    if speaks_for_copies(acc, digits, lane_rs):
        for slot in acc.slots:
            scratch[slot, distribution.join(digits, columns)] = acc.thread_buffer[slot]
    gs.barrier()

    digits |= {r: gs.select(replication[r].partial, digits[r], 0) for r in lane_rs}
    for wave in product(*map(range, distribution.lengths_of(wave_rs))):
        column = distribution.join(digits | dict(zip(wave_rs, wave, strict=True)), columns)
        counts = [replication[r].foldable for r, digit in zip(wave_rs, wave, strict=True) if digit]
        for slot in acc.slots:
            if counts:
                _fold(acc, slot, reduce_func, scratch[slot, column], reduce(both, counts))
            else:
                acc.thread_buffer[slot] = scratch[slot, column]
    gs.barrier()  # so that a loop can come round and write again
    acc.mark_equal(wave_rs)


def _fold(
    acc: StaticDistributedTensor, slot: int, reduce_func: Operator, other: Scalar, counts: Condition
) -> None:
    own = acc.thread_buffer[slot]
    folded = type_convert(call(reduce_func, own, other), acc.dtype)
    acc.thread_buffer[slot] = gs.select(counts, folded, own)


def _never(condition: Condition) -> bool:
    return condition is False


class _LaneGroup(NamedTuple):
    """The lanes along one R."""

    r: Component
    foldable: Condition
    place: Scalar  # this lane's digit
    lane_step: int
    distances: tuple[int, ...]  # 1, 2, 4, ... to half the group


def _lane_groups(acc: StaticDistributedTensor) -> list[_LaneGroup]:
    # The lanes multiply to the size of a wave, so each of their factors is a power of two.
    require_tiles(acc)
    distribution = acc.distribution
    digits = distribution.split_ps(get_partition_index(distribution))
    return [
        _LaneGroup(
            r,
            foldable,
            digits[r],
            distribution.ps_over_rs_derivative[-1][r.minor],
            tuple(1 << stage for stage in range(distribution.length_of[r].bit_length() - 1)),
        )
        for r, (foldable, _) in sorted(acc.replication.items())
        if r in distribution.ps[-1] and not _never(foldable)
    ]
