"""`backend="cuda"`, on a stand-in for the card and on a real one."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import gpusim as gs
from gpusim.cuda import backend
from tests.cuda.cards import PROGRAMS, StandIn, needs_compiler, real_card
from tests.support import ROOT


@gs.kernel
def scale(x, y, factor):
    y[gs.thread_idx.x] = factor * x[gs.thread_idx.x]


@gs.kernel
def wait_for_all(arrived):
    if gs.thread_idx.x == 0:
        gs.atomic_add(arrived, 0, 1)
        while gs.atomic_load(arrived, 0) < gs.grid_dim.x:
            pass
    gs.barrier()


@needs_compiler
def test_the_arrays_get_the_cards_results_and_keep_their_layout(monkeypatch):
    whole = np.arange(200, dtype=np.float32)
    x, y = whole[3:35], whole[199:135:-2]
    card = StandIn(monkeypatch, lambda x, y: np.negative(x, out=y), x, y)
    expected = whole.copy()
    expected[199:135:-2] = -x
    run = scale[1, 32](x, y, np.float32(2), backend="cuda")
    assert (whole == expected).all()
    first, second, factor, _ = card.launches[0].parameters
    assert (first % 256, second - first, factor) == (12, 4 * 196, 0x40000000)
    assert "Ran on Stand-in in 4.0 us" in str(run) and run.counters.global_load_sectors == 5


@needs_compiler
def test_a_broadcast_array_takes_only_its_own_bytes(monkeypatch):
    x, y = np.broadcast_to(np.float32(3), 1 << 40), np.zeros(32, np.float32)
    card = StandIn(monkeypatch, lambda x, y: y.fill(2 * x[-1]), x, y)
    assert gs.crosscheck(scale, 1, 32, x, y, 2).ok and card.launches[0].data.size <= 1024


@needs_compiler
def test_a_run_at_64_lanes_says_that_it_is_an_emulation(monkeypatch):
    StandIn(monkeypatch, lambda: None)
    run = scale[1, 64](np.ones(64), np.ones(64), 2, machine="mi300x", backend="cuda")
    assert "emulation" in str(run) and run.as_dict()["device"]["microseconds"] is None


def test_a_fault_or_a_hang_never_reaches_the_card(monkeypatch):
    card = StandIn(monkeypatch, lambda: None)
    with pytest.raises(gs.KernelError, match="out-of-bounds"):
        scale[1, 33](np.ones(32), np.ones(32), 2, backend="cuda")
    with pytest.raises(gs.KernelError, match="deadlock"):
        gs.crosscheck(wait_for_all, 2, 32, np.full(1, -1, np.int32), max_steps=1 << 16)
    assert not card.launches


@needs_compiler
def test_what_the_card_cannot_hold_is_refused(monkeypatch):
    StandIn(monkeypatch, lambda: None)
    with pytest.raises(gs.LaunchError, match="needs 100 blocks along y, and Stand-in has 99"):
        scale[(1, 100), 1](np.ones(1), np.ones(1), 2, backend="cuda")


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("os.environ['CUDA_VISIBLE_DEVICES'] = ''", ("no NVIDIA GPU", "is not installed")),
        ("sys.modules['cuda.bindings'] = None", ("cannot be imported", "is not installed")),
    ],
)
def test_without_a_gpu_or_numba_cuda_the_check_is_skipped(setup, cause):
    program = f"import os, sys; {setup}; from gpusim.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "crosscheck"], capture_output=True, text=True, cwd=ROOT
    )
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.startswith("gpusim: skipped: ") and any(c in done.stderr for c in cause)


@pytest.mark.gpu
def test_a_launch_on_the_card(machine):
    real_card()
    x, y = np.arange(70, dtype=np.float32), np.zeros(70, np.float32)
    run = scale[1, 70](x, y, 0.1, machine=machine, backend="cuda")
    assert (y == x * np.float32(0.1)).all() and run.device.microseconds > 0


@pytest.mark.gpu
def test_the_cards_counters_equal_the_simulators():
    real_card()
    x = np.arange(256, dtype=np.float32)
    checked = gs.crosscheck(scale, 1, 32, x[::8], x[:32].copy(), 3, counters=True)
    if checked.counters_skipped:
        pytest.skip(checked.counters_skipped)
    assert checked.ok and ("global_load_sectors", 32, 32, True) in checked.counters


@pytest.mark.gpu
def test_blocks_that_wait_for_more_than_the_card_holds_give_up():
    real_card()
    roomy, arrived = replace(gs.load_machine("h100"), multiprocessors=256), np.zeros(1, np.int32)
    with pytest.raises(gs.DeviceError, match="gave up"):
        wait_for_all[512, 1024](arrived, machine=roomy, backend="cuda", timing=False)
    assert arrived[0] == 0 and backend.open_card()
    scale[1, 1](np.ones(1), np.ones(1), 2, backend="cuda")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "script", [["features.py"], ["divergence.py"], ["generated.py", "--", "5000", "20"]]
)
def test_programs_agree_with_the_card(script):
    real_card()
    command = [sys.executable, "-m", "gpusim", "crosscheck", str(PROGRAMS / script[0]), *script[1:]]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
