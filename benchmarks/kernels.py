"""The three benchmark kernels. `kernels.cl` and `peer_cudasim.py` hold the same for the peers."""

from __future__ import annotations

import numpy as np

import gpusim as gs


@gs.kernel
def copy(x: gs.Tensor, y: gs.Tensor, n: int) -> None:
    i = gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
    if i < n:
        y[i] = x[i]


@gs.kernel
def transpose(x: gs.Tensor, y: gs.Tensor, n: int) -> None:
    tile = gs.shared((32, 32), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    column, row = gs.block_idx.x * 32, gs.block_idx.y * 32
    for j in range(0, 32, 8):
        tile[ty + j, tx] = x[(row + ty + j) * n + column + tx]
    gs.barrier()
    for j in range(0, 32, 8):
        y[(column + ty + j) * n + row + tx] = tile[tx, ty + j]


@gs.kernel
def tree_sum(x: gs.Tensor, y: gs.Tensor, n: int) -> None:
    partial = gs.shared(256, np.float32)
    t = gs.thread_idx.x
    partial[t] = x[gs.block_idx.x * 256 + t]
    gs.barrier()
    distance = 128
    while distance > 0:
        if t < distance:
            partial[t] += partial[t + distance]
        gs.barrier()
        distance //= 2
    if t == 0:
        y[gs.block_idx.x] = partial[0]


KERNELS = {"copy": copy, "transpose": transpose, "tree_sum": tree_sum}
