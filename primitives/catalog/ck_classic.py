"""Classic CK: slice transfers, wrapper copies, descriptors and the block reduction."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import gpusim as gs
from primitives import ck
from primitives.catalog.registry import Case, entry, require, sample
from primitives.ck.indices import ceil_divide

ROWS, COLUMNS = 16, 128  # of a block's slice
SQUARE = (32, 32)


def require_vectors(width: int, most: int, **lengths: int) -> None:
    require(
        width.bit_count() == 1 and width <= most,
        f"width must be a power of two up to {most}, not {width}",
    )
    for name, length in lengths.items():
        require(length % width == 0, f"{name} ({length}) must be a multiple of width ({width})")


@gs.kernel
def add_slices(a: gs.Tensor, b: gs.Tensor, c: gs.Tensor, width: gs.Const, reset: gs.Const) -> None:
    views: list[Any] = [a, b, c]
    if a.shape[0] % ROWS or a.shape[1] % COLUMNS:
        views = [ck.pad(tensor, (ROWS, COLUMNS)) for tensor in views]
    at = (gs.block_idx.x * ROWS, 0)
    transfer = ck.ThreadGroupTensorSliceTransfer(
        views[:2],
        [at, at],
        views[2:],
        [at],
        operator.add,
        slice_lengths=(ROWS, COLUMNS),
        thread_cluster_lengths=(8, 16),
        scalar_per_vector=width,
        src_reset_coordinate_after_run=reset,
        dst_reset_coordinate_after_run=reset,
    )
    for _ in gs.loop(ceil_divide(a.shape[1], COLUMNS)):
        transfer.run()
        transfer.move_src_slice_window(0, (0, COLUMNS))
        transfer.move_src_slice_window(1, (0, COLUMNS))
        transfer.move_dst_slice_window(0, (0, COLUMNS))


@entry(
    {"rows": 32, "columns": 256, "reset": False},
    {"rows": 21, "columns": 200, "width": 8, "dtype": "float16", "threads": 192},
    {"rows": 5, "columns": 131, "width": 1, "dtype": "int64"},
)
def ck_transfer(
    machine: gs.Machine,
    *,
    rows: int = 1024,
    columns: int = 1024,
    width: int = 4,
    threads: int = 128,
    reset: bool = True,
    dtype: Any = "float32",
) -> Case:
    """Adds two matrices with the thread-group transfer v6r2; threads past 128 are idle."""
    require_vectors(width, 8, columns=columns)
    a, b = (sample((rows, columns), dtype, seed) for seed in range(2))
    c = np.zeros_like(a)
    return Case(add_slices, ceil_divide(rows, ROWS), threads, (a, b, c, width, reset), [(c, a + b)])


@gs.kernel
def multiply_add_and_total(
    a: gs.Tensor, b: gs.Tensor, c: gs.Tensor, out: gs.Tensor, totals: gs.Tensor
) -> None:
    at = (gs.block_idx.y * ROWS, gs.block_idx.x * COLUMNS)
    every_row = gs.Tensor(totals, gs.Layout(a.shape, (0, 1)))
    a_, b_, c_, *dsts = (ck.pad(t, (ROWS, COLUMNS)) for t in (a, b, c, out, every_row))
    ck.ThreadGroupTensorSliceTransfer(
        [a_, b_, c_],
        [at] * 3,
        dsts,
        [at] * 2,
        lambda x, y, z: (x * y + z, x),
        slice_lengths=(ROWS, COLUMNS),
        thread_cluster_lengths=(2, COLUMNS),
        dst_in_mem_op=["set", "atomic_add"],
    ).run()


@entry({"rows": 19, "columns": 130})
def ck_transfer_many(machine: gs.Machine, *, rows: int = 256, columns: int = 512) -> Case:
    """Three sources and two destinations (v7): `a * b + c`, and atomic column sums of `a`."""
    a, b, c = (sample((rows, columns), np.int32, seed) for seed in range(3))
    out, totals = np.zeros_like(a), np.zeros(columns, np.int32)
    grid = (ceil_divide(columns, COLUMNS), ceil_divide(rows, ROWS))
    expected = [(out, a * b + c), (totals, a.sum(axis=0))]
    return Case(multiply_add_and_total, grid, 2 * COLUMNS, (a, b, c, out, totals), expected)


@gs.kernel
def transpose_slices(src: gs.Tensor, dst: gs.Tensor, width: gs.Const, threadwise: gs.Const) -> None:
    side = 8 * width
    flipped = gs.Tensor(dst, gs.Layout(src.shape, (1, src.shape[0])))
    source, target = ck.pad(src, (side, side)), ck.pad(flipped, (side, side))
    at = (gs.block_idx.y * side, gs.block_idx.x * side)
    vectors: dict[str, Any] = {
        "src_vector_dim": 1,
        "src_scalar_per_vector": width,
        "dst_vector_dim": 0,
        "dst_scalar_per_vector": width,
        "dst_dim_access_order": (1, 0),
    }
    if threadwise:
        at = (at[0] + gs.thread_idx.x // 8 * width, at[1] + gs.thread_idx.x % 8 * width)
        ck.ThreadwiseTensorSliceTransferV3r1(
            source, at, None, target, at, slice_lengths=(width, width), **vectors
        ).run()
    else:
        ck.ThreadGroupTensorSliceTransferV4r1(
            source,
            at,
            None,
            target,
            at,
            slice_lengths=(side, side),
            thread_cluster_lengths=(8, 8),
            **vectors,
        ).run()


@entry(
    {"rows": 44, "columns": 72, "threadwise": True},
    {"rows": 72, "columns": 136, "width": 8, "dtype": "float16"},
)
def ck_transpose(
    machine: gs.Machine,
    *,
    rows: int = 1024,
    columns: int = 1024,
    width: int = 4,
    threadwise: bool = False,
    dtype: Any = "float32",
) -> Case:
    """Transposes by reading vectors along rows and writing them along columns (v4r1, or v3r1)."""
    require_vectors(width, 16, rows=rows, columns=columns)
    src, dst = sample((rows, columns), dtype), np.zeros((columns, rows), dtype)
    grid = (ceil_divide(columns, 8 * width), ceil_divide(rows, 8 * width))
    return Case(transpose_slices, grid, 64, (src, dst, width, threadwise), [(dst, src.T)])


def _block_tile(tensor: gs.Tensor) -> ck.TensorView:
    return ck.make_local_tile(ck.pad(tensor, SQUARE), SQUARE, (gs.block_idx.y, gs.block_idx.x))


def _square_copy(kernel: gs.Kernel, shape: tuple[int, int], width: int, dtype: Any) -> Case:
    require_vectors(width, 4, columns=shape[1])
    src, dst = sample(shape, dtype), np.zeros(shape, dtype)
    grid = tuple(map(ceil_divide, shape, SQUARE))[::-1]
    return Case(kernel, grid, 128, (src, dst, width), [(dst, src)])


@gs.kernel
def copy_partitions(src: gs.Tensor, dst: gs.Tensor, width: gs.Const) -> None:
    threads = gs.Layout((16, 8), (8, 1))
    source, staged, target = (
        ck.make_local_partition(tile, threads, gs.thread_idx.x)
        for tile in (_block_tile(src), gs.shared(SQUARE, src.dtype), _block_tile(dst))
    )
    by_rows = gs.registers(source.shape, src.dtype)
    by_columns = gs.registers(gs.Layout(source.shape), src.dtype)
    ck.copy(source, staged, scalar_per_vector=width)
    ck.copy(staged, by_rows, scalar_per_vector=width)
    ck.copy(by_rows, by_columns)
    ck.copy(by_columns, target, dim_access_order=(1, 0), scalar_per_vector=width)


@entry({"rows": 300, "columns": 36}, {"rows": 33, "columns": 45, "width": 1, "dtype": "int8"})
def ck_copy(
    machine: gs.Machine,
    *,
    rows: int = 512,
    columns: int = 512,
    width: int = 4,
    dtype: Any = "float32",
) -> Case:
    """Copies each thread's partition of a tile through all four pairs of memory and registers."""
    return _square_copy(copy_partitions, (rows, columns), width, dtype)


@gs.kernel
def copy_blockwise(src: gs.Tensor, dst: gs.Tensor, width: gs.Const) -> None:
    rows, vectors = SQUARE[0], SQUARE[1] // width
    keep_rows, keep_width = map(ck.make_pass_through_transform, (rows, width))
    swizzled = ck.transform_tensor_view(
        gs.shared((rows, vectors, width), src.dtype),
        [ck.make_xor_with_modulo_transform((rows, vectors)), keep_width],
        [[0, 1], [2]],
        [[0, 1], [2]],
    )
    merge = ck.make_merge_transform((vectors, width))
    staged = ck.transform_tensor_view(swizzled, [keep_rows, merge], [[0], [1, 2]], [[0], [1]])
    ck.blockwise_copy(_block_tile(src), staged, (16, 8), scalar_per_vector=width)
    gs.barrier()
    ck.blockwise_copy(
        staged, _block_tile(dst), (32, 4), dim_access_order=(1, 0), scalar_per_vector=width
    )


@entry({"rows": 70, "columns": 100}, {"rows": 33, "columns": 46, "width": 2, "dtype": "float64"})
def ck_blockwise_copy(
    machine: gs.Machine,
    *,
    rows: int = 512,
    columns: int = 512,
    width: int = 4,
    dtype: Any = "float32",
) -> Case:
    """Copies tiles into xor-swizzled shared memory by rows, and out of it by columns."""
    return _square_copy(copy_blockwise, (rows, columns), width, dtype)


@gs.kernel
def gather_windows(signal: gs.Tensor, out: gs.Tensor, taps: gs.Const, width: gs.Const) -> None:
    length, channels = signal.shape
    keep_length, keep_channels = map(ck.make_pass_through_transform, signal.shape)
    halo = ck.make_pad_transform(length, taps // 2, (taps - 1) // 2)
    slide = ck.make_embed_transform((length, taps), (1, 1))
    merge = ck.make_merge_transform((taps, channels))
    view = ck.transform_tensor_view(signal, [halo, keep_channels], [[0], [1]], [[0], [1]])
    view = ck.transform_tensor_view(view, [slide, keep_channels], [[0], [1]], [[0, 1], [2]])
    view = ck.transform_tensor_view(view, [keep_length, merge], [[0], [1, 2]], [[0], [1]])
    row = gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
    if row < length:
        transfer = ck.ThreadwiseTensorSliceTransfer(
            [view], [(row, 0)], [out], [(row, 0)], slice_lengths=(1, width), scalar_per_vector=width
        )
        for _ in gs.loop(taps * channels // width):
            transfer.run()
            transfer.move_src_slice_window(0, (0, width))
            transfer.move_dst_slice_window(0, (0, width))


@entry({"length": 70, "taps": 4, "channels": 3, "width": 1}, {"length": 33, "taps": 5})
def ck_im2col(
    machine: gs.Machine, *, length: int = 4096, channels: int = 16, taps: int = 3, width: int = 4
) -> Case:
    """Gathers a convolution's windows through pad, embed and merge, with a threadwise transfer."""
    require_vectors(width, 16, channels=channels)
    signal = sample((length, channels), np.float32)
    padded = np.pad(signal, ((taps // 2, (taps - 1) // 2), (0, 0)))
    windows = np.hstack([padded[tap : tap + length] for tap in range(taps)])
    out = np.zeros_like(windows)
    args = (signal, out, taps, width)
    return Case(gather_windows, ceil_divide(length, 128), 128, args, [(out, windows)])


@gs.kernel
def sum_rows(x: gs.Tensor, sums: gs.Tensor, cluster: tuple[int, int], passes: gs.Const) -> None:
    m, k = ck.make_cluster_descriptor(cluster).calculate_bottom_index(gs.thread_idx.x)
    padded, work = ck.pad(x, (passes * cluster[0], cluster[1])), gs.shared(gs.block_dim.x, x.dtype)
    reduction = ck.PartitionedBlockwiseReduction(
        thread_cluster_lengths=cluster, op_reduce=operator.add
    )
    for step in range(passes):
        row, total = (gs.block_idx.x * passes + step) * cluster[0] + m, 0
        for column in gs.loop(0, x.shape[1], cluster[1]):
            total += padded[row, column + k]
        total = reduction.reduce(work, total)
        if k == 0 and row < x.shape[0]:
            sums[row] = total


@entry(
    {"rows": 7, "columns": 100, "m": 3, "k": 6},
    {"rows": 2, "columns": 999, "m": 1, "k": 256},
    {"rows": 11, "columns": 200, "m": 2, "k": 64, "passes": 3},
)
def ck_block_reduce(
    machine: gs.Machine,
    *,
    rows: int = 1024,
    columns: int = 1024,
    m: int = 4,
    k: int = 64,
    passes: int = 1,
) -> Case:
    """Sums rows with PartitionedBlockwiseReduction: `m` x `k` threads, `passes` times a block."""
    x, sums = sample((rows, columns), np.float32), np.zeros(rows, np.float32)
    args = (x, sums, (m, k), passes)
    return Case(sum_rows, ceil_divide(rows, m * passes), m * k, args, [(sums, x.sum(axis=1))])


@gs.kernel
def narrow_to_bfloat16(x: gs.Tensor, truncated: gs.Tensor, rounded: gs.Tensor) -> None:
    i = gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
    if i < x.size:
        value = x[i]
        truncated[i] = ck.type_convert(value, truncated.dtype)
        rounded[i] = ck.bf16_convert_rtn(value)


@entry({"n": 300})
def ck_type_convert(machine: gs.Machine, *, n: int = 1 << 16) -> Case:
    """Converts float32 to bfloat16 by truncating, as type_convert does, and by rounding."""
    x = sample(n, np.float32) / np.float32(7)
    truncated, rounded = np.zeros(n, "bfloat16"), np.zeros(n, "bfloat16")
    expected = [(truncated, (x.view(np.uint32) & 0xFFFF0000).view(np.float32)), (rounded, x)]
    return Case(narrow_to_bfloat16, ceil_divide(n, 256), 256, (x, truncated, rounded), expected)
