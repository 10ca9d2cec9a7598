"""The model takes events in any cuts and at any skew, in bounded memory, and always ends."""

import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpusim.errors import LaunchError
from gpusim.ir.costs import Cost
from gpusim.machines import load_machine
from gpusim.machines.schema import Section, keys_of
from gpusim.timing.model import TimingModel
from gpusim.timing.queues import PAGE_WORDS
from tests.timing import streams as s

SMALL = dataclasses.replace(
    s.H100, multiprocessors=3, multiprocessor=dataclasses.replace(s.H100.multiprocessor, blocks=2)
)
WARPS = 4
CODE = s.program(
    *(s.access("load", "global", [0], [1]), s.compute(Cost.FLOAT32, [1], [0]), s.jump()),
    *(s.access("store", "shared", [], [1]), s.compute(Cost.SHUFFLE, [2], [1]), s.jump()),
    *(s.access("store", "global", [], [2]), s.compute(Cost.DIVIDE_INTEGER, [1], [2]), s.jump()),
    *(s.access("atomic", "global", [3], [2]), s.compute(Cost.FENCE), s.jump()),
    s.barrier(),
    s.leave(),
)
BARRIER, EXIT = 12, 13


def block_runs(rng):
    """One block's runs. Its warps diverge, meet at barriers and exit at different times."""
    alive = 2**WARPS - 1
    for _ in range(rng.choice([1, 5, 150])):
        warps, choice = rng.randrange(2**WARPS) & alive, rng.random()
        if choice < 0.15:
            yield s.run(BARRIER, alive)
        elif choice < 0.2:
            yield s.run(EXIT, warps)
            alive &= ~warps if rng.random() < 0.5 else -1
        else:
            pc = rng.choice([0, 3, 6, 9])
            words = s.run(pc, warps)
            for warp in range(WARPS):
                if warps >> warp & 1:
                    lines = rng.sample(range(5000), rng.choice([0, 1, 32]) * (pc != 3))
                    words += s.touch(pc, warp, lines, rng.randrange(4), partial=rng.randrange(16))
            yield words
    yield s.run(EXIT, alive) + s.end()


def launch(seed, blocks, machine=SMALL):
    """The pieces of an event stream, in which resident blocks take turns of random length."""
    rng, pieces, running = random.Random(seed), [], {}
    unstarted = list(range(blocks))[::-1]
    slots = min(machine.occupancy(WARPS * machine.warp_size, 16, 0).resident_blocks, blocks)
    while unstarted or running:
        slot = rng.randrange(slots)
        if slot not in running and unstarted:
            running[slot] = unstarted.pop(), list(block_runs(rng))
        if slot in running:
            (block, runs), quantum = running[slot], rng.choice([1, 10, 100])
            pieces += [s.begin(block, slot), *runs[:quantum]]
            del runs[:quantum]
            if not runs:
                del running[slot]
    return pieces


def simulate(buffers, blocks, machine=SMALL, **options):
    model = TimingModel(CODE, machine, WARPS * machine.warp_size, blocks, **options)
    for words in buffers:
        array = s.as_array(words)
        model.consume(model.routed(array))
        array[:] = -1
    return model.finish(), model._chip


def summary(timing):
    return {**vars(timing), "stalls": {k: v.tolist() for k, v in timing.stalls.items()}}


def joined(pieces):
    return [word for piece in pieces for word in piece]


def instructions_in(pieces):
    runs = [piece[0] for piece in pieces if piece[0] & 0xFF == 1]
    return sum((run >> 32).bit_count() * (2 if run >> 8 & 0xFF < BARRIER else 1) for run in runs)


@pytest.mark.parametrize("seed", range(30))
def test_results_do_not_depend_on_where_buffers_are_cut(seed):
    pieces = launch(seed, 20)
    assert summary(simulate(pieces, 20)[0]) == summary(simulate([joined(pieces)], 20)[0])


@pytest.mark.parametrize("pool_bytes", [1 << 20, 1 << 26], ids=["warps park", "roomy"])
@pytest.mark.parametrize("name", ["h100", "mi300x"])
def test_results_do_not_depend_on_what_a_helper_takes_over(name, pool_bytes):
    machine = dataclasses.replace(load_machine(name), multiprocessors=16)
    pieces = launch(0, 200, machine)
    buffers = [joined(pieces[first : first + 500]) for first in range(0, len(pieces), 500)]
    alone = summary(simulate(buffers, 200, machine, pool_bytes=pool_bytes)[0])
    for _ in range(200):  # the helper takes only what it is in time for
        model = TimingModel(CODE, machine, WARPS * machine.warp_size, 200, pool_bytes)
        model.expect_help()
        with ThreadPoolExecutor(1) as worker:
            jobs = [worker.submit(model.consume, model.routed(s.as_array(b))) for b in buffers]
            while not jobs[-1].done():
                model.help(len(jobs))
        assert summary(model.finish()) == alone
        if model._helper.ops.rows["issued"].any():
            return
    pytest.skip("the two threads never ran at once")


@pytest.mark.parametrize("pool_bytes", [0, 2000, 30_000, 1 << 26])
@pytest.mark.parametrize("seed", range(10))
def test_every_instruction_issues_however_small_the_pool(seed, pool_bytes):
    pieces = launch(seed, 20)
    _, chip = simulate(pieces if seed % 2 else [joined(pieces)], 20, pool_bytes=pool_bytes)
    assert chip.ops.rows["issued"].sum() == instructions_in(pieces)
    pages = TimingModel(CODE, SMALL, WARPS * 32, 20, pool_bytes)._chip.inbox.free_pages
    assert chip.inbox.fresh_page <= pages * PAGE_WORDS <= len(chip.inbox.pool)
    assert chip.inbox.free_pages == pages


def test_a_warp_that_exits_early_holds_up_no_barrier():
    code = s.program(s.leave(), s.compute(Cost.FLOAT32, [0], [0]), s.barrier())
    words = s.begin(0) + s.run(0, 0b01) + s.run(1, 0b10) * 5000 + s.end()
    roomy = s.time_events(code, words, threads=64)
    assert roomy.cycles - roomy.launch_cycles == pytest.approx(5000 * 15, rel=0.01)
    assert s.time_events(code, words, threads=64, pool_bytes=4000).cycles == roomy.cycles


@pytest.mark.parametrize("growing", ["grid", "loop"])
def test_memory_grows_with_neither_grid_nor_loop(growing):
    trip = s.run(0) + s.touch(0, lines=[7])

    def pages_touched(n):
        if growing == "grid":
            return simulate([s.begin(0) + trip + s.end()] * n, n)[1].inbox.fresh_page
        turns = [s.begin(0) + trip * 10] * n
        code = TimingModel(CODE, SMALL, 32, 1)
        for words in turns:
            code.consume(code.routed(s.as_array(words)))
        return code._chip.inbox.fresh_page

    assert pages_touched(2000) == pages_touched(100)


def test_a_launch_that_was_cut_short_is_timed_so_far():
    pieces = launch(0, 20)
    part = pieces[: len(pieces) // 2]
    timing, chip = simulate(part, 20)
    assert chip.ops.rows["issued"].sum() == instructions_in(part)
    assert timing.launch_cycles < timing.cycles < simulate(pieces, 20)[0].cycles


def test_more_blocks_than_promised_is_an_error():
    with pytest.raises(RuntimeError, match="more blocks"):
        simulate(launch(0, 5), 4)


def test_a_launch_too_long_to_count_is_refused():
    model = TimingModel(CODE, SMALL, 32, 1)
    model._chip.next_dispatch = 2.0**60
    with pytest.raises(LaunchError, match="timing=False"):
        model.consume(model.routed(s.as_array(s.begin(0) + s.run(EXIT) + s.end())))


def mutated(section, rng):
    """`section` with one figure set to an extreme."""
    name = rng.choice(list(keys_of(type(section))))
    value = getattr(section, name)
    extremes = [0, 0.01, 1, 2, 3, 16, 64, 256, 1024, 100_000, 1 << 20, 1 << 30, "barrier", False]
    value = mutated(value, rng) if isinstance(value, Section) else rng.choice(extremes)
    return dataclasses.replace(section, **{name: value})


@pytest.mark.parametrize("seed", range(20))
def test_any_valid_machine_can_be_timed(seed):
    rng, machine = random.Random(seed), load_machine(["h100", "mi300x"][seed % 2])
    for _ in range(300):
        try:
            changed = mutated(machine, rng)
            changed.occupancy(WARPS * changed.warp_size, 16, 0)
            machine = changed
        except LaunchError:
            pass
    pieces = launch(seed, 6, machine)
    timing, chip = simulate(pieces, 6, machine)
    assert chip.ops.rows["issued"].sum() == instructions_in(pieces)
    assert all(0 <= share <= 1 for share in timing.utilisation.values())
    assert all(np.all(cycles >= 0) for cycles in timing.stalls.values())
