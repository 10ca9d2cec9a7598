"""What a compiler does to a kernel's time: predicates, overlapping loads, asynchronous copies."""

import operator

import numpy as np
import pytest

import gpusim as gs
from gpusim.ir.costs import Cost
from tests.ptx.support import kernel
from tests.timing import recorded

H100 = gs.load_machine("h100")


def waited(run):
    return int(run.timing.stalls.get("global memory latency", np.zeros(1)).sum())


@gs.kernel
def stages(x, y, pending: gs.Const):
    tile, t = gs.shared((16, 32), np.float32), gs.thread_idx.x
    for stage in range(16):
        gs.nvidia.cp_async(tile, (stage, t), x, (stage, t), 1)
        gs.nvidia.cp_async_fence()
        gs.nvidia.cp_async_wait(pending)
    gs.nvidia.cp_async_wait()
    y[t] = tile[0, t]


@pytest.mark.parametrize(("pending", "round_trips"), [(0, 16), (1, 8), (3, 4), (100, 1)])
def test_a_wait_for_copies_leaves_the_newest_groups_in_flight(pending, round_trips):
    run = stages[1, 32](np.zeros((16, 4096), np.float32), np.zeros(32, np.float32), pending)
    dram = H100.dram
    least, most = dram.latency - dram.latency_spread, dram.latency + dram.latency_spread
    assert least * round_trips < waited(run) < (most + H100.l2.far_latency) * round_trips


@gs.kernel
def guarded(x, y, lanes, stores: gs.Const):
    t = gs.thread_idx.x
    if t < lanes:
        for k in range(stores):
            x[k, t] = 1
    y[t] = 2


@pytest.mark.parametrize(("stores", "is_predicated"), [(2, True), (12, False)])
def test_every_warp_issues_a_short_arm_but_skips_a_long_one(stores, is_predicated):
    x, y = np.zeros((12, 64), np.int32), np.zeros(64, np.int32)
    one, both = (guarded[1, 64](x, y, lanes, stores).counters for lanes in (32, 64))
    assert (one.instructions == both.instructions) == is_predicated
    assert both.global_store_requests - one.global_store_requests == stores


def test_loads_under_predicates_overlap():
    @gs.kernel
    def neighbours(x, y, rows):
        t, total = gs.thread_idx.x, np.float32(0)
        for k in range(8):
            if t + k < rows:
                total += x[k, t]
        y[t] = total

    run = neighbours[1, 32](np.zeros((8, 4096), np.float32), np.zeros(32, np.float32), 100)
    assert H100.dram.latency / 2 < waited(run) < 2 * H100.dram.latency


@pytest.mark.parametrize(("name", "overlaps"), [("rows_by_warp", True), ("ragged_sums", False)])
def test_a_ptx_loop_overlaps_its_loads_unless_it_says_nounroll(name, overlaps):
    case = next(case for case in recorded.cases("development") if case["kernel"] == name)
    program = recorded.run("development", case).program
    assert any(each.overlaps for each in program.instructions) == overlaps


def test_the_report_gives_bandwidth_and_hit_rates():
    @gs.kernel
    def twice(x, y):
        t = gs.thread_idx.x
        y[t] = x[t] + x[31 - t]

    text = " ".join(str(twice[1, 32](np.zeros(32, np.float32), np.zeros(32, np.float32))).split())
    assert "DRAM: 128 bytes read and 0 written" in text
    assert f"of a peak {H100.dram.bytes_per_cycle * 1.98:,.0f}" in text
    assert "Loads hit L1 for 50% of their sectors, and L2 for 0% of the rest." in text


def test_an_atomic_is_branched_around_however_short_its_arm():
    @gs.kernel
    def counting(x, lanes):
        t = gs.thread_idx.x
        if t < lanes:
            gs.atomic_add(x, t, 1)
        x[64 + t] = 2

    one, both = (counting[1, 64](np.zeros(128, np.int32), n).counters for n in (32, 64))
    assert one.instructions < both.instructions


@pytest.mark.parametrize(("kind", "reciprocals_in_loop"), [("u32", 0), ("s32", 2)])
def test_only_one_signed_reciprocal_leaves_a_loop(kind, reciprocals_in_loop):
    dividing = kernel(
        f"""ld.global.v4.u32 {{%r1, %r2, %r3, %r4}}, [%out];
        again: div.{kind} %r4, %r4, %r1; div.{kind} %r4, %r4, %r2; div.{kind} %r4, %r4, %r3;
        setp.ne.s32 %p1, %r4, 0; @%p1 bra again; st.global.u32 [%out], %r4;"""
    )
    code = dividing[1, 1](np.array([2, 3, 5, 1000], np.int32)).program.instructions
    assert sum(each.cost == Cost.DIVIDE_INTEGER for each in code) == reciprocals_in_loop


@pytest.mark.parametrize(("spread", "partings"), [(1, 0), (2, 1), (32, 31)])
def test_a_warp_pays_each_time_that_some_of_its_lanes_leave_a_loop(spread, partings):
    @gs.kernel
    def ragged(x, spread):
        t = gs.thread_idx.x
        value = x[t]
        for _ in range(40 - t % spread):
            value = value * value
        x[t] = value

    def held(spread):
        return ragged[1, 32](np.zeros(32, np.float32), spread).timing.stalls["branch"].sum()

    assert held(spread) - held(1) == partings * H100.multiprocessor.parting_latency


def test_a_loop_of_unknown_length_pays_for_being_unrolled():
    """The assembler makes copies of three lengths, and a test, a branch and a step for each."""

    def instructions(bound):
        summing = kernel(
            f"""ld.global.u32 %r1, [%out]; mov.u32 %r2, 0; mov.u32 %r4, 0; mov.u64 %d1, %out;
            again: ld.global.u32 %r3, [%d1+4]; add.s32 %r4, %r4, %r3; add.s64 %d1, %d1, 4;
            add.s32 %r2, %r2, 1; setp.lt.s32 %p1, %r2, {bound}; @%p1 bra again;
            add.s32 %r4, %r4, %r1; st.global.u32 [%out], %r4;"""
        )
        return summing[1, 1](np.full(16, 10, np.int32)).counters.instructions

    assert instructions("%r1") - instructions(10) == 9


@pytest.mark.parametrize(("second", "more"), [(operator.add, 0), (operator.mul, 2)])
def test_like_arithmetic_on_a_pair_of_float16_is_one_instruction(second, more):
    """Unlike ones are an instruction each, and a third joins their results."""

    @gs.kernel
    def pairs(x, y):
        (a, b), (c, d) = x.load(0, 2), y.load(0, 2)
        y.store(0, (a + c, second(b, d)))

    @gs.kernel
    def words(x, y):
        y[0] = x[0] + y[0]

    halves = pairs[1, 1](np.ones(2, np.float16), np.ones(2, np.float16))
    wholes = words[1, 1](np.ones(1, np.float32), np.ones(1, np.float32))
    assert halves.counters.instructions - wholes.counters.instructions == more
