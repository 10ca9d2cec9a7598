"""The instruction stream is close to what a GPU compiler emits."""

from collections import Counter

import numpy as np
import pytest

import gpusim as gs


def issued(kernel, *args, grid=64, block=256):
    run = kernel[grid, block](*args, timing=False, check=False)
    return [each for each in run.program.instructions if each.counted]


def ops_of(function, dtype=np.int32):
    """What is issued for `function` of two loaded values, beyond their loads and its store."""
    function = gs.device(function)

    @gs.kernel
    def apply(x):
        x[2] = function(x[0], x[1])

    found = issued(apply, np.ones(3, dtype), grid=1, block=1)
    return sorted(each.op for each in found if each.op not in ("load", "store", "exit"))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b: a * 1 + 0 + (b - b), []),
        (lambda a, b: a + 1 + 2 - 7, ["add"]),
        (lambda a, b: a * 5 + b, ["mad"]),
        (lambda a, b: (a + 3) << 2, ["mad"]),
        (lambda a, b: (a ^ b) * (b ^ a), ["mul", "xor"]),
        (lambda a, b: (a // b, a * b, a)[2], []),
        (lambda a, b: a // 8 + a % 8, ["add", "and", "shr"]),
        (lambda a, b: (a & 255) // 10, ["and", "mul_high", "shr"]),
        (lambda a, b: a if a > 0 and b > 0 else b, ["and", "lt", "lt", "select"]),
        (lambda a, b: a if not a < b else 0, ["le", "select"]),
        (lambda a, b: (a.astype(np.int64) * 3 + 1).astype(np.int32), ["mad"]),
    ],
)
def test_integer_arithmetic(function, expected):
    assert ops_of(function) == expected


def test_float_arithmetic_stays_as_written():
    assert ops_of(lambda a, b: a * 1 + 0 + a * b, np.float32) == ["add", "add", "mul", "mul"]


def test_unrolled_accesses_share_an_address_and_their_loads_come_first():
    @gs.kernel
    def stage(x, y):
        t, tile = gs.thread_idx.x, gs.shared((8, 256), np.float32)
        for k in range(8):
            tile[k, t] = x[gs.block_idx.x, k, t]
        gs.barrier()
        y[gs.block_idx.x, t] = tile[t % 8, 255 - t]

    found = issued(stage, np.zeros((64, 8, 256), np.float32), np.zeros((64, 256), np.float32))
    accesses = [(each.op, each.offset) for each in found if each.space][:16]
    assert accesses == [(op, 1024 * k) for op in ("load", "store") for k in range(8)]
    assert Counter(each.op for each in found)["address"] == 2


def test_a_grid_stride_loop_is_as_long_as_nvccs():
    @gs.kernel
    def copy(x, y, n):
        first = gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
        for i in range(first, n, gs.grid_dim.x * gs.block_dim.x):
            y[i] = x[i]

    x = np.zeros(1 << 18, np.float32)
    instructions = copy[1, 256](x, x.copy(), x.size).counters.instructions
    assert instructions == pytest.approx(57_456, rel=0.01)  # as an H100 counts it


def test_what_a_loop_does_not_change_is_computed_before_it():
    @gs.kernel
    def accumulate(x, n):
        total, scale = 0, x[0]
        for i in range(n):
            total += i ^ (scale * scale + 7) // 3
        x[1] = total

    def cost(trips):
        return accumulate[1, 1](np.ones(2, np.int32), trips).counters.instructions

    assert cost(200) - cost(100) == 100 * 5  # xor, add; compare, step, branch


def test_checks_and_prints_cost_nothing(capsys):
    @gs.kernel
    def gather(x, index, noisy: gs.Const):
        i = index[gs.thread_idx.x]
        if noisy:
            assert i * i < 10
            print(i // 3)
        index[gs.thread_idx.x] = x[i]

    quiet, noisy = (gather[1, 2](np.int32([0]), np.int32([0, 0]), noisy) for noisy in (False, True))
    assert (noisy.counters, noisy.cycles) == (quiet.counters, quiet.cycles)
    assert capsys.readouterr().out == "0\n0\n"


def test_registers_are_reused_and_live_ones_limit_occupancy():
    @gs.kernel
    def hold(x, live: gs.Const):
        t = gs.thread_idx.x
        for _ in range(4):
            values = [x[k, t] for k in range(live)]
            gs.barrier()
            x[0, t] = sum(values)

    few, many = (hold[1, 256](np.zeros((100, 256), np.float32), live) for live in (4, 100))
    assert few.program.registers < 10 < 100 <= many.program.registers < 106
    assert (few.occupancy.fraction, many.occupancy.fraction) == (1, 0.25)
    assert many.occupancy.limiter == "registers"
