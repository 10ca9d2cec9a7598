"""`ck::wrapper`: tiles, partitions and copies of whole tensors.

Its layouts are `gs.Layout`, and its tensors `gs.Tensor` or views of one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gpusim as gs
from gpusim.layout.integers import Integer
from gpusim.layout.nested import flatten
from primitives.ck.convert import Scalar
from primitives.ck.indices import Index, as_index, ceil_divide, constants, times
from primitives.ck.transfer import ThreadGroupTensorSliceTransfer
from primitives.ck.transforms import Slice, make_right_pad_transform
from primitives.ck.view import TensorView, Viewable, as_view, transform_each_dim

_BAND = 8  # rows of tiles that consecutive blocks go down before they move right


def pad(
    tensor: Viewable, tile_lengths: Sequence[int], *, invalid_value: Scalar | None = None
) -> TensorView:
    """Pad each dim on the right to a multiple of the tile. Padding reads as 0 by default."""
    view = as_view(tensor)
    tile = constants(tile_lengths, "the tile's lengths", len(view.shape))
    pads = map(make_right_pad_transform, view.shape, padding_to(view.shape, tile))
    return transform_each_dim(view, list(pads), invalid_value)


def padding_to(shape: Index, tile: tuple[int, ...]) -> Index:
    return tuple(-length % multiple for length, multiple in zip(shape, tile, strict=True))


def make_local_tile(
    tensor: Viewable, tile_shape: Sequence[int], block_idxs: Sequence[Integer]
) -> TensorView:
    """One block's tile. In two dims the blocks are reordered, so that neighbours share cache."""
    view = as_view(tensor)
    tile = constants(tile_shape, "tile_shape", len(view.shape))
    block = as_index(block_idxs, "block_idxs", len(tile))
    if len(tile) == 2:
        block = _remap(block, tuple(map(ceil_divide, view.shape, tile)))
    return _box(view, tile, block)


@gs.device
def _remap(block: Index, tiles: Index) -> Index:
    """Number the blocks of each band of rows along its rows, and deal tiles down its columns."""
    row, column = block
    rows, columns = tiles
    top = row - row % _BAND
    number = row % _BAND * columns + column
    height = _band_height(rows, top)
    return top + number % height, number // height


@gs.device
def _band_height(rows: Integer, top: Integer) -> Integer:
    if isinstance(rows, int) and (rows < _BAND or rows % _BAND == 0):
        return max(1, min(rows, _BAND))  # a constant divisor costs far less
    return max(1, min(rows - top, _BAND))


def make_local_partition(tensor: Viewable, thread_layout: Any, thread_id: Integer) -> TensorView:
    """One thread's contiguous box. Surplus ids wrap, and a box may overhang unless padded."""
    view = as_view(tensor)
    threads = _thread_layout(thread_layout, len(view.shape))
    place = tuple(
        thread_id // stride % extent if stride and extent > 1 else 0
        for extent, stride in threads.leaves
    )
    return _box(view, tuple(map(ceil_divide, view.shape, threads.mode_sizes)), place)


def _box(view: TensorView, lengths: Index, place: Index) -> TensorView:
    slices = [
        Slice((length,), begin)
        for begin, length in zip(times(place, lengths), lengths, strict=True)
    ]
    return transform_each_dim(view, slices)


def _thread_layout(layout: Any, rank: int) -> gs.Layout:
    threads = layout if isinstance(layout, gs.Layout) else gs.Layout(layout)
    if len(threads.leaves) != threads.rank:
        raise gs.CompileError(
            f"the thread layout {threads} is nested: give one extent for each dim"
        )
    constants(threads.mode_sizes, "the thread layout's shape", rank)
    return threads


def copy(
    src: Viewable,
    dst: Viewable,
    *,
    dim_access_order: Sequence[int] | None = None,
    vector_dim: int | None = None,
    scalar_per_vector: int = 1,
) -> None:
    """This thread copies all of `src`. Either side may be memory or registers."""
    _copy(as_view(src), as_view(dst), None, dim_access_order, vector_dim, scalar_per_vector)


def blockwise_copy(
    src: Viewable,
    dst: Viewable,
    thread_layout: Any,
    *,
    dim_access_order: Sequence[int] | None = None,
    vector_dim: int | None = None,
    scalar_per_vector: int = 1,
) -> None:
    """The block copies `src`. Only the layout's shape counts: the access order arranges threads."""
    src, dst = as_view(src), as_view(dst)
    if src.in_registers or dst.in_registers:
        raise gs.CompileError(
            "blockwise_copy cannot reach another thread's registers: "
            "use ck.copy on a make_local_partition of the tensor in memory"
        )
    cluster = _thread_layout(thread_layout, len(src.shape)).mode_sizes
    _copy(src, dst, cluster, dim_access_order, vector_dim, scalar_per_vector)


def _copy(
    src: TensorView,
    dst: TensorView,
    cluster: Sequence[int] | None,
    order: Sequence[int] | None,
    vector_dim: int | None,
    scalar_per_vector: int,
) -> None:
    shape = constants(src.shape, "the shape of a copy's source", least=0)
    if constants(dst.shape, "the shape of a copy's destination", least=0) != shape:
        raise gs.CompileError(f"cannot copy a tensor of shape {shape} into one of {dst.shape}")
    for view in (src, dst):
        layout = view.tensor.layout
        if not view.descriptor.stages and len(flatten(layout.shape)) != layout.rank:
            raise gs.CompileError(
                f"the layout {layout} is nested: copy a make_local_tile of the tensor instead"
            )
    if 0 in shape:
        return
    origin = (0,) * len(shape)
    ThreadGroupTensorSliceTransfer(
        [src],
        [origin],
        [dst],
        [origin],
        slice_lengths=shape,
        thread_cluster_lengths=cluster,
        thread_cluster_arrange_order=order,
        dim_access_order=order,
        vector_dim=vector_dim,
        scalar_per_vector=scalar_per_vector,
    ).run()
