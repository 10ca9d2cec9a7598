"""Classic Composable Kernel: descriptors, slice transfers, wrapper copies and a block reduction."""

from primitives.ck.convert import bf16_convert_rtn, type_convert
from primitives.ck.curve import ClusterDescriptor, SpaceFillingCurve, make_cluster_descriptor
from primitives.ck.descriptor import (
    TensorDescriptor,
    make_naive_tensor_descriptor,
    make_naive_tensor_descriptor_packed,
    transform_tensor_descriptor,
)
from primitives.ck.read_write import (
    ThreadGroupTensorSliceTransferV4r1,
    ThreadwiseTensorSliceTransferV3r1,
)
from primitives.ck.reduction import PartitionedBlockwiseReduction
from primitives.ck.transfer import ThreadGroupTensorSliceTransfer, ThreadwiseTensorSliceTransfer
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
    make_xor_transform,
    make_xor_with_modulo_transform,
)
from primitives.ck.view import (
    InMemoryDataOperation,
    TensorView,
    make_tensor_view,
    transform_tensor_view,
)
from primitives.ck.wrapper import blockwise_copy, copy, make_local_partition, make_local_tile, pad

__all__ = [
    "ClusterDescriptor",
    "InMemoryDataOperation",
    "PartitionedBlockwiseReduction",
    "SpaceFillingCurve",
    "TensorDescriptor",
    "TensorView",
    "ThreadGroupTensorSliceTransfer",
    "ThreadGroupTensorSliceTransferV4r1",
    "ThreadwiseTensorSliceTransfer",
    "ThreadwiseTensorSliceTransferV3r1",
    "bf16_convert_rtn",
    "blockwise_copy",
    "copy",
    "make_cluster_descriptor",
    "make_embed_transform",
    "make_freeze_transform",
    "make_left_pad_transform",
    "make_local_partition",
    "make_local_tile",
    "make_merge_transform",
    "make_naive_tensor_descriptor",
    "make_naive_tensor_descriptor_packed",
    "make_pad_transform",
    "make_pass_through_transform",
    "make_right_pad_transform",
    "make_slice_transform",
    "make_tensor_view",
    "make_unmerge_transform",
    "make_xor_transform",
    "make_xor_with_modulo_transform",
    "pad",
    "transform_tensor_descriptor",
    "transform_tensor_view",
    "type_convert",
]
