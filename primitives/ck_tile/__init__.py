"""ck_tile: tiles spread over the registers of a block, to load, store, shuffle and reduce."""

from primitives.ck.convert import float_to_bf16, type_convert
from primitives.ck.curve import SpaceFillingCurve, make_cluster_descriptor
from primitives.ck.descriptor import (
    TensorDescriptor,
    make_naive_tensor_descriptor,
    make_naive_tensor_descriptor_packed,
    transform_tensor_descriptor,
)
from primitives.ck.transforms import (
    make_embed_transform,
    make_freeze_transform,
    make_left_pad_transform,
    make_merge_transform,
    make_pad_transform,
    make_pass_through_transform,
    make_right_pad_transform,
    make_slice_transform,
    make_unmerge_transform,
)
from primitives.ck.transforms import make_xor_with_modulo_transform as make_xor_transform
from primitives.ck.view import InMemoryDataOperation, TensorView, transform_tensor_view
from primitives.ck_tile.distribution import Owner, TileDistribution
from primitives.ck_tile.elementwise import (
    cast_tile,
    clear_tile,
    set_tile,
    set_tile_if,
    tile_elementwise_in,
    tile_elementwise_inout,
)
from primitives.ck_tile.encodings import (
    make_embed_tile_distribution_encoding,
    make_reduce_tile_distribution_encoding,
    make_static_tile_distribution,
)
from primitives.ck_tile.reduce import (
    block_tile_reduce,
    block_tile_reduce_cross_warp_sync,
    block_tile_reduce_sync,
    block_tile_reduce_xor_sync,
)
from primitives.ck_tile.shuffle import shuffle_tile, transpose_vectors
from primitives.ck_tile.tensor import (
    StaticDistributedTensor,
    get_partition_index,
    get_x_indices_from_distributed_indices,
    make_static_distributed_tensor,
    sweep_tile,
    sweep_tile_span,
)
from primitives.ck_tile.views import (
    make_naive_tensor_view,
    make_naive_tensor_view_packed,
    make_tensor_view,
    pad_tensor_view,
)
from primitives.ck_tile.warp import warp_shuffle, warp_shuffle_down, warp_shuffle_up
from primitives.ck_tile.window import (
    TileWindow,
    load_tile,
    make_tile_window,
    move_tile_window,
    store_tile,
    update_tile,
)

__all__ = [
    "InMemoryDataOperation",
    "Owner",
    "SpaceFillingCurve",
    "StaticDistributedTensor",
    "TensorDescriptor",
    "TensorView",
    "TileDistribution",
    "TileWindow",
    "block_tile_reduce",
    "block_tile_reduce_cross_warp_sync",
    "block_tile_reduce_sync",
    "block_tile_reduce_xor_sync",
    "cast_tile",
    "clear_tile",
    "float_to_bf16",
    "get_partition_index",
    "get_x_indices_from_distributed_indices",
    "load_tile",
    "make_cluster_descriptor",
    "make_embed_tile_distribution_encoding",
    "make_embed_transform",
    "make_freeze_transform",
    "make_left_pad_transform",
    "make_merge_transform",
    "make_naive_tensor_descriptor",
    "make_naive_tensor_descriptor_packed",
    "make_naive_tensor_view",
    "make_naive_tensor_view_packed",
    "make_pad_transform",
    "make_pass_through_transform",
    "make_reduce_tile_distribution_encoding",
    "make_right_pad_transform",
    "make_slice_transform",
    "make_static_distributed_tensor",
    "make_static_tile_distribution",
    "make_tensor_view",
    "make_tile_window",
    "make_unmerge_transform",
    "make_xor_transform",
    "move_tile_window",
    "pad_tensor_view",
    "set_tile",
    "set_tile_if",
    "shuffle_tile",
    "store_tile",
    "sweep_tile",
    "sweep_tile_span",
    "tile_elementwise_in",
    "tile_elementwise_inout",
    "transform_tensor_descriptor",
    "transform_tensor_view",
    "transpose_vectors",
    "type_convert",
    "update_tile",
    "warp_shuffle",
    "warp_shuffle_down",
    "warp_shuffle_up",
]
