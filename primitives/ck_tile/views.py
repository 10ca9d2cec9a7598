"""Tensor views as ck_tile makes them: with a promised vector length, and with padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import gpusim as gs
from gpusim.layout.integers import Integer, equals
from primitives.ck.convert import Scalar
from primitives.ck.descriptor import (
    TensorDescriptor,
    make_naive_tensor_descriptor,
    make_naive_tensor_descriptor_packed,
)
from primitives.ck.indices import constants, is_power_of_two
from primitives.ck.transforms import make_pass_through_transform, make_right_pad_transform
from primitives.ck.view import TensorView, Viewable, as_operation, as_view, transform_each_dim
from primitives.ck.view import make_tensor_view as view_through
from primitives.ck.wrapper import padding_to


def make_tensor_view(
    tensor: gs.Tensor,
    descriptor: TensorDescriptor | None = None,
    guaranteed_vector_length: int = 1,
    *,
    dst_in_mem_op: str = "set",
) -> TensorView:
    """`tensor` in its own layout, or its storage addressed by `descriptor`.

    The guarantee is a promise that the last dim has stride 1, and that its rows are aligned for
    vectors of that many elements. Without it, tiles move one element at a time.
    """
    view = as_view(tensor) if descriptor is None else view_through(tensor, descriptor)
    (length,) = constants([guaranteed_vector_length], "guaranteed_vector_length")
    if not is_power_of_two(length):
        raise gs.CompileError(f"guaranteed_vector_length must be a power of two, not {length}")
    layout = view.tensor.layout
    strided = layout.layout if isinstance(layout, gs.SwizzledLayout) else layout
    strides = [stride for extent, stride in strided[-1].leaves if not equals(extent, 1)]
    if length > 1 and strides and not equals(strides[0], 1):
        raise gs.CompileError(
            f"vectors of {length} need a last dim of stride 1, but the layout is {layout}"
        )
    return replace(view, guaranteed_vector_length=length, dst_in_mem_op=as_operation(dst_in_mem_op))


def make_naive_tensor_view(
    buffer: gs.Tensor,
    lengths: Sequence[Integer],
    strides: Sequence[Integer],
    guaranteed_vector_length: int = 1,
    *,
    dst_in_mem_op: str = "set",
) -> TensorView:
    descriptor = make_naive_tensor_descriptor(lengths, strides)
    return make_tensor_view(
        buffer, descriptor, guaranteed_vector_length, dst_in_mem_op=dst_in_mem_op
    )


def make_naive_tensor_view_packed(
    buffer: gs.Tensor, lengths: Sequence[Integer], guaranteed_vector_length: int = 1
) -> TensorView:
    descriptor = make_naive_tensor_descriptor_packed(lengths)
    return make_tensor_view(buffer, descriptor, guaranteed_vector_length)


def pad_tensor_view(
    tensor: Viewable,
    tile_lengths: Sequence[int],
    do_pads: Sequence[bool] | None = None,
    *,
    invalid_value: Scalar | None = None,
) -> TensorView:
    """Pad the chosen dims (by default all) to multiples of the tile.

    Padding reads as `invalid_value`, by default 0. Choose the identity of the reduction to come.
    """
    view = as_view(tensor)
    tile = constants(tile_lengths, "the tile's lengths", len(view.shape))
    if do_pads is None:
        do_pads = [True] * len(tile)
    if len(do_pads) != len(tile):
        raise gs.CompileError(f"do_pads has {len(do_pads)} items for a view of shape {view.shape}")
    transforms = [
        make_right_pad_transform(length, padding) if do_pad else make_pass_through_transform(length)
        for length, padding, do_pad in zip(
            view.shape, padding_to(view.shape, tile), do_pads, strict=True
        )
    ]
    return transform_each_dim(view, transforms, invalid_value)
