"""Classic CK's block reduction: a halving tree in shared memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import gpusim as gs
from gpusim.layout import row_major
from primitives.ck.convert import Scalar, type_convert
from primitives.ck.curve import ClusterDescriptor, make_cluster_descriptor
from primitives.ck.indices import constants
from primitives.ck.slice_window import Operator, block_size, call, thread_id


@dataclass(frozen=True, init=False)
class PartitionedBlockwiseReduction:
    """The block is a cluster of M x K threads. Each of the M rows is reduced over its K."""

    cluster: ClusterDescriptor
    op_reduce: Operator

    def __init__(
        self,
        *,
        thread_cluster_lengths: Sequence[int],
        thread_cluster_arrange_order: Sequence[int] | None = None,
        op_reduce: Operator,
    ) -> None:
        lengths = constants(thread_cluster_lengths, "thread_cluster_lengths", 2)
        cluster = make_cluster_descriptor(lengths, thread_cluster_arrange_order)
        vars(self).update(cluster=cluster, op_reduce=op_reduce)

    @gs.device
    def reduce(self, work_buffer: gs.Tensor, value: Scalar) -> Scalar:
        """The result of this thread's row. All threads must call it; the buffer is free after."""
        self._check(work_buffer)
        work = gs.Tensor(work_buffer, row_major(self.cluster.lengths))
        m, k = self.cluster.calculate_bottom_index(thread_id())
        work[m, k] = type_convert(value, work.dtype)
        gs.barrier()
        left = self.cluster.lengths[1]
        while left > 1:
            half = 1 << (left - 1).bit_length() - 1  # the largest power of two below `left`
            if k < left - half:
                folded = call(self.op_reduce, work[m, k], work[m, k + half])
                work[m, k] = type_convert(folded, work.dtype)
            gs.barrier()
            left = half
        result = work[m, 0]
        gs.barrier()
        return result

    def _check(self, work_buffer: gs.Tensor) -> None:
        threads = self.cluster.element_size
        if threads != block_size():
            raise gs.CompileError(
                f"thread_cluster_lengths {self.cluster.lengths} is {threads} threads, "
                f"but the block has {block_size()}: they must be equal"
            )
        if work_buffer.space != "shared" or work_buffer.size < threads:
            raise gs.CompileError(
                f"the work buffer has {work_buffer.size} elements in {work_buffer.space}: "
                f"pass gs.shared({threads}, dtype)"
            )
