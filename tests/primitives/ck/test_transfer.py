import operator

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from primitives import catalog, ck
from tests.primitives.ck.support import new_log, on_both_machines, read_log, watch

DTYPES = [np.int8, np.uint16, np.float16, ml_dtypes.bfloat16, np.int32, np.float32, np.float64]


@gs.kernel
def add(a, b, c, steps):
    at = (gs.block_idx.x * 16, 0)
    transfer = ck.ThreadGroupTensorSliceTransfer(
        [a, b], [at, at], [c], [at], lambda x, y: x + y,
        slice_lengths=(16, 128), thread_cluster_lengths=(8, 16), vector_dim=1, scalar_per_vector=4,
    )  # fmt: skip
    for _ in range(steps):
        transfer.run()
        transfer.move_src_slice_window(0, (0, 128))
        transfer.move_src_slice_window(1, (0, 128))
        transfer.move_dst_slice_window(0, (0, 128))


@gs.kernel
def add_by_hand(a, b, c, steps):
    row, column = gs.block_idx.x * 16 + gs.thread_idx.x // 16 * 2, gs.thread_idx.x % 16 * 8
    for _ in range(steps):
        for i, j in ((0, 0), (0, 4), (1, 4), (1, 0)):
            at = (row + i, column + j)
            c.store(at, tuple(x + y for x, y in zip(a.load(at, 4), b.load(at, 4), strict=True)))
        column += 128


@on_both_machines
@pytest.mark.parametrize("steps", [1, 8])
def test_costs_no_more_than_the_same_kernel_by_hand(machine, steps):
    a, b = np.random.default_rng(0).random((2, 32, 128 * steps), np.float32)
    counters = []
    for kernel in (add, add_by_hand):
        c = np.zeros_like(a)
        counters.append(kernel[2, 128](a, b, c, steps, machine=machine).counters)
        assert (c == a + b).all()
    ours, by_hand = counters
    assert ours.instructions <= 1.2 * by_hand.instructions
    assert ours.global_load_requests == by_hand.global_load_requests


@gs.kernel
def ragged_add_by_hand(a, b, c):
    row, column = gs.block_idx.x * 16 + gs.thread_idx.x // 16 * 2, gs.thread_idx.x % 16 * 8
    for _ in gs.loop(0, a.shape[1], 128):
        for i, j in ((0, 0), (0, 4), (1, 4), (1, 0)):
            at = (row + i, column + j)
            inside = (at[0] < a.shape[0]) & (at[1] < a.shape[1])
            c.store(
                at, tuple(map(operator.add, a.load(at, 4, inside), b.load(at, 4, inside))), inside
            )
        column += 128


@pytest.mark.parametrize("reset", [True, False])
def test_padding_costs_no_more_than_guards_by_hand(reset):
    case = catalog.find("ck_transfer").case("mi300x", rows=30, columns=1000, reset=reset)
    by_hand = ragged_add_by_hand[2, 128](*case.args[:3], machine="mi300x").counters
    assert case.mismatch() is None
    assert case.run().counters.instructions <= 1.2 * by_hand.instructions


@pytest.mark.parametrize("step", [1, 2, 4])
def test_a_window_that_moves_off_vector_boundaries_still_splits_at_padding(step):
    @gs.kernel
    def kernel(src, dst, steps):
        view = ck.transform_tensor_view(src, [ck.make_pad_transform(4, 4, 4)], [[0]], [[0]])
        transfer = ck.ThreadwiseTensorSliceTransfer(
            [view], [(0,)], [dst], [(0,)], slice_lengths=(4,), scalar_per_vector=4
        )
        for _ in range(steps):
            transfer.run()
            transfer.move_src_slice_window(0, (step,))
            transfer.move_dst_slice_window(0, (4,))

    src = np.arange(1, 5, dtype=np.int32)
    expected = np.lib.stride_tricks.sliding_window_view(np.pad(src, 4), 4)[::step].ravel()
    dst = np.full_like(expected, -1)
    kernel[1, 1](src, dst, len(dst) // 4)
    assert (dst == expected).all()


@on_both_machines
@pytest.mark.parametrize("seed", range(14))
def test_random_ragged_transfers_match_numpy(machine, seed):
    """A run-time loop over a padded tensor, with idle threads and any reset flags."""
    rng = np.random.default_rng(seed)
    dtype, rank = DTYPES[seed % len(DTYPES)], int(rng.integers(1, 4))
    width, dim = int(rng.choice([1, 2, 4, 8])), int(rng.integers(rank))
    cluster, box = rng.integers(1, 5, rank), rng.integers(1, 3, rank)
    box[dim] *= width
    lengths = cluster * box
    step = lengths * (np.arange(rank) == rng.integers(rank))
    room = np.moveaxis(
        np.zeros(np.append(np.delete(lengths + 2 * step, dim), (lengths + 2 * step)[dim])), -1, dim
    )
    a, b, total, larger = (room.astype(dtype) for _ in range(4))  # contiguous along `dim`
    a[...], b[...] = rng.integers(1, 50, (2, *room.shape))
    inside = tuple(slice(rng.integers(n // 2, n) + 1) for n in room.shape)
    options = {
        "slice_lengths": lengths.tolist(),
        "thread_cluster_lengths": cluster.tolist(),
        "thread_cluster_arrange_order": rng.permutation(rank).tolist(),
        "dim_access_order": rng.permutation(rank).tolist(),
        "vector_dim": dim,
        "scalar_per_vector": width,
        "src_reset_coordinate_after_run": (rng.random(2) < 0.5).tolist(),
        "dst_reset_coordinate_after_run": (rng.random(2) < 0.5).tolist(),
    }
    tile, step, origins = lengths.tolist(), step.tolist(), [(0,) * rank] * 2

    @gs.kernel
    def kernel(a, b, total, larger, steps):
        srcs, dsts = [ck.pad(a, tile, invalid_value=60), b], [total, ck.pad(larger, tile)]
        transfer = ck.ThreadGroupTensorSliceTransfer(
            srcs, origins, dsts, origins, lambda x, y: (x + y, max(x, y)), **options
        )
        for _ in range(steps):
            transfer.run()
            for number in range(2):
                transfer.move_src_slice_window(number, step)
                transfer.move_dst_slice_window(number, step)

    threads = int(cluster.prod() + rng.choice([0, 3]))
    kernel[1, threads](a[inside], b, total, larger[inside], 3, machine=machine)
    padded, expected = np.full_like(a, 60), np.zeros_like(a)
    padded[inside], expected[inside] = a[inside], np.maximum(a, b)[inside]
    assert (total == padded + b).all()
    assert (larger == expected).all()


@on_both_machines
def test_three_sources_and_atomic_adds(machine):
    @gs.kernel
    def kernel(a, b, c, sums):
        at = (gs.block_idx.x * 4, 0)
        ck.ThreadGroupTensorSliceTransfer(
            [a, b, c],
            [at] * 3,
            [sums],
            [(0, 0)],
            lambda x, y, z: x * y + z,
            slice_lengths=(4, 16),
            thread_cluster_lengths=(4, 4),
            scalar_per_vector=4,
            dst_in_mem_op=ck.InMemoryDataOperation.ATOMIC_ADD,
        ).run()

    a, b, c = np.random.default_rng(0).integers(0, 9, (3, 12, 16), np.int32)
    sums = np.ones((4, 16), np.int32)
    kernel[3, 16](a, b, c, sums, machine=machine)
    assert (sums == 1 + (a * b + c).reshape(3, 4, 16).sum(axis=0)).all()


def test_a_bfloat16_add_is_done_in_float32_and_truncated():
    @gs.kernel
    def kernel(src, dst):
        ck.ThreadwiseTensorSliceTransfer(
            [src], [(0,)], [dst], [(0,)], slice_lengths=(1,), dst_in_mem_op="add"
        ).run()

    src, dst = np.array([[1.75 / 128], [1.0]], ml_dtypes.bfloat16)
    kernel[1, 1](src, dst)
    assert dst[0] == 1 + 1 / 128  # nearest would be 1 + 2 / 128


def test_two_runs_without_a_reset_start_from_the_last_access():
    @gs.kernel
    def kernel(src, dst):
        transfer = ck.ThreadwiseTensorSliceTransfer(
            [src], [(0,)], [dst], [(0,)], slice_lengths=(4,), src_reset_coordinate_after_run=False
        )
        transfer.run()
        transfer.set_dst_slice_origin(0, (4,))
        transfer.run()

    dst = np.zeros(8, np.int64)
    kernel[1, 1](np.arange(8), dst)
    assert dst.tolist() == [0, 1, 2, 3, 3, 4, 5, 6]


@gs.kernel
def read_window(src, descriptor, origin, dst):
    view = ck.make_tensor_view(src, descriptor)
    ck.ThreadwiseTensorSliceTransfer(
        [view], [(origin,)], [dst], [(0,)], slice_lengths=(4,), scalar_per_vector=4
    ).run()


def merged_rows(length, pitch):
    rows = ck.make_naive_tensor_descriptor((4, length), (pitch, 1))
    return ck.transform_tensor_descriptor(
        rows, [ck.make_merge_transform((4, length))], [[0, 1]], [[0]]
    )


def test_a_vector_may_cross_rows_only_if_they_are_packed():
    src, dst = np.arange(64, dtype=np.int8), np.zeros(4, np.int8)
    read_window[1, 1](src, merged_rows(6, 6), 4, dst)
    assert dst.tolist() == [4, 5, 6, 7]
    with pytest.raises(gs.CompileError, match="its elements are not always adjacent"):
        read_window[1, 1](src, merged_rows(6, 8), 4, dst)


def test_a_run_time_origin_that_splits_a_vector_is_a_finding():
    src, dst = np.arange(64, dtype=np.int8), np.zeros(4, np.int8)
    read_window[1, 1](src, merged_rows(8, 10), 20, dst)
    assert dst.tolist() == [24, 25, 26, 27]
    with pytest.raises(gs.KernelError, match="not adjacent in memory"):
        read_window[1, 1](src, merged_rows(8, 10), 14, dst)


def test_a_negative_origin_does_not_count_from_the_end():
    @gs.kernel
    def kernel(src, dst):
        ck.ThreadwiseTensorSliceTransfer([src], [(-1,)], [dst], [(0,)], slice_lengths=(4,)).run()

    with pytest.raises(gs.CompileError, match=r"index \(-1,\) lies before the start"):
        kernel[1, 1](np.zeros(4), np.zeros(4))


@pytest.mark.parametrize("width", [4, 8])
def test_a_swizzled_tensor_takes_vectors_up_to_its_chunk(width):
    @gs.kernel
    def kernel(src, dst):
        layout = gs.SwizzledLayout(gs.Swizzle(3, 2, 3), 0, gs.Layout((8, 32), (32, 1)))
        tile = gs.shared(layout, src.dtype)
        ck.blockwise_copy(src, tile, (8, 4), scalar_per_vector=width)
        gs.barrier()
        ck.blockwise_copy(tile, dst, (1, 32))

    src = np.arange(256, dtype=np.int16).reshape(8, 32)
    dst = np.zeros_like(src)
    if width == 4:
        kernel[1, 32](src, dst)
        assert (dst == src).all()
    else:
        with pytest.raises(gs.CompileError, match="would touch other elements"):
            kernel[1, 32](src, dst)


@on_both_machines
def test_read_then_write_transposes_with_vectors_on_both_sides(machine):
    @gs.kernel
    def kernel(src, dst, log, steps):
        views = [ck.pad(tensor, (1, 1)) for tensor in (src, dst)]
        transfer = ck.ThreadGroupTensorSliceTransferV4r1(
            views[0],
            (0, 0),
            lambda x: x + 1,
            views[1],
            (0, 0),
            abs,
            slice_lengths=(8, 8),
            thread_cluster_lengths=(2, 2),
            src_vector_dim=1,
            src_scalar_per_vector=2,
            dst_dim_access_order=(1, 0),
            dst_vector_dim=0,
            dst_scalar_per_vector=4,
            src_reset_coordinate_after_run=False,
            num_thread_scratch=2,
        )
        watch(log, {0: views[0]}, transfer.run_read, 0)
        for step in range(steps):
            transfer.move_src_slice_window((0, 8))
            transfer.run_read((step + 1) % 2)
            watch(log, {1: views[1]}, transfer.run_write, step % 2)
            transfer.move_dst_slice_window((0, 8))

    src = np.random.default_rng(0).integers(-99, 99, (8, 24), np.int32)
    dst, log = np.zeros((8, 24), np.float32, order="F"), new_log(6)
    kernel[1, 6](src, dst, log, 3, machine=machine)
    assert (dst == abs(src + 1)).all()
    first, *_, idle = read_log(log)
    assert first[:8] == [(0, offset, 2) for offset in (0, 2, 26, 24, 48, 50, 74, 72)]
    assert first[8:12] == [(1, offset, 4) for offset in (0, 8, 16, 24)]
    assert idle == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"thread_cluster_lengths": (3, 1)}, r"\(3, 1\) must divide slice_lengths \(4, 8\)"),
        ({"thread_cluster_lengths": (4,)}, r"\(4,\) has 1 dims, but 2"),
        ({"dim_access_order": (0, 1, 2)}, "each of the 2 dims once"),
        ({"vector_dim": 2}, "vector_dim is 2, but the slice has 2 dims"),
        ({"dst_in_mem_op": "mul"}, "'atomic_max', not 'mul'"),
        ({"src_reset_coordinate_after_run": [True]}, "has 1 items for 2 tensors"),
        ({"element_op": None}, "gives 2 results for 1 destinations"),
        ({"slice_lengths": (4096, 4096)}, "the limit is 16384"),
    ],
)
def test_refusals_name_the_users_line(changes, message):
    options = {
        "dst_origins": [(0, 0)],
        "element_op": operator.add,
        "slice_lengths": (4, 8),
        "thread_cluster_lengths": (2, 2),
    } | changes

    @gs.kernel
    def kernel(a):
        ck.ThreadGroupTensorSliceTransfer([a, a], [(0, 0), (0, 0)], [a], **options).run()

    with pytest.raises(gs.CompileError, match=message) as raised:
        kernel[1, 4](np.zeros((4, 8), np.float32))
    assert raised.value.file == __file__
