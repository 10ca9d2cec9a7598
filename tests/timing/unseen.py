"""Kernels of the launches in traces/h100/unseen.json that are marked `language`."""

import math

import numpy as np

import gpusim as gs
from tests.timing.rewritten import global_id


@gs.kernel
def reflect_pad_rows(x, y, length, pad):
    """Copies each row of x into y with a mirrored margin of pad samples at both ends."""
    i = global_id()
    row = gs.block_idx.y
    padded = length + 2 * pad
    if i < padded:
        j = abs(i - pad)
        if j >= length:
            j = 2 * (length - 1) - j
        y[row * padded + i] = x[row * length + j]


@gs.kernel
def triangle_area_gather(corners, points, areas):
    """Gathers the three corners of each triangle of an indexed mesh and writes its area."""
    t = global_id()
    if t < areas.size:
        a, b, c = [3 * corners[3 * t + k] for k in range(3)]
        origin = [points[a + k] for k in range(3)]
        u = [points[b + k] - origin[k] for k in range(3)]
        v = [points[c + k] - origin[k] for k in range(3)]
        nx = u[1] * v[2] - u[2] * v[1]
        ny = u[2] * v[0] - u[0] * v[2]
        nz = u[0] * v[1] - u[1] * v[0]
        areas[t] = 0.5 * math.sqrt(nx * nx + ny * ny + nz * nz)


@gs.kernel
def running_peak_drawdown(prices, drawdowns, days):
    """One warp a series: scans the running maximum and writes each price's drop from it."""
    series = global_id() // 32
    lane = gs.lane_id()
    carry = np.float32(-math.inf)
    for start in range(0, days, 32):
        i = series * days + start + lane
        price = prices[i]
        peak = price
        for step in (1, 2, 4, 8, 16):
            peak = max(peak, gs.shuffle_up(peak, step))
        peak = max(peak, carry)
        drawdowns[i] = peak - price
        carry = gs.shuffle(peak, 31)


@gs.kernel
def split_gradient_bins(bins, gradients, totals, counts, rows):
    """Sums gradients and counts rows in the 64 bins of one feature for each block_idx.y."""
    sums = gs.shared(64, np.float32)
    hits = gs.shared(64, np.int32)
    t = gs.thread_idx.x
    feature = gs.block_idx.y
    if t < 64:
        sums[t] = 0.0
        hits[t] = 0
    gs.barrier()
    for row in range(global_id(), rows, gs.grid_dim.x * gs.block_dim.x):
        b = bins[feature * rows + row].astype(np.int32)
        gs.atomic_add(sums, b, gradients[row])
        gs.atomic_add(hits, b, 1)
    gs.barrier()
    if t < 64:
        gs.atomic_add(totals, feature * 64 + t, sums[t])
        gs.atomic_add(counts, feature * 64 + t, hits[t])


@gs.kernel
def best_class_index(scores, labels, classes):
    """One warp a row: finds the index of the highest score, the first of any ties."""
    row = global_id() // 32
    if row < labels.size:
        best = np.float32(-math.inf)
        where = np.int32(0)
        for c in range(gs.lane_id(), classes, 32):
            score = scores[row * classes + c]
            if score > best:
                best = score
                where = np.int32(c)
        for mask in (16, 8, 4, 2, 1):
            other, other_where = gs.shuffle_xor((best, where), mask)
            if other > best or (other == best and other_where < where):
                best = other
                where = other_where
        if gs.lane_id() == 0:
            labels[row] = where


@gs.kernel
def weight_gradient_tiles(dy, x, dw, batch, outputs, inputs):
    """dw = dy^T x from half inputs in 32 x 32 tiles, four rows for each thread of 32 x 8."""
    dy_tile = gs.shared((32, 32), np.float32)
    x_tile = gs.shared((32, 32), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    top, left = gs.block_idx.y * 32, gs.block_idx.x * 32
    acc = [np.float32(0) for _ in range(4)]
    for start in range(0, batch, 32):
        for i in range(4):
            r = ty + 8 * i
            dy_tile[r, tx] = dy[(start + r) * outputs + top + tx]
            x_tile[r, tx] = x[(start + r) * inputs + left + tx]
        gs.barrier()
        for k in range(32):
            right = x_tile[k, tx]
            column = dy_tile.load((k, 4 * ty), 4)
            for i in range(4):
                acc[i] = gs.fma(column[i], right, acc[i])
        gs.barrier()
    for i in range(4):
        dw[(top + 4 * ty + i) * inputs + left + tx] = acc[i]
