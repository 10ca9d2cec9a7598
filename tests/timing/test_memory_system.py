"""Stores that meet or fill a sector in parts, DRAM's refresh, and caches that start empty."""

import itertools
import json

import numpy as np
import pytest

import gpusim as gs
from gpusim.timing import spares
from gpusim.timing.model import TimingModel
from gpusim.tools.calibrate.benchmarks import Sweep
from gpusim.tools.calibrate.solve import with_figures
from tests.ptx.support import kernel
from tests.timing import streams as s
from tests.timing.recorded import TRACES

H100 = gs.load_machine("h100")
LOAD = s.access("load", "global", [0])
STORE = s.access("store", "global")


def lines_sent(stores, warps=1):
    """Each writes part of one sector in its lines. That and its mask take 2,000 cycles to send."""
    figures = {"l1.open_lines": 4, "l1.store_bytes_per_cycle": 32 / 1000}
    words = s.begin(0) + s.run(0, 2**warps - 1)
    for (pc, lines), warp in itertools.product(enumerate(stores), range(warps)):
        words += s.touch(pc, warp=warp, lines=lines, sectors=1, partial=1)
    code, machine = s.program(*[STORE] * len(stores), s.jump()), with_figures(s.H100, figures)
    timing = s.time_events(code, words + s.end(), threads=32 * warps, machine=machine)
    return (timing.cycles - timing.launch_cycles) // 2000


@pytest.mark.parametrize(
    ("stores", "sent"),
    [
        ([[0, 1], [0, 1]], 2),
        ([[0, 1, 2], [0, 1, 2]], 6),
        ([[0], [1], [2], [3], [0]], 4),
        ([[0], [1], [2], [3], [4], [0]], 6),
    ],
    ids=["joined", "too many lines", "the oldest open line", "one that has closed"],
)
def test_a_store_travels_with_an_earlier_one_to_an_open_line(stores, sent):
    assert lines_sent(stores) == sent


def test_a_wide_store_travels_with_another_warps():
    assert lines_sent([[0, 1, 2]], warps=3) == 3


def on_card(benchmark):
    return json.loads((TRACES / "survey.json").read_text())["cycles"][repr(benchmark)]


@pytest.mark.parametrize(
    ("op", "kib"), [("store", 1), *itertools.product(["store", "add"], [16, 64])]
)
def test_every_multiprocessor_writes_a_small_table_about_as_slowly_as_on_the_card(op, kib):
    scatter = Sweep(op, kib, 2, -1, blocks=132)
    assert scatter.cycles(H100) == pytest.approx(on_card(scatter), rel=0.2)


@pytest.mark.parametrize(("hint", "hit_rates"), [("ca", (0.5, 0)), ("cg", (0, 0.5))])
def test_a_load_that_is_told_to_pass_l1_by_finds_its_line_in_l2(hint, hit_rates):
    body = f"""ld.global.{hint}.u64 %d1, [%out]; add.u64 %d1, %d1, %out;
        ld.global.{hint}.u64 %d2, [%d1]; st.global.u64 [%out+8], %d2;"""
    timing = kernel(body)[1, 1](np.zeros(2, np.int64)).timing
    assert (timing.l1_hit_rate, timing.l2_hit_rate) == hit_rates


@pytest.mark.parametrize(("parts", "read"), [(3, 32 * 32), (4, 0)])
def test_a_sector_that_is_written_in_full_by_parts_is_not_read_from_dram(parts, read):
    @gs.kernel
    def fill(x):
        lane = gs.thread_idx.x
        for part in range(parts):
            x[lane, part] = 1
        gs.barrier()
        x[lane, 0] = x[lane, 1]

    assert fill[1, 32](np.zeros((32, 4), np.int64)).timing.dram_read_bytes == read


def test_reads_wait_out_a_refresh():
    """One that comes at a random time meets a refresh one time in ten, and waits for half of it."""

    def cycles(refresh_cycles):
        figures = {"dram.refresh_interval": 1009, "dram.refresh_cycles": refresh_cycles}
        figures |= {"dram.latency": 5000, "dram.latency_spread": 2000}
        return s.chase_cycles(512, 1, with_figures(s.H100, figures))

    assert cycles(100) - cycles(0) == pytest.approx(100 / 1009 * 50, rel=0.2)


def read_lines(count, machine):
    words = [word for line in range(count) for word in s.run(0) + s.touch(0, lines=[line])]
    return s.time_events(s.program(LOAD, s.jump()), s.begin(0) + words + s.end(), machine=machine)


@pytest.fixture
def no_spares(monkeypatch):
    monkeypatch.setattr(spares, "_spares", [])


@pytest.mark.usefixtures("no_spares")
@pytest.mark.parametrize("earlier", ["h100", "mi300x"])
def test_a_launch_finds_nothing_in_the_caches_of_an_earlier_one(earlier):
    fresh = read_lines(500, H100)
    read_lines(5000, gs.load_machine(earlier))
    again = read_lines(500, H100)
    assert (again.cycles, again.dram_read_bytes) == (fresh.cycles, 500 * 128)


@pytest.mark.usefixtures("no_spares")
def test_a_launch_that_never_finishes_leaves_nothing_behind():
    read_lines(1, H100)
    abandoned = TimingModel(s.program(LOAD, s.jump()), H100, 32, 1)
    words = s.begin(0) + s.run(0) + s.touch(0, lines=range(32)) + s.end()
    abandoned.consume(abandoned.routed(s.as_array(words)))
    assert read_lines(32, H100).dram_read_bytes == 32 * 128


@pytest.mark.usefixtures("no_spares")
def test_the_smallest_spare_that_fits_is_lent_once():
    small, large, other = np.ones(10, np.int64), np.ones(20, np.int64), np.ones(9, np.int32)
    for array in (large, small, other):
        spares.hand_back(array)
    assert spares.borrow(5, np.int64) is small
    assert spares.borrow(5, np.int64) is large
    assert spares.borrow(5, np.int64).tolist() == [0] * 5


@pytest.mark.parametrize(("blocks", "card_sectors"), [(264, 0), (512, 48_000), (1056, 221_000)])
def test_rows_that_are_written_a_word_at_a_time_are_read_back_as_on_the_card(blocks, card_sectors):
    """An H100 reads so many sectors from DRAM for this loop, once it has too many rows open."""

    @gs.kernel
    def rows(y):
        row = gs.block_idx.x * 128 + gs.thread_idx.x
        for column in gs.loop(16):
            y[row, column] = 1

    run = rows[blocks, 128](np.zeros((blocks * 128, 32), np.float32), check=False)
    assert run.timing.dram_read_bytes / 32 == pytest.approx(card_sectors, rel=0.15)


@pytest.mark.parametrize(("sums", "card_cycles"), [(1, 118_612), (8, 118_654), (256, 30_854)])
def test_float_sums_take_turns_by_sector_as_on_the_card(sums, card_cycles):
    @gs.kernel
    def totals(x, y):
        value = x[gs.block_idx.x * 256 + gs.thread_idx.x]
        for distance in (16, 8, 4, 2, 1):
            value += gs.shuffle_down(value, distance)
        if gs.lane_id() == 0:
            gs.atomic_add(y, gs.block_idx.x % sums, value)

    run = totals[4096, 256](np.zeros(1 << 20, np.float32), np.zeros(256, np.float32), check=False)
    assert run.cycles == pytest.approx(card_cycles, rel=0.05)
