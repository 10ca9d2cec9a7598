"""The kernels of traces/h100/kernels.cu, in the kernel language."""

import numpy as np

import gpusim as gs


def global_id():
    return gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x


@gs.kernel
def empty(y):
    pass


@gs.kernel
def copy_scalar(x, y, n):
    i = global_id()
    if i < n:
        y[i] = x[i]


@gs.kernel
def copy_vec4(x, y, n):
    i = global_id()
    if i < n:
        y.store(4 * i, x.load(4 * i, 4))


@gs.kernel
def copy_strided(x, y, n, stride):
    i = global_id()
    if i < n:
        y[i] = x[i * stride]


@gs.kernel
def copy_grid_stride(x, y, n):
    i = global_id()
    while i < n:
        y[i] = x[i]
        i += gs.grid_dim.x * gs.block_dim.x


@gs.kernel
def add_vec4(a, b, y, n):
    i = global_id()
    if i < n:
        p, q = a.load(4 * i, 4), b.load(4 * i, 4)
        y.store(4 * i, tuple(p[k] + q[k] for k in range(4)))


@gs.kernel
def transpose_naive(x, y, n):
    column, row = gs.block_idx.x * 32 + gs.thread_idx.x, gs.block_idx.y * 32 + gs.thread_idx.y
    # The card's pointers are __restrict__, so its loads all come before its stores.
    values = [x[(row + j) * n + column] for j in range(0, 32, 8)]
    for k in range(4):
        y[column * n + row + 8 * k] = values[k]


def transpose_tiled(x, y, n, pitch):
    tile = gs.shared((32, pitch), np.float32)
    tx, ty, bx, by = gs.thread_idx.x, gs.thread_idx.y, gs.block_idx.x * 32, gs.block_idx.y * 32
    for j in range(0, 32, 8):
        tile[ty + j, tx] = x[(by + ty + j) * n + bx + tx]
    gs.barrier()
    for j in range(0, 32, 8):
        y[(bx + ty + j) * n + by + tx] = tile[tx, ty + j]


@gs.kernel
def transpose_shared(x, y, n):
    transpose_tiled(x, y, n, 32)


@gs.kernel
def transpose_padded(x, y, n):
    transpose_tiled(x, y, n, 33)


@gs.kernel
def sum_tree(x, y):
    s, t = gs.shared(256, np.float32), gs.thread_idx.x
    s[t] = x[global_id()]
    gs.barrier()
    for distance in (128, 64, 32, 16, 8, 4, 2, 1):
        if t < distance:
            s[t] += s[t + distance]
        gs.barrier()
    if t == 0:
        y[gs.block_idx.x] = s[0]


@gs.kernel
def sum_shuffle(x, y):
    s, t = gs.shared(8, np.float32), gs.thread_idx.x
    v = x[global_id()]
    for distance in (16, 8, 4, 2, 1):
        v += gs.shuffle_down(v, distance)
    if t % 32 == 0:
        s[t // 32] = v
    gs.barrier()
    if t < 32:
        v = s[t] if t < 8 else 0.0
        for distance in (4, 2, 1):
            v += gs.shuffle_down(v, distance)
        if t == 0:
            y[gs.block_idx.x] = v


@gs.kernel
def sum_atomic(x, y):
    v = x[global_id()]
    for distance in (16, 8, 4, 2, 1):
        v += gs.shuffle_xor(v, distance)
    if gs.thread_idx.x % 32 == 0:
        gs.atomic_add(y, 0, v)


@gs.kernel
def gather(x, y, mask):
    i = global_id().astype(np.uint32)
    y[i] = x[(i * 2654435761 >> 4) & mask]


@gs.kernel
def copy_async(x, y):
    s, t = gs.shared(1024, np.float32), gs.thread_idx.x
    gs.nvidia.cp_async(s, 4 * t, x, 4 * global_id(), 4)
    gs.nvidia.cp_async_fence()
    gs.nvidia.cp_async_wait()
    gs.barrier()
    y.store(4 * global_id(), s.load(4 * (255 - t), 4))
