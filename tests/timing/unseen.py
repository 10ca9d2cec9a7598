"""Kernels of the launches in traces/h100/unseen.json that are marked `language`."""

import numpy as np

import gpusim as gs
from tests.timing.rewritten import global_id


@gs.kernel
def paste_submatrix(block, matrix, rows, cols, pitch, top, left):
    """Copies a dense block into a larger matrix at (top, left), one element a thread."""
    c = global_id()
    r = gs.block_idx.y * gs.block_dim.y + gs.thread_idx.y
    if r < rows and c < cols:
        matrix[(top + r) * pitch + left + c] = block[r * cols + c]


@gs.kernel
def velocity_divergence(u, v, out, nx, ny, scale):
    """The divergence of a 2-D velocity field at its inner points, by central differences."""
    x = global_id()
    y = gs.block_idx.y * gs.block_dim.y + gs.thread_idx.y
    if 0 < x < nx - 1 and 0 < y < ny - 1:
        i = y * nx + x
        out[i] = scale * (u[i + 1] - u[i - 1] + v[i + nx] - v[i - nx])


@gs.kernel
def manhattan_to_query(points, query, distance, rows, cols):
    """The sum of absolute differences between each row and a query, one warp a row."""
    row = global_id() // 32
    lane = gs.lane_id()
    if row < rows:
        total = np.float32(0)
        for c in range(lane, cols, 32):
            total += abs(points[row * cols + c] - query[c])
        for delta in (16, 8, 4, 2, 1):
            total += gs.shuffle_down(total, delta)
        if lane == 0:
            distance[row] = total


@gs.kernel
def months_to_repay(loans, months, n, rate, payment):
    """Counts the monthly payments that clear each loan, up to 360."""
    i = global_id()
    if i < n:
        balance = loans[i]
        count = 0
        while balance > 0 and count < 360:
            balance = balance + balance * rate - payment
            count += 1
        months[i] = count
