"""Seeded random layouts, widths and dtypes against NumPy, at 32 and 64 lanes."""

import random

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from gpusim.layout import row_major
from primitives import cute
from tests.primitives.cute.upstream import offsets

pytestmark = pytest.mark.parametrize("machine", ["h100", "mi300x"])

DTYPES = [np.uint8, ml_dtypes.float8_e4m3fn, np.float16, ml_dtypes.bfloat16, np.float32, np.int64]


def random_bits(seed, shape, dtype):
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(random.Random(seed).randbytes(count), dtype).reshape(shape).copy()


def padded_layout(rng, shape, order):
    strides, stride = [0] * len(shape), 1
    for mode in order:
        strides[mode] = stride
        stride = stride * shape[mode] + rng.choice([0, 0, 0, 1, 2, 16])
    return gs.Layout(shape, strides)


@pytest.mark.parametrize("seed", range(25))
def test_copy_through_every_memory_keeps_every_bit(seed, machine):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 3, 4, 6, 8]) for _ in range(rng.randint(1, 3))]
    order, dtype = rng.sample(range(len(shape)), len(shape)), rng.choice(DTYPES)
    reads, staged, writes = (
        padded_layout(rng, shape, order if rng.random() < 0.8 else order[::-1]) for _ in range(3)
    )
    threads, pitch = 3, 16 * cute.ceil_div(max(x.cosize for x in (reads, staged, writes)), 16)

    @gs.kernel
    def kernel(src, dst):
        t = gs.thread_idx.x
        shared = gs.Tensor(gs.shared((threads, pitch), dtype)[t, :], staged)
        first, second = cute.make_tensor_like(shared), gs.registers(shared.size, dtype)
        cute.copy(gs.Tensor(src[t, :], reads), shared)
        cute.copy(shared, first)
        cute.copy(first, second)
        cute.copy(second, gs.Tensor(dst[t, :], writes))

    src, dst = random_bits(seed, (threads, pitch), dtype), np.zeros((threads, pitch), dtype)
    expected = dst.copy()
    expected[:, offsets(writes)] = src[:, offsets(reads)]
    run = kernel[1, threads](src, dst, machine=machine, timing=False)
    assert dst.tobytes() == expected.tobytes()
    assert run.program.local_bytes == 0


@pytest.mark.parametrize("seed", range(25))
def test_a_ragged_tiled_copy_moves_each_element_by_its_owner(seed, machine):
    rng = random.Random(seed)
    dtype = np.dtype(rng.choice(DTYPES))
    width = rng.choice([n for n in (1, 2, 4, 8, 16) if n * dtype.itemsize <= 16])
    lanes = gs.load_machine(machine).warp_size * rng.choice([1, 2])
    across = rng.choice([1, 4, 16])
    threads = rng.choice([gs.Layout, row_major])((lanes // across, across))
    values = row_major((rng.randint(1, 2), width * rng.randint(1, 2)))
    atom = cute.CopyAtom(cute.UniversalCopy(8 * width * dtype.itemsize), dtype)
    tiled = cute.make_tiled_copy(atom, threads, values)
    tile = tuple(n * rng.randint(1, 2) for n in tiled.tiler)
    shape = (rng.randint(1, 2 * tile[0]), width * rng.randint(1, 2 * tile[1] // width))

    @gs.kernel
    def kernel(src, dst, movers):
        mine, at = tiled.get_slice(gs.thread_idx.x), (gs.block_idx.x, gs.block_idx.y)
        reads, writes, marks, where = (
            mine.partition_S(cute.local_tile(tensor, tile, at))
            for tensor in (src, dst, movers, cute.make_identity_tensor(shape))
        )
        held, me = cute.make_fragment_like(reads), cute.make_fragment_like(marks)
        cute.copy_if(tiled, cute.in_bounds(where), reads, held, zero_fill=True)
        cute.copy_if(tiled, cute.in_bounds(where), held, writes)
        cute.fill(me, gs.thread_idx.x)
        cute.copy_if(cute.in_bounds(where), me, marks)

    src, dst = random_bits(seed, shape, dtype), np.zeros(shape, dtype)
    movers = np.full(shape, -1, np.int32)
    grid = tuple(map(cute.ceil_div, shape, tile))
    kernel[grid, lanes](src, dst, movers, machine=machine, timing=False)
    assert dst.tobytes() == src.tobytes()
    i, j = (
        index // block % count
        for index, block, count in zip(np.indices(shape), values.shape, threads.shape, strict=True)
    )
    np.testing.assert_array_equal(movers, i * threads.stride[0] + j * threads.stride[1])
    last = tuple((n - 1) % extent for n, extent in zip(shape, tiled.tiler, strict=True))
    [(thread, value)] = tiled.owners(*last)
    assert thread == movers[-1, -1] and tiled.elements(thread)[value] == last


@pytest.mark.parametrize(
    "flags",
    [
        lambda mask: mask,
        lambda mask: [mask.linear[i] for i in range(mask.size)],
        lambda mask: lambda i: mask.linear[i],
    ],
    ids=["tensor", "list", "function"],
)
@pytest.mark.parametrize("shape", [(3, 5), (20, 15)], ids=["unrolled", "looped"])
def test_copy_if_converts_by_value_under_any_kind_of_predicate(flags, shape, machine):
    @gs.kernel
    def kernel(mask, src, dst):
        cute.copy_if(flags(mask), src, dst)

    rng = np.random.default_rng(0)
    mask, src = rng.random(shape) < 0.5, (100 * rng.normal(size=shape)).astype(np.float32)
    dst = np.full(shape, 7, np.int32)
    kernel[1, 1](mask, src, dst, machine=machine, timing=False)
    np.testing.assert_array_equal(dst, np.where(mask, src.astype(np.int32), 7))


def test_a_long_copy_stays_a_loop_of_vectors(machine):
    @gs.kernel
    def kernel(src, dst):
        cute.copy(src, dst)

    src = random_bits(0, (300, 200), np.int32)[:, :100]
    dst = np.zeros((300, 100), np.int32)
    run = kernel[1, 1](src, dst, machine=machine, timing=False)
    np.testing.assert_array_equal(dst, src)
    assert [each.size for each in run.program.instructions if each.op == "load"] == [16]


def test_tiling_with_run_time_extents_and_strides(machine):
    atom = cute.CopyAtom(cute.UniversalCopy(64), np.float32)
    tiled = cute.make_tiled_copy(atom, gs.Layout((8, 4)), gs.Layout((2, 1)))

    @gs.kernel
    def kernel(src, dst, m, n, pitch):
        mine, layout = tiled.get_slice(gs.thread_idx.x), gs.Layout((m, n), (1, pitch))
        reads, writes = (mine.partition_S(gs.Tensor(tensor, layout)) for tensor in (src, dst))
        inside = cute.in_bounds(mine.partition_S(cute.make_identity_tensor((m, n))))
        cute.copy_if(tiled, inside, reads, writes)

    src, dst = np.arange(1, 401, dtype=np.float32), np.zeros(400, np.float32)
    kernel[1, 32](src, dst, 22, 9, 40, machine=machine, timing=False)
    expected = np.zeros((10, 40), np.float32)
    expected[:9, :22] = src.reshape(10, 40)[:9, :22]
    np.testing.assert_array_equal(dst, expected.ravel())


def test_retiling_gathers_an_atoms_values_from_several_small_fragments(machine):
    pair = cute.CopyAtom(cute.UniversalCopy(64), np.int32)
    threads = gs.Layout((32, 1))
    small = cute.make_tiled_copy(pair, threads, gs.Layout((2, 1)))
    large = cute.make_tiled_copy(pair, threads, gs.Layout((2, 3)))

    @gs.kernel
    def kernel(src, dst):
        narrow, wide = (tiled.get_slice(gs.thread_idx.x) for tiled in (small, large))
        held = cute.make_fragment_like(narrow.partition_D(dst))
        assert (held.shape, wide.retile_D(held).shape) == ((2, 2, 6), (6, 2, 2))
        cute.copy(large, wide.partition_S(src), wide.retile_D(held))
        cute.copy(small, held, narrow.partition_D(dst))

    src = random_bits(0, (6, 128), np.int32).T
    dst = np.zeros_like(src)
    kernel[1, 32](src, dst, machine=machine, timing=False)
    np.testing.assert_array_equal(dst, src)


def test_copy_vec_over_a_run_time_number_of_columns(machine):
    @gs.kernel
    def kernel(src, dst, columns, pitch):
        layout = gs.Layout((4, columns), (1, pitch))
        cute.copy_vec(gs.Tensor(src, layout), gs.Tensor(dst, layout), 128)

    src, dst = np.arange(1, 41, dtype=np.int32).reshape(5, 8), np.zeros((5, 8), np.int32)
    run = kernel[1, 1](src, dst, 3, 8, machine=machine, timing=False)
    np.testing.assert_array_equal(dst, np.pad(src[:3, :4], ((0, 2), (0, 4))))
    assert run.counters.global_store_requests == 3
