"""A multiprocessor's queue for its load/store pipe, its instruction fetch and its wide products."""

import pytest

from gpusim.ir.costs import Cost
from gpusim.timing.state import WINDOW
from gpusim.tools.calibrate.solve import with_figures
from tests.timing import streams as s
from tests.timing.streams import stalled

WARM = with_figures(s.H100, {"multiprocessor.fetch_interval": 0})


def one_warp(code, words, figures=None):
    machine = with_figures(WARM, figures or {})
    return s.time_events(s.program(*code), s.begin(0) + words + s.end(), machine=machine)


@pytest.mark.parametrize("entries", [0, 10, 60])
def test_a_warp_runs_ahead_of_the_pipe_by_the_length_of_its_queue(entries):
    """Each store holds the pipe for 32 cycles, and the last issues when the queue has room."""
    words = (s.run(0) + s.touch(0, cost=32)) * 200
    code = [s.access("store", "shared"), s.jump()]
    timing = one_warp(code, words, {"multiprocessor.queue_entries": entries})
    last_issue = 32 * (199 - entries)
    assert stalled(timing, "shared memory pipe busy") == pytest.approx(last_issue - 199, abs=1)


def test_a_warp_does_not_leave_before_its_accesses_leave_the_queue():
    def cycles(stores):
        words = (s.run(0) + s.touch(0, cost=32)) * stores + s.run(2)
        return one_warp([s.access("store", "shared"), s.jump(), s.leave()], words).cycles

    assert cycles(20) - cycles(10) == 10 * 32


@pytest.mark.parametrize("backlog", [1000, 100_000])
def test_the_pipe_stands_still_while_the_memory_system_is_too_far_behind(backlog):
    """A line's 128 bytes hold the port for 128 cycles, and the pipe for one.

    The pipe learns of that at a window's end, so the stores go in bursts of a window's worth.
    """
    words = [word for line in range(200) for word in s.run(0) + s.touch(0, lines=[line])]
    figures = {"l1.store_bytes_per_cycle": 1.0, "l1.backlog_cycles": backlog}
    figures["multiprocessor.queue_entries"] = 0
    timing = one_warp([s.access("store", "global"), s.jump()], words, figures)
    last_burst = (199 // WINDOW * WINDOW - 1) * 128 - backlog
    waits = stalled(timing, "memory system busy"), stalled(timing, "L1 pipe busy")
    assert sum(waits) == pytest.approx(max(last_burst - 199, 0), rel=0.01)
    assert waits[1] <= sum(waits) / 100


@pytest.mark.parametrize("laps", [1, 3])
def test_straight_code_arrives_at_the_rate_of_fetching_only_the_first_time(laps):
    def cycles(length):
        code = [*[s.compute(Cost.FLOAT32)] * length, s.jump()]
        return one_warp(code, s.run(0) * laps, {"multiprocessor.fetch_interval": 5.0}).cycles

    assert cycles(400) - cycles(300) == 100 * (5 + laps - 1)


def test_a_jump_over_code_that_never_ran_waits_for_one_fetch():
    """Reading ahead hides the first fetch, so the second of two jumps pays in full."""
    skipped = [*[s.compute(Cost.FLOAT32)] * 999, s.jump()]
    words = s.run(998) + s.run(1998)
    timing = one_warp(skipped * 2, words, {"multiprocessor.fetch_interval": 5.0})
    assert stalled(timing, "instruction fetch") == WARM.multiprocessor.fetch_latency - 1


@pytest.mark.parametrize(("words", "passes"), [(1, 1), (2, 2)])
def test_a_wide_product_takes_two_passes_of_its_pipe(words, passes):
    def cycles(count):
        return one_warp([s.compute(Cost.MULTIPLY, range(words)), s.jump()], s.run(0) * count).cycles

    assert cycles(200) - cycles(100) == 100 * passes * WARM.operations.multiply.interval


def test_a_wide_product_holds_more_issue_slots():
    def cycles(count):
        code = [s.compute(Cost.MULTIPLY, [0, 1]), s.jump()]
        return one_warp(code, s.run(0) * count, {"multiprocessor.wide_product_slots": 9}).cycles

    assert cycles(200) - cycles(100) == 100 * (1 + 9)


@pytest.mark.parametrize(("lines_apart", "passes"), [(0, 1), (4, 1 + 3 * 0.5)])
def test_a_load_takes_more_passes_for_the_further_lines_that_it_awaits(lines_apart, passes):
    """Four lines that are in L1 take one pass. The first load's have come by the fence's end."""

    def busy(loads):
        words = s.run(0) + s.touch(0, lines=range(4))
        for number in range(1, loads + 1):
            first = number * lines_apart
            words += s.run(3) + s.touch(3, lines=range(first, first + 4))
        code = [s.access("load", "global"), s.compute(Cost.FENCE), s.jump()]
        timing = one_warp([*code, s.access("load", "global"), s.jump()], words, figures)
        return timing.utilisation["shared memory and L1 pipe"] * (
            timing.cycles - timing.launch_cycles
        )

    figures = {"l1.replay_share": 0.5}
    assert busy(40) - busy(20) == pytest.approx(20 * passes)
