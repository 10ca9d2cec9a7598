"""Races within a block, beside their repairs."""

import numpy as np
import pytest

import gpusim as gs
from tests.checks.twins import AMD, NVIDIA, Suite, X, global_thread

SUITE = Suite()
BARRIER, SYNC_WARP, ATOMIC, WAIT = "gs.barrier()", "gs.sync_warp()", "atomic", "cp_async_wait"


@SUITE.add("race", 1, 128, 128, ATOMIC)
def counting(x, y, flags, fixed):
    if fixed:
        gs.atomic_add(y, 0, 1)
    else:
        y[0] += 1  # bug


@SUITE.add("race", 1, 64, 64, "update is lost", AMD)
def counting_in_one_wavefront(x, y, flags, fixed):
    if fixed:
        gs.atomic_add(y, 0, 1)
    else:
        y[0] += 1  # bug


@SUITE.add("race", 1, 64, 2, "update is lost", AMD)
def storing_in_turn_what_was_read_together(x, y, flags, fixed):
    stale = y[0]  # other
    for lane in range(2):
        if gs.thread_idx.x == lane:
            y[0] = (y[0] if fixed else stale) + 1  # bug


@SUITE.add("race", 1, 32, [8] * 4, ATOMIC)
def shared_histogram(x, y, flags, fixed):
    t, bins = gs.thread_idx.x, gs.shared(4, np.int32)
    if t < 4:
        bins[t] = 0
    gs.barrier()
    if fixed:
        gs.atomic_add(bins, x[t] % 4, 1)
    else:
        bins[x[t] % 4] += 1  # bug
    gs.barrier()
    if t < 4:
        y[t] = bins[t]


@SUITE.add("race", 1, 128, 128, BARRIER)
def zeroing_a_counter_without_waiting(x, y, flags, fixed):
    total = gs.shared(1, np.int32)
    if gs.thread_idx.x == 0:
        total[0] = 0  # other
    if fixed:
        gs.barrier()
    gs.atomic_add(total, 0, 1)  # bug
    gs.barrier()
    y[0] = total[0]


@SUITE.add("race", 1, 128, 128, BARRIER)
def reading_a_counter_without_waiting(x, y, flags, fixed):
    gs.atomic_add(flags, 0, 1)  # other
    if fixed:
        gs.barrier()
    y[0] = flags[0]  # bug


@SUITE.add("race", 2, 128, X[:256].reshape(2, -1)[:, ::-1], BARRIER)
def read_after_write(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(128, np.int32)
    tile[t] = x[global_thread()]  # other
    if fixed:
        gs.barrier()
    y[global_thread()] = tile[127 - t]  # bug


@SUITE.add("race", 1, 128, X[:512].reshape(4, -1)[:, ::-1].sum(0), BARRIER)
def write_after_read_round_a_loop(x, y, flags, fixed):
    t, tile, total = gs.thread_idx.x, gs.shared(128, np.int32), 0
    for k in gs.loop(4):
        tile[t] = x[128 * k + t]  # bug
        gs.barrier()
        total += tile[127 - t]  # other
        if fixed:
            gs.barrier()
    y[t] = total


@gs.device
def block_sum(scratch, value):
    t = gs.thread_idx.x
    scratch[t] = value
    for distance in (64, 32, 16, 8, 4, 2, 1):
        gs.barrier()
        if t < distance:
            scratch[t] += scratch[t + distance]
    gs.barrier()


@SUITE.add("race", 1, 128, [X[:128].sum() + 128] * 128, BARRIER)
def two_reductions_on_one_scratch(x, y, flags, fixed):
    t, scratch = gs.thread_idx.x, gs.shared(128, np.int32)
    block_sum(scratch, x[t])
    first = scratch[0]  # other
    if fixed:
        gs.barrier()
    scratch[t] = 1  # bug
    gs.barrier()
    block_sum(scratch, scratch[t])
    y[t] = first + scratch[0]


@SUITE.add("race", 100, 32, np.cumsum(X[:32]), SYNC_WARP, NVIDIA)
def warp_scan(x, y, flags, fixed):
    t, scan = gs.thread_idx.x, gs.shared(32, np.int32)
    scan[t] = x[t]
    gs.sync_warp()
    for distance in (1, 2, 4, 8, 16):
        before = scan[t - distance] if t >= distance else 0  # other
        if fixed:
            gs.sync_warp()
        scan[t] += before  # bug
        if fixed:
            gs.sync_warp()
    y[t] = scan[t]


@SUITE.add("race", 1, 64, X[:64].sum(), SYNC_WARP, NVIDIA)
def unrolled_last_warp(x, y, flags, fixed):
    t, partial = gs.thread_idx.x, gs.shared(64, np.int32)
    partial[t] = x[t]
    gs.barrier()
    for distance in (32, 16, 8, 4, 2, 1):
        if t < distance:
            partial[t] += partial[t + distance]  # bug
        if fixed:
            gs.sync_warp()
    if t == 0:
        y[0] = partial[0]


@SUITE.add("race", 1, 128, X[:128] ^ 64, BARRIER)
def sync_warp_between_warps(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(128, np.int32)
    tile[t] = x[t]  # other
    (gs.barrier if fixed else gs.sync_warp)()
    y[t] = tile[t ^ 64]  # bug


@SUITE.add("race", 1, 32, X[16:32], SYNC_WARP, NVIDIA)
def sync_warp_without_the_writers(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(32, np.int32)
    tile[t] = x[t]  # other
    if t < 16 or fixed:
        gs.sync_warp()
    if t < 16:
        y[t] = tile[t + 16]  # bug


@SUITE.add("race", 1, 32, X[:32] ^ 1, SYNC_WARP, NVIDIA)
def a_shuffle_orders_nothing(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(32, np.int32)
    tile[t] = x[t]  # other
    partner = gs.shuffle_xor(t, 1)
    if fixed:
        gs.sync_warp()
    y[t] = tile[partner]  # bug


@SUITE.add("race", 1, 32, [0] + [7] * 31, SYNC_WARP)
def the_arms_of_a_branch_have_no_order(x, y, flags, fixed):
    t = gs.thread_idx.x
    if fixed:
        if t == 0:
            flags[0] = 7
        gs.sync_warp()
    if t == 0:
        if not fixed:
            flags[0] = 7  # other
    else:
        y[t] = flags[0]  # bug


@SUITE.add("race", 1, 128, X[:128] ^ 127, BARRIER)
def a_fence_is_no_barrier(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(128, np.int32)
    tile[t] = x[t]  # other
    (gs.barrier if fixed else gs.fence)()
    y[t] = tile[t ^ 127]  # bug


@SUITE.add("race", 4, 128, 1, "let one thread write")
def many_writers(x, y, flags, fixed):
    y[0] = 1 if fixed else global_thread()  # bug


@SUITE.add("race", 1, 32, 5, "let one thread write")
def one_writer_in_a_warp_differs(x, y, flags, fixed):
    y[0] = 6 if gs.thread_idx.x == 17 and not fixed else 5  # bug


@SUITE.add("race", 1, 128, 2, BARRIER)
def an_overwritten_value_still_races(x, y, flags, fixed):
    if gs.thread_idx.x == 0:
        y[0] = 1  # other
        y[0] = 2
    if fixed:
        gs.barrier()
    if gs.thread_idx.x == 127:
        y[0] = 2  # bug


@SUITE.add("race", 1, 128, np.arange(128, dtype=np.uint8).view(np.int32), ATOMIC)
def neighbouring_bytes(x, y, flags, fixed):
    t = gs.thread_idx.x
    if fixed:
        gs.Tensor(y, 128, dtype=np.uint8)[t] += t.astype(np.uint8)
    else:
        y[t // 4] |= t << 8 * (t % 4)  # bug


@SUITE.add("race", 1, 128, np.arange(128, dtype=np.int16).view(np.int32), BARRIER)
def halves_read_as_a_word(x, y, flags, fixed):
    t, words = gs.thread_idx.x, gs.shared(64, np.int32)
    gs.Tensor(words, 128, dtype=np.int16)[t % 64 * 2 + t // 64] = t % 64 * 2 + t // 64  # other
    if fixed:
        gs.barrier()
    if t < 64:
        y[t] = words[t]  # bug


@SUITE.add("race", 1, 128, np.repeat(X[:128], 4), "y[")
def vectors_that_overlap(x, y, flags, fixed):
    t = gs.thread_idx.x
    y.store(4 * t, (t,) * 4)  # other
    y[4 * t + 3 if fixed else (4 * t + 259) % 512] = t  # bug


@SUITE.add("race", 1, 128, X[:128] + 1, BARRIER)
def shifting_in_place(x, y, flags, fixed):
    t = gs.thread_idx.x
    after = x[t + 1]  # other
    if fixed:
        gs.barrier()
    x[t] = after  # bug
    y[t] = x[t]


@SUITE.add("race", 1, 128, [3] * 128, BARRIER)
def double_buffer_of_the_wrong_parity(x, y, flags, fixed):
    t, buffers = gs.thread_idx.x, [gs.shared(128, np.int32), gs.shared(128, np.int32)]
    buffers[0][t] = 0
    for k in gs.loop(3):
        gs.barrier()
        value = buffers[k % 2][127 - t]  # other
        buffers[(k + fixed) % 2][t] = value + 1  # bug
    y[t] = buffers[1][t]


@SUITE.add("race", 1, 32, X[:512].reshape(4, 32, 4).sum((0, 2)), WAIT, NVIDIA)
def two_stage_copy(x, y, flags, fixed):
    t, stages, total = gs.thread_idx.x, gs.shared((2, 128), np.int32), 0
    for k in gs.loop(5):
        gs.nvidia.cp_async(stages, (k % 2, 4 * t), x, 128 * k + 4 * t, 4)  # other
        gs.nvidia.cp_async_fence()
        if fixed:
            gs.nvidia.cp_async_wait(1)
        if k > 0:
            total += sum(stages.load((1 - k % 2, 4 * t), 4))  # bug
    y[t] = total


@SUITE.add("race", 1, 32, X[:32], WAIT, NVIDIA)
def waiting_for_too_few_groups(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(32, np.int32)
    gs.nvidia.cp_async(tile, t, x, t, 1)  # other
    gs.nvidia.cp_async_fence()
    gs.nvidia.cp_async_wait(0 if fixed else 1)
    gs.barrier()
    y[t] = tile[t]  # bug


@SUITE.add("race", 1, 32, X[:32], "cp_async_fence", NVIDIA)
def waiting_for_a_group_that_is_not_closed(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(32, np.int32)
    gs.nvidia.cp_async(tile, t, x, t, 1)  # other
    if fixed:
        gs.nvidia.cp_async_fence()
    gs.nvidia.cp_async_wait()
    y[t] = tile[t]  # bug


@SUITE.add("race", 1, 64, X[:64][::-1], "gs.barrier() between them, after the wait", NVIDIA)
def barrier_before_the_wait(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(64, np.int32)
    gs.nvidia.cp_async(tile, t, x, t, 1)  # other
    gs.nvidia.cp_async_fence()
    gs.barrier()
    gs.nvidia.cp_async_wait()
    if fixed:
        gs.barrier()
    y[t] = tile[63 - t]  # bug


@SUITE.add("race", 1, 32, X[:32], WAIT, NVIDIA)
def overwriting_the_source_of_a_copy(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(32, np.int32)
    gs.nvidia.cp_async(tile, t, x, t, 1)  # other
    gs.nvidia.cp_async_fence()
    if fixed:
        gs.nvidia.cp_async_wait()
    x[t] = 0  # bug
    gs.nvidia.cp_async_wait()
    y[t] = tile[t]


@SUITE.add("race", 1, 32, X[:32], SYNC_WARP, NVIDIA)
def ldmatrix_hands_rows_to_other_lanes(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared((32, 4), np.int32)
    tile.store((t, 0), x.load(4 * t, 4))  # other
    if fixed:
        gs.sync_warp()
    y[t] = gs.nvidia.ldmatrix(tile, (t, 0))[0]  # bug


@pytest.mark.parametrize(("twins", "name"), SUITE)
def test_the_bug_is_found_and_its_repair_is_clean(twins, name):
    twins.check_bug(name)
    twins.check_repair(name)


@pytest.mark.parametrize("twins", [warp_scan, unrolled_last_warp, a_shuffle_orders_nothing])
def test_lockstep_orders_the_lanes_of_a_wavefront(twins):
    twins.launch("mi300x", fixed=False)
    assert (twins.y[: np.size(twins.expected)] == twins.expected).all()


def test_there_is_one_finding_for_each_pair_of_lines_with_a_count():
    with pytest.raises(gs.KernelError) as caught:
        warp_scan.launch("h100", fixed=False)
    (finding,) = caught.value.findings
    # In each block, 32 - d lanes overwrite what step d read, and from step 2 on as many read too.
    racing_reads = sum(32 - distance for distance in (2, 4, 8, 16))
    assert finding.count == 100 * (5 * 31 + racing_reads)
    assert f"{finding.count:,} times" in finding.message
