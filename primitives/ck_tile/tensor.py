"""Distributed tensors: a tile held in the registers of many threads, and sweeps over it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

import gpusim as gs
from gpusim.layout.integers import Integer
from primitives.ck.convert import Scalar, type_convert
from primitives.ck.indices import Condition, Index, both, either
from primitives.ck.slice_window import block_size, call, require_unrollable
from primitives.ck_tile.distribution import Component, DistributedIndex, TileDistribution


class Replication(NamedTuple):
    """What the threads along one R hold. It lets a reduction count each element exactly once."""

    foldable: Condition
    """False if the tile was reduced from one that had this R: a sync then leaves it out."""
    partial: Condition = False
    """Whether they hold partial results of a reduction, rather than copies of one value."""


class StaticDistributedTensor:
    """`thread_buffer[slot]` is this thread's share. `tile[index]` takes an index from a sweep."""

    def __init__(self, dtype: DTypeLike, distribution: TileDistribution) -> None:
        require_machine_wave(distribution)
        require_unrollable(distribution.ys_lengths)
        self.distribution = distribution
        self.thread_buffer = gs.registers(distribution.thread_buffer_size, dtype)
        self.replication = {
            r: Replication(r.minor >= distribution.inherited_rs) for r in distribution.thread_rs
        }

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.thread_buffer.dtype

    @property
    def slots(self) -> tuple[int, ...]:
        return tuple(range(self.distribution.thread_buffer_size))

    def get_tile_distribution(self) -> TileDistribution:
        return self.distribution

    def get_distributed_spans(self) -> tuple[tuple[int, ...], ...]:
        return self.distribution.spans

    def __getitem__(self, index: DistributedIndex) -> Scalar:
        return self.thread_buffer[self.distribution.slot(index)]

    def __setitem__(self, index: DistributedIndex, value: Scalar) -> None:
        self.set_slot(self.distribution.slot(index), value)

    def values(self) -> list[Scalar]:
        """This thread's elements, slot by slot."""
        return list(self.thread_buffer.linear)

    def set_slot(self, slot: int, value: Scalar) -> None:
        self.thread_buffer[slot] = type_convert(value, self.dtype)

    def mark_equal(self, rs: Iterable[Component]) -> None:
        """The threads along these Rs now hold one value."""
        self.replication |= {r: Replication(self.replication[r].foldable) for r in rs}

    def mark_computed_from(self, tiles: Iterable[StaticDistributedTensor]) -> None:
        for r, *sources in zip(
            self.distribution.thread_rs, *(tile.replication.values() for tile in tiles), strict=True
        ):
            foldable, partial = zip(*sources, strict=True)
            is_partial = reduce(either, partial)
            self.replication[r] = Replication(
                either(reduce(both, foldable), is_partial), is_partial
            )


def make_static_distributed_tensor(
    dtype: DTypeLike, distribution: TileDistribution
) -> StaticDistributedTensor:
    """A tile whose elements are not yet defined."""
    return StaticDistributedTensor(dtype, distribution)


def require_tiles(*tiles: object) -> None:
    for tile in tiles:
        if not isinstance(tile, StaticDistributedTensor):
            raise gs.CompileError(
                f"expected a distributed tensor, not {type(tile).__name__}: "
                "get one from load_tile or make_static_distributed_tensor"
            )


def require_machine_wave(distribution: TileDistribution) -> None:
    if not isinstance(distribution, TileDistribution):
        raise gs.CompileError(f"expected a TileDistribution, not {type(distribution).__name__}")
    if distribution.wave_size != gs.warp_size():
        lane = distribution.ps[-1]
        factors = " x ".join(f"{part} = {distribution.length_of[part]}" for part in lane)
        raise gs.CompileError(
            f"this distribution has {distribution.wave_size} lanes ({factors or 'no factors'}), "
            f"but a wave of this machine has {gs.warp_size()}: change those factors, "
            "or launch on another machine"
        )


def get_partition_index(distribution: TileDistribution) -> Index:
    """This thread's Ps. With only a lane P, each wave of the block holds a tile of its own."""
    require_machine_wave(distribution)
    threads = distribution.num_threads
    if len(distribution.ps) == 1 and block_size() % threads == 0:
        return (gs.lane_id(),)
    if block_size() != threads:
        raise gs.CompileError(
            f"this distribution needs {threads} threads (P lengths {distribution.ps_lengths}), "
            f"but the block has {block_size()}"
        )
    return gs.warp_id(), gs.lane_id()


def get_x_indices_from_distributed_indices(
    distribution: TileDistribution, index: DistributedIndex
) -> Index:
    """Where in the tile one of this thread's elements lies."""
    return distribution.calculate_index(get_partition_index(distribution), distribution.slot(index))


def sweep_tile_span(span: Sequence[int], visit: Callable[[tuple[int, ...]], object]) -> None:
    """Call `visit` for each place that this thread holds along one dim, in ascending order."""
    for index in product(*map(range, span)):
        call(visit, index)


def sweep_tile(tile: StaticDistributedTensor, visit: Callable[[DistributedIndex], object]) -> None:
    """Call `visit` with the index of each of this thread's elements, in the tile's order."""
    require_tiles(tile)
    for index in tile.distribution.distributed_indices():
        call(visit, index)


def speaks_for_copies(
    tile: StaticDistributedTensor, digits: dict[Component, Integer], rs: Iterable[Component]
) -> Condition:
    """Whether this thread is the first along each of `rs` that holds copies."""
    return reduce(both, [either(tile.replication[r].partial, digits[r] == 0) for r in rs], True)
