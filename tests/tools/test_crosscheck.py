"""Comparing, on a stand-in for the card that gives whatever a test needs."""

import math

import numpy as np
import pytest

import gpusim as gs
from gpusim.cuda import profiler
from tests.cuda.cards import StandIn, needs_compiler
from tests.support import line_of

pytestmark = needs_compiler


@gs.kernel
def double_then_mark(x, y):
    row, t = gs.block_idx.y, gs.thread_idx.x
    y.store((row, 2 * t), tuple(2 * v for v in x.load((row, 2 * t), 2)))
    gs.barrier()
    if t % 8 == 5:
        y[row, 3 * t // 2] = -1


def marked(x, y):
    y[...] = 2 * x
    y[:, 3 * np.arange(5, 40, 8) // 2] = -1


def check_marked(monkeypatch, spoil=lambda y: None, **options):
    x, y = np.arange(252, dtype=np.float32).reshape(3, 84), np.zeros((3, 84), np.float32)
    StandIn(monkeypatch, lambda x, y: (marked(x[:, :80], y[:, :80]), spoil(y)), x, y)
    checked = gs.crosscheck(double_then_mark, (1, 3), 40, x, y, **options)
    assert not y.any()
    return checked


def test_equal_outputs_agree(monkeypatch, machine):
    checked = check_marked(monkeypatch, machine=machine)
    assert checked.ok and checked and checked.difference is None
    assert [(output.name, output.status) for output in checked.outputs] == [("y", "identical")]
    assert ("emulation" in str(checked)) == (machine.warp_size == 64) != (" us" in str(checked))


@pytest.mark.parametrize(
    ("index", "simulated", "thread", "text"),
    [((2, 75), 486, 37, "y.store("), ((1, 19), -1, 13, "y[row, 3 * t // 2] = -1")],
)
def test_a_difference_names_the_thread_and_line_that_wrote_last(
    monkeypatch, machine, index, simulated, thread, text
):
    def spoil(y):
        y[index] = y[2, 79] = 7

    checked = check_marked(monkeypatch, spoil, machine=machine)
    difference, writer = checked.difference, checked.difference.writer
    assert not checked.ok and not checked
    assert (difference.array, difference.index, difference.count) == ("y", index, 2)
    assert (difference.simulated, difference.device) == (simulated, 7)
    assert (writer.block, writer.thread) == ((0, index[0], 0), (thread, 0, 0))
    assert line_of(writer).startswith(text) and text in str(checked)


def test_an_element_that_no_thread_wrote_is_said_to_be_so(monkeypatch):
    checked = check_marked(monkeypatch, lambda y: np.negative(y[1, 82:], out=y[1, 82:]))
    assert "y[1, 82] is 0.0 (0x00000000) in the simulator and -0.0 (0x80000000)" in str(checked)
    assert checked.difference.writer is None


def test_the_writer_is_found_through_an_alias_and_an_atomic(monkeypatch):
    @gs.kernel
    def count(first, second):
        first[gs.thread_idx.x] = 1
        gs.barrier()
        if gs.thread_idx.x == 6:
            gs.atomic_add(second, 4, 1)

    x = np.zeros(8, np.int32)
    StandIn(monkeypatch, lambda x: x.fill(1), x)
    difference = gs.crosscheck(count, 1, 8, x, x[::-1]).difference
    assert (difference.array, difference.index, difference.writer.thread[0]) == ("first", (3,), 6)


@gs.kernel
def exponentials(x, near, exact, rounded):
    t, staged = gs.thread_idx.x, gs.shared(32, np.float32)
    staged[t] = math.exp(x[t])
    gs.barrier()
    near[t] = staged[31 - t]
    if staged[t] > 1:
        rounded[t] = 1
    exact[t] = x[t] * 3


@pytest.mark.parametrize(
    ("units", "statuses"),
    [
        ((2, 0, 0), ["within tolerance", "identical", "identical"]),
        ((200, 0, 0), ["different", "identical", "identical"]),
        ((0, 1, 0), ["identical", "different", "identical"]),
        ((0, 0, 1), ["identical", "identical", "different"]),
    ],
)
def test_only_floats_from_an_approximation_get_a_tolerance(monkeypatch, units, statuses):
    def compute(x, near, exact, rounded):
        near[::-1], exact[:], rounded[:] = np.exp(x.astype(float)), x * 3, x > 0
        for array, error in zip((near, exact, rounded), units, strict=True):
            array.view(np.int32)[4] += error

    x = np.linspace(-1, 1, 32, dtype=np.float32)
    args = (x, np.zeros_like(x), np.zeros_like(x), np.zeros(32, np.int32))
    StandIn(monkeypatch, compute, *args)
    checked = gs.crosscheck(exponentials, 1, 32, *args)
    near, exact, rounded = checked.outputs
    assert [output.status for output in checked.outputs] == statuses
    assert checked.ok == ("different" not in statuses)
    assert near.depends_on == rounded.depends_on == ("the approximate exp",)
    assert not (exact.depends_on or exact.tolerance or rounded.tolerance)
    assert near.tolerance.relative < 3e-6 and "the tolerance is 2e-06 of the value" in str(checked)


def test_float_atomics_may_add_in_any_order_but_not_lose_a_term(monkeypatch):
    @gs.kernel
    def add_up(x, total):
        gs.atomic_add(total, 0, x[gs.thread_idx.x])

    x, total = np.random.default_rng(0).random(1024, np.float32), np.zeros(1, np.float32)
    for terms, status in ((x[::-1], "within tolerance"), (x[1:], "different")):
        StandIn(monkeypatch, lambda _, y, terms=terms: y.fill(terms.cumsum()[-1]), x, total)
        (output,) = gs.crosscheck(add_up, 1, 1024, x, total).outputs
        assert (output.status, output.depends_on) == (status, ("the order of float atomics",))


def test_what_follows_from_an_atomics_result_is_order_dependent(monkeypatch):
    @gs.kernel
    def queue(count, by_address, by_branch, after):
        t = gs.thread_idx.x
        ticket = gs.atomic_add(count, 0, 1)
        by_address[ticket] = t
        if ticket == 0:
            by_branch[0] = t
        after[t] = t

    def backwards(count, by_address, by_branch, after):
        count[0], by_address[::-1], by_branch[0], after[:] = 8, range(8), 7, range(8)

    args = [np.zeros(8, np.int32) for _ in range(4)]
    StandIn(monkeypatch, backwards, *args)
    checked = gs.crosscheck(queue, 1, 8, *args)
    statuses = [output.status for output in checked.outputs]
    assert checked.ok and statuses == ["identical", *["order-dependent"] * 2, "identical"]
    assert not checked.exact_counters


def test_what_is_updated_under_a_lock_is_order_dependent(monkeypatch):
    @gs.kernel
    def locked(lock, x):
        while gs.atomic_cas(lock, 0, 0, 1):
            pass
        gs.fence()
        x[0] = x[0] * 2 + gs.block_idx.x
        gs.fence()
        gs.atomic_store(lock, 0, 0)

    StandIn(monkeypatch, lambda: None)
    checked = gs.crosscheck(locked, 3, 1, np.zeros(1, np.int32), np.zeros(1, np.int32))
    assert checked.outputs[1].status == "order-dependent"


def report(**counts):
    """Nsight Compute's CSV for one launch."""
    values = {m: 0 for metrics in profiler.METRICS.values() for m in metrics}
    values |= {profiler.METRICS[name][0]: count for name, count in counts.items()}
    rows = [f'"0","k","{metric}","{count:,}"' for metric, count in values.items()]
    return "\n".join(["==PROF== Hi", '"ID","Kernel Name","Metric Name","Metric Value"', *rows])


@pytest.mark.parametrize(("sectors", "ok"), [(32, True), (33, False)])
def test_counters_that_follow_from_addresses_must_be_equal(monkeypatch, sectors, ok):
    # Each row is 10 sectors and two requests. Row 1 starts inside a sector, so it takes 12.
    counts = {"global_load_requests": 6, "global_load_sectors": sectors, "cycles": 5000}
    counts |= {"global_store_requests": 12, "global_store_sectors": 47}
    monkeypatch.setattr(profiler, "_ncu", lambda *_: report(**counts))
    checked = check_marked(monkeypatch, counters=True)
    assert checked.ok == ok and ("MISMATCH" in str(checked)) != ok and "5,000" in str(checked)


def test_without_the_profiler_values_are_still_compared(monkeypatch):
    monkeypatch.setenv("PATH", "")
    checked = check_marked(monkeypatch, counters=True)
    assert checked.ok and not checked.counters
    assert "Counters skipped: Nsight Compute (ncu) is not on the PATH" in str(checked)


def test_a_function_that_is_no_kernel_is_refused():
    with pytest.raises(gs.LaunchError, match="is no kernel"):
        gs.crosscheck(marked, 1, 1)
