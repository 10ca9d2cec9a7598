"""What a finding says, and what checking costs."""

import tracemalloc

import numpy as np
import pytest

import gpusim as gs
from gpusim.checks import search
from gpusim.driver import checking
from primitives import cute
from tests.checks.test_communication import lock
from tests.checks.twins import global_thread
from tests.support import line_of


def findings_of(launcher, *args, **options):
    with pytest.raises(gs.KernelError) as caught:
        launcher(*args, timing=False, **options)
    return caught.value.findings


@pytest.fixture
def reruns(monkeypatch):
    seen, run = [], checking._Rerun.run
    monkeypatch.setattr(checking._Rerun, "run", lambda *args: seen.append(run(*args)))
    return seen


@gs.kernel
def two_writers(t, first, second, is_shared: gs.Const):
    """Threads (0, 0) and (3, 1) write to these elements of `t`, or of a tile with that layout."""
    tile = gs.shared(t, np.float16) if is_shared else t
    if gs.block_idx.y == 1 and gs.thread_idx.x == 3 * gs.thread_idx.y:
        if gs.thread_idx.y == 0:
            tile[first] = 1
        else:
            tile[second] = 2


SWIZZLED = gs.SwizzledLayout(gs.Swizzle(3, 3, 3), 0, gs.Layout((8, 64), (64, 1)))


@pytest.mark.parametrize(
    ("t", "name"),
    [
        (np.zeros((8, 64), np.int8), "t"),
        (np.zeros((64, 16), np.float64).T[::-2], "t"),
        ((8, 65), "tile"),
        (gs.Layout(((2, 4), 64), ((1, 128), 2)), "tile"),
        (SWIZZLED, "tile"),
    ],
)
def test_a_race_names_both_threads_and_the_element(t, name):
    (finding,) = findings_of(two_writers[(1, 2), (32, 2)], t, (5, 9), (5, 9), name == "tile")
    sides = [(side.block, side.thread, side.tensor, side.element) for side in finding.accesses]
    assert sides == [((0, 1, 0), thread, name, (5, 9)) for thread in ((3, 1, 0), (0, 0, 0))]
    assert f"thread (3, 1) of block (0, 1) writes {name}[5, 9]" in finding.message
    assert "(tile[first] = 1)" in finding.message
    two_writers[(1, 2), (32, 2)](t, (5, 9), (5, 10), name == "tile", timing=False)


@gs.kernel
def copy(src, dst):
    dst[global_thread()] = src[global_thread()]


def test_arguments_that_overlap_race_under_their_own_names():
    x = np.arange(129, dtype=np.int32)
    (finding,) = findings_of(copy[1, 128], x[:-1], x[1:])
    write, read = finding.accesses
    assert (write.tensor, write.element, read.tensor, read.element) == ("dst", (31,), "src", (32,))
    copy[1, 64](x[:-1:2], x[1::2], timing=False)
    assert (x[1::2] == x[:-1:2]).all()


def test_lanes_of_one_access_may_use_different_arrays():
    @gs.kernel
    def scatter(a, b, lanes_each):
        t = gs.thread_idx.x
        [a, b][t % 2][t // lanes_each] = t

    a, b = np.zeros(16, np.int32), np.zeros(16, np.int32)
    scatter[1, 32](a, b, 2, timing=False)
    assert findings_of(scatter[1, 32], a, b, 4)[0].count == 16
    assert findings_of(scatter[1, 32], a, a, 2)[0].count == 16


def test_a_race_inside_a_primitive_is_at_the_line_that_called_it():
    @gs.kernel
    def everyone_copies(src, dst):
        cute.copy(src[gs.thread_idx.x, :], dst)

    with pytest.raises(gs.KernelError) as caught:
        everyone_copies[1, 2](np.arange(8.0).reshape(2, 4), np.zeros(4), timing=False)
    assert line_of(caught.value) == "cute.copy(src[gs.thread_idx.x, :], dst)"
    assert "primitives" in caught.value.findings[0].accesses[0].stack[-1].file


@gs.kernel
def queue(order, state, trips):
    """Long enough for blocks to take turns. It has suspects, and padding that is never used."""
    t, padding = gs.thread_idx.x, gs.shared(64, np.int32)
    for _ in range(trips):
        value = gs.select(t < 64, t, padding[t % 64])
        if t % 16 == 0:
            lock(state, 0)
            order[state[1]] = 1000 * gs.block_idx.x + value
            state[1] += 1
            gs.fence()
            gs.atomic_store(state, 0, 0)
    if t == 0:
        print("done", gs.block_idx.x)


def test_checking_changes_no_value_count_cycle_or_order(machine, reruns, capsys):
    results = []
    for check in (False, True):
        order, state = np.zeros(3 * 4 * 200, np.int32), np.zeros(2, np.int32)
        run = queue[3, 64](order, state, 200, machine=machine, check=check)
        results.append((order.tolist(), run.counters, run.cycles, capsys.readouterr().out))
        assert len(reruns) >= 2 if check else not reruns
    assert results[0] == results[1]
    assert (np.diff(order // 1000) < 0).any()


def test_a_racy_kernel_runs_with_the_checks_off():
    x = np.arange(129, dtype=np.int32)
    copy[1, 128](x[:-1], x[1:], check=False, timing=False)
    assert x[1] == 0


def test_a_fault_comes_first_and_the_races_before_it_follow():
    @gs.kernel
    def both(y):
        y[0] += 1
        y[gs.thread_idx.x] = 0

    kinds = [finding.kind for finding in findings_of(both[1, 64], np.zeros(8, np.int32))]
    assert kinds == ["out-of-bounds", "race"]


def test_a_read_that_comes_too_early_is_a_race_and_no_more():
    @gs.kernel
    def early(y):
        t, tile = gs.thread_idx.x, gs.shared(64, np.int32)
        y[t] = tile[63 - t]
        tile[t] = t

    assert [finding.kind for finding in findings_of(early[1, 64], np.zeros(64, "i4"))] == ["race"]


@gs.kernel
def accumulate(src, dst):
    dst[global_thread()] += src[global_thread()]


@gs.kernel
def replicate(src, dst):
    for _ in range(2):
        dst[global_thread() // 2] = src[global_thread() // 2]


def extra_bytes(launcher, *arrays):
    peaks = []
    for check in (True, False, True):
        tracemalloc.start()
        launcher(*arrays, timing=False, check=check)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return peaks[2] - peaks[1]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("kernel", [copy, accumulate, replicate])
def test_a_clean_kernel_takes_at_most_twelve_bytes_for_each_word_written(kernel, dtype, reruns):
    src, dst = np.ones(1 << 21, dtype), np.zeros(1 << 20, dtype)
    assert extra_bytes(kernel[4096 * (1 + (kernel is replicate)), 256], src, dst) <= 3 * dst.nbytes
    assert not reruns


def test_arrays_that_are_only_read_or_only_updated_by_atomics_take_none():
    @gs.kernel
    def histogram(src, bins):
        gs.atomic_add(bins, src[global_thread()], 1)

    src, bins = np.arange(1 << 20, dtype=np.int32), np.zeros(1 << 20, np.int32)
    small, large = (
        extra_bytes(histogram[n // 256, 256], src[:n], bins[:n]) for n in (1 << 19, 1 << 20)
    )
    assert large - small < 4096


@gs.kernel
def chain(prefix, ready, skips_fence):
    b = gs.block_idx.x
    while b > 0 and gs.atomic_load(ready, b - 1) == 0:
        pass
    gs.fence()
    prefix[b] = 1 + (prefix[b - 1] if b > 0 else 0) + (prefix[0] if b > 0 else 0)
    if b != skips_fence:
        gs.fence()
    gs.atomic_store(ready, b, 1)


def test_order_passes_down_a_long_chain_of_blocks_and_one_weak_link_is_found():
    prefix, ready = np.zeros(20_000, np.int32), np.zeros(20_000, np.int32)
    (finding,) = findings_of(chain[20_000, 1], prefix, ready, 12_345)
    assert (finding.count, finding.accesses[1].block) == (1, (12_345, 0, 0))
    chain[20_000, 1](prefix, ready, -1, timing=False)
    assert prefix[-1] == 2 * 20_000 - 1


@gs.kernel
def hand_on(values, ready, out, late_thread, readers: gs.Const):
    """Each block reads what the one before wrote, and then overwrites it."""
    b, t = gs.block_idx.x, gs.thread_idx.x
    if global_thread() != late_thread:
        values[b, t] = t
    gs.fence()
    if global_thread() == late_thread:
        values[b, t] = t
    gs.barrier()
    if t == 0:
        gs.atomic_store(ready, b, 1)
        while b > 0 and gs.atomic_load(ready, b - 1) == 0:
            pass
        gs.fence()
    gs.barrier()
    if b > 0:
        out[b, t] = sum(values[b - 1, (t + k) % 128] for k in range(readers))
        if late_thread != -2:
            gs.barrier()
        values[b - 1, t] = 0


@pytest.mark.parametrize("machine", ["h100", "mi300x"])
@pytest.mark.parametrize(("dtype", "readers"), [(np.float16, 1), (np.int32, 3), (np.int64, 3)])
def test_an_array_that_fences_hand_on_is_checked_in_one_more_run(machine, dtype, readers, reruns):
    def launch(late_thread, readers=readers):
        values, out = np.zeros((2, 256, 128), dtype)
        ready = np.zeros(256, np.int32)
        hand_on[256, 128](values, ready, out, late_thread, readers, machine=machine, timing=False)
        return out

    assert (launch(-1)[1:, 5] == sum(range(5, 5 + readers))).all()
    assert len(reruns) == 1
    for many in (2, 6):
        with pytest.raises(gs.KernelError, match="race"):
            launch(-2, many)


def test_one_write_after_its_fence_is_found_in_an_array_that_is_handed_on():
    values, out = np.zeros((2, 64, 128), np.int32)
    findings = findings_of(hand_on[64, 128], values, np.zeros(64, np.int32), out, 30 * 128 + 7, 1)
    assert {(each.kind, each.accesses[1].element) for each in findings} == {("race", (30, 7))}


def test_a_word_that_every_block_reads_needs_no_history_for_each(monkeypatch):
    @gs.kernel
    def broadcast(value, ready, out):
        if global_thread() == 0:
            value[0] = 7
            gs.fence()
            gs.atomic_store(ready, 0, 1)
        while gs.atomic_load(ready, 0) == 0:
            pass
        gs.fence()
        out[global_thread()] = value[0]

    monkeypatch.setattr(search, "MOST_ROOM", search.FIRST_ROOM)
    out = np.zeros(1 << 18, np.int32)
    broadcast[1024, 256](np.zeros(1, np.int32), np.zeros(1, np.int32), out, timing=False)
    assert (out == 7).all()


def test_a_race_with_too_long_a_history_is_reported_with_the_count_so_far(monkeypatch):
    @gs.kernel
    def number(y):
        y[0] = global_thread()

    monkeypatch.setattr(search, "ROOM_FOR_COUNTING", search.FIRST_ROOM)
    (finding,) = findings_of(number[1024, 256], np.zeros(1, np.int32))
    assert search.FIRST_ROOM <= finding.count < 1 << 18
    assert "times or more" in finding.message


def test_a_history_past_the_limit_is_refused_and_no_array_changes(monkeypatch):
    monkeypatch.setattr(search, "FIRST_ROOM", 8)
    monkeypatch.setattr(search, "MOST_ROOM", 64)
    prefix, ready = np.zeros(100, np.int32), np.zeros(100, np.int32)
    with pytest.raises(gs.LaunchError, match="check=False"):
        chain[100, 1](prefix, ready, -1, timing=False)
    assert not prefix.any()


def test_a_race_is_found_after_the_sieve_has_run_out_of_time():
    """The more blocks a grid has, the fewer bits are left to count barriers."""

    @gs.kernel
    def late(y):
        t, tile = gs.thread_idx.x, gs.shared(64, np.int32)
        assert gs.block_idx.x == 0
        for k in gs.loop(40):
            tile[t] = k
            if k < 39:
                gs.barrier()
            y[t] = tile[63 - t]
            gs.barrier()

    findings = findings_of(late[1 << 30, 64], np.zeros(64, np.int32))
    assert [finding.kind for finding in findings] == ["assertion", "race"]
    assert findings[1].count == 64
