"""`ldmatrix` and `stmatrix` through CuTe, alone and in a pipeline."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpusim as gs
from gpusim.layout import AnyLayout, row_major
from primitives import cute
from primitives.catalog.cute_copies import THREADS, rows_of_vectors
from primitives.catalog.registry import Case, entry, require, sample

TILE = (64, 64)
STAGES = 2

# The A operand of a 16x8x16 tensor-core product, for four warps one below the other. A thread is
# (pair of columns, row, warp), and a value (column in the pair, lower half, right half).
OPERAND_TILE = (64, 16)
OPERAND = gs.Layout(((4, 8, 4), (2, 2, 2)), ((128, 1, 16), (64, 8, 512)))


def _operand_copy(op: Any, dtype: Any) -> cute.TiledCopy:
    return cute.TiledCopy(cute.CopyAtom(op, dtype), OPERAND, OPERAND_TILE)


def _shared_tile(swizzle: bool) -> AnyLayout:
    """With the swizzle, the eight 16-byte rows of a matrix lie in different banks."""
    return cute.composition(gs.Swizzle(3, 3, 3), row_major(TILE)) if swizzle else row_major(TILE)


def _require_halves(dtype: Any) -> None:
    require(dtype.itemsize == 2, f"the matrices hold a 16-bit dtype, not {dtype}")


@gs.kernel
def transpose_matrices(src: gs.Tensor, dst: gs.Tensor, layout: Any) -> None:
    t, x, y = gs.thread_idx.x, gs.block_idx.x, gs.block_idx.y
    before, after = gs.shared(layout, src.dtype), gs.shared(layout, src.dtype)
    rows = rows_of_vectors(cute.UniversalCopy(128), src.dtype)
    load = _operand_copy(cute.LdMatrix(4), src.dtype)
    store = _operand_copy(cute.StMatrix(4, transpose=True), src.dtype)

    mine = rows.get_slice(t)
    cute.copy(rows, mine.partition_S(cute.local_tile(src, TILE, (y, x))), mine.partition_D(before))
    gs.barrier()
    operand = cute.make_fragment_like(load.get_slice(t).partition_D(before))
    cute.copy(load, load.get_slice(t).partition_S(before), operand)
    cute.copy(store, operand, store.get_slice(t).partition_D(cute.select(after, (1, 0))))
    gs.barrier()
    cute.copy(rows, mine.partition_S(after), mine.partition_D(cute.local_tile(dst, TILE, (x, y))))


@entry(
    {"rows": 64, "columns": 128},
    {"rows": 128, "columns": 64, "swizzle": False, "dtype": "bfloat16"},
    instruction_set="nvidia",
)
def cute_ldmatrix(
    machine: gs.Machine,
    *,
    rows: int = 512,
    columns: int = 512,
    swizzle: bool = True,
    dtype: Any = "float16",
) -> Case:
    """Transposes 64x64 tiles with `ldmatrix` and a transposing `stmatrix`."""
    _require_halves(dtype)
    require(rows % 64 == columns % 64 == 0, f"{rows}x{columns} is not made of 64x64 tiles")
    src, dst = sample((rows, columns), dtype), np.zeros((columns, rows), dtype)
    args = (src, dst, _shared_tile(swizzle))
    return Case(transpose_matrices, (columns // 64, rows // 64), THREADS, args, [(dst, src.T)])


@gs.kernel
def sum_tiles(a: gs.Tensor, sums: gs.Tensor, layout: Any) -> None:
    """The main loop of a matrix product, with an addition where the tensor cores would be."""
    t, block = gs.thread_idx.x, gs.block_idx.x
    staged = gs.shared(cute.tile_to_shape(layout, (*TILE, STAGES)), a.dtype)

    fetch = rows_of_vectors(cute.CpAsync(128, zero_fill=True), a.dtype)
    reads, where = (
        fetch.get_slice(t).partition_S(cute.local_tile(tensor, TILE, (block, None)))
        for tensor in (a, cute.make_identity_tensor(a.shape))
    )  # (values, rows, columns, step)
    writes = fetch.get_slice(t).partition_D(staged)  # (values, rows, columns, stage)
    steps = reads.shape[-1]

    def start(step: Any) -> None:
        if step < steps:
            inside = cute.in_bounds(where[:, :, :, step])
            cute.copy_if(fetch, inside, reads[:, :, :, step], writes[:, :, :, step % STAGES])
        cute.cp_async_fence()

    load = _operand_copy(cute.LdMatrix(4), a.dtype)
    matrices = load.get_slice(t).partition_S(staged)
    store = _operand_copy(cute.UniversalCopy(64), sums.dtype)
    results, places = (
        store.get_slice(t).partition_D(cute.local_tile(tensor, TILE, (block, 0)))
        for tensor in (sums, cute.make_identity_tensor(sums.shape))
    )
    operand, total = cute.make_fragment_like(results, a.dtype), cute.make_fragment_like(results)
    cute.clear(total)

    start(0)
    for step in gs.loop(steps):
        start(step + 1)
        cute.cp_async_wait(1)
        gs.barrier()
        cute.copy(load, matrices[:, :, :, step % STAGES], load.retile(operand))
        for i in range(total.size):
            total.linear[i] += operand.linear[i]
        gs.barrier()  # The next trip overwrites this stage.
    cute.copy_if(store, cute.in_bounds(places), total, results)


@entry(
    {"rows": 70, "columns": 200},
    {"rows": 1, "columns": 8},
    {"rows": 128, "columns": 192, "swizzle": False, "dtype": "bfloat16"},
    instruction_set="nvidia",
)
def cute_pipeline(
    machine: gs.Machine,
    *,
    rows: int = 1000,
    columns: int = 1000,
    swizzle: bool = True,
    dtype: Any = "float16",
) -> Case:
    """Sums ragged 64x64 tiles: double-buffered `cp.async`, a swizzle and `ldmatrix`."""
    _require_halves(dtype)
    require(columns % 8 == 0, f"rows of {columns} elements are not made of 16-byte vectors")
    a, sums = sample((rows, columns), dtype), np.zeros((rows, TILE[1]), np.float32)
    padded = np.pad(a.astype(np.float32), ((0, 0), (0, -columns % TILE[1])))
    reference = padded.reshape(rows, -1, TILE[1]).sum(axis=1)
    blocks = cute.ceil_div(rows, TILE[0])
    return Case(sum_tiles, blocks, THREADS, (a, sums, _shared_tile(swizzle)), [(sums, reference)])
