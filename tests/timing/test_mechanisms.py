"""Each mechanism alone, in a stream small enough to work out by hand."""

import pytest

from gpusim.ir.costs import Cost
from gpusim.lower.program import Instruction, Operand
from gpusim.machines import load_machine
from gpusim.tools.calibrate.solve import with_figures
from tests.timing import streams as s

H100 = s.H100
LOAD = s.access("load", "global", [0])
USE = s.compute(Cost.FLOAT32, [1], [0])
STORE = s.access("store", "global")


def one_block(code, words, **options):
    return s.time_events(s.program(*code, s.jump()), s.begin(0) + words + s.end(), **options)


def each_line(code, lines, **access):
    """One warp runs `code`, whose first instruction is the access, once for each line."""
    words = [word for line in lines for word in s.run(0) + s.touch(0, 0, [line], **access)]
    return one_block(code, words)


def grid(code, words_of_block, blocks, **options):
    words = [w for block in range(blocks) for w in s.begin(block) + words_of_block(block) + s.end()]
    return s.time_events(code, words, blocks=blocks, **options)


def test_a_wait_is_charged_to_the_load():
    timing = one_block([s.access("load", "shared", [0]), USE], s.run(0) + s.touch(0))
    assert {reason: cycles.tolist() for reason, cycles in timing.stalls.items()} == {
        "shared memory latency": [H100.shared.latency - 1, 0, 0]
    }


def test_a_barrier_waits_for_the_slowest_warp():
    slow = [s.compute(Cost.DIVIDE_INTEGER, [0], [0]), USE, s.jump(), s.barrier()]
    timing = one_block(slow, s.run(0, 0b01) + s.run(3, 0b11), threads=64)
    assert timing.stalls["barrier"][3] == pytest.approx(
        130 + 2 * 14 - H100.dispatch.warp_interval, abs=2
    )


def test_independent_loads_overlap():
    def cycles(address):
        loads = [s.access("load", "global", [n + 1], [address(n)]) for n in range(8)]
        words = s.run(0) + [word for n in range(8) for word in s.touch(n, lines=[1000 * n])]
        return one_block(loads, words, machine=steady).cycles

    steady = with_figures(H100, {"dram.latency_spread": 0})
    assert cycles(lambda n: n) - cycles(lambda n: 0) > 6 * H100.dram.latency


def test_every_register_of_a_wide_instruction_is_tracked():
    wide = s.compute(Cost.DIVIDE_INTEGER, range(10, 18))
    early = s.compute(Cost.INTEGER, range(8))
    timing = one_block([early, wide, s.compute(Cost.FLOAT32, [20], [*range(8), 17])], s.run(0))
    assert timing.stalls["arithmetic latency"][1] == 129


def test_uncounted_instructions_and_other_operands_cost_nothing():
    check = s.compute(Cost.DIVIDE_INTEGER, [0], [1], counted=False)
    reads = tuple(Operand(kind, 1) for kind in ("constant", "identity"))
    add = Instruction("add", Cost.FLOAT32, (1,), (Operand("register", 0), *reads))
    timing = one_block([check, add, check], s.run(0) * 100)
    assert timing.cycles == one_block([s.compute(Cost.FLOAT32)], s.run(0) * 100).cycles
    assert timing.stalls == {}


def test_a_wave_issues_every_fourth_cycle_on_mi300x():
    def cycles(n):
        return one_block([s.compute(Cost.FLOAT32)], s.run(0) * n, machine=machine).cycles

    machine = load_machine("mi300x")
    assert cycles(200) - cycles(100) == 400


def test_a_fence_waits_for_earlier_stores():
    timing = one_block([STORE, s.compute(Cost.FENCE)], s.run(0) + s.touch(0, lines=[1]))
    assert timing.stalls["fence"][1] >= H100.l2.latency - 2


def test_hit_rates_count_sectors():
    words = s.run(0) + s.touch(0, lines=[5], sectors=0b0001)
    words += s.run(0) + s.touch(0, lines=[5], sectors=0b0111)
    timing = one_block([LOAD, USE], words)
    assert timing.l1_hit_rate == pytest.approx(1 / 4)
    assert timing.dram_read_bytes == 128


def test_dram_delivers_pairs_of_sectors():
    assert each_line([LOAD], range(100), sectors=0b0100).dram_read_bytes == 100 * 64


def test_a_load_that_hits_a_line_in_flight_waits_for_it():
    words = s.run(0, 0b11) + s.touch(0, 0, [9]) + s.touch(0, 1, [9])
    timing = one_block([LOAD, USE], words, threads=64)
    assert timing.l1_hit_rate == 0.5
    assert timing.stalls["global memory latency"][0] > 2 * (H100.dram.latency - 5)


@pytest.mark.parametrize(("keeps_stores", "hit_rates"), [(False, (0, 1)), (True, (1, 0))])
def test_stores_are_read_back_from_the_nearest_cache_that_keeps_them(keeps_stores, hit_rates):
    words = s.run(0) + s.touch(0, lines=range(32)) + s.touch(1, lines=range(32))
    machine = with_figures(H100, {"l1.keeps_stores": keeps_stores})
    timing = one_block([STORE, LOAD, USE], words, machine=machine)
    assert (timing.dram_read_bytes, timing.dram_write_bytes) == (0, 0)
    assert (timing.l1_hit_rate, timing.l2_hit_rate) == hit_rates


@pytest.mark.parametrize(
    ("partial", "kept", "read_per_written"), [(0, 7 << 12, 0), (15, 1 << 13, 1)]
)
def test_stores_beyond_the_dirty_ways_reach_dram(partial, kept, read_per_written):
    """Of eight ways, three and a half may be dirty, and one partly written."""
    machine = with_figures(H100, {"l2.bytes": 1 << 16})
    words = [w for line in range(4096) for w in s.run(0) + s.touch(0, 0, [line], partial=partial)]
    timing = one_block([STORE], words, machine=machine)
    assert timing.dram_write_bytes == 4096 * 128 - kept
    assert timing.dram_read_bytes == read_per_written * timing.dram_write_bytes


def test_atomics_on_one_address_take_turns():
    atomic = s.access("atomic", "global")
    timing = each_line([atomic], [3] * 1000, cost=32 | 31 << 8, sectors=1, partial=1)
    expected = 32_000 * H100.l2.atomic_cycles
    assert timing.cycles - timing.launch_cycles == pytest.approx(expected, rel=0.02)
    assert timing.bound.startswith("The busiest L2 slice bounds")


def test_blocks_wait_for_a_place():
    def elapsed(shared_bytes):
        chain = s.program(s.compute(Cost.FLOAT32, [0], [0]), s.jump(), shared_bytes=shared_bytes)
        timing = grid(chain, lambda _: s.run(0) * 3000, 2 * 132)
        return timing.cycles - timing.launch_cycles, timing.bound

    (together, _), (in_turn, bound) = elapsed(0), elapsed(200_000)
    assert in_turn / together == pytest.approx(2, rel=0.05)
    assert "holds only 1 of its 64 warps, for lack of shared memory" in bound


def test_the_verdict_names_what_bounds_the_kernel():
    empty = s.program(s.leave())
    assert grid(empty, lambda _: s.run(0), 1).bound.startswith("Launch cost bounds")
    assert grid(empty, lambda _: s.run(0), 20_000).bound.startswith("Block dispatch bounds")

    conflicts = (s.run(0) + s.touch(0, cost=32)) * 1000
    bound = one_block([s.access("store", "shared")], conflicts).bound
    assert bound.startswith("The shared memory and L1 pipe bounds")
    assert "only 1 of 132 multiprocessors" in bound

    bound = each_line([LOAD, USE], range(100)).bound
    assert bound.startswith("Latency bounds")
    assert "global memory latency" in bound

    def stream(block):
        return s.run(0) + s.touch(0, lines=range(32 * block, 32 * block + 32))

    assert grid(s.program(LOAD, USE), stream, 5000).bound.startswith("DRAM bandwidth bounds")
