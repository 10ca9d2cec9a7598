"""numba.cuda kernels and whole programs, with no GPU."""

import json
import subprocess
import sys

import numpy as np
import pytest

import gpusim as gs
from tests.foreign import upstream_numba
from tests.foreign.support import HERE, installed, needs_numba_cuda
from tests.support import ROOT, line_of

pytestmark = [needs_numba_cuda, pytest.mark.filterwarnings("ignore:Grid size")]

if installed("numba-cuda"):
    from numba import cuda


def test_numbas_own_typing_holds():
    def scale(a, b):
        b[0] = a[0] * 0.1

    a, b = np.float32([9]), np.zeros(1, np.float32)
    gs.from_numba(cuda.jit(scale))[1, 1](a, b)
    assert b[0] == np.float32(0.89999998)
    gs.kernel(scale)[1, 1](a, b)
    assert b[0] == np.float32(0.90000004)


def test_device_functions_and_half_precision():
    @cuda.jit(device=True)
    def multiply_add(a, b):
        return a * b + a

    @cuda.jit
    def kernel(x):
        i = cuda.grid(1)
        x[i] = multiply_add(x[i], x[i])

    x = np.arange(8, dtype=np.float16)
    gs.from_numba(kernel)[2, 4](x)
    assert x.tolist() == [i * i + i for i in range(8)]


def test_arguments_of_every_kind():
    def kernel(out, pair, z, flag, records):
        i, j = cuda.grid(2)
        out[i, j] = pair[0][j] + pair[1] + z.imag + flag + records[i].weight

    out = np.zeros((4, 6))[::-2, ::2]
    records = np.array(
        [(0, 1000), (0, 2000)], np.dtype([("tag", "i2"), ("weight", "f4")], align=True)
    )
    gs.from_numba(kernel)[1, (2, 3)](out, (np.arange(3), np.int8(-10)), 100j, True, records=records)
    assert out.tolist() == [[1091, 1092, 1093], [2091, 2092, 2093]]


def transpose(src, dst, synchronise):
    tile = cuda.shared.array((32, 32), np.float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    tile[y, x] = src[y, x]
    if synchronise:
        cuda.syncthreads()
    dst[y, x] = tile[x, y]


def test_counters_and_findings_are_at_the_python_line():
    src = np.arange(1024, dtype=np.float32).reshape(32, 32)
    dst, launch = np.zeros_like(src), gs.from_numba(transpose)[1, (32, 32)]
    run = launch(src, dst, True)
    assert (dst == src.T).all()
    assert [(e.text, e.bank_conflicts) for e in run.lines.values() if e.bank_conflicts] == [
        ("dst[y, x] = tile[x, y]", 31 * 32)
    ]
    with pytest.raises(gs.KernelError, match=r"tile\[\d+, \d+\].*cuda.syncthreads\(\)"):
        launch(src, dst, False)
    with pytest.raises(gs.KernelError, match=r"src\[31, 0\]") as caught:
        launch(src[:31], dst, True)
    assert line_of(caught.value) == "tile[y, x] = src[y, x]"


def test_the_whole_grid_can_synchronise():
    def rotate(x):
        i = cuda.grid(1)
        for _ in range(3):
            value = x[(i + 1) % x.size]
            cuda.cg.this_grid().sync()
            x[i] = value
            cuda.cg.this_grid().sync()

    x = np.arange(192)
    gs.from_numba(rotate)[3, 64](x)
    assert (x == np.roll(np.arange(192), -3)).all()


def test_print_and_debug_exceptions(capsys):
    @cuda.jit(debug=True, opt=False)
    def kernel(n):
        print("thread", cuda.threadIdx.x, 0.5)
        if cuda.threadIdx.x == n:
            raise IndexError("too far")

    gs.from_numba(kernel)[1, 2](5)
    assert capsys.readouterr().out == "thread 0 0.500000\nthread 1 0.500000\n"
    with pytest.raises(IndexError, match=r"tid=\[0, 0, 1\].*too far"):
        gs.from_numba(kernel)[1, 2](1)


def test_what_numba_refuses_is_an_error_at_its_line():
    def kernel(x):
        x[0] = x.nothing

    with pytest.raises(gs.CompileError, match="Unknown attribute 'nothing'") as caught:
        gs.from_numba(kernel)[1, 1](np.zeros(1))
    assert line_of(caught.value) == "x[0] = x.nothing"
    with pytest.raises(gs.LaunchError, match="no type for an argument"):
        gs.from_numba(kernel)[1, 1](object())
    with pytest.raises(gs.LaunchError, match=r"takes a @cuda\.jit kernel"):
        gs.from_numba(print)


def test_numbas_own_simulator_must_be_off(monkeypatch):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    with pytest.raises(gs.LaunchError, match="NUMBA_ENABLE_CUDASIM"):
        gs.from_numba(transpose)


def test_the_simulator_stands_in_only_for_a_while():
    before = cuda.is_available()
    with gs.simulated_numba():
        total = cuda.to_device(np.zeros(1))

        @cuda.jit
        def count():
            cuda.atomic.add(total, 0, 1)

        count[2, 50]()
        assert total.copy_to_host()[0] == 100
        assert cuda.reduce(lambda a, b: a + b)(np.arange(1000.0)) == 499500
    assert cuda.is_available() == before


def python(*args):
    done = subprocess.run([sys.executable, "-m", *args], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_command_runs_an_unmodified_program():
    done = python("gpusim", "run", HERE / "program.py", "--json")
    launches = json.loads(done.stdout)["launches"]
    assert [each["kernel"] for each in launches] == ["sum_squares"] + ["add_one"] * 5
    assert launches[0]["counters"]["global_atomic_requests"] == 2
    assert "done on gpusim h100" in done.stderr


def test_pytest_runs_unmodified_tests():
    assert "2 passed" in python("pytest", "--gpusim", HERE / "program.py").stdout


@pytest.mark.skipif(not installed("filecheck"), reason="numba-cuda's tests need filecheck")
def test_numba_cudas_own_tests_of_warps_and_barriers():
    assert "38 passed, 1 xfailed" in python(upstream_numba.__name__, "warp_ops", "sync").stdout
