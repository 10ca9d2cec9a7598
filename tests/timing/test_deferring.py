"""Loads that go out together, though the program has other work between them."""

import numpy as np
import pytest

import gpusim as gs
from gpusim.ir.costs import Cost
from gpusim.ir.details import Access, Element
from gpusim.tools.calibrate.solve import with_figures
from tests.ptx.support import kernel
from tests.timing import streams as s

# Every load that misses takes the same time, so that a launch's cycles count its trips to DRAM.
STEADY = {
    "dram.latency": 10_000,
    "dram.latency_spread": 0,
    "dram.refresh_cycles": 0,
    "l2.far_latency": 0,
}
H100 = with_figures(gs.load_machine("h100"), STEADY)


def round_trips(timing):
    return (timing.cycles - timing.launch_cycles) // H100.dram.latency


def launch(function, *args, **options):
    return function[1, 32](np.ones((64, 32), np.int32), *args, machine=H100, **options)


def summing(trips, before_load="", counter="s32"):
    """A loop in PTX that adds up a row of the array in each trip."""
    return kernel(
        f"""mad.wide.u32 %out, %i, 4, %out; mov.u64 %d1, %out; mov.u32 %r0, 0; mov.u32 %r1, 0;
        again: {before_load}
        ld.global.u32 %r2, [%d1]; add.s32 %r0, %r0, %r2; add.s64 %d1, %d1, 128;
        add.s32 %r1, %r1, 1; setp.lt.{counter} %p1, %r1, {trips}; @%p1 bra again;
        st.global.u32 [%out], %r0;"""
    )


@pytest.mark.parametrize(
    ("before_load", "together"),
    [
        ("", H100.compiler.unrolled_trips),
        ('.pragma "nounroll";', 1),
        ("st.global.u32 [%out], %r1;", 1),
        ("sqrt.rn.f32 %r3, %r1; add.s32 %r0, %r0, %r3;", 1),
    ],
    ids=["plain", "nounroll", "after a store that may alias", "with a routine that branches"],
)
def test_the_loads_of_a_counted_loop_go_out_several_trips_at_a_time(before_load, together):
    short, long = (round_trips(launch(summing(n, before_load)).timing) for n in (8, 16))
    assert long - short == 8 // together


def test_a_loop_with_an_unsigned_counter_is_unrolled_too():
    signed, unsigned = (launch(summing(16, counter=each)).cycles for each in ("s32", "u32"))
    assert unsigned == signed


@pytest.mark.parametrize(
    ("step", "overlaps"), [("mov.u32 %r3, 32", True), ("mov.u32 %r3, %ntid.x", False)]
)
def test_the_block_size_is_no_constant_step_even_in_64_bits(step, overlaps):
    """The assembler does not know it, so it cannot count the trips."""
    loop = kernel(
        f"""{step}; cvt.u64.u32 %d2, %r3; cvt.u64.u32 %d1, %i; mov.u32 %r0, 0;
        again: mad.lo.s64 %d3, %d1, 4, %out; ld.global.u32 %r2, [%d3]; add.s32 %r0, %r0, %r2;
        add.s64 %d1, %d1, %d2; setp.lt.u64 %p1, %d1, 512; @%p1 bra again;
        mad.wide.u32 %out, %i, 4, %out; st.global.u32 [%out+4096], %r0;"""
    )
    assert any(each.overlaps for each in launch(loop).program.instructions) == overlaps


def test_branches_that_unrolling_removes_stall_nobody():
    run = launch(summing(16))
    (branch,) = (pc for pc, each in enumerate(run.program.instructions) if each.op == "branch")
    each = H100.operations.branch.latency - 1 + H100.multiprocessor.taken_latency
    last_falls_through = H100.multiprocessor.taken_latency
    assert run.timing.stalls["branch"][branch] == 16 // 4 * each - last_falls_through


@pytest.mark.parametrize(("steps", "expected"), [(0, 1), (4, 1), (8, 3)])
def test_the_loads_of_predicated_arms_overlap(steps, expected):
    @gs.kernel
    def guarded(x, n):
        i, total = gs.thread_idx.x, 0
        for row in gs.unroll(3):
            if i < n + row:
                value = x[row, i]
                for _ in gs.unroll(2 * steps):
                    value = value * value + total
                total += value
        x[0, i] = total

    assert round_trips(launch(guarded, 32).timing) == expected


@pytest.mark.parametrize(("waits", "expected"), [(False, 1), (True, 2)])
def test_a_shared_store_sinks_below_the_branch_that_loads_a_halo(waits, expected):
    @gs.kernel
    def halo(x):
        tile, i = gs.shared(34, np.int32), gs.thread_idx.x
        tile[i] = x[0, i]
        if waits:
            gs.barrier()
        if i < 2:
            value = x[1, i]
            for _ in gs.unroll(H100.compiler.longest_predicated):
                value = value * value + i
            tile[32 + i] = value
        gs.barrier()
        x[2, i] = tile[i + 2]

    assert round_trips(launch(halo).timing) == expected


@pytest.mark.parametrize(("guards", "expected"), [(4, 1), (5, 2), (9, 3)])
def test_few_predicates_are_spent_on_stores_that_wait_for_their_loads(guards, expected):
    @gs.kernel
    def stage(x, n):
        tile, i = gs.shared((guards, 32), np.int32), gs.thread_idx.x
        for row in gs.unroll(guards):
            if i < n + row:
                tile[row, i] = x[row, i]
        gs.barrier()
        x[63, i] = tile[guards - 1, i]

    assert round_trips(launch(stage, 32).timing) == expected


@pytest.mark.parametrize(
    ("between", "expected"),
    [("div.rn.f32", 2), ("div.approx.f32", 1), ("mul.rn.f32", 1), ("div.u32", 1)],
)
def test_no_load_passes_a_routine_with_a_branch_in_it(between, expected):
    two_loads = kernel(
        f"""mad.wide.u32 %out, %i, 4, %out; ld.global.u32 %r0, [%out]; {between} %r1, %i, %r0;
        ld.global.u32 %r2, [%out+1024]; add.s32 %r1, %r1, %r2; st.global.u32 [%out], %r1;"""
    )
    assert round_trips(launch(two_loads).timing) == expected


@pytest.mark.parametrize(("test", "expected"), [("setp.eq.u32 %p1, %r3, 0", 2), ("", 1)])
def test_the_odd_trips_of_a_loop_stay_apart_though_the_launch_decides_them(test, expected):
    """An assembler does not know the block's size, and so keeps the branch."""
    second = "mov.u32 %r3, %ntid.x; " + (test or "setp.gt.u32 %p1, %r3, 99")
    trips = kernel(
        f"""mad.wide.u32 %out, %i, 4, %out; ld.global.u32 %r0, [%out]; add.s32 %r0, %r0, %i;
        {second}; @%p1 bra done; ld.global.u32 %r2, [%out+1024]; mul.lo.s32 %r0, %r0, %r2;
        done: st.global.u32 [%out], %r0;"""
    )
    assert round_trips(launch(trips).timing) == expected


def load(*writes):
    each = s.access("load", "global", writes, size=4 * len(writes))
    each.detail = Access("global", each.size, Element((), ()), frozenset())
    return each


def timed(code, registers=32, hits=(), counters=0):
    """Each access has a line of its own, but `hits` have that of the first."""
    lines = {pc: 1000 * pc * (pc not in hits) for pc, each in enumerate(code) if each.space}
    accesses = [word for pc, line in lines.items() for word in s.touch(pc, lines=[line])]
    words = s.begin(0) + s.run(0) + accesses + s.end()
    program = s.program(*code, s.leave(), registers=registers)
    machine = with_figures(s.H100, STEADY | {"compiler.load_counters": counters})
    return s.time_events(program, words, machine=machine)


@pytest.mark.parametrize(("registers", "expected"), [(32, 2), (56, 2), (64, 1)])
def test_early_loads_are_limited_by_the_registers(registers, expected):
    """Half of them are for loads in flight, so eight loads of four words need 64."""
    code = []
    for first in range(0, 32, 4):
        code += [load(*range(first, first + 4)), s.compute(Cost.FLOAT32, [40], [first])]
    assert round_trips(timed([*code, s.compute(Cost.FLOAT32, [], [40])], registers)) == expected


@pytest.mark.parametrize("slow", [0, 4])
def test_deferred_work_waits_for_every_one_of_many_operands(slow):
    """Four of its five operands hit in L1. Its result is the address of a last load."""
    loads = [load(register) for register in range(5)]
    wide, last = s.compute(Cost.FLOAT64, [11], range(5)), load(12)
    last.reads = s.registers([11])
    code = [load(10), s.compute(Cost.FENCE), *loads, wide, load(13), last]
    hits = {2 + register for register in range(5) if register != slow} | {8}
    assert round_trips(timed([*code, s.compute(Cost.FLOAT32, [], [12])], hits=hits)) == 3


@pytest.mark.parametrize(("awaited", "expected"), [(1, 2), (2, 3)])
def test_loads_beyond_the_last_counter_are_waited_for_together(awaited, expected):
    """Only the fifth misses L1. The load before the fence keeps a counter, as nothing reads it."""
    last = load(12)
    last.reads = s.registers([awaited])
    code = [load(10), s.compute(Cost.FENCE), *map(load, range(5)), s.compute(Cost.INTEGER, [], [0])]
    code += [last, s.compute(Cost.FLOAT32, [], [12])]
    assert round_trips(timed(code, hits={2, 3, 4, 5}, counters=4)) == expected
