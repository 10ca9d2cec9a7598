import csv
import functools
import io
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import gpusim as gs
import viz
from tests.support import ROOT

PITCHES = [32, 33, 34, 36, 40, 48]
CONFLICTS = [62, 0, 2, 6, 14, 30]  # twice gcd(pitch, 32) - 1: one store and one load of a column


def make_kernel():
    """It is local, so that it is sent by value: no worker could import this module."""

    @gs.device
    def clipped(value):
        return value if value > 0 else 0

    @gs.kernel
    def column(x, pitch: gs.Const):
        t, tile = gs.thread_idx.x, gs.shared((32, pitch), x.dtype)
        tile[t, 1] = clipped(x[t])
        x[t] = tile[t, 1] + 1

    return column


def launcher(before=lambda pitch: None):
    column, x = make_kernel(), np.arange(32, dtype=np.float32)

    def launch(pitch):
        before(pitch)
        column[1, 32](x, pitch)
        assert x[5] == 6, "each configuration has a fresh copy"

    return launch


def conflicts(result):
    return [row.figures.get("bank_conflicts") for row in result.in_order]


def dying(folder, once_at, always_at=None):
    def before(pitch):
        mark = folder / "died"
        if pitch == always_at or (pitch == once_at and not mark.exists()):
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    return launcher(before)


@pytest.fixture(scope="module")
def sweep():
    with ThreadPoolExecutor(3) as threads:
        yield functools.partial(gs.sweep, executor=threads)


def test_rows_are_ranked_and_have_the_figures_of_their_own_launches(sweep):
    seen = []
    result = sweep(launcher(), {"pitch": PITCHES}, machines=["h100", "mi300x"], on_row=seen.append)
    assert conflicts(result) == CONFLICTS * 2
    assert len(seen) == 12
    for row in result:
        run = make_kernel()[1, 32](np.ones(32, np.float32), **row.parameters, machine=row.machine)
        assert (row.cycles, row.figures["shared_bytes"]) == (run.cycles, run.program.shared_bytes)
    times = [row.figures["microseconds"] for row in result]
    assert times == sorted(times)
    assert result.ranked("bank_conflicts").best.parameters == {"pitch": 33}
    assert result.ranked("shared_bytes").best.parameters == {"pitch": 32}
    assert "pitch=33" in viz.sweep(result.ranked("bank_conflicts")).finding


def test_a_refusal_a_fault_and_an_error_are_rows(sweep):
    result = sweep(launcher(lambda pitch: 1 / pitch), {"pitch": [1, 0, 1 << 20, 33]})
    assert [row.status for row in result] == ["ok", "fault", "error", "refused"]
    for row, words in zip(
        result[1:], ["out-of-bounds", "ZeroDivision", "h100 allows"], strict=True
    ):
        assert words in row.reason
        assert words in str(result)
    assert [row["rank"] for row in json.loads(result.to_json())["rows"]] == [1, None, None, None]
    with pytest.raises(gs.LaunchError, match=r"no configuration .* no kernel was launched"):
        _ = sweep(lambda: None).best


def test_launches_add_up_and_the_machine_is_given_to_a_function_that_asks(sweep):
    column = make_kernel()

    def launch(machine, times):
        for _ in range(times * machine.warp_size // 32):
            column[1, 32](np.ones(32, np.float32), 32, timing=times == 1)

    result = sweep(launch, {"times": iter([2, 1])}, machines="mi300x")
    assert [(r.figures["launches"], r.figures["bank_conflicts"]) for r in result] == [
        (2, 124),
        (4, 248),
    ]
    assert [row.cycles is None for row in result] == [False, True]


def test_arrays_keep_their_strides_alignment_and_overlap(sweep):
    @gs.kernel
    def add(x, y):
        y[gs.thread_idx.x] = x[gs.thread_idx.x] + 1

    base = np.zeros(400, np.float32)
    views = [base[:32], base[1:33], base[:64:2], base[31::-1], np.broadcast_to(base[:1], 32)]
    result = sweep(functools.partial(add[1, 32], y=np.zeros(32, np.float32)), {"x": views})
    assert [row.figures["global_load_sectors"] for row in result.in_order] == [4, 5, 8, 4, 1]
    assert "race" in sweep(functools.partial(add[1, 32], base[1:], base))[0].reason
    assert not base.any()


def test_a_loaded_ptx_kernel(sweep):
    copy = gs.load_ptx(ROOT / "traces" / "h100" / "kernels.ptx")["copy_scalar"]

    def launch(n):
        x, y = np.arange(n, dtype=np.float32), np.zeros(n, np.float32)
        copy[2, 64](x, y, n)
        assert (x == y).all()

    launch(8)
    result = sweep(launch, {"n": [32, 100]})
    assert [row.figures.get("global_load_sectors") for row in result.in_order] == [4, 13], result[0]


def test_users_text_stays_text(sweep, tmp_path):
    names = ["=1+1", " @SUM(A1)", 'a,"b"\nc', "\x1b[2J$x^$", -3, np.float16]
    launch = launcher()
    result = sweep(lambda **_: launch(33), {"+name": names, "cycles": 7})
    result.save(tmp_path / "rows.csv")
    header, *rows = csv.reader(io.StringIO((tmp_path / "rows.csv").read_text()))
    assert header[:3] == ["rank", "'+name", "cycles (parameter)"]
    assert len(set(header)) == len(header)
    shown = ["'=1+1", "' @SUM(A1)", 'a,"b"\nc', "\\x1b[2J$x^$", "-3", "float16"]
    assert [row[1] for row in rows] == shown
    assert "\x1b" not in str(result)
    assert len(str(result).splitlines()) == 7
    assert [r["parameters"]["+name"] for r in json.loads(result.to_json())["rows"]][:5] == names[:5]
    assert b"<svg" in viz.sweep(result).render(".svg")


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((launcher(), {"pich": [1]}), {}, "cannot be called with these parameters"),
        ((launcher(), {"pitch": []}), {}, "pitch has no value"),
        ((launcher(), {"pitch": range(1 << 60)}), {}, "at most 100,000 configurations"),
        ((launcher(), {"pitch": 1}), {"by": "conflicts"}, "try bank_conflicts"),
        ((launcher(), {"pitch": 1}), {"machines": ["h10"]}, "h10"),
        ((launcher(), {"pitch": 1}), {"jobs": 0}, "at least 1"),
        ((make_kernel(), {"pitch": 1}), {}, "a function that launches kernels"),
        ((launcher(), {"pitch": [(i for i in ())]}), {}, "cannot be sent to a worker"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(arguments, options, words):
    with pytest.raises(gs.LaunchError, match=words):
        gs.sweep(*arguments, **options)


def test_a_local_worker_that_dies_loses_no_row(tmp_path):
    result = gs.sweep(dying(tmp_path, 34, always_at=48), {"pitch": PITCHES}, jobs=1)
    assert conflicts(result) == [*CONFLICTS[:-1], None]
    assert result[-1].status == "crashed"
    assert "SIGKILL" in result[-1].reason
    assert not multiprocessing.active_children()


def test_local_processes_take_over_from_a_pool_that_breaks(tmp_path):
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.warns(RuntimeWarning, match="local processes run the rest"),
    ):
        result = gs.sweep(dying(tmp_path, 32), {"pitch": PITCHES}, executor=pool, jobs=1)
    assert conflicts(result) == CONFLICTS


def test_a_dask_worker_killed_halfway_loses_no_row(tmp_path):
    from distributed import Client, LocalCluster

    private = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=http, **private
        ) as cluster,
        Client(cluster) as client,
    ):
        result = gs.sweep(dying(tmp_path, 36), {"pitch": PITCHES}, executor=client)
        command = [sys.executable, "-m", "gpusim", "sweep", "block_sum", "--set", "n=256,300"]
        command += ["--scheduler", cluster.scheduler_address, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (tmp_path / "died").exists()
    assert conflicts(result) == CONFLICTS
    assert [row["status"] for row in json.loads(done.stdout)["rows"]] == ["ok", "ok"]
