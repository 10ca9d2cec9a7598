"""Operations on each slot of a thread's buffer. No data crosses lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from numpy.typing import DTypeLike

import gpusim as gs
from primitives.ck.convert import Scalar, dtype_of, type_convert
from primitives.ck.indices import Condition, Index
from primitives.ck.slice_window import Operator, call, call_each
from primitives.ck_tile.tensor import StaticDistributedTensor, get_partition_index, require_tiles


def tile_elementwise_in(
    element_op: Operator, *tiles: StaticDistributedTensor
) -> StaticDistributedTensor:
    """A new tile of `element_op(a, b, ...)`, in the type that it returns."""
    results = _apply(element_op, tiles)
    out = StaticDistributedTensor(dtype_of(results[0]), tiles[0].distribution)
    _assign(out, results, tiles)
    return out


def tile_elementwise_inout(element_op: Operator, *tiles: StaticDistributedTensor) -> None:
    """Replace each element of the first tile by `element_op(a, b, ...)`."""
    results = _apply(element_op, tiles)
    _assign(tiles[0], results, tiles)


def cast_tile(tile: StaticDistributedTensor, dtype: DTypeLike) -> StaticDistributedTensor:
    return tile_elementwise_in(lambda value: type_convert(value, dtype), tile)


def set_tile(tile: StaticDistributedTensor, value: Scalar) -> None:
    require_tiles(tile)
    for slot in tile.slots:
        tile.set_slot(slot, value)
    tile.mark_equal(tile.replication)


def clear_tile(tile: StaticDistributedTensor) -> None:
    set_tile(tile, 0)


def set_tile_if(
    tile: StaticDistributedTensor, value: Scalar, predicate: Callable[[Index], Condition]
) -> None:
    """Set the elements whose index in the tile satisfies `predicate`."""
    require_tiles(tile)
    thread = get_partition_index(tile.distribution)
    value = type_convert(value, tile.dtype)
    for slot in tile.slots:
        chosen = call(predicate, tile.distribution.calculate_index(thread, slot))
        tile.set_slot(slot, gs.select(chosen, value, tile.thread_buffer[slot]))


def _apply(element_op: Operator, tiles: Sequence[StaticDistributedTensor]) -> list[Scalar]:
    if not tiles:
        raise gs.CompileError("an elementwise operation needs at least one tile")
    require_tiles(*tiles)
    for tile in tiles[1:]:
        if tile.distribution.placement != tiles[0].distribution.placement:
            raise gs.CompileError(
                "the tiles of an elementwise operation must hold the same elements in the same "
                f"slots, but one has {tiles[0].distribution} and another {tile.distribution}"
            )
    results = call_each(element_op, *(tile.values() for tile in tiles))
    if results[0] is None or isinstance(results[0], tuple):
        raise gs.CompileError("an element op must return its result, which is one number")
    return results


def _assign(
    out: StaticDistributedTensor, values: list[Scalar], sources: Sequence[StaticDistributedTensor]
) -> None:
    for slot, value in enumerate(values):
        out.set_slot(slot, value)
    out.mark_computed_from(sources)
