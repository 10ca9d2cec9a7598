"""CuTe's copies, partitions and atoms, one at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpusim as gs
from gpusim.layout import row_major
from primitives import cute
from primitives.catalog.registry import Case, entry, require, sample

THREADS = 128


def _vectors(kernel: gs.Kernel, n: int, values: int, dtype: Any, *constants: Any) -> Case:
    """A launch in which each thread copies `values` adjacent elements."""
    require(n % values == 0, f"n must be a multiple of the {values} values a thread, not {n}")
    src, dst = sample(n, dtype), np.zeros(n, dtype)
    blocks = cute.ceil_div(n // values, THREADS)
    return Case(kernel, blocks, THREADS, (src, dst, values, *constants), [(dst, src)])


@gs.kernel
def copy_runs(src: gs.Tensor, dst: gs.Tensor, values: gs.Const, copy: Any) -> None:
    t = gs.block_idx.x * THREADS + gs.thread_idx.x
    if t < src.size // values:
        copy(cute.local_tile(src, values, t), cute.local_tile(dst, values, t))


@entry(
    {"n": 3000, "values": 6}, {"n": 4096, "values": 16, "dtype": "float16"}, {"n": 99, "values": 3}
)
def cute_copy(
    machine: gs.Machine, *, n: int = 1 << 18, values: int = 4, dtype: Any = "float32"
) -> Case:
    """`cute.copy` picks the widest vector for each thread's `values` adjacent elements."""
    return _vectors(copy_runs, n, values, dtype, cute.copy)


@entry({"n": 2048, "bits": 128}, {"n": 1000, "bits": 16, "dtype": "uint8"})
def cute_copy_vec(
    machine: gs.Machine,
    *,
    n: int = 1 << 18,
    values: int = 4,
    bits: int = 64,
    dtype: Any = "float32",
) -> Case:
    """`cute.copy_vec` moves each thread's `values` adjacent elements `bits` at a time."""
    return _vectors(copy_runs, n, values, dtype, lambda src, dst: cute.copy_vec(src, dst, bits))


@entry({"n": 1024, "values": 16, "dtype": "uint8"}, {"n": 600, "values": 2, "dtype": "float64"})
def cute_recast(
    machine: gs.Machine, *, n: int = 1 << 18, values: int = 8, dtype: Any = "float16"
) -> Case:
    """`cute.recast` lets each thread copy its `values` elements as 32-bit words."""

    def copy_words(src: gs.Tensor, dst: gs.Tensor) -> None:
        cute.copy(cute.recast(src, np.uint32), cute.recast(dst, np.uint32))

    return _vectors(copy_runs, n, values, dtype, copy_words)


def _tiles(src: Any, tile: tuple[int, int]) -> tuple[int, ...]:
    """The grid of blocks, with x along the rows."""
    return tuple(map(cute.ceil_div, src.shape, tile))[::-1]


def _my_tile(tensor: Any, tile: tuple[int, ...]) -> Any:
    return cute.local_tile(tensor, tile, (gs.block_idx.y, gs.block_idx.x))


@gs.kernel
def pad_tiles(src: gs.Tensor, dst: gs.Tensor, fill: gs.Const) -> None:
    def mine(tensor: Any) -> Any:
        return cute.local_partition(_my_tile(tensor, (16, 32)), row_major((4, 32)), gs.thread_idx.x)

    values = cute.make_tensor_like(mine(src))
    cute.fill(values, fill)
    cute.copy_if(cute.in_bounds(mine(cute.make_identity_tensor(src.shape))), mine(src), values)
    cute.copy(values, mine(dst))


@entry({"rows": 1, "columns": 1}, {"rows": 33, "columns": 70, "dtype": "bfloat16"})
def cute_copy_if(
    machine: gs.Machine,
    *,
    rows: int = 500,
    columns: int = 500,
    fill: int = 7,
    dtype: Any = "float32",
) -> Case:
    """Pads a matrix to whole tiles with `local_tile`, `local_partition`, `fill` and `copy_if`."""
    src = sample((rows, columns), dtype)
    grid = _tiles(src, (16, 32))
    dst = np.zeros((grid[1] * 16, grid[0] * 32), dtype)
    reference = np.full_like(dst, np.array(fill).astype(dtype))
    reference[:rows, :columns] = src
    return Case(pad_tiles, grid, THREADS, (src, dst, fill), [(dst, reference)])


def rows_of_vectors(op: Any, dtype: Any, bits: int = 128) -> cute.TiledCopy:
    """16 rows of 8 threads, each with one vector of `bits`."""
    values = max(bits // (8 * dtype.itemsize), 1)
    return cute.make_tiled_copy(
        cute.CopyAtom(op, dtype), row_major((16, 8)), gs.Layout((1, values))
    )


@gs.kernel
def copy_tiles(src: gs.Tensor, dst: gs.Tensor, tiled: cute.TiledCopy, tile: Any) -> None:
    mine = tiled.get_slice(gs.thread_idx.x)
    reads, writes = mine.partition_S(_my_tile(src, tile)), mine.partition_D(_my_tile(dst, tile))
    if isinstance(tiled.atom.op, cute.DefaultCopy):
        cute.copy(tiled, reads, writes)
    else:
        where = mine.partition_S(_my_tile(cute.make_identity_tensor(src.shape), tile))
        cute.copy_if(tiled, cute.in_bounds(where), reads, writes)


@entry(
    {"rows": 50, "columns": 36},
    {"rows": 33, "columns": 129, "bits": 32},
    {"rows": 64, "columns": 128, "default_atom": True, "dtype": "float16"},
)
def cute_tiled_copy(
    machine: gs.Machine,
    *,
    rows: int = 512,
    columns: int = 512,
    bits: int = 128,
    default_atom: bool = False,
    dtype: Any = "float32",
) -> Case:
    """A tiled copy with a predicated atom of `bits`, or over whole tiles with `DefaultCopy`."""
    op = cute.DefaultCopy() if default_atom else cute.UniversalCopy(bits)
    tiled = rows_of_vectors(op, dtype, bits)
    tile = (2 * tiled.tiler[0], tiled.tiler[1])
    src, dst = sample((rows, columns), dtype), np.zeros((rows, columns), dtype)
    return Case(copy_tiles, _tiles(src, tile), THREADS, (src, dst, tiled, tile), [(dst, src)])


@gs.kernel
def transpose_swizzled(src: gs.Tensor, dst: gs.Tensor, swizzle: gs.Swizzle) -> None:
    def mine(tile: Any) -> Any:
        return cute.local_partition(tile, row_major((4, 32)), gs.thread_idx.x)

    staged = gs.shared(cute.composition(swizzle, row_major((32, 32))), src.dtype)
    cute.copy(mine(_my_tile(src, (32, 32))), mine(staged))
    gs.barrier()
    mirrored = cute.local_tile(dst, (32, 32), (gs.block_idx.x, gs.block_idx.y))
    cute.copy(mine(cute.select(staged, (1, 0))), mine(mirrored))


@entry({"rows": 64, "columns": 96}, {"rows": 32, "columns": 64, "bits": 2, "dtype": "float16"})
def cute_swizzle(
    machine: gs.Machine,
    *,
    rows: int = 512,
    columns: int = 512,
    bits: int = 5,
    dtype: Any = "float32",
) -> Case:
    """Transposes through shared tiles under `Swizzle(bits, 0, 5)`, with no padding."""
    require(rows % 32 == columns % 32 == 0, f"{rows}x{columns} is not made of 32x32 tiles")
    src, dst = sample((rows, columns), dtype), np.zeros((columns, rows), dtype)
    args = (src, dst, gs.Swizzle(bits, 0, 5))
    return Case(transpose_swizzled, _tiles(src, (32, 32)), THREADS, args, [(dst, src.T)])


@gs.kernel
def pad_asynchronously(src: gs.Tensor, dst: gs.Tensor, bits: gs.Const) -> None:
    fetch = rows_of_vectors(cute.CpAsync(bits, zero_fill=True), src.dtype, bits)
    mine, tile = fetch.get_slice(gs.thread_idx.x), fetch.tiler
    staged = mine.partition_D(gs.shared(tile, src.dtype))
    where = mine.partition_S(_my_tile(cute.make_identity_tensor(src.shape), tile))
    cute.copy_if(fetch, cute.in_bounds(where), mine.partition_S(_my_tile(src, tile)), staged)
    cute.cp_async_fence()
    cute.cp_async_wait()  # A thread reads only what it fetched, so it needs no barrier.
    cute.copy(staged, mine.partition_D(_my_tile(dst, tile)))


@entry(
    {"rows": 17, "columns": 36},
    {"rows": 5, "columns": 18, "bits": 32, "dtype": "float16"},
    instruction_set="nvidia",
)
def cute_cp_async(
    machine: gs.Machine,
    *,
    rows: int = 500,
    columns: int = 500,
    bits: int = 128,
    dtype: Any = "float32",
) -> Case:
    """Pads a matrix to whole tiles with the zero fill of `cp.async`."""
    height, width = rows_of_vectors(cute.CpAsync(bits), dtype, bits).tiler
    src = sample((rows, columns), dtype)
    reference = np.pad(src, ((0, -rows % height), (0, -columns % width)))
    dst, grid = np.ones_like(reference), _tiles(src, (height, width))
    return Case(pad_asynchronously, grid, THREADS, (src, dst, bits), [(dst, reference)])
