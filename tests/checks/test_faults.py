"""Broken barriers, hangs and overruns, beside their repairs."""

import numpy as np
import pytest

import gpusim as gs
from primitives import cute
from tests.checks.twins import Suite, X, global_thread

SUITE = Suite()
DIVERGENT, MOVE_IT = "divergent-barrier", "move the barrier"


@SUITE.add(DIVERGENT, 2, 128, X[:256], "thread 64 of block 0 (and 63 more")
def barrier_in_one_branch(x, y, flags, fixed):
    if gs.thread_idx.x < 64 or fixed:
        gs.barrier()  # bug
    y[global_thread()] = x[global_thread()]  # other


@SUITE.add(DIVERGENT, 1, 128, [1] * 5 + [2], MOVE_IT)
def barrier_in_the_second_arm(x, y, flags, fixed):
    t = gs.thread_idx.x
    if t < 5:
        y[t] = 1  # other
    else:
        if not fixed:
            gs.barrier()  # bug
        y[t] = 2


@SUITE.add(DIVERGENT, 1, 128, [1, 2] * 64, "waits at another")
def a_barrier_in_each_arm(x, y, flags, fixed):
    t = gs.thread_idx.x
    if (t if not fixed else gs.block_idx.x) % 2 == 0:
        gs.barrier()  # bug
    else:
        gs.barrier()  # other
    y[t] = 1 + t % 2


@SUITE.add(DIVERGENT, 1, 128, [2] * 72 + [1] * 56, MOVE_IT)
def trips_that_differ_by_thread(x, y, flags, fixed):
    t, count = gs.thread_idx.x, 0
    for i in range(t, 256 if fixed else 200, 128):
        count += i < 200
        gs.barrier()  # bug
    y[t] = count  # other


@SUITE.add(DIVERGENT, 1, 128, [3] * 64, MOVE_IT)
def skipping_it_and_working_on_the_next_trip(x, y, flags, fixed):
    t = gs.thread_idx.x
    for _ in gs.loop(3):
        if t < 64 or not fixed:
            y[t] += 1  # other
        if t < 64:
            gs.barrier()  # bug


@SUITE.add(DIVERGENT, 1, 128, 0, "later trip")
def reaching_it_on_different_trips(x, y, flags, fixed):
    for k in gs.loop(2):
        if k == (0 if fixed else gs.thread_idx.x // 64):
            gs.barrier()  # bug


@SUITE.add(DIVERGENT, 1, 128, X[:100][::-1], MOVE_IT)
def only_leaving_is_harmless(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(100, np.int32)
    value = 0
    if t < 100:
        tile[t] = x[t]
        gs.barrier()  # bug
        value = tile[99 - t]
    y.store(t, (value,), t < 100 or not fixed)  # other


@SUITE.add("out-of-bounds", 1, 128, X[:128], "thread 127 of block 0")
def fault_just_before_a_barrier(x, y, flags, fixed):
    t, tile = gs.thread_idx.x, gs.shared(128, np.int32)
    tile[t + (not fixed)] = x[t]  # bug
    gs.barrier()
    y[t] = tile[t]


@SUITE.add("step-limit", 2, 64, [10] * 64, "thread 1 of block 0 (and 31 more")
def endless_loop(x, y, flags, fixed):
    i = x[gs.thread_idx.x] % 2
    while i != 10:  # bug
        i += 1 if fixed else 2
    y[gs.thread_idx.x] = i


@SUITE.add("deadlock", 2, 32, 1, "no running thread")
def waiting_for_a_flag_that_nobody_sets(x, y, flags, fixed):
    gs.atomic_store(flags, 0 if fixed else 1, 1)
    while gs.atomic_load(flags, 0) == 0:  # bug
        pass
    y[0] = 1


@SUITE.add("out-of-bounds", 1, 16, X[:40], "first")
def tile_that_overruns_into_its_neighbour(x, y, flags, fixed):
    t = gs.thread_idx.x
    first, second = gs.shared((10, 4), np.int32), gs.shared((10, 4), np.int32)
    second[0, 0] = 0
    tile = first[0 * t : 0 * t + 16, :]
    if t < 10 or not fixed:
        tile.store((t, 0), x.load(4 * t, 4))  # bug
        y.store(4 * t, tile.load((t, 0), 4))


@pytest.mark.parametrize(("twins", "name"), SUITE)
def test_the_bug_is_found_and_its_repair_is_clean(twins, name):
    twins.check_bug(name)
    twins.check_repair(name)


@pytest.mark.parametrize("twins", [barrier_in_one_branch, fault_just_before_a_barrier])
def test_these_are_found_with_the_checks_off(twins):
    with pytest.raises(gs.KernelError, match=twins.kind):
        twins.launch("h100", fixed=False, check=False)


@pytest.mark.parametrize("loop", [range, gs.loop])
def test_threads_that_have_left_are_not_waited_for_and_their_writes_are_seen(loop, machine):
    @gs.kernel
    def fold(x, y):
        t, partial = gs.thread_idx.x, gs.shared(128, np.int32)
        value = x[t]
        for step in loop(7):
            if t >= 64 >> step:
                partial[t] = value
                return
            gs.barrier()
            value += partial[t + (64 >> step)]
        y[0] = value

    y = np.zeros(1, np.int32)
    fold[1, 128](X, y, machine=machine, timing=False)
    assert y[0] == X[:128].sum()


def test_a_copy_between_different_shapes_is_refused_with_both():
    @gs.kernel
    def copy(src, dst):
        cute.copy(src, dst)

    with pytest.raises(gs.CompileError, match=r"\(4, ?3\).*\(2, ?3\)"):
        copy[1, 1](np.zeros((4, 3), np.int32), np.zeros((2, 3), np.int32))


def test_the_surplus_threads_of_a_tiled_copy_are_named():
    tiled = cute.make_tiled_copy(
        cute.CopyAtom(cute.UniversalCopy(32), np.int32), gs.Layout(8), gs.Layout(1)
    )

    @gs.kernel
    def copy(src, dst):
        mine = tiled.get_slice(gs.thread_idx.x)
        cute.copy(tiled, mine.partition_S(src), mine.partition_D(dst))

    src, dst = X[:64], np.zeros(64, np.int32)
    with pytest.raises(gs.KernelError, match=r"thread 8 of block 0 \(and 23 more.*only 8 threads"):
        copy[1, 32](src, dst, timing=False)
    copy[1, 8](src, dst, timing=False)
    assert (dst == src).all()
