"""Sectors, wavefronts and conflicts, against the hardware's counters and against a plain count."""

import itertools

import numpy as np
import pytest

import gpusim as gs
from tests.support import recording

H100 = recording("h100/access.json")["cases"]
MI300X = recording("mi300x/lds.json")
SPAN = 1 << 16


@gs.kernel
def access(memory, offsets, sink, space: gs.Const, op: gs.Const, size: gs.Const, times: gs.Const):
    lane = gs.thread_idx.x
    target = memory
    if space == "shared":
        target = gs.shared(SPAN, np.uint8)
    offset = offsets[lane]
    if offset >= 0:
        for _ in range(times):
            if op == "load":
                sink.store((lane, 0), target.load(offset, size))
            else:
                target.store(offset, (1,) * size)


def count(space, op, size, offsets, machine="h100", times=1):
    """The counters of the line under test, less what it does with the sink."""
    offsets = np.array([-1 if offset is None else offset for offset in offsets], np.int32)
    arrays = np.zeros(SPAN, np.uint8), offsets, np.zeros((len(offsets), 16), np.uint8)
    options = {"machine": machine, "check": False, "timing": False}
    run = access[1, len(offsets)](*arrays, space, op, size, times, **options)
    return next(line for line in run.lines.values() if f"target.{op}" in line.text)


@pytest.mark.parametrize("size", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("op", ["load", "store"])
@pytest.mark.parametrize("space", ["global", "shared"])
def test_every_pattern_recorded_on_an_h100(space, op, size):
    cases = [c for c in H100 if (c["space"], c["op"], c["bytes"]) == (space, op, size)]
    assert len(cases) > 30
    for case in cases:
        line = count(space, op, size, case["offsets"])
        assert getattr(line, f"{space}_{op}_requests") == 1
        if space == "global":
            assert getattr(line, f"global_{op}_sectors") == case["sectors"], case
        else:
            found = getattr(line, f"shared_{op}_wavefronts"), line.bank_conflicts
            assert found == (case["wavefronts"], case["bank_conflicts"]), case


@pytest.mark.parametrize("case", MI300X["cases"], ids=str)
def test_published_mi300x_conflicts(case):
    offsets = [lane * case["stride_bytes"] for lane in range(64)]
    line = count("shared", "load", case["bytes"], offsets, "mi300x", MI300X["reads"])
    assert line.bank_conflicts == case["conflicts"]


@pytest.mark.parametrize("size", [4, 8, 16])
def test_only_lanes_of_a_published_group_conflict_on_mi300x(size):
    group = next(group for group in MI300X["lane_groups"][str(size)] if 0 in group)
    for lane in range(1, 64):
        offsets = [0 if other == 0 else 128 if other == lane else None for other in range(64)]
        assert count("shared", "load", size, offsets, "mi300x").bank_conflicts == (lane in group)


@pytest.mark.parametrize(
    ("stride", "shift", "sectors"), [(1, 0, 4), (1, 1, 5), (2, 0, 8), (32, 0, 32)]
)
def test_float32_reads_are_counted_by_line(stride, shift, sectors):
    line = count("global", "load", 4, [4 * (lane * stride + shift) for lane in range(32)])
    assert (line.global_load_sectors, line.global_load_ideal_sectors) == (sectors, 4)


@pytest.mark.parametrize(("apart", "expected"), [(16, (4, 4, 0)), (128, (32, 4, 28))])
def test_wavefronts_ideal_and_excess_are_shown_apart(apart, expected):
    line = count("shared", "load", 16, [lane * apart for lane in range(32)])
    found = line.shared_load_wavefronts, line.shared_load_ideal_wavefronts, line.bank_conflicts
    assert found == expected


@pytest.mark.parametrize("size", [1, 4, 16])
def test_remembered_patterns_cost_what_fresh_ones_do(machine, size):
    """Many warps share a few patterns at many bases, so most accesses hit the engine's memo."""
    random, lanes, warps = np.random.default_rng(size), machine.warp_size, 600
    shapes = random.integers(0, 40, (5, lanes)) * random.integers(1, 9, (5, 1))
    offsets = (shapes[random.integers(0, 5, warps)] + random.integers(0, 50, (warps, 1))) * size
    offsets[random.random(warps) < 0.3, ::3] = -1

    @gs.kernel
    def gather(memory, offsets, sink):
        offset = offsets[gs.block_idx.x, gs.thread_idx.x]
        if offset >= 0:
            sink.store((gs.block_idx.x, gs.thread_idx.x, 0), memory.load(offset, size))

    memory, sink = random.integers(0, 256, SPAN, np.uint8), np.zeros((warps, lanes, size), np.uint8)
    run = gather[warps, lanes](memory, offsets.astype(np.int32), sink, machine=machine)
    line = next(line for line in run.lines.values() if "memory.load" in line.text)
    sector = machine.memory.sector_bytes
    assert line.global_load_sectors == sum(len(set(row[row >= 0] // sector)) for row in offsets)
    wanted = memory[offsets[..., None] + np.arange(size)] * (offsets >= 0)[..., None]
    np.testing.assert_array_equal(sink, wanted)


def test_a_view_keeps_its_offset_from_the_allocation():
    @gs.kernel
    def copy(x, y):
        y[gs.thread_idx.x] = x[gs.thread_idx.x]

    x, y = np.zeros(200, np.float32), np.zeros(32, np.float32)
    for start, sectors in itertools.zip_longest((0, 8, 1, 71), (4, 4, 5, 5)):
        assert copy[1, 32](x[start:], y).counters.global_load_sectors == sectors


def test_an_unused_load_is_checked_but_not_counted():
    @gs.kernel
    def peek(x, shift):
        x[gs.thread_idx.x + shift]

    x = np.zeros(32, np.float32)
    assert peek[1, 32](x, 0).counters.global_load_requests == 0
    with pytest.raises(gs.KernelError, match="out-of-bounds"):
        peek[1, 32](x, 1)


def test_atomics_have_counters_of_their_own():
    @gs.kernel
    def tally(x):
        bins = gs.shared(32, np.int32)
        bins[gs.thread_idx.x] = 0
        gs.barrier()
        gs.atomic_add(bins, gs.thread_idx.x % 4, 1)
        gs.atomic_add(x, gs.thread_idx.x * 8, 1)

    counters = tally[1, 32](np.zeros(256, np.int32)).counters
    assert (counters.global_atomic_requests, counters.global_atomic_sectors) == (1, 32)
    assert (counters.shared_atomic_requests, counters.shared_atomic_wavefronts) == (1, 8)
    assert counters.global_store_requests == counters.bank_conflicts == 0
