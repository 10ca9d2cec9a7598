"""Kernels of the launches in traces/h100/unseen.json that are marked `language`."""

import numpy as np

import gpusim as gs
from tests.timing.rewritten import global_id


@gs.kernel
def choose_source(mask, a, b, y, n):
    for i in range(global_id(), n, gs.grid_dim.x * gs.block_dim.x):
        if mask[i] != 0:
            y[i] = a[i]
        else:
            y[i] = b[i]


@gs.kernel
def add_to_both_ends(edges, flux, balance, n):
    i = global_id()
    if i < n:
        source, target = edges.load(2 * i, 2)
        amount = flux[i]
        gs.atomic_add(balance, source, -amount)
        gs.atomic_add(balance, target, amount)


@gs.kernel
def decimate_by_two(x, taps, y):
    window = gs.shared(528, np.float32)
    t, start = gs.thread_idx.x, gs.block_idx.x * 512
    for j in range(t, 528, 256):
        window[j] = x[start + j]
    gs.barrier()
    total = np.float32(0)
    for k in range(12):
        total = gs.fma(window[2 * t + k], taps[k], total)
    y[global_id()] = total


@gs.kernel
def confusion_counts(labels, counts, n):
    bins = gs.shared(400, np.int32)
    for b in range(gs.thread_idx.x, 400, gs.block_dim.x):
        bins[b] = 0
    gs.barrier()
    for i in range(global_id(), n, gs.grid_dim.x * gs.block_dim.x):
        gs.atomic_add(bins, labels[i] * 20 + labels[n + i], 1)
    gs.barrier()
    for b in range(gs.thread_idx.x, 400, gs.block_dim.x):
        gs.atomic_add(counts, b, bins[b])


@gs.kernel
def row_squared_errors(a, b, y, n):
    row, lane = global_id() // 32, gs.lane_id()
    total = np.float32(0)
    for column in range(2 * lane, n, 64):
        for p, q in zip(a.load(row * n + column, 2), b.load(row * n + column, 2), strict=True):
            total = gs.fma(p - q, p - q, total)
    for mask in (16, 8, 4, 2, 1):
        total += gs.shuffle_xor(total, mask)
    if lane == 0:
        y[row] = total / n


@gs.kernel
def multiply_outer_pairs(a, b, c, n, k):
    left, right = gs.shared((16, 32), np.float32), gs.shared((16, 32), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    row, column = gs.block_idx.y * 32, gs.block_idx.x * 32
    sums = [np.float32(0)] * 4
    for start in range(0, k, 16):
        for half in (0, 16):
            left[ty, tx + half] = a[(start + ty) * n + row + tx + half]
            right[ty, tx + half] = b[(start + ty) * n + column + tx + half]
        gs.barrier()
        for p in range(16):
            us, vs = left.load((p, 2 * ty), 2), right.load((p, 2 * tx), 2)
            for j in range(4):
                sums[j] = gs.fma(us[j // 2], vs[j % 2], sums[j])
        gs.barrier()
    for j in range(2):
        c.store((row + 2 * ty + j) * n + column + 2 * tx, (sums[2 * j], sums[2 * j + 1]))
