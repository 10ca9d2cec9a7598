"""Threads that signal to each other with atomics and fences, beside the ways to get it wrong."""

import numpy as np
import pytest

import gpusim as gs
from tests.checks.twins import Suite, X, global_thread

SUITE = Suite()
FENCE = "gs.fence()"


@SUITE.add("race", 8, 128, X[::-1], "separate launches")
def a_barrier_does_not_span_blocks(x, y, flags, fixed):
    i = global_thread()
    y[i] = x[1023 - i] if fixed else x[i]  # other
    gs.barrier()
    if not fixed:
        x[i] = y[1023 - i]  # bug


@SUITE.add("race", 8, 32, 8, "different blocks")
def one_thread_of_each_block_counts(x, y, flags, fixed):
    if gs.thread_idx.x == 0:
        if fixed:
            gs.atomic_add(y, 0, 1)
        else:
            y[0] += 1  # bug


@SUITE.add("race", 16, 64, X[:16].sum(), FENCE)
def last_block_reduction(x, y, flags, fixed):
    t, is_last = gs.thread_idx.x, gs.shared(1, np.bool_)
    if t == 0:
        flags[1 + gs.block_idx.x] = x[gs.block_idx.x]  # other
        if fixed:
            gs.fence()
        is_last[0] = gs.atomic_add(flags, 0, 1) == gs.grid_dim.x - 1
    gs.barrier()
    if is_last[0] and t < 16:
        gs.atomic_add(y, 0, flags[1 + t])  # bug


@SUITE.add("race", 8, 64, 1, "different blocks")
def the_last_block_resets_the_counter(x, y, flags, fixed):
    ticket = gs.shared(1, np.int32)
    if gs.thread_idx.x == 0:
        ticket[0] = gs.atomic_add(flags, 0, 1)  # other
    gs.barrier()
    if gs.thread_idx.x == 33 and ticket[0] == (7 if fixed else 6):
        flags[0] = 0  # bug
        y[0] = 1


@SUITE.add("race", 8, 1, 8, "different blocks")
def a_count_is_read_without_a_ticket(x, y, flags, fixed):
    ticket = gs.atomic_add(flags, 0, 1)  # other
    if ticket == 7 if fixed else gs.block_idx.x == 7:
        y[0] = flags[0]  # bug


@SUITE.add("race", 4, 128, X[:512].sum(), FENCE)
def last_block_signals_before_all_have_written(x, y, flags, fixed):
    i = global_thread()
    y[512 + i] = x[i]  # other
    gs.fence()
    if fixed:
        gs.barrier()
    if gs.thread_idx.x == 0 and gs.atomic_add(flags, 0, 1) == 3:
        for k in range(512):
            y[0] += y[512 + k]  # bug


@SUITE.add("race", 2, 1, 42, FENCE)
def the_fence_comes_before_the_data(x, y, flags, fixed):
    if gs.block_idx.x == 1:
        gs.fence()
        flags[1] = 42  # other
        if fixed:
            gs.fence()
        gs.atomic_store(flags, 0, 1)
    else:
        while gs.atomic_load(flags, 0) == 0:
            pass
        gs.fence()
        y[0] = flags[1]  # bug


@SUITE.add("race", 2, 1, 42, FENCE)
def the_reader_has_no_fence(x, y, flags, fixed):
    if gs.block_idx.x == 1:
        flags[1] = 42  # other
        gs.fence()
        gs.atomic_store(flags, 0, 1)
    else:
        while gs.atomic_load(flags, 0) == 0:
            pass
        if fixed:
            gs.fence()
        y[0] = flags[1]  # bug


@SUITE.add("race", 2, 1, 42, FENCE)
def the_reader_ignores_the_flag_and_is_lucky(x, y, flags, fixed):
    if gs.block_idx.x == 0:
        flags[1] = 42  # other
    gs.fence()
    ticket = gs.atomic_add(flags, 0, 1)
    gs.fence()
    if ticket == 1 if fixed else gs.block_idx.x == 1:
        y[0] = flags[1]  # bug


@SUITE.add("race", 2, 1, 1, "signal with an atomic")
def a_plain_flag(x, y, flags, fixed):
    if gs.block_idx.x == 0:
        while (gs.atomic_load(flags, 0) if fixed else flags[0]) == 0:  # other
            pass
        y[0] = 1
    elif fixed:
        gs.atomic_store(flags, 0, 1)
    else:
        flags[0] = 1  # bug


@gs.device
def lock(t, index):
    while gs.atomic_cas(t, index, 0, 1) != 0:
        pass
    gs.fence()


@SUITE.add("race", 3, 96, 288, FENCE)
def spin_lock(x, y, flags, fixed):
    lock(flags, 0)
    y[0] += 1  # bug
    if fixed:
        gs.fence()
    gs.atomic_exchange(flags, 0, 0)


@SUITE.add("race", 4, 1, 4, "different blocks")
def each_block_takes_its_own_lock(x, y, flags, fixed):
    which = 0 if fixed else gs.block_idx.x
    lock(flags, which)
    y[0] += 1  # bug
    gs.fence()
    gs.atomic_store(flags, which, 0)


@SUITE.add("race", 2, 128, [128, 128], "gs.barrier()")
def lock_in_shared_memory(x, y, flags, fixed):
    state = gs.shared(2, np.int32)
    state.store(0, (0, 0))
    gs.barrier()
    lock(state, 0)
    seen = state[1]  # other
    if fixed:
        state[1] = seen + 1
    gs.fence()
    gs.atomic_exchange(state, 0, 0)
    if not fixed:
        state[1] = seen + 1  # bug
    gs.barrier()
    y[gs.block_idx.x] = state[1]


@SUITE.add("race", 24, 32, np.cumsum(X[:24]), FENCE)
def decoupled_look_back(x, y, flags, fixed):
    """Status 1 says that a block's own sum is there, and 2 that its prefix is too."""
    b, sums = gs.grid_dim.x - 1 - gs.block_idx.x, y[512:]
    if gs.thread_idx.x == 0:
        total = sums[b] = x[b]
        gs.fence()
        gs.atomic_store(flags, b, 1)
        for before in range(b - 1, -1, -1):
            status = 0
            while status == 0:
                status = gs.atomic_load(flags, before)
            gs.fence()
            if status == 2:
                total += y[before]  # bug
                break
            total += sums[before]
        y[b] = total  # other
        if fixed:
            gs.fence()
        gs.atomic_store(flags, b, 2)


@SUITE.add("race", 4, 128, X[:512][::-1], FENCE)
def grid_barrier(x, y, flags, fixed):
    i = global_thread()
    y[512 + i] = x[i]  # other
    gs.barrier()
    if gs.thread_idx.x == 0:
        if fixed:
            gs.fence()
        gs.atomic_add(flags, 0, 1)
        while gs.atomic_load(flags, 0) < gs.grid_dim.x:
            pass
    gs.barrier()
    y[i] = y[1023 - i]  # bug


@SUITE.add("race", 3, 1, 42, FENCE)
def a_relay_passes_on_only_what_it_has_fenced(x, y, flags, fixed):
    b = gs.block_idx.x
    if b == 0:
        flags[8] = 42  # other
    else:
        while gs.atomic_load(flags, b - 1) == 0:
            pass
    if b != 1 or fixed:
        gs.fence()
    gs.atomic_store(flags, b, 1)
    if b == 2:
        y[0] = flags[8]  # bug


@SUITE.add("race", 3, 1, 42, FENCE)
def a_failed_swap_signals_nothing(x, y, flags, fixed):
    if gs.block_idx.x == 0:
        flags[1] = 42  # other
        gs.fence()
        gs.atomic_cas(flags, 0, 0 if fixed else 9, 0)
    elif gs.block_idx.x == 1:
        gs.atomic_add(flags, 0, 1)
    else:
        while gs.atomic_load(flags, 0) == 0:
            pass
        gs.fence()
        y[0] = flags[1]  # bug


@pytest.mark.parametrize(("twins", "name"), SUITE)
def test_the_bug_is_found_and_its_repair_is_clean(twins, name):
    twins.check_bug(name)
    twins.check_repair(name)
