"""Results that L2 gives only at the end of a window arrive as if they had been known at once."""

import pytest

from gpusim.ir.costs import Cost
from gpusim.timing.state import MOST_REQUESTS, WINDOW
from gpusim.tools.calibrate.solve import with_figures
from tests.timing import streams as s

LATENCY = 1000
STEADY = with_figures(
    s.H100,
    {
        "dram.latency": LATENCY,
        "dram.latency_spread": 0,
        "dram.refresh_cycles": 0,
        "l2.far_latency": 0,
        "l2.loaded_latency": 0,
        "l2.slice_spread": 0,
        "multiprocessor.fetch_interval": 0,
    },
)
LOAD, USE = s.access("load", "global", [0]), s.compute(Cost.FLOAT32, [1], [0])


def waited(timing, reason="global memory latency"):
    return s.stalled(timing, reason)


@pytest.mark.parametrize("delay", [0, 1, 10, 20, 40])
def test_a_load_takes_its_latency_wherever_in_a_window_it_issues(delay):
    code = s.program(*[s.compute(Cost.FLOAT32, [2], [2])] * delay, LOAD, USE, s.leave())
    words = s.begin(0) + s.run(0) + s.touch(delay, lines=[5], sectors=1) + s.end()
    assert waited(s.time_events(code, words, machine=STEADY)) == LATENCY - 1


def test_a_line_that_another_warp_has_just_sent_for_is_awaited_and_not_fetched_again():
    words = s.begin(0) + s.run(0, 0b11)
    words += s.touch(0, 0, [5], sectors=0b11) + s.touch(0, 1, [5], sectors=0b11) + s.end()
    timing = s.time_events(s.program(LOAD, USE, s.leave()), words, threads=64, machine=STEADY)
    assert waited(timing) == pytest.approx(2 * LATENCY, abs=10)
    assert (timing.dram_read_bytes, timing.l1_hit_rate) == (64, 0.5)


def test_a_fence_waits_for_a_load_of_its_own_window():
    code = s.program(LOAD, s.compute(Cost.FENCE), s.leave())
    words = s.begin(0) + s.run(0) + s.touch(0, lines=[5], sectors=1) + s.end()
    assert waited(s.time_events(code, words, machine=STEADY), "fence") == LATENCY - 2


def test_no_request_is_lost_when_a_window_has_more_than_it_can_hold():
    figures = {"l1.lines_per_cycle": 1000.0, "multiprocessor.queue_entries": 1024}
    code, words = s.program(LOAD, s.jump()), s.begin(0)
    for first in range(0, 8 * MOST_REQUESTS, 200):
        words += s.run(0) + s.touch(0, lines=range(first, first + 200), sectors=0b11)
    timing = s.time_events(code, words + s.end(), machine=with_figures(STEADY, figures))
    assert timing.dram_read_bytes == (first + 200) * 64


def test_memory_that_is_faster_than_a_window_is_blamed_for_the_rest_of_it():
    machine = with_figures(STEADY, {"dram.latency": 40, "l2.latency": 40})
    words = s.begin(0) + s.run(0) + s.touch(0, lines=[5], sectors=1) + s.end()
    timing = s.time_events(s.program(LOAD, USE, s.leave()), words, machine=machine)
    assert (waited(timing), waited(timing, "L1 pipe busy")) == (WINDOW - 1, 0)
