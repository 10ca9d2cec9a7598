"""Arguments, limits, and what a launch leaves behind."""

import gc
import json
import pickle
import threading
import weakref

import numpy as np
import pytest

import gpusim as gs
from primitives import catalog
from tests.support import line_of


@gs.kernel
def increment(x, y, amount=1):
    i = gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
    if i < y.size:
        y[i] = x[i] + amount


def test_arguments_by_keyword_and_by_default():
    y = np.zeros(3, np.int32)
    increment[1, 32](y=y, x=np.int32([1, 2, 3]))
    increment[1, 32](y, y, amount=np.int32(10))
    assert y.tolist() == [12, 13, 14]


def test_a_dlpack_array_is_changed_in_place():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    y = np.zeros(4, np.float32)
    increment[1, 4](Foreign(np.float32([1, 2, 3, 4])), Foreign(y))
    assert y.tolist() == [2, 3, 4, 5]


def test_empty_arrays():
    assert increment[1, 32](np.zeros(0), np.zeros(0)).counters.global_load_requests == 0


def test_overlapping_arguments_alias():
    @gs.kernel
    def chain(earlier, later):
        for i in range(later.size):
            later[i] = earlier[i] + 1

    x = np.zeros(6, np.int32)
    chain[1, 1](x[:-1], x[1:])
    assert x.tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((0, 32), "grid 0 is empty"),
        (((4, 0), 32), "is empty"),
        ((1, -1), "block -1 is empty"),
        ((1.5, 32), "one to three integers"),
        (((1, 1, 1, 1), 32), "one to three integers"),
        ((1, 1025), "allows 1,024"),
        ((1, (32, 33)), "1,056 threads"),
        ((1, (1, 1, 65)), "along z"),
        (((1, 70000), 1), "along y"),
        (((2**31 - 1, 60000), 1), "the limit is"),
        (4, r"increment\[grid, block\]"),
    ],
)
def test_a_bad_grid_or_block(shape, message):
    with pytest.raises(gs.LaunchError, match=message):
        increment[shape](np.zeros(1), np.zeros(1))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros(4, ">f4"), "x is byte-swapped"),
        (np.ma.zeros(4), "x is a masked array"),
        (np.zeros(4, object), "x holds object"),
        (np.zeros(4, complex), "x holds complex128"),
        (np.zeros(4, "f4,i1")["f0"], "not whole elements"),
        (np.zeros(20, np.uint8)[1:17].view(np.float32), "1 bytes past a multiple"),
        (np.complex64(1), "x is a complex64"),
    ],
)
def test_a_bad_array(x, message):
    with pytest.raises(gs.LaunchError, match=message):
        increment[1, 4](x, np.zeros(4, np.float32))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"machine": "h1000"}, "h1000"),
        ({"backend": "opencl"}, "opencl"),
        ({"max_steps": 0}, "max_steps"),
        ({"timeing": False}, "timeing"),
    ],
)
def test_a_bad_option(options, message):
    with pytest.raises(gs.LaunchError, match=message):
        increment[1, 4](np.zeros(4), np.zeros(4), **options)


def test_a_parameter_named_like_an_option_must_be_given_by_position():
    @gs.kernel
    def mark(x, check=0):
        x[0] = check

    mark[1, 1](x := np.zeros(1), 5)
    assert x[0] == 5
    with pytest.raises(gs.LaunchError, match="check has the name of a launch option"):
        mark[1, 1](x, check=True)


def test_a_missing_argument_or_grid():
    with pytest.raises(gs.LaunchError, match=r"increment\(x, y, amount\).*'y'"):
        increment[1, 4](np.zeros(4))
    with pytest.raises(gs.LaunchError, match="needs a grid and a block"):
        increment(np.zeros(4), np.zeros(4))


def test_a_store_to_a_read_only_array_is_refused_at_its_line():
    frozen = np.zeros(4)
    frozen.flags.writeable = False
    increment[1, 4](frozen, np.zeros(4))
    with pytest.raises(gs.CompileError, match="y, a read-only array") as caught:
        increment[1, 4](frozen, frozen)
    assert line_of(caught.value) == "y[i] = x[i] + amount"


def set_first(target):
    target[0] = 1


@pytest.mark.parametrize(
    "target", [[0, 0], np.zeros(2), np.zeros(100_000)], ids=["list", "small", "large"]
)
@pytest.mark.parametrize("way", ["by lane", "constant", "helper"])
def test_a_write_to_a_list_argument_or_a_captured_array_is_refused(target, way):
    @gs.kernel
    def write(given):
        into = given if isinstance(target, list) else target
        if way == "helper":
            set_first(into)
        else:
            into[gs.thread_idx.x if way == "by lane" else 0] = 1

    with pytest.raises(gs.CompileError, match="as an argument") as caught:
        write[1, 2](target if isinstance(target, list) else None)
    assert not any(target)
    assert way == "helper" or line_of(caught.value).startswith("into[")


def test_a_late_fault_changes_no_array():
    y = np.zeros(100_000, np.float32)
    with pytest.raises(gs.KernelError) as caught:
        increment[400, 256](np.ones(99_999, np.float32), y[::-1])
    assert not y.any()
    assert caught.value.findings[0].accesses[0].block == (390, 0, 0)
    assert caught.value.run.counters.global_store_requests > 0
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_interrupt_changes_no_array(monkeypatch):
    def interrupt(self, finished_blocks, steps):
        assert 0 < finished_blocks < 16384
        raise KeyboardInterrupt

    monkeypatch.setattr("gpusim.driver.progress.Progress.update", interrupt)
    y = np.zeros(1 << 22, np.int8)
    with pytest.raises(KeyboardInterrupt):
        increment[16384, 256](y, y)
    assert not y.any()


def test_runs_repeat_exactly_and_timing_changes_nothing_else(machine):
    def outcome(**options):
        y = np.zeros(5000, np.float32)
        run = increment[20, 256](np.ones(5001, np.float32)[1:], y, machine=machine, **options)
        return y.tolist(), run.counters, run.cycles

    first = outcome()
    assert first[2] > machine.dispatch.launch_cycles
    assert outcome() == first
    assert outcome(timing=False, check=False) == (*first[:2], None)


def test_launches_from_several_threads():
    outputs = [np.zeros(3000, np.int32) for _ in range(6)]
    threads = [
        threading.Thread(target=increment[12, 256], args=(np.zeros(3000, np.int32), y, amount))
        for amount, y in enumerate(outputs)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [set(y.tolist()) for y in outputs] == [{amount} for amount in range(6)]


def test_similar_arguments_share_one_program():
    programs = [increment[1, 4](np.zeros(4), np.zeros(4), amount).program for amount in (0.5, 7.25)]
    assert programs[0] is programs[1]


def test_lines_add_up_to_the_counters_and_serialise():
    run = increment[4, 256](np.zeros(2000)[::2], np.zeros(1000))
    for name, total in run.counters.as_dict().items():
        assert sum(line.as_dict()[name] for line in run.lines.values()) == total
    (line,) = (line for line in run.lines.values() if line.global_load_requests)
    assert run.lines[line.line] is run.lines[__file__, line.line] is line
    assert json.loads(json.dumps(run.as_dict()))["counters"]["global_load_sectors"] == 500
    assert f"Line {line.line} wastes the most: 750 global-memory sectors where 500" in str(run)


def test_the_report_shows_control_characters_as_text(tmp_path):
    source = "def touch(x):\n    x[0] = len('\x1b[2J [bold]')\n"
    (path := tmp_path / "escape.py").write_text(source, encoding="utf-8")
    names = {}
    exec(compile(source, str(path), "exec"), names)
    assert r"len('\x1b[2J [bold]')" in str(gs.kernel(names["touch"])[1, 1](np.zeros(1)))


def test_a_second_core_changes_nothing(monkeypatch):
    def outcome(cores):
        monkeypatch.setattr("gpusim.driver.relay._cores", lambda: cores)
        y = np.zeros(1 << 21, np.float32)
        return increment[8192, 256](np.ones_like(y), y).as_dict(), y.sum()

    assert outcome(1) == outcome(2)


def test_a_failure_on_the_second_core_reaches_the_caller(monkeypatch):
    def consume(self, events):
        if threading.current_thread().name.startswith("gpusim-timing"):
            raise gs.LaunchError("too long")

    monkeypatch.setattr("gpusim.driver.relay._cores", lambda: 2)
    monkeypatch.setattr("gpusim.timing.model.TimingModel.consume", consume)
    y = np.zeros(1 << 21, np.float32)
    with pytest.raises(gs.LaunchError, match="too long"):
        increment[8192, 256](np.ones_like(y), y)
    assert not y.any()


def test_a_launch_does_not_keep_its_arrays_alive():
    @gs.kernel
    def busy(x):
        for i in range(gs.thread_idx.x):
            x[gs.thread_idx.x] += i if i % 2 else 0

    gc.disable()  # a collection may come many large launches later
    try:
        x = np.zeros(4)
        run, alive = busy[1, 4](x), weakref.ref(x)
        del x
        assert alive() is None
        assert run.counters.global_store_requests == 3
    finally:
        gc.enable()


def test_a_conflict_in_a_short_launch_is_blamed_on_the_pipe():
    case = catalog.find("transpose").case("mi300x", rows=2048, columns=512)
    assert "shared memory" in case.run().timing.bound
    assert "Latency bounds" not in case.run().timing.bound


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_failed_launch_puts_back_a_large_array_that_is_blank_in_parts(order):
    @gs.kernel
    def spoil(x):
        x[gs.block_idx.x * 500, gs.thread_idx.x * 300] = 9
        assert gs.block_idx.x < 10

    x = np.full((5001, 5001), 3, np.int8, order=order)
    x[2500, 2700], x[-1, -1] = 4, 5
    before = x.copy()
    with pytest.raises(gs.KernelError):
        spoil[11, 16](x)
    assert (x == before).all()
