"""`mi300x` against published measurements. Some of its figures were chosen from these."""

import json
from pathlib import Path

import numpy as np
import pytest

import gpusim as gs
from gpusim.ir.costs import Cost
from tests.timing import streams as s

MI300X = gs.load_machine("mi300x")
PUBLISHED = json.loads((Path(__file__).parents[2] / "traces/mi300x/timing.json").read_text())
CHASE = dict(PUBLISHED["pointer_chase"]["cycles_by_footprint_kib"])
STREAMS = PUBLISHED["stream"]["gb_per_s_by_kernel_threads_and_blocks_per_cu"]


@pytest.mark.parametrize("kib", [5.2, 32.0, 45.9, 3834.8, 5562.4, 65861.9, 416921.8])
def test_pointer_chase_plateaus(kib):
    assert s.warm_chase_cycles(kib, MI300X) == pytest.approx(CHASE[kib], rel=0.05)


@gs.kernel
def stream(name, a, b, shared_bytes: gs.Const):
    gs.shared(shared_bytes, np.uint8)
    i = gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
    if name == "init":
        a[i] = 0.25
    elif name == "read":
        if b[0, i] == 123:
            a[i] = 0
    else:
        a[i] = b[0, i] * 1.2 if name == "scale" else b[0, i] * b[1, i] + b[2, i]


def gigabytes_per_second(name, threads, resident):
    """The published arrays are of 2 GiB, so this is the rate once L2 has filled with stores."""
    arrays = {"init": 1, "read": 1, "scale": 2, "triad": 4}[name]

    def cycles(blocks):
        a, b = np.zeros(blocks * threads), np.zeros((max(arrays - 1, 1), blocks * threads))
        launch = stream[blocks, threads]
        return launch(name, a, b, 65536 // resident, machine=MI300X, check=False).cycles

    blocks = (5 << 20) // max(threads, 64) // max(arrays // 2, 1)
    moved = blocks * threads * 8 * arrays
    return moved / (cycles(2 * blocks) - cycles(blocks)) * MI300X.clock_mhz / 1000


@pytest.mark.parametrize(
    ("name", "threads", "resident", "expected"),
    [row for row in STREAMS if row[1:3] in ([64, 1], [256, 2], [1024, 2])],
)
def test_bandwidth_against_occupancy(name, threads, resident, expected):
    assert gigabytes_per_second(name, threads, resident) == pytest.approx(expected, rel=0.15)


def test_a_wave_issues_every_four_cycles():
    def cycles(count):
        code = s.program(*(s.compute(Cost.FLOAT32, [r]) for r in range(count)), s.leave())
        return s.time_events(code, s.begin(0) + s.run(0) + s.end(), machine=MI300X).cycles

    assert cycles(60) - cycles(10) == 4 * 50


@pytest.mark.parametrize(("machine", "waits"), [("mi300x", True), ("h100", False)])
def test_a_hit_waits_for_the_miss_before_it_only_where_counters_are_in_order(machine, waits):
    machine = gs.load_machine(machine)
    code = s.program(
        s.access("load", "global", [0]),
        s.access("load", "global", [1], [0]),
        s.access("load", "global", [2]),
        s.compute(Cost.INTEGER, [3], [2]),
    )
    touches = [word for pc, line in enumerate((5, 999, 5)) for word in s.touch(pc, 0, [line], 1, 1)]
    timing = s.time_events(code, s.begin(0) + s.run(0) + touches + s.end(), machine=machine)
    assert (timing.stalls["global memory latency"][2] > 2 * machine.l1.latency) == waits


def test_every_report_says_that_its_cycles_were_not_measured():
    run = stream[1, 64]("init", np.zeros(64), np.zeros((1, 64)), 0, machine="mi300x")
    assert "were not measured by us" in " ".join(str(run).split())
    assert "were not measured by us" in json.dumps(run.as_dict())
