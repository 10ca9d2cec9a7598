"""Launches that were predicted before they were measured: of unseen.cu, and of kernels here."""

import numpy as np

import gpusim as gs
from tests.timing.development import K, M, array, flat, indices, launch, output, square
from tests.timing.rewritten import global_id


@gs.kernel
def swap_halves(x, y):
    i = global_id()
    y.store(2 * i ^ x.size // 2, x.load(2 * i, 2))


@gs.kernel
def smooth(x, y):
    i = global_id()
    y[i] = sum(x[i + k] * 0.125 for k in range(7))


@gs.kernel
def scan_rows(x, y):
    row, carried = global_id() // 32, np.int32(0)
    for first in gs.loop(0, 512, 32):
        value = x[row * 512 + first + gs.lane_id()]
        for distance in (1, 2, 4, 8, 16):
            other = gs.shuffle_up(value, distance)
            value += other if gs.lane_id() >= distance else 0
        y[row * 512 + first + gs.lane_id()] = value + carried
        carried += gs.shuffle(value, 31)


@gs.kernel
def count_in_shared(x, y):
    bins, t = gs.shared(1024, np.int32), gs.thread_idx.x
    for k in range(0, 1024, 256):
        bins[k + t] = 0
    gs.barrier()
    for k in range(16):
        gs.atomic_add(bins, x[gs.block_idx.x * 4096 + k * 256 + t], 1)
    gs.barrier()
    for k in range(0, 1024, 256):
        y[gs.block_idx.x * 1024 + k + t] = bins[k + t]


@gs.kernel
def multiply_tiles(a, b, y, n):
    p, q = gs.shared((16, 16), np.float32), gs.shared((16, 16), np.float32)
    tx, ty, total = gs.thread_idx.x, gs.thread_idx.y, np.float32(0)
    column, row = gs.block_idx.x * 16 + tx, gs.block_idx.y * 16 + ty
    for first in range(0, n, 16):
        p[ty, tx], q[ty, tx] = a[row * n + first + tx], b[(first + ty) * n + column]
        gs.barrier()
        for k in range(16):
            total = gs.fma(p[ty, k], q[k, tx], total)
        gs.barrier()
    y[row * n + column] = total


@gs.kernel
def count_digits(x, y):
    value, digits = x[global_id()], 0
    while value:
        value //= 3
        digits += 1
    y[global_id()] = digits


def _from_ptx():
    for side in (512, 2048):
        n = side * side
        yield flat("reverse", n, array(n), output(n), n)
        shorts = array(side * (side + 6), dtype="int16"), output(n, "int16")
        yield square("copy_pitched", side, (64, 4), *shorts, side, side + 6)
        yield flat("join_fields", n // 2, array(n // 2), array(n // 2), output(n))
        yield flat("gather_rows", n // 4, indices(n // 64, n // 64), array(n), output(n))
        yield flat(
            "scatter_indexed", n // 4, indices(n // 4, n // 4), array(n // 4), output(n // 4)
        )
        yield square("stencil_tiled", side, (16, 16), array((side + 2) ** 2), output(n), side)
        yield flat("scan_two_levels", n // 4, array(n, dtype="int32"), output(n, "int32"))
        yield launch("scan_ping_pong", n // 1024, 512, array(n // 2), output(n // 2))
        yield launch("histogram_bytes", 528, 256, indices(n, 16 * M), output(64, "int32"), n)
        yield launch("row_max_by_block", side, 128, array(n), output(side), side)
        yield flat("matrix_vector", side * 32, array(n), array(side), output(side), side)
        yield flat("euclid", n // 8, indices(n // 8, M), output(n // 8, "int32"))
        rows = n // 32
        yield flat("ragged_sums", rows, indices(rows, 32), array(n), output(rows), rows)
    for n in (64, 128):
        yield launch("stencil7", (n // 32, n // 8, n), (32, 8), array(n**3), output(n**3), n)
    for spread in (1, 128):
        bins = output(17 * spread, "int32")
        yield flat("histogram_of_values", 256 * K, array(256 * K), bins, spread)
    for n in (256, 512):
        args = array(n * n), array(n * n), output(n * n), n
        yield launch("matmul_blocked", (n // 32, n // 32), (16, 16), *args)


def _from_language():
    for n, side in ((256 * K, 128), (4 * M, 384)):
        yield flat("swap_halves", n // 2, array(n), output(n))
        yield flat("smooth", n, array(n + 6), output(n))
        yield flat("scan_rows", n // 16, array(n, dtype="int32"), output(n, "int32"))
        yield flat("count_in_shared", n // 16, indices(n, 1024), output(n // 4, "int32"))
        yield flat("count_digits", n // 4, indices(n // 4, 16 * M), output(n // 4, "int32"))
        args = array(side**2), array(side**2), output(side**2), side
        yield square("multiply_tiles", side, (16, 16), *args)


def launches():
    return [*_from_ptx(), *({**case, "language": True} for case in _from_language())]
