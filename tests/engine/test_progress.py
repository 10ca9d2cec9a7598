"""Threads that wait for each other end; those that cannot are stopped and named."""

import numpy as np
import pytest

import gpusim as gs
from tests.support import line_of


def finding_of(launch, *args, **options):
    with pytest.raises(gs.KernelError) as caught:
        launch(*args, **options)
    return caught.value.findings[0]


@gs.device
def add_under_lock(lock, total, amount):
    while gs.atomic_cas(lock, 0, 0, 1) != 0:
        pass
    gs.fence()
    total[0] += amount
    gs.fence()
    gs.atomic_store(lock, 0, 0)


def test_a_lock_passes_between_lanes_and_they_meet_again_after_it(machine):
    @gs.kernel
    def locked(lock, total, ballots):
        for trip in gs.loop(2):
            before = gs.ballot(True)
            add_under_lock(lock, total, gs.thread_idx.x)
            ballots[gs.block_idx.x, gs.thread_idx.x, trip] = before & gs.ballot(True)

    total, ballots = np.zeros(1, np.int32), np.zeros((3, 128, 2), np.uint64)
    locked[3, 128](np.zeros(1, np.int32), total, ballots, machine=machine)
    assert total[0] == 6 * sum(range(128))
    assert (ballots == 2**machine.warp_size - 1).all()


@gs.kernel
def grid_barrier(arrived, x, y):
    block = gs.block_idx.x
    if gs.thread_idx.x == 0:
        x[block] = block
        gs.fence()
        gs.atomic_add(arrived, 0, 1)
        while gs.atomic_load(arrived, 0) < gs.grid_dim.x:  # waits
            pass
        gs.fence()
    gs.barrier()
    if gs.thread_idx.x == 33:
        y[block] = x[gs.grid_dim.x - 1 - block]


def test_resident_blocks_can_wait_for_each_other(machine):
    x, y = np.zeros((2, 200), np.int32)
    grid_barrier[200, 64](np.zeros(1, np.int32), x, y, machine=machine)
    assert y.tolist() == list(range(200))[::-1]


def test_waiting_for_a_block_that_cannot_be_resident_is_a_deadlock():
    x, y = np.zeros((2, 300), np.int32)
    finding = finding_of(grid_barrier[300, 1024], np.zeros(1, np.int32), x, y)
    assert (finding.kind, line_of(finding)[-7:]) == ("deadlock", "# waits")
    assert "264 of the 300 blocks" in finding.message
    assert not x.any()


@pytest.mark.parametrize("setter", [5, 70])
def test_a_plain_load_can_poll_for_a_later_lane_or_warp(setter):
    @gs.kernel
    def handshake(flag, out):
        if gs.thread_idx.x == 0:
            while flag[0] == 0:
                pass
            out[0] = flag[0]
        elif gs.thread_idx.x == setter:
            flag[0] = 9

    out = np.zeros(1, np.int32)
    handshake[1, 96](np.zeros(1, np.int32), out, check=False)
    assert out[0] == 9


def test_a_compare_and_swap_loop_keeps_its_warp_together():
    @gs.kernel
    def multiply(x, out):
        while True:
            seen = gs.atomic_load(x, 0)
            if gs.atomic_cas(x, 0, seen, seen * 3) == seen:
                break
        out[gs.thread_idx.x] = 1

    x = np.ones(1, np.int64)
    run = multiply[1, 32](x, np.zeros(32, np.int32))
    assert (x[0], run.counters.global_store_requests) == (3**32, 1)


@gs.kernel
def forever(x):
    x[gs.block_idx.x, gs.thread_idx.x] = 1
    while True:  # endless
        pass


@gs.kernel
def never_equal(x):
    i = gs.thread_idx.x * 2
    while i != 7:  # endless
        i += 2
        x[gs.block_idx.x, gs.thread_idx.x] = i


@pytest.mark.parametrize("kernel", [forever, never_equal])
@pytest.mark.parametrize("blocks", [1, 2000])
def test_an_endless_loop_is_stopped_at_its_line(kernel, blocks, monkeypatch):
    monkeypatch.setattr("gpusim.driver.execute._PATIENCE", 1 << 16)
    x = np.zeros((blocks, 64), np.int32)
    with pytest.raises(gs.KernelError, match=r"thread 0 of block .*max_steps") as caught:
        kernel[blocks, 64](x, max_steps=1 << 20)
    assert caught.value.findings[0].kind == "step-limit"
    assert line_of(caught.value).endswith("# endless")
    assert caught.value.run.counters.instructions < 1 << 21  # one block's steps, not every block's
    assert not x.any()


def test_running_a_block_ahead_changes_nothing(monkeypatch):
    @gs.kernel
    def long(total, tickets):
        for _ in range(3000):
            gs.atomic_add(total, 0, 0.1 * gs.block_idx.x)
        tickets[gs.block_idx.x] = gs.atomic_add(total, 1, 1)

    def outcome(**options):
        total, tickets = np.zeros(2, np.float32), np.zeros(9, np.float32)
        run = long[9, 1](total, tickets, **options)
        return total.tolist(), tickets.tolist(), run.counters, run.cycles

    expected = outcome()
    assert outcome(timing=False, check=False) == (*expected[:3], None)
    monkeypatch.setattr("gpusim.driver.execute._PATIENCE", 1000)
    assert outcome() == expected


def test_threads_that_only_exit_may_skip_a_barrier(machine):
    @gs.kernel
    def reverse(x):
        t, held = gs.thread_idx.x, gs.shared(100, np.int32)
        if t < 100:
            held[t] = x[t]
            gs.barrier()
            x[t] = held[99 - t]

    x = np.arange(100, dtype=np.int32)
    reverse[1, 256](x, machine=machine)
    assert x.tolist() == list(range(100))[::-1]


def test_a_barrier_in_one_branch_with_work_after_it():
    @gs.kernel
    def broken(x):
        if gs.thread_idx.x < 40:
            gs.barrier()
        x[gs.thread_idx.x] = 1

    finding = finding_of(broken[1, 64], np.zeros(64))
    assert (finding.kind, line_of(finding)) == ("divergent-barrier", "gs.barrier()")
    assert [access.thread[0] for access in finding.accesses] == [0, 40]


def test_a_fault_just_before_a_barrier():
    @gs.kernel
    def broken(x):
        x[gs.thread_idx.x] = 1
        gs.barrier()

    assert finding_of(broken[1, 64], np.zeros(63)).accesses[0].thread == (63, 0, 0)
