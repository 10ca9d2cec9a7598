import gc
import weakref
from collections import Counter

import numpy as np
import pytest

import gpusim as gs
from gpusim.launch import recording
from primitives import catalog
from tests.trace.kernels import entry, line_in, long_loop, reverse, reversed_run, strided, warp_sum


@pytest.mark.parametrize("name", catalog.ENTRIES)
def test_a_trace_changes_nothing_and_agrees_with_the_counters(name):
    made = catalog.ENTRIES[name]
    machines = [m for m in map(gs.load_machine, ("h100", "mi300x")) if made.runs_on(m)]
    machine = machines[len(name) % len(machines)]
    plain, case = (made.case(machine, **[*made.variants, {}][0]) for _ in range(2))
    expected, run = plain.run(check=False), case.run(record=True, check=False)
    assert run.as_dict() == expected.as_dict()
    for (ours, _), (theirs, _) in zip(case.expected, plain.expected, strict=True):
        assert ours.tobytes() == theirs.tobytes()

    trace = run.trace
    for space, unit in (("global", "sectors"), ("shared", "wavefronts")):
        rows = trace.where(lambda op, space=space: op.space == space and op.counted)
        totals = sum((np.sum(batch.costs, axis=1) for batch in trace.batches(rows)), np.zeros(2))
        assert list(totals) == [run.counters.total(space, u) for u in (unit, f"ideal_{unit}")]

    # The replay is fed loads in order, so the passes must keep the order within each kind.
    history = trace.thread(0, 0)
    lines = [stop.stack for stop in history.stops]
    for is_hoisted in (True, False):
        remaining = iter(lines)
        steps = [s for s in history if s.step.instruction.space and s.step.instruction.writes]
        stacks = [
            s.stack
            for s in steps
            if (s.op == "load" and s.step.access.space == "global") == is_hoisted
        ]
        starts = [
            stack[0]
            for stack, before in zip(stacks, [None, *stacks], strict=False)
            if not before or stack[0] != before[0]
        ]
        assert all(
            any(0 <= start.line - line[0].line < 8 for line in remaining) for start in starts
        )
    assert history.stops[-1].is_end or "return" in history.stops[-1].source


def test_recording_leaves_the_order_of_blocks_that_take_turns():
    @gs.kernel
    def tickets(counter, out):
        for trip in gs.loop(700):
            out[gs.block_idx.x, trip, gs.thread_idx.x] = gs.atomic_add(counter, 0, 1)

    def launch(**options):
        out = np.zeros((3, 700, 64), np.int32)
        return tickets[3, 64](np.zeros(1, np.int32), out, **options), out

    (plain, expected), (run, out) = launch(), launch(record=[1])
    assert expected[1].min() < expected[0].max()  # the blocks do interleave
    assert (out == expected).all()
    assert run.cycles == plain.cycles
    taken = [
        step.step.trace.log.lines(step.step.index, 4, 1)[0, 5]
        for step in run.trace.thread(1, 5)
        if step.op == "atomic"
    ]
    assert taken == out[1, :, 5].tolist()


def test_a_reduction_shows_each_steps_source_lane(machine):
    lanes = machine.warp_size
    run = warp_sum[1, lanes](np.zeros(lanes, np.int32), machine=machine, record=True)
    distances = [32, 16, 8, 4, 2, 1][lanes == 32 :]
    assert [s.source_lane for s in run.trace.thread(0, 0) if s.op == "shuffle"] == distances
    first = run.trace.shuffles()[0].source_lanes
    assert first.tolist() == 2 * list(range(lanes // 2, lanes))
    assert run.trace.thread(0, 0).values("value")[-1] == lanes * (lanes - 1) // 2


@pytest.mark.parametrize(
    ("stride", "shift", "sectors"), [(1, 0, 4), (1, 1, 5), (2, 0, 8), (32, 0, 32)]
)
def test_an_access_has_its_addresses_values_and_cost(stride, shift, sectors):
    x = np.arange(2000, dtype=np.float32) / 2
    run = strided[1, 32](x, np.zeros(32, np.float32), stride, shift, record=0)
    load, indices = run.trace.accesses("global")[0], np.arange(32) * stride + shift
    assert (load.access.cost, load.access.ideal, load.line) == (sectors, 4, line_in(strided, "y["))
    assert (load.addresses == 4 * indices).all()
    assert (load.values == x[indices]).all()
    assert (load.of_lane(3).tensor, load.of_lane(3).element) == ("x", (indices[3],))


def test_the_last_writer(machine):
    run, y = reversed_run(machine=machine, record=True)
    write = run.trace.last_writer(y, 70)
    assert (write.block, write.thread, write.value) == (1, 6, 2 * (100 + 64 + 57))
    assert write.line == line_in(reverse, "y[i]")
    assert run.trace.last_writer("y", -1).thread == 63
    assert run.trace.last_writer("y", 70, before=write.step.index) is None
    assert run.trace.last_writer("x", 0) is None
    assert run.trace.last_writer("tile", 9, block=1).value == 2 * (100 + 64 + 9)
    for arguments, words in [
        (("tile", 9), "say which with block="),
        (("z", 0), "'z' is not one of the kernel's tensors: x, y, tile"),
        (("y", 128), r"shape \(128,\), and no element 128"),
        (("y", (1, 2)), "no element"),
    ]:
        with pytest.raises(gs.TraceError, match=words):
            run.trace.last_writer(*arguments)


def test_elements_of_views_and_of_atomics():
    @gs.kernel
    def count(totals):
        gs.atomic_add(totals, (gs.thread_idx.x % 2, 1), 2)

    totals = np.zeros((4, 6), np.int32)[::-2, ::3]
    trace = count[1, 64](totals, record=True).trace
    write = trace.last_writer(totals, (1, 1))
    assert (write.thread, write.element, write.value) == (63, (1, 1), 64)


def test_shared_memory_at_any_step():
    trace = long_loop[1, 32](np.zeros(32, np.int32), 700, record=True).trace
    stores = [step.index for step in trace.accesses("shared") if step.op == "store"]
    memory, tile = trace.shared_memory(0), trace.buffer("tile")
    assert memory.tensor(tile, stores[0]).mask.all()
    for trip in (699, 0, 255, 256, 513):
        assert (memory.tensor(tile, stores[trip] + 1) == trip * (trip + 1) // 2).all()


def test_stalls_add_up_to_the_timing_models(machine):
    run = entry("transpose", machine, True, rows=64, columns=96)
    steps = [step for step in run.trace if step.instruction.counted]
    recorded = sum(step.stalled for step in steps)
    exits = sum(
        int(cycles[-1]) for reason, cycles in run.timing.stalls.items() if reason == "branch"
    )
    assert recorded == sum(int(cycles.sum()) for cycles in run.timing.stalls.values()) - exits
    waits = Counter()
    for step in steps:
        waits[step.stall] += step.stalled
    assert waits.most_common(1)[0][0] == max(
        run.timing.stalls, key=lambda r: run.timing.stalls[r].sum()
    )
    cycles = [step.cycle for step in run.trace.thread((1, 1), (3, 2)) if step.cycle is not None]
    assert cycles == sorted(set(cycles))
    assert cycles[-1] < run.cycles


def test_only_the_chosen_blocks_are_kept():
    run = entry("transpose", record=[(2, 1), 0], rows=64, columns=96)
    assert run.trace.blocks == [0, 5]
    assert {step.block for step in run.trace} == {0, 5}
    with pytest.raises(gs.TraceError, match=r"block 1 was not recorded, only 0, 5.*record=\[1\]"):
        run.trace.thread(1, 0)
    with pytest.raises(gs.TraceError, match="no thread 256"):
        run.trace.thread(0, 256)
    assert entry("transpose", record=None, rows=32, columns=32).trace is None
    assert reversed_run(record=True, timing=False)[0].trace[0].cycle is None


@pytest.mark.parametrize("record", [[2], -1, "all", [0.5], [(0, 1)], [True]])
def test_a_bad_choice_is_refused(record):
    with pytest.raises(gs.LaunchError, match="record takes True, a block or a list of blocks"):
        reversed_run(record=record)


def test_too_large_a_trace_is_refused_with_advice(monkeypatch):
    x, y = np.ones(32, np.float32), np.zeros(32, np.float32)
    with pytest.raises(gs.LaunchError, match=r"4,194,304 warp instructions.*record=\[0\]"):
        strided[1 << 30, 32](x, y, 1, 0, record=True)
    monkeypatch.setattr(recording, "MOST_INSTRUCTIONS", 1000)
    with pytest.raises(gs.LaunchError, match=r"record fewer blocks"):
        strided[500, 32](x, y, 1, 0, record=True)
    assert not y.any()


@gs.kernel
def overruns(x):
    i = gs.block_idx.x * 64 + gs.thread_idx.x
    twice = 2 * i
    x[i] = twice


def test_a_fault_comes_with_a_trace_of_its_block_and_keeps_no_array():
    x = np.zeros(64 * 500 + 37, np.int32)
    with pytest.raises(gs.KernelError) as caught:
        overruns[1000, 64](x)
    trace, alive = caught.value.run.trace, weakref.ref(x)
    assert not x.any()
    del x, caught
    gc.collect()
    assert alive() is None
    history = trace.thread(500, 37)
    assert trace.blocks == [500]
    assert history[-1].step.faulted
    assert history[-1].line == history.stops[-1].line == line_in(overruns, "x[i] =")
    assert history.stops[-1].variables["twice"] == 2 * (64 * 500 + 37)


def test_a_race_has_both_blocks_and_prints_once(capsys):
    @gs.kernel
    def races(x):
        if gs.block_idx.x % 7 == 3:
            print("here")
            x[0] = gs.block_idx.x

    with pytest.raises(gs.KernelError, match="race") as caught:
        races[12, 1](np.zeros(1, np.int32))
    assert caught.value.run.trace.blocks == [3, 10]
    assert capsys.readouterr().out == "here\nhere\n"


def test_an_endless_loop_has_a_bounded_trace():
    @gs.kernel
    def endless(x):
        count = np.int32(0)
        while x[0] >= 0 or count != -1:
            count += 2

    with pytest.raises(gs.KernelError, match="step-limit") as caught:
        endless[1, 32](np.zeros(1, np.int32), max_steps=1 << 21)
    trace = caught.value.run.trace
    assert len(trace) == recording.FAULT_INSTRUCTIONS
    assert trace.thread(0, 0).stops[-1].variables["count"] > 10_000
