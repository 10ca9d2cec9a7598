"""CuTe's abstractions cost next to nothing beside the same kernel written by hand."""

import numpy as np
import pytest

import gpusim as gs
from gpusim.layout import row_major
from primitives import cute

pytestmark = pytest.mark.parametrize("machine", ["h100", "mi300x"])

TILE = (64, 64)
TILED = cute.make_tiled_copy(
    cute.CopyAtom(cute.UniversalCopy(128), np.float16), row_major((16, 8)), gs.Layout((1, 8))
)


def my_tile(tensor):
    return cute.local_tile(tensor, TILE, (gs.block_idx.y, gs.block_idx.x))


def my_corner():
    t = gs.thread_idx.x
    return gs.block_idx.y * 64 + t // 8, gs.block_idx.x * 64 + t % 8 * 8


@gs.kernel
def vectors(src, dst):
    at = (gs.block_idx.y * 16 + gs.thread_idx.x // 8, gs.block_idx.x * 8 + gs.thread_idx.x % 8)
    cute.copy(cute.local_tile(src, (4, 8), at), cute.local_tile(dst, (4, 8), at))


@gs.kernel
def vectors_by_hand(src, dst):
    i = (gs.block_idx.y * 16 + gs.thread_idx.x // 8) * 4
    j = (gs.block_idx.x * 8 + gs.thread_idx.x % 8) * 8
    for k in range(4):
        dst.store((i + k, j), src.load((i + k, j), 8))


@gs.kernel
def partitioned(src, dst):
    threads, t = row_major((4, 32)), gs.thread_idx.x
    cute.copy(*(cute.local_partition(my_tile(tensor), threads, t) for tensor in (src, dst)))


@gs.kernel
def partitioned_by_hand(src, dst):
    i, j = gs.block_idx.y * 64 + gs.thread_idx.x // 32, gs.block_idx.x * 64 + gs.thread_idx.x % 32
    for n in (0, 32):
        for m in range(0, 64, 4):
            dst[i + m, j + n] = src[i + m, j + n]


@gs.kernel
def predicated(src, dst):
    mine = TILED.get_slice(gs.thread_idx.x)
    inside = cute.in_bounds(mine.partition_S(my_tile(cute.make_identity_tensor(src.shape))))
    cute.copy_if(TILED, inside, mine.partition_S(my_tile(src)), mine.partition_D(my_tile(dst)))


@gs.kernel
def predicated_by_hand(src, dst):
    i, j = my_corner()
    for m in range(0, 64, 16):
        if (i + m < src.shape[0]) & (j < src.shape[1]):
            dst.store((i + m, j), src.load((i + m, j), 8))


@gs.kernel
def swizzled(src, dst):
    mine = TILED.get_slice(gs.thread_idx.x)
    tile = gs.shared(cute.composition(gs.Swizzle(3, 3, 3), row_major(TILE)), src.dtype)
    cute.copy(TILED, mine.partition_S(my_tile(src)), mine.partition_D(tile))
    cute.copy(TILED, mine.partition_S(tile), mine.partition_D(my_tile(dst)))


@gs.kernel
def swizzled_by_hand(src, dst):
    t, (i, j) = gs.thread_idx.x, my_corner()
    tile = gs.shared(TILE, src.dtype)
    row, column = t // 8, (t ^ t // 8) % 8 * 8
    for m in range(0, 64, 16):
        tile.store((row + m, column), src.load((i + m, j), 8))
    for m in range(0, 64, 16):
        dst.store((i + m, j), tile.load((row + m, column), 8))


@gs.kernel
def finely_swizzled(src, dst):
    threads, t = row_major((2, 64)), gs.thread_idx.x
    tile = gs.shared(cute.composition(gs.Swizzle(6, 0, 6), row_major(TILE)), src.dtype)
    reads, staged, writes = (
        cute.local_partition(tensor, threads, t) for tensor in (my_tile(src), tile, my_tile(dst))
    )
    cute.copy(reads, staged)
    cute.copy(staged, writes)


@gs.kernel
def finely_swizzled_by_hand(src, dst):
    row, column = gs.thread_idx.x // 64, gs.thread_idx.x % 64
    i, j = gs.block_idx.y * 64 + row, gs.block_idx.x * 64 + column
    tile = gs.shared(TILE, src.dtype)
    for m in range(0, 64, 2):
        tile[row + m, column ^ row ^ m] = src[i + m, j]
    for m in range(0, 64, 2):
        dst[i + m, j] = tile[row + m, column ^ row ^ m]


@pytest.mark.parametrize(
    ("kernel", "by_hand", "shape"),
    [
        (vectors, vectors_by_hand, (128, 128)),
        (partitioned, partitioned_by_hand, (128, 128)),
        (predicated, predicated_by_hand, (70, 104)),
        (swizzled, swizzled_by_hand, (128, 128)),
        (finely_swizzled, finely_swizzled_by_hand, (128, 128)),
    ],
    ids=["vectors", "partitioned", "predicated", "swizzled", "finely_swizzled"],
)
def test_at_most_a_fifth_more_instructions_than_by_hand(kernel, by_hand, shape, machine):
    src = np.random.default_rng(0).random(shape).astype(np.float16)
    counts = []
    for each in (kernel, by_hand):
        dst = np.zeros_like(src)
        counts.append(each[(2, 2), 128](src, dst, machine=machine, timing=False).counters)
        np.testing.assert_array_equal(dst, src)
    ours, theirs = counts
    assert ours.instructions <= 1.2 * theirs.instructions
    assert ours.global_load_requests == theirs.global_load_requests


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_a_128_bit_copy_through_registers_is_one_load_and_one_store(dtype, machine):
    @gs.kernel
    def kernel(src, dst):
        held = cute.make_tensor_like(src)
        cute.copy(src, held)
        cute.copy(held, dst)

    src = np.arange(16 // np.dtype(dtype).itemsize, dtype=dtype)
    dst = np.zeros_like(src)
    run = kernel[1, 1](src, dst, machine=machine, timing=False)
    issued = [(each.op, each.size) for each in run.program.instructions if each.counted]
    assert issued == [("load", 16), ("store", 16), ("exit", 0)]
    np.testing.assert_array_equal(dst, src)
