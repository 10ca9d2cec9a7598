import asyncio
import re

import numpy as np
import pytest

import gpusim as gs
from gpusim.cli.stepper import views
from gpusim.cli.stepper.screen import Page, Stepper
from gpusim.cli.stepper.session import Session
from gpusim.cli.subjects import Subject
from primitives import cute
from tests.support import ROOT
from tests.trace.kernels import doubled, entry, line_in, long_loop, reverse, reversed_run

SCRIPT = """\
import sys
import numpy as np
import gpusim as gs

@gs.kernel
def scale(x, y):
    i = gs.block_idx.x * 64 + gs.thread_idx.x
    value = x[i]  # [bold]\x1b[31m
    value = value * 3
    y[i] = value

x = np.random.default_rng().integers(1, 1000, 6400, np.int32)
scale[100, 64](x, x)
try:
    scale[2, 64](np.arange(128, dtype=np.int32), np.zeros(int(sys.argv[1]), np.int32))
except gs.KernelError:
    pass
"""


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "scale.py"
    path.write_text(SCRIPT, encoding="utf-8")
    return path


def answers(transcript):
    """The greeting, and then the answer to each command."""
    return [part.strip() for part in re.split(r"^\(gpusim\).*$", transcript, flags=re.M)]


def open_on(run, block=0, thread=0):
    return Session(Subject(run.trace), block, thread)


@pytest.fixture
def session():
    return open_on(reversed_run(record=True)[0], 1, 37)


def source(session, *commands):
    for command in commands:
        answer = session.execute(command)
        assert not answer.startswith("***"), answer
    return session.trace.header.text(session.frame)


@pytest.mark.parametrize(
    "breaking", ["b 9 block 1 thread 37", "break scale.py:9, block == 1 and thread == 37"]
)
def test_break_for_a_thread_print_locals_and_step_on_and_back(gpusim, script, breaking):
    typed = f"{breaking}\nc\nlocals\nn\np value\nback\np value\nq\np value\n"
    status, out, _ = gpusim("step", script, "--launch", 2, "--", 128, typed=typed)
    _, _, stop, names, onwards, tripled, back, restored, leaving = answers(out)
    assert "block 1, thread 37" in stop
    assert stop.endswith(f"> {script}(9)scale()\n-> value = value * 3")
    assert [line.partition(" = ")[0] for line in names.splitlines()] == ["x", "y", "i", "value"]
    assert names.endswith("i = 101\nvalue = 101")
    assert (onwards.endswith("y[i] = value"), tripled) == (True, "303")
    assert (back.endswith("value * 3"), restored) == (True, "101")
    assert (status, leaving) == (0, "")


def test_a_block_that_was_not_recorded_has_the_launchs_own_inputs(gpusim, script):
    script.write_text(SCRIPT.replace("scale[100", "print(x[64 * 51 + 5])\nscale[100"))
    _, out, err = gpusim("step", script, "--", 128, typed="block 51 thread 5\nn 2\np value\nl\n")
    assert answers(out)[3] == out.splitlines()[0]
    assert "launch 1 of 2" in err
    assert "# [bold]\\x1b[31m" in out
    assert "\x1b" not in out


def test_a_failed_launch_opens_at_the_fault_also_when_saved(gpusim, script, tmp_path):
    status, out, _ = gpusim("step", script, "--", 101, typed="p i\nrn\nrn\nc\n")
    greeting, index, _, earlier, onwards = answers(out)
    assert status == 1
    assert "out-of-bounds" in greeting
    assert "block 1, thread 37" in greeting
    assert "-> y[i] = value" in greeting
    assert (index, earlier.endswith("value * 3")) == ("101", True)
    assert onwards.startswith("The launch stopped here. out-of-bounds")
    gpusim("run", script, "--save-trace", tmp_path / "t.trace", "--", 101)
    script.unlink()
    assert answers(gpusim("step", tmp_path / "t-2.trace")[1]) == [greeting]


def test_a_fault_beyond_the_trace_says_so():
    @gs.kernel
    def late(x):
        total = np.int32(0)
        for trip in gs.loop(200_000):
            total |= trip
        x[total] = 1

    with pytest.raises(gs.KernelError) as caught:
        late[1, 32](np.zeros(4, np.int32))
    assert "The trace stops here" in Session(Subject(caught.value.run.trace)).greeting


def test_bad_targets(gpusim, script):
    for arguments, words in [
        ((script, "--launch", 3, "--", 128), "made 2 launches, so there is no launch 3"),
        (("transpose", "--set", "rows=32", "--thread", "99,0"), r"no thread \(99, 0\)"),
        (("transpose", "--set", "rows=32", "--block", "x"), "write a position as"),
        ((ROOT / "pyproject.toml",), "is not a gpusim trace file"),
    ]:
        status, _, err = gpusim("step", *arguments)
        assert status == 2
        assert re.search(words, err)


def test_into_over_and_out(session):
    assert source(session, "n 5") == "value = doubled(value)"
    assert source(session, "n") == "tile[t] = value"
    assert source(session, "rs").startswith("return twice")
    assert (session.execute("p twice"), source(session, "up")) == ("402", "value = doubled(value)")
    assert session.execute("p value") == "201"
    assert source(session, "down", "rr", "s") == "twice = number + number"
    assert source(session, "r") == "tile[t] = value"
    assert session.execute("c").startswith("The thread has finished.")
    assert session.execute("rc").startswith("The thread starts here.")


def test_a_primitive_is_stepped_over_unless_it_is_stepped_into():
    session, over, into = open_on(entry("ck_tile_reduce", "mi300x")), set(), set()
    for command, files in (("n", over), ("rs", into)):
        while not session.execute(command).startswith("The thread"):
            files.add(session.frame.file)
    assert all("catalog" in file for file in over)
    assert any(file.endswith("reduce.py") for file in into - over)


def test_a_break_inside_a_long_statement_is_at_its_start():
    @gs.kernel
    def spread_out(x):
        x[0] = max(
            x[1],
            x[2],
        )

    session = open_on(spread_out[1, 1](np.zeros(3), record=True))
    source(session, f"b {line_in(spread_out, 'x[2]')}", "c")
    assert session.execute("rc").startswith("Breakpoint 1")


def test_by_instruction(session):
    history = session.cursor.history
    for step in history:
        assert f"=> {step.step.instruction.text}" in session.execute("si")
    assert f"=> {history[-3].step.instruction.text}" in session.execute("back 2")


def test_switching_keeps_the_place(session):
    source(session, "b doubled", "c")
    assert session.execute("mask").startswith(".1.1.1.1 .1.1.1.1")
    assert (source(session, "lane 7"), session.execute("p number")) == (
        "twice = number + number",
        "203",
    )
    assert (source(session, "warp 0"), session.execute("p number")) == (
        "twice = number + number",
        "171",
    )
    assert (source(session, "block 0"), session.execute("p number")) == (
        "twice = number + number",
        "107",
    )
    assert session.execute("lanes number").split()[:4] == ["1:", "101", "3:", "103"]
    assert source(session, "thread 8") in ("if t % 2:", "value = x[i]")


def test_memory_is_watched_and_goes_back_too(session):
    assert session.execute("p tile[63 - 37]") == "not yet written"
    answer = source(session, "n 2", "watch tile[63 - t]") and session.execute("c")
    assert "a write of tile[26], in block 1, thread 26" in answer
    assert session.execute("p tile[26]") == "not yet written"
    source(session, "n")
    assert session.execute("p tile[26], x[i]") == "(190, 190)"
    assert "190" in session.execute("shared").splitlines()[2].split()
    assert "1 wavefront, the fewest possible" in session.execute("access")
    source(session, "clear", "awatch y[5]")
    assert "block 0, thread 5" in session.execute("rc")


def test_conditions_on_a_long_trace():
    session = open_on(long_loop[1, 32](np.zeros(32, np.int32), 3000, record=True))
    source(session, "b if total > 1000", f"tbreak {line_in(long_loop, 'total +=')}, trip == 2000")
    for command, trip in (("c", "45"), ("c", "2000"), ("until", "2000")):
        source(session, command)
        assert session.execute("p trip") == trip
    assert session.execute("break") == "1  any line if total > 1000"
    assert source(session, "until").startswith("out[")
    assert session.execute("p tile[3]") == str(2999 * 3000 // 2)


def test_a_dict_is_read_by_its_keys():
    @gs.kernel
    def label(out):
        table = {"lane": gs.thread_idx.x, 2: 7}
        out[table["lane"]] = table[2]

    session = open_on(label[1, 32](np.zeros(32, np.int32), record=True), thread=5)
    source(session, "n")
    assert session.execute('p table["lane"] + table[2]') == "12"


def test_a_condition_waits_for_an_element_to_have_a_value(session):
    source(session, "b if tile[37] > 0", "c")
    assert (session.execute("p tile[37]"), source(session)) == ("402", "gs.barrier()")
    source(session, "clear", "restart", "b if y[101] > 0", "c")
    assert session.execute("p y[101]") == "190"


def test_a_condition_across_many_lines_calls_and_types():
    @gs.kernel
    def decay(x):
        level, pair = x[gs.thread_idx.x], (0, 0)
        for trip in gs.loop(3000):
            level = level * 0.5 + doubled(trip)
            pair = (trip, level)
        x[gs.thread_idx.x] = pair[1]

    session = open_on(decay[1, 2](np.zeros(2), record=True), 0, 1)
    for condition, trip in [
        ("level > 4 * 2500 and lane == 1", 2502),  # it tends to 4 * trip - 4
        ("twice == 2 * 2600", 2600),
        ("pair[0] == 2700", 2700),
    ]:
        source(session, "clear", f"b if {condition}", "c", "up")
        assert session.execute("p trip") == str(trip)
    session.execute("b if level.nothing")
    assert "AttributeError" in session.execute("c")


def test_expressions_have_comprehensions_slices_and_cudas_ids(session):
    source(session, "n 7")
    assert session.execute("p [int(t) + j for j in range(2)]") == "[37, 38]"
    assert session.execute("p x[i : i + 3], y[i - 1 : i + 1]") == "([201 202 203], [-- --])"
    assert session.execute("p y[i]") == "not yet read or written by a recorded block"
    assert session.execute("p blockIdx.x * blockDim.x + threadIdx.x") == "101"


def test_a_register_tensor_with_a_run_time_index_has_its_values(tmp_path):
    @gs.kernel
    def tally(x, y):
        t, spare, sums = gs.thread_idx.x, gs.registers(3, np.int16), gs.registers((2, 2), x.dtype)
        spare[t % 3] = t
        for i in range(4):
            sums.linear[i] = 0
        for i in gs.loop(200):
            sums[0, i % 2] += x[t, i]
        y[t] = sums[0, t % 2] + spare[t % 3]

    x = np.arange(40 * 200, dtype=np.int32).reshape(40, 200)
    tally[1, 40](x, np.zeros(40, np.int32), record=True).trace.save(tmp_path / "t.trace")
    session = Session(Subject(gs.load_trace(tmp_path / "t.trace")), 0, 37)
    source(session, "b if sums[0, 1] > 0", "c")
    assert session.execute("p sums[0].tolist()") == str(x[37, :2].tolist())
    assert "each thread has its own sums" in session.execute("watch sums[0, 0]")
    source(session, "clear", "c")
    shown = session.execute("locals").splitlines()
    assert "spare = [unset, 37, unset]" in shown
    assert f"sums = [[{x[37, ::2].sum()}, {x[37, 1::2].sum()}], [0, 0]]" in shown
    assert re.search(
        rf"sums\[0\]\[0\] .* {x[36, ::2].sum()} +{x[37, ::2].sum()}",
        views.variables(session.cursor, 0, 90).plain,
    )
    assert session.trace.accesses("local")[0].access.tensor == "spare"


def test_a_description_is_not_indexed_as_text():
    @gs.kernel
    def laid_out(x):
        layout = gs.Layout((2, 2))
        x[0] = layout(1, 1)

    session = open_on(laid_out[1, 1](np.zeros(1), record=True))
    source(session, "n")
    assert session.execute("p layout[1]").startswith("*** the trace has only this description")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("contnue", "did you mean continue"),
        ("p 1 +", "not a Python expression"),
        ("p 1 // 0", "ZeroDivisionError"),
        ("b 99999", "no code at or after line 99999"),
        ("b nowhere", "no function nowhere"),
        ("b 1 thread 64", "no thread 64"),
        ("watch tile", "name an element"),
        ("watch tile[64]", "no element 64"),
        ("thread -1", "no thread -1"),
        ("block 2", "no block 2"),
        ("lane 32", "no lane 32"),
        ("n many", "a whole number"),
        ("clear 4", "no breakpoint 4"),
        ("fault", "no finding"),
    ],
)
def test_a_bad_command_changes_nothing(session, command, words):
    before = session.cursor
    assert re.match(rf"\*\*\* .*{words}", session.execute(command))
    assert session.cursor == before


def test_ptx_has_its_lines_and_no_variables():
    kernel = gs.load_ptx(ROOT / "traces" / "h100" / "kernels.ptx")["transpose_naive"]
    x = np.arange(1024, dtype=np.float32).reshape(32, 32)
    session = open_on(kernel[1, (32, 8)](x, np.zeros_like(x), 32, record=True), 0, 37)
    assert session.execute("locals") == "There is no variable."
    assert "32 sectors where 4 would do" in (session.execute("c") and session.execute("access"))


def test_the_screen(session):
    app = Stepper(session)

    def shown(panel):
        return app.shown[panel].plain

    async def drive():
        async with app.run_test(size=(130, 40)) as pilot:
            await pilot.press("n", "n", "n", "n")
            assert re.search(r"-> +if t % 2:", shown("source"))
            assert re.search(r"value +198 +199 +200 +201", shown("variables"))
            assert "load x[101] = 201: 4 sectors, the fewest possible" in shown("warp")
            await pilot.press("n", "s")
            assert "16 of 32 lanes" in shown("warp")
            await pilot.press("r", "down", "down", "b", "c")
            assert re.search(rf"{line_in(reverse, 'y[i]')} B-> ", shown("source"))
            assert re.search(r"tile\[32\] +196 +394", shown("banks"))
            await pilot.press("N", "N", "right", "[", "{")
            assert "block 0, thread 6: warp 0, lane 6" in shown("status")
            assert "212" not in shown("banks")
            await pilot.press(":", *"p x[:1]", "escape", ":", *"p '[b]', t", "enter")
            assert shown("answer") == "([b], 6)"
            await pilot.press("?")
            assert isinstance(app.screen, Page)
            await pilot.press("escape")
            await pilot.resize_terminal(30, 10)
            await pilot.press("i", "q")
        assert app.return_code == 0

    asyncio.run(drive())


def test_a_fault_or_a_watch_inside_a_primitive_is_shown_at_the_users_line():
    @gs.kernel
    def staged(x):
        t, tile = gs.thread_idx.x, gs.shared(64, x.dtype)
        cute.copy(x[t : t + 1], tile[t : t + 1])
        other = 63 - t
        cute.copy(tile[other : other + 1], x[t : t + 1])

    with pytest.raises(gs.KernelError) as caught:
        staged[1, 64](np.arange(64, dtype=np.int32))
    session = Session(Subject(caught.value.run.trace))
    assert "\n-> cute.copy(tile[other" in session.greeting
    assert "\n-> cute.copy(tile[other" in session.execute("thread 3")
    assert session.execute("p other") == "60"
    assert str(ROOT / "primitives") in session.execute("down")
    session.execute("watch tile[60]")
    assert "\n-> cute.copy(x[t" in session.execute("rc")
    assert session.execute("p t") == "60"
