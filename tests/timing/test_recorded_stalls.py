"""What a trace says that each instruction waited for."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import gpusim as gs
from gpusim.tools.calibrate.solve import with_figures
from tests.timing.test_deferring import summing


@gs.kernel
def absorbing(x):
    i = gs.thread_idx.x
    x[0, i] = x[1, i] + x[2, i] + x[3, i]


@gs.kernel
def dividing_zero(x):
    i = gs.thread_idx.x
    x[0, i] = int(np.float32(i) / np.float32(x[1, i]))


@pytest.mark.parametrize(
    ("function", "name"),
    [(absorbing, "h100"), (absorbing, "mi300x"), (summing(16), "h100"), (dividing_zero, "h100")],
)
def test_instructions_that_are_never_issued_have_no_negative_stall(function, name):
    run = function[1, 32](np.ones((16, 32), np.int32), machine=name, record=True)
    stalls = [step.stalled for step in run.trace]
    assert min(stalls) == 0
    after_exit = run.timing.stalls.get("branch", [0])[-1]
    assert sum(stalls) == sum(cycles.sum() for cycles in run.timing.stalls.values()) - after_exit


@pytest.mark.parametrize("threads", [64, 1024])
def test_an_unrolled_loop_is_recorded_while_its_loads_are_only_promised(threads):
    run = summing(16)[1, threads](np.ones((64, 32), np.int32), record=True, check=False)
    assert min(step.stalled for step in run.trace) == 0


def test_such_instructions_overlap_no_others_on_a_timeline(tmp_path):
    run = summing(16)[1, 32](np.ones((16, 32), np.int32), record=True)
    run.trace.to_perfetto(tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    edges = [edge for e in events if e["ph"] == "X" for edge in (e["ts"], e["ts"] + e["dur"])]
    assert all(a <= b + 1e-9 for a, b in pairwise(edges))


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({"l1.lines_per_cycle": 0.1, "l1.backlog_cycles": 100_000}, "L1 pipe busy"),
        ({"l1.store_bytes_per_cycle": 1.0, "l1.backlog_cycles": 0}, "memory system busy"),
    ],
)
@pytest.mark.parametrize(("trips", "waiter"), [(gs.unroll, "store"), (gs.loop, "branch")])
def test_a_trace_and_the_totals_agree_on_why_the_queue_was_full(figures, expected, trips, waiter):
    @gs.kernel
    def scatter(x):
        for column in trips(200):
            x[gs.thread_idx.x, 8 * column] = 1

    machine = with_figures(gs.load_machine("h100"), figures)
    run = scatter[1, 32](np.zeros((32, 1600), np.int32), machine=machine, record=True)
    waits = Counter()
    for step in run.trace:
        waits[step.stall] += step.stalled * (step.op == waiter)
    assert max(run.timing.stalls, key=lambda reason: run.timing.stalls[reason].sum()) == expected
    assert waits.most_common(1)[0][0] == expected
