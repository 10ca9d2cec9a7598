"""The card's microbenchmarks, as event streams. Each figure is the slope between two lengths."""

import json
from pathlib import Path

import numpy as np
import pytest

from gpusim.ir.costs import Cost
from tests.timing import streams as s

CARD = json.loads((Path(__file__).parents[2] / "traces" / "h100" / "latency.json").read_text())
CHASES = CARD["global_load_cycles_by_footprint_kib"]
STEPS = {
    "fadd": [Cost.FLOAT32],
    "ffma": [Cost.FLOAT32],
    "imad": [Cost.MULTIPLY],
    "prmt": [Cost.INTEGER],
    "f16x2_fma": [Cost.FLOAT16],
    "ex2": [Cost.SPECIAL],
    "cvt_f32_to_s32": [Cost.CONVERT],
    "popc": [Cost.SPECIAL],
    "div_u32": [Cost.DIVIDE_INTEGER],
    "shfl": [Cost.SHUFFLE],
    "setp_ballot": [Cost.INTEGER, Cost.VOTE],
}


def cycles_per_trip(body, trip, warps=1, trips=200):
    code = s.program(*body, s.jump())
    short, long = (
        s.time_events(code, s.begin(0) + trip * n + s.end(), threads=32 * warps).cycles
        for n in (trips, 2 * trips)
    )
    return (long - short) / trips


@pytest.mark.parametrize("name", STEPS)
def test_dependent_instructions(name):
    chain = [s.compute(cost, [0], [0]) for cost in STEPS[name]]
    assert cycles_per_trip(chain, s.run(0)) == pytest.approx(
        CARD["dependent_cycles"][name], abs=0.2
    )


@pytest.mark.parametrize("name", STEPS)
def test_throughput(name):
    chains = [s.compute(cost, [r], [r]) for cost in STEPS[name] for r in range(4)]
    cycles = cycles_per_trip(chains, s.run(0, 2**32 - 1), warps=32) / (32 * 4)
    expected = CARD["cycles_per_warp_instruction_per_sm"][name]
    assert cycles == pytest.approx(expected, rel=0.03, abs=0.03)


@pytest.mark.parametrize(("threads", "expected"), CARD["barrier_cycles_by_threads"].items())
def test_barriers(threads, expected):
    warps = int(threads) // 32
    cycles = cycles_per_trip([s.barrier()], s.run(0, 2**warps - 1), warps)
    assert cycles == pytest.approx(expected, abs=0.6)


@pytest.mark.parametrize("size", [4, 8, 16])
@pytest.mark.parametrize("stride", [0, 1, 2, 4, 8, 16, 32])
def test_shared_loads(size, stride):
    wavefronts = min(size // 4 * stride, 32) if stride else max(size // 8, 1)
    chase = [s.access("load", "shared", [0], [0], size)]
    cycles = cycles_per_trip(chase, s.run(0) + s.touch(0, cost=wavefronts))
    assert cycles == CARD["shared_load_cycles_by_bytes_and_lane_stride"][str(size)][str(stride)]


@pytest.mark.parametrize("kib", [kib for kib in CHASES if kib != "256"])
def test_warm_pointer_chase(kib):
    assert s.warm_chase_cycles(int(kib)) == pytest.approx(CHASES[kib], rel=0.04)


def test_a_chase_just_beyond_l1_misses_as_often_as_on_the_card():
    def misses(in_l1, beyond, in_l2):
        return (beyond - in_l1) / (in_l2 - in_l1)

    expected = misses(CHASES["16"], CHASES["256"], CHASES["512"])
    assert misses(*map(s.warm_chase_cycles, (16, 256, 512))) == pytest.approx(expected, abs=0.029)


def test_cold_pointer_chase():
    assert s.chase_cycles(1024, 1) == pytest.approx(CARD["global_load_cycles_cold"], rel=0.01)


def read_rate(blocks, footprint_lines, trips):
    """Bytes a cycle that blocks of 32 warps read, in 16-byte loads that run through a buffer."""
    code = s.program(s.access("load", "global", [0], [], 16), s.compute(Cost.INTEGER, [1], [0]))
    trip = s.run(0, 2**32 - 1)
    for warp in range(32):
        trip += s.touch(0, warp, [0] * 4)
    trip = s.as_array(trip)
    is_line = (trip & 0xFF) == 0b1111

    def cycles(trips):
        buffers = []
        for block in range(blocks):
            words = np.tile(trip, (trips, 1))
            first = (np.arange(trips) * (blocks | 1) + block) * 128
            words[:, is_line] += (first[:, None] + np.arange(128)) % footprint_lines << 24
            buffers += [s.begin(block), words.ravel(), s.end()]
        return s.time_events(code, *buffers, threads=1024, blocks=blocks).cycles

    return blocks * trips * 128 * 128 / (cycles(2 * trips) - cycles(trips))


def test_dram_bandwidth():
    expected = CARD["read_bytes_per_cycle"]["all SMs from DRAM"]
    assert read_rate(132, 1 << 30, trips=32) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("name", "blocks", "lines"), [("one SM from L2", 1, 4096), ("all SMs from L2", 132, 32768)]
)
def test_l2_is_at_least_as_fast_as_it_was_seen_to_be(name, blocks, lines):
    """With more loads in flight the card reads faster: test_calibrate.py holds it to that."""
    assert read_rate(blocks, lines, trips=32) >= CARD["read_bytes_per_cycle"][name]
