"""Transfers that read a whole slice into registers before they write it.

The two halves have their own orders and vector dims, so a slice can be transposed with wide
accesses on both sides. Other work can go between them, to hide the latency of the reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gpusim as gs
from gpusim.layout.integers import Integer
from primitives.ck.convert import Scalar
from primitives.ck.indices import constants
from primitives.ck.slice_window import Operator, SliceWindow, call_each, make_share, make_walk
from primitives.ck.view import Viewable, as_view


class ThreadGroupTensorSliceTransferV4r1:
    """The block moves a slice, one box for each thread, through `num_thread_scratch` buffers.

    An element passes `src_element_op`, takes the destination's type, and passes `dst_element_op`.
    """

    def __init__(
        self,
        src: Viewable,
        src_origin: Sequence[Integer],
        src_element_op: Operator | None,
        dst: Viewable,
        dst_origin: Sequence[Integer],
        dst_element_op: Operator | None = None,
        *,
        slice_lengths: Sequence[int],
        thread_cluster_lengths: Sequence[int] | None,
        thread_cluster_arrange_order: Sequence[int] | None = None,
        src_dim_access_order: Sequence[int] | None = None,
        dst_dim_access_order: Sequence[int] | None = None,
        src_vector_dim: int | None = None,
        dst_vector_dim: int | None = None,
        src_scalar_per_vector: int = 1,
        dst_scalar_per_vector: int = 1,
        dst_in_mem_op: str = "set",
        src_reset_coordinate_after_run: bool = True,
        dst_reset_coordinate_after_run: bool = True,
        num_thread_scratch: int = 1,
    ) -> None:
        self.share = make_share(slice_lengths, thread_cluster_lengths, thread_cluster_arrange_order)
        box = self.share.lengths
        reads = make_walk(box, src_dim_access_order, src_vector_dim, src_scalar_per_vector)
        writes = make_walk(box, dst_dim_access_order, dst_vector_dim, dst_scalar_per_vector)
        src_at, dst_at = map(self.share.origin_in, (src_origin, dst_origin))
        self.src = SliceWindow(src, src_at, reads, src_reset_coordinate_after_run)
        self.dst = SliceWindow(dst, dst_at, writes, dst_reset_coordinate_after_run, dst_in_mem_op)
        self.src_element_op, self.dst_element_op = src_element_op, dst_element_op
        (count,) = constants([num_thread_scratch], "num_thread_scratch")
        self.scratch = gs.registers((count, *box), self.dst.view.dtype)

    @gs.device
    def run_read(self, thread_scratch_id: Integer = 0) -> None:
        if self.share.active:
            scratch, walk = as_view(self.scratch), self.src.walk
            for start in walk.starts:
                values = _apply(self.src_element_op, self.src.read(start))
                scratch.write((thread_scratch_id, *start), 1 + walk.vector_dim, values)
        self.src.finish_run()

    @gs.device
    def run_write(self, thread_scratch_id: Integer = 0) -> None:
        if self.share.active:
            scratch, walk = as_view(self.scratch), self.dst.walk
            for start in walk.starts:
                values = scratch.read((thread_scratch_id, *start), 1 + walk.vector_dim, walk.width)
                self.dst.write(start, _apply(self.dst_element_op, values))
        self.dst.finish_run()

    def run(self, thread_scratch_id: Integer = 0) -> None:
        self.run_read(thread_scratch_id)
        self.run_write(thread_scratch_id)

    def move_src_slice_window(self, step: Sequence[Integer]) -> None:
        self.src.move(step)

    def move_dst_slice_window(self, step: Sequence[Integer]) -> None:
        self.dst.move(step)

    def set_src_slice_origin(self, origin: Sequence[Integer]) -> None:
        self.src.set_origin(self.share.origin_in(origin))

    def set_dst_slice_origin(self, origin: Sequence[Integer]) -> None:
        self.dst.set_origin(self.share.origin_in(origin))


class ThreadwiseTensorSliceTransferV3r1(ThreadGroupTensorSliceTransferV4r1):
    """Each thread moves a whole slice, from origins of its own."""

    def __init__(self, *tensors_and_ops: Any, **options: Any) -> None:
        super().__init__(*tensors_and_ops, thread_cluster_lengths=None, **options)


def _apply(element_op: Operator | None, values: list[Scalar]) -> list[Scalar]:
    return values if element_op is None else call_each(element_op, values)
