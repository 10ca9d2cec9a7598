import queue
import sys

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from primitives import ck_tile
from tests.lang.generated import generate
from tests.trace.kernels import line_in, reverse, reversed_run

NAMES = ("a", "b", "c", "f")


def lines_in_python(generated, block, thread):
    """The line and variables before each statement, when Python itself runs one thread."""
    seen, running = [], generated._thread(block, thread, 32, generated.arguments())

    def watch(frame, event, _):
        if frame.f_code.co_name != "generated":
            return None
        if event == "line":
            seen.append(
                (frame.f_lineno, {n: frame.f_locals[n] for n in NAMES if n in frame.f_locals})
            )
        return watch

    before = sys.gettrace()
    sys.settrace(watch)
    try:
        with np.errstate(all="ignore"):
            list(running)
    finally:
        sys.settrace(before)
    return seen


@pytest.mark.parametrize("seed", (0, 1, 2, 3, 4, 5, 9, 10))
def test_lines_and_variables_are_those_of_plain_python(seed):
    generated = generate(seed, lane_operations=False)
    source = generated.source.splitlines()
    launch = generated.kernel[generated.grid, generated.block]
    trace = launch(*generated.arguments(), record=True, check=False).trace

    def statements(stops):
        """Python's own events at loop headers and at `pass` depend on its compiler."""
        words = ("for ", "while ", "pass", "yield ", "else")
        return [
            (line, {name: str(np.float32(value)) for name, value in variables.items()})
            for line, variables in stops
            if line <= len(source) and not source[line - 1].strip().startswith(words)
        ]

    for thread in (0, 7, 19):
        history = trace.thread(generated.grid - 1, thread)
        ours = [
            (stop.line, {name: stop.variables[name] for name in NAMES if name in stop.variables})
            for stop in history.stops
            if len(stop.stack) == 1 and not stop.is_end
        ]
        ours, theirs = (
            statements(ours),
            statements(lines_in_python(generated, history.block, thread)),
        )
        assert ours == theirs
        assert (np.diff(history.stops.positions) >= 0).all()


def test_a_variable_in_every_lane(machine):
    trace = reversed_run(machine=machine, record=[1])[0].trace
    lanes = np.arange(machine.warp_size)
    store = trace.accesses("shared", line=line_in(reverse, "tile[t] ="))[0]
    assert (store.variable("value") == (164 + lanes) * (1 + lanes % 2)).all()
    inner = next(
        stop for stop in trace.thread(1, 1).stops if stop.source.startswith("return twice")
    )
    assert (inner.mask == lanes % 2).all()
    assert dict(inner.variables) == {"number": 165, "twice": 330}
    assert inner.variable("twice")[:4].tolist() == [None, 330, None, 334]
    assert (inner.variable("i") == 64 + lanes).all()
    with pytest.raises(gs.TraceError, match="no variable twise here; did you mean twice"):
        inner.variable("twise")


def test_what_the_passes_drop_is_still_there():
    @gs.kernel
    def wasteful(x, scale):
        t = gs.thread_idx.x
        unused = x[t].astype(np.float64) * scale + 0.5  # noqa: F841
        half = x[t].astype(ml_dtypes.bfloat16)  # noqa: F841
        held = gs.registers((2, 2), np.int32)
        held[1, 0] = t
        things = {"pair": (t, 3), "name": "text"}  # noqa: F841

    trace = wasteful[1, 32](np.arange(32, dtype=np.float32), 3, record=True).trace
    variables = trace.thread(0, 5).stops[-1].variables
    assert (variables["unused"], variables["scale"]) == (15.5, 3)
    assert variables["half"].dtype == ml_dtypes.bfloat16
    assert variables["held"] == [["undefined", "undefined"], [5, "undefined"]]
    assert vars(variables["things"]) == {"pair": (5, 3), "name": "'text'"}


def test_a_primitive_has_lines_and_its_tile_has_values():
    spread = ck_tile.TileDistribution([], [[32, 2]], [[1]], [[0]], [1], [1])

    @gs.kernel
    def loads(x):
        tile = ck_tile.load_tile(ck_tile.make_tile_window(x, (64,), (0,), spread))
        x[2 * gs.lane_id()] = tile.thread_buffer[1]

    stops = loads[1, 32](np.arange(64, dtype=np.int32), record=True).trace.thread(0, 3).stops
    assert "load_tile" in {stop.stack[-1].function for stop in stops}
    assert {stop.file for stop in stops} == {__file__}
    assert stops[-1].variables["tile"].thread_buffer == [6, 7]


def test_a_kernel_that_traces_differently_each_time_has_no_variables():
    amounts = queue.SimpleQueue()

    @gs.kernel
    def adds(x):
        x[0] = amounts.get_nowait()

    for supply in ([1], [1, 2]):
        for amount in supply:
            amounts.put(amount)
        trace = adds[1, 1](np.zeros(1, np.int32), record=True).trace
        assert (trace.last_writer("x", 0).value, trace.has_variables) == (1, False)


def test_a_lock_replays_with_what_each_thread_saw():
    @gs.kernel
    def locked(lock, total):
        while gs.atomic_cas(lock, 0, 0, 1):
            pass
        gs.fence()
        ticket = total[0]
        total[0] = ticket + 1
        gs.fence()
        gs.atomic_exchange(lock, 0, 0)

    trace = locked[2, 8](np.zeros(1, np.int32), np.zeros(1, np.int32), record=True).trace
    tickets = [trace.thread(b, t).stops[-1].variables["ticket"] for b in (0, 1) for t in range(8)]
    assert sorted(tickets) == list(range(16))
