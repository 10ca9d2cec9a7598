"""Kernels of the launches in traces/h100/unseen.json that are marked `language`."""

import math

import numpy as np

import gpusim as gs
from tests.timing.rewritten import global_id


@gs.kernel
def melt_frame(ids, wide, long_ids, variables, values, columns: gs.Const):
    """Unpivots a frame stored by column into rows of an id, a column's code and its value."""
    row = global_id()
    rows = ids.size
    if row < rows:
        key = ids[row]
        for column in range(columns):
            at = column * rows + row
            long_ids[at] = key
            variables[at] = column
            values[at] = wide[at]


@gs.kernel
def rolling_zscore(series, scores, window: gs.Const):
    """Scores each value against the mean and deviation of the window that ends at it."""
    tile = gs.shared(gs.block_dim.x + window - 1, np.float64)
    t, i = gs.thread_idx.x, global_id()
    if i < series.size:
        tile[t + window - 1] = series[i]
    if t < window - 1:
        tile[t] = series[min(max(i - window + 1, 0), series.size - 1)]
    gs.barrier()
    if i < series.size:
        total, squares = np.float64(0), np.float64(0)
        for k in range(window):
            v = tile[t + k]
            total += v
            squares = gs.fma(v, v, squares)
        mean = total * (1 / window)
        variance = (squares - total * mean) * (1 / (window - 1))
        scores[i] = (tile[t + window - 1] - mean) / math.sqrt(max(variance, 1e-12))


@gs.kernel
def weekday_hour_crosstab(seconds, counts, utc_offset):
    """Counts Unix timestamps by local day of the week and hour of the day."""
    cells = gs.shared(7 * 24, np.int32)
    t = gs.thread_idx.x
    if t < 7 * 24:
        cells[t] = 0
    gs.barrier()
    for i in range(global_id(), seconds.size, gs.grid_dim.x * gs.block_dim.x):
        hours = ((seconds[i] + utc_offset) // 3600).astype(np.int32)
        weekday = (hours // 24 + 3) % 7
        gs.atomic_add(cells, weekday * 24 + hours % 24, 1)
    gs.barrier()
    if t < 7 * 24:
        gs.atomic_add(counts, t, cells[t])


@gs.kernel
def pairwise_covariance(frame, present, covariance, rows, columns: gs.Const):
    """Covariance of every two columns over the rows where both are present, in tiles of 16."""
    left, right = gs.shared((16, 16), np.float32), gs.shared((16, 16), np.float32)
    has_left, has_right = gs.shared((16, 16), np.float32), gs.shared((16, 16), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    i0, j0 = gs.block_idx.y * 16, gs.block_idx.x * 16
    n, sum_x, sum_y, sum_xy = np.float32(0), np.float32(0), np.float32(0), np.float32(0)
    for first in range(0, rows, 16):
        at = (first + ty) * columns + tx
        has_x, has_y = present[at + i0] != 0, present[at + j0] != 0
        left[ty, tx] = frame[at + i0] if has_x else 0.0
        right[ty, tx] = frame[at + j0] if has_y else 0.0
        has_left[ty, tx] = 1.0 if has_x else 0.0
        has_right[ty, tx] = 1.0 if has_y else 0.0
        gs.barrier()
        for k in range(16):
            x, y, p, q = left[k, ty], right[k, tx], has_left[k, ty], has_right[k, tx]
            n = gs.fma(p, q, n)
            sum_x = gs.fma(x, q, sum_x)
            sum_y = gs.fma(p, y, sum_y)
            sum_xy = gs.fma(x, y, sum_xy)
        gs.barrier()
    result = (sum_xy - sum_x * sum_y / n) / (n - 1) if n > 1 else 0.0
    covariance[(i0 + ty) * columns + j0 + tx] = result
