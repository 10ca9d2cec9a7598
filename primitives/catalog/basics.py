"""A copy, a transpose and a sum, in the bare kernel language."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpusim as gs
from primitives.catalog.registry import Case, entry, require, sample

TILE, TILE_ROWS = 32, 8


@gs.kernel
def copy_vectors(src: gs.Tensor, dst: gs.Tensor, width: gs.Const, stride: gs.Const) -> None:
    i = (gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x) * width
    if i + width <= dst.size:
        dst.store(i, src.load(i * stride, width))
    elif dst.size % width:
        for j in range(dst.size % width):
            if i + j < dst.size:
                dst[i + j] = src[i * stride + j]


@entry(
    {"n": 4096, "width": 1, "stride": 2},
    {"n": 4099, "width": 4},
    {"n": 1001, "width": 8, "stride": 3, "dtype": "float16"},
    {"n": 777, "width": 16, "dtype": "uint8"},
    {"n": 513, "width": 2, "dtype": "float64"},
)
def vector_copy(
    machine: gs.Machine,
    *,
    n: int = 1 << 20,
    width: int = 4,
    stride: int = 1,
    dtype: Any = "float32",
) -> Case:
    """Each thread copies `width` elements at once; the vectors read are `stride` vectors apart."""
    vectors = -(-n // width)
    src = sample((vectors, stride, width), dtype)
    dst = np.zeros(n, dtype)
    args = (src.ravel(), dst, width, stride)
    return Case(copy_vectors, -(-vectors // 256), 256, args, [(dst, src[:, 0].ravel()[:n])])


@gs.kernel
def transpose_tiles(src: gs.Tensor, dst: gs.Tensor, pitch: gs.Const) -> None:
    rows, columns = src.shape
    tile = gs.shared((TILE, pitch), src.dtype)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    x, y = gs.block_idx.x * TILE, gs.block_idx.y * TILE
    for j in range(0, TILE, TILE_ROWS):
        if y + ty + j < rows and x + tx < columns:
            tile[ty + j, tx] = src[y + ty + j, x + tx]
    gs.barrier()
    for j in range(0, TILE, TILE_ROWS):
        if x + ty + j < columns and y + tx < rows:
            dst[x + ty + j, y + tx] = tile[tx, ty + j]


@entry(
    {"rows": 64, "columns": 96},
    {"rows": 45, "columns": 70, "pitch": 33},
    {"rows": 33, "columns": 64, "pitch": 34, "dtype": "bfloat16"},
    {"rows": 32, "columns": 31, "dtype": "int64"},
)
def transpose(
    machine: gs.Machine,
    *,
    rows: int = 1024,
    columns: int = 1024,
    pitch: int = 32,
    dtype: Any = "float32",
) -> Case:
    """Transposes through 32x32 shared tiles whose rows are `pitch` elements apart."""
    require(pitch >= TILE, f"pitch must be at least the tile's {TILE} columns, not {pitch}")
    src = sample((rows, columns), dtype)
    dst = np.zeros((columns, rows), dtype)
    grid = (-(-columns // TILE), -(-rows // TILE))
    return Case(transpose_tiles, grid, (TILE, TILE_ROWS), (src, dst, pitch), [(dst, src.T)])


@gs.device
def _warp_sum(value: Any, lanes: int) -> Any:
    """Lane 0 gets the sum over the first `lanes`, a power of two."""
    while lanes > 1:
        lanes //= 2
        value += gs.shuffle_down(value, lanes)
    return value


@gs.kernel
def sum_blocks(x: gs.Tensor, sums: gs.Tensor, shuffles: gs.Const) -> None:
    t, threads = gs.thread_idx.x, gs.block_dim.x
    i = gs.block_idx.x * threads + t
    value = x[i] if i < x.size else 0
    if shuffles:
        warps = threads // gs.warp_size()
        partial = gs.shared(warps, x.dtype)
        value = _warp_sum(value, gs.warp_size())
        if gs.lane_id() == 0:
            partial[gs.warp_id()] = value
        gs.barrier()
        if gs.warp_id() == 0:
            value = _warp_sum(partial[t] if t < warps else 0, warps)
    else:
        partial = gs.shared(threads, x.dtype)
        partial[t] = value
        while threads > 1:
            threads //= 2
            gs.barrier()
            if t < threads:
                value += partial[t + threads]
                partial[t] = value
    if t == 0:
        sums[gs.block_idx.x] = value


@entry(
    {"n": 1000},
    {"n": 1000, "shuffles": False},
    {"n": 3000, "threads": 1024, "dtype": "int32"},
    {"n": 200, "threads": 64, "dtype": "float64"},
)
def block_sum(
    machine: gs.Machine,
    *,
    n: int = 1 << 20,
    threads: int = 256,
    shuffles: bool = True,
    dtype: Any = "float32",
) -> Case:
    """Sums each block's elements, by shuffles or by a tree in shared memory."""
    whole_warps = threads >= machine.warp_size and threads.bit_count() == 1
    require(whole_warps, f"threads must be a power of two from {machine.warp_size}, not {threads}")
    require(dtype.itemsize >= 4, f"the sums need a dtype of 4 or 8 bytes, not {dtype}")
    x = sample(n, dtype)
    sums = np.zeros(-(-n // threads), dtype)
    reference = np.add.reduceat(x, np.arange(0, n, threads))
    return Case(sum_blocks, len(sums), threads, (x, sums, shuffles), [(sums, reference)])
