import operator

import numpy as np
import pytest

import gpusim as gs
from primitives import ck
from tests.primitives.ck.support import (
    for_each,
    on_both_machines,
    order_sensitive,
    results,
    scrambled,
)

CASES = results("partitioned_blockwise_reduction")


@gs.kernel
def reduce_rows(values, lengths, order, op, room: gs.Const):
    reduction = ck.PartitionedBlockwiseReduction(
        thread_cluster_lengths=lengths, thread_cluster_arrange_order=order, op_reduce=op
    )
    work = gs.shared(room, values.dtype)
    for row in gs.loop(values.shape[0]):
        values[row, gs.thread_idx.x] = reduction.reduce(work, values[row, gs.thread_idx.x])


def reduced(values, lengths, order, op, machine="mi300x"):
    values, threads = values.copy(), values.shape[1]
    reduce_rows[1, threads](values, tuple(lengths), tuple(order), op, threads, machine=machine)
    return values


@for_each(CASES)
def test_matches_upstream(case):
    (m, k), order = case["cluster_lengths"], case["arrange_order"]
    inputs = scrambled(m * k)
    result = reduced(inputs[None], (m, k), order, order_sensitive)[0].tolist()
    if k != 6:
        assert result == case["result"]
        return
    # Upstream drops columns 4 and 5. Here they are first folded into columns 0 and 1.
    f = order_sensitive
    c = inputs.reshape(m, k).T if order == [0, 1] else inputs.reshape(k, m)
    spread = np.repeat if order == [0, 1] else np.tile
    assert case["result"] == spread(f(f(c[0], c[2]), f(c[1], c[3])), k).tolist()
    assert result == spread(f(f(f(c[0], c[4]), c[2]), f(f(c[1], c[5]), c[3])), k).tolist()


@on_both_machines
@pytest.mark.parametrize(("m", "k"), [(1, 1), (5, 1), (3, 7), (2, 65), (1, 256)])
def test_any_cluster_can_reuse_its_buffer(machine, m, k):
    values = np.random.default_rng(k).integers(-99, 99, (3, m * k), np.int32)
    for op, reference in ((operator.add, np.sum), (max, np.max)):
        expected = reference(values.reshape(3, m, k), axis=2).repeat(k, axis=1)
        assert (reduced(values, (m, k), (0, 1), op, machine) == expected).all()


@pytest.mark.parametrize(
    ("threads", "room", "message"),
    [(16, 16, r"\(2, 4\) is 8 threads, but the block has 16"), (8, 4, r"gs.shared\(8, dtype\)")],
)
def test_refusals(threads, room, message):
    with pytest.raises(gs.CompileError, match=message):
        reduce_rows[1, threads](np.zeros((1, 16), np.int32), (2, 4), None, max, room)
