from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from primitives import ck_tile
from primitives.ck_tile import TileDistribution
from tests.primitives.ck.support import (
    MACHINE_OF,
    for_each,
    instructions_of,
    new_log,
    read_log,
    results,
    watch,
)
from tests.primitives.ck_tile.support import dump, random_distribution, rows_of, scatter, tile_from

DTYPES = [np.int8, ml_dtypes.float8_e4m3fnuz, np.float16, ml_dtypes.bfloat16, np.int32, np.float64]
at_both_widths = pytest.mark.parametrize("lanes", MACHINE_OF)


@for_each(results("tile_window", "ck_tile"))
def test_matches_upstream(case):
    distribution = TileDistribution(**case["encoding"])

    def window_on(buffer):
        guarantee = case["guaranteed_vector_length"] or 1
        view = ck_tile.make_naive_tensor_view(buffer, case["lengths"], case["strides"], guarantee)
        if case["pad_to_tile"]:
            view = ck_tile.pad_tensor_view(view, distribution.lengths, (True, True))
        return ck_tile.make_tile_window(view, distribution.lengths, case["origin"], distribution)

    @gs.kernel
    def kernel(src, dst, loaded, log):
        source, target = window_on(src), window_on(dst)
        tile = watch(log, {0: source.view}, ck_tile.load_tile, source)
        dump(tile, loaded)
        watch(log, {1: target.view}, ck_tile.store_tile, target, tile)

    src = np.arange(1, gs.Layout(case["lengths"], case["strides"]).cosize + 1, dtype=np.int32)
    dst, loaded = np.zeros_like(src), np.full_like(case["loaded"], -1, np.int32)
    log = new_log(len(loaded))
    kernel[1, len(loaded)](src, dst, loaded, log, machine=MACHINE_OF[case["wave_size"]])
    assert loaded.tolist() == case["loaded"]
    assert (dst == np.where(np.isin(src, loaded), src, 0)).all()
    assert read_log(log) == [
        [made for tag in (0, 1) for access in thread for made in instructions_of(tag, *access)]
        for thread in case["accesses"]
    ]


@at_both_widths
@pytest.mark.parametrize("seed", range(12))
def test_random_ragged_windows_match_numpy(lanes, seed):
    rng = np.random.default_rng([lanes, seed])
    dtype, width = DTYPES[seed % len(DTYPES)], int(rng.choice([1, 2, 4, 8]))
    distribution = random_distribution(rng, lanes, vector=width)
    tile = distribution.lengths

    @gs.kernel
    def kernel(src, dst, loaded, at):
        origin = [at * length for length in tile]
        source, target = (
            ck_tile.pad_tensor_view(
                ck_tile.make_tensor_view(t, None, width), tile, invalid_value=-2
            )
            for t in (src, dst)
        )
        values = ck_tile.load_tile(ck_tile.make_tile_window(source, tile, origin, distribution))
        dump(values, loaded)
        ck_tile.store_tile(ck_tile.make_tile_window(target, tile, origin), values)

    src = rng.integers(1, 16, 2 * np.array(tile)).astype(dtype)
    ends = [n + rng.integers(n // 2, n) + 1 for n in tile]
    inside, touched = tuple(map(slice, ends)), tuple(map(slice, tile, ends))
    dst, expected, padded = np.zeros_like(src), np.zeros_like(src), np.full_like(src, -2)
    expected[touched], padded[inside] = src[touched], src[inside]
    held = scatter(padded[tuple(slice(n, None) for n in tile)], distribution)
    loaded = np.zeros_like(held)
    kernel[1, len(held)](src[inside], dst[inside], loaded, 1, machine=MACHINE_OF[lanes])
    assert (loaded == held).all()
    assert (dst == expected).all()


@gs.kernel
def copy_tiles(src, dst, distribution, steps):
    lengths, origin = distribution.lengths, (gs.block_idx.x * 8, 0)
    source, target = (
        ck_tile.make_tile_window(
            ck_tile.make_tensor_view(t, None, 4), lengths, origin, distribution
        )
        for t in (src, dst)
    )
    for _ in range(steps):
        ck_tile.store_tile(target, ck_tile.load_tile(source))
        ck_tile.move_tile_window(source, (0, lengths[1]))
        ck_tile.move_tile_window(target, (0, lengths[1]))


@gs.kernel
def copy_by_hand(src, dst, distribution, steps):
    across = gs.warp_size() // 4
    row = gs.block_idx.x * 8 + gs.lane_id() // across * 2
    column = (gs.warp_id() * across + gs.lane_id() % across) * 4
    for _ in range(steps):
        vectors = [src.load((row + i, column), 4) for i in range(2)]
        for i in range(2):
            dst.store((row + i, column), vectors[i])
        column += distribution.lengths[1]


@at_both_widths
@pytest.mark.parametrize("steps", [1, 8])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_costs_no_more_than_the_same_kernel_by_hand(lanes, steps, dtype):
    src = np.random.default_rng(0).random((16, 2 * lanes * steps)).astype(dtype)
    counters = []
    for kernel in (copy_tiles, copy_by_hand):
        dst = np.zeros_like(src)
        run = kernel[2, 2 * lanes](
            src, dst, rows_of(lanes, waves=2), steps, machine=MACHINE_OF[lanes]
        )
        counters.append(run.counters)
        assert (dst == src).all()
    ours, by_hand = counters
    assert ours.instructions <= 1.2 * by_hand.instructions
    assert ours.global_load_requests == by_hand.global_load_requests == 2 * 2 * 2 * steps


def test_a_tile_can_be_prefetched_round_a_run_time_loop():
    distribution = rows_of(32)

    @gs.kernel
    def kernel(src, dst, steps):
        view = ck_tile.pad_tensor_view(src, (8, 32))
        window = ck_tile.make_tile_window(view, (8, 32), (0, 0), distribution)
        total = ck_tile.make_static_distributed_tensor(np.int32, distribution)
        ck_tile.clear_tile(total)
        tile = ck_tile.load_tile(window)
        for _ in range(steps):
            ck_tile.move_tile_window(window, (8, 0))
            following = ck_tile.load_tile(window)
            total = ck_tile.tile_elementwise_in(lambda a, b: 2 * a + b, total, tile)
            tile = following
        ck_tile.store_tile(ck_tile.make_tile_window(dst, (8, 32), (0, 0)), total)

    src, dst = np.arange(768, dtype=np.int32).reshape(24, 32), np.zeros((8, 32), np.int32)
    kernel[1, 32](src, dst, 3)
    assert (dst == 4 * src[:8] + 2 * src[8:16] + src[16:]).all()


@at_both_widths
@pytest.mark.parametrize("columns", [70, 72])
def test_lengths_and_strides_may_be_run_time_values(lanes, columns):
    distribution = rows_of(lanes)
    tile = distribution.lengths

    @gs.kernel
    def kernel(src, dst, rows, columns, pitch):
        views = (
            ck_tile.make_naive_tensor_view(t, (rows, columns), (pitch, 1), 4) for t in (src, dst)
        )
        source, target = (
            ck_tile.make_tile_window(
                ck_tile.pad_tensor_view(view, tile), tile, (gs.block_idx.x * 8, 0), distribution
            )
            for view in views
        )
        for _ in range(0, columns, tile[1]):
            ck_tile.store_tile(target, ck_tile.load_tile(source))
            ck_tile.move_tile_window(source, (0, tile[1]))
            ck_tile.move_tile_window(target, (0, tile[1]))

    src = np.arange(1, 16 * 80 + 1, dtype=np.int32).reshape(16, 80)
    dst, expected = np.zeros_like(src), np.zeros_like(src)
    expected[:11, :columns] = src[:11, :columns]
    kernel[2, lanes](src.ravel(), dst.ravel(), 11, columns, 80, machine=MACHINE_OF[lanes])
    assert (dst == expected).all()


def test_swizzled_shared_windows_can_be_double_buffered():
    distribution = rows_of(32)

    def staging_window():
        chunks = ck_tile.make_tensor_view(gs.shared((8, 8, 4), np.int32), None, 4)
        keep_rows, keep_vector = map(ck_tile.make_pass_through_transform, (8, 4))
        xor, merge = ck_tile.make_xor_transform((8, 8)), ck_tile.make_merge_transform((8, 4))
        view = ck_tile.transform_tensor_view(
            chunks, [xor, keep_vector], [[0, 1], [2]], [[0, 1], [2]]
        )
        view = ck_tile.transform_tensor_view(view, [keep_rows, merge], [[0], [1, 2]], [[0], [1]])
        return ck_tile.make_tile_window(view, (8, 32), (0, 0), distribution)

    @gs.kernel
    def kernel(src, dst, steps):
        stages = [staging_window(), staging_window()]
        padded = ck_tile.pad_tensor_view(src, (8, 32))
        ck_tile.store_tile(stages[0], load(padded))
        for k in range(steps):
            ahead = ck_tile.make_tile_window(padded, (8, 32), (8 * k + 8, 0), distribution)
            ck_tile.store_tile(stages[(k + 1) % 2], ck_tile.load_tile(ahead))
            target = ck_tile.make_tile_window(dst, (8, 32), (8 * k, 0))
            ck_tile.store_tile(target, ck_tile.load_tile(stages[k % 2]))

    src = np.arange(24 * 32, dtype=np.int32).reshape(24, 32)
    dst = np.zeros_like(src)
    assert kernel[1, 32](src, dst, 3).counters.shared_load_requests == 3 * 2
    assert (dst == src).all()


def test_vectors_follow_a_transposed_view():
    distribution = TileDistribution([], [[8, 4], [4]], [[1, 2]], [[0, 0]], [1], [1])

    @gs.kernel
    def kernel(src, loaded):
        keep = [ck_tile.make_pass_through_transform(length) for length in src.shape]
        view = ck_tile.make_tensor_view(src, guaranteed_vector_length=4)
        view = ck_tile.transform_tensor_view(view, keep, [[0], [1]], [[1], [0]])
        window = ck_tile.make_tile_window(view, (32, 4), (0, 0), distribution)
        dump(ck_tile.load_tile(window), loaded)

    src, loaded = np.arange(128, dtype=np.int32).reshape(4, 32), np.zeros((32, 4), np.int32)
    assert kernel[1, 32](src, loaded).counters.global_load_requests == 1
    assert (loaded == scatter(src.T, distribution)).all()


@at_both_widths
@pytest.mark.parametrize("operation", ["set", "add", "atomic_add", "atomic_max"])
def test_update_tile_counts_each_element_once(lanes, operation):
    distribution = TileDistribution(
        [2, 2], [[lanes // 2, 4]], [[0], [1, 0]], [[0], [0, 1]], [1], [1]
    )

    @gs.kernel
    def kernel(table, dst):
        view = ck_tile.make_tensor_view(dst, None, 4, dst_in_mem_op=operation)
        window = ck_tile.make_tile_window(view, dst.shape, (0,))
        ck_tile.update_tile(window, tile_from(table, distribution))

    tile, old = np.random.default_rng(0).integers(0, 99, (2, 2 * lanes), np.int32)
    dst = old.copy()
    kernel[1, 2 * lanes](scatter(tile, distribution), dst, machine=MACHINE_OF[lanes])
    expected = {"set": tile, "atomic_max": np.maximum(tile, old)}.get(operation, tile + old)
    assert (dst == expected).all()


ROWS = rows_of(32)
COLUMNS = replace(ROWS, ys_to_rhs_major=[2, 1], ys_to_rhs_minor=[2, 1])


def window(x, distribution=ROWS):
    return ck_tile.make_tile_window(x, (8, 32), (0, 0), distribution)


def load(x, distribution=ROWS):
    return ck_tile.load_tile(window(x, distribution))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: ck_tile.make_tile_window(x, (8, 16), (0, 0), ROWS), r"\(8, 16\).*\(8, 32\)"),
        (lambda x: ck_tile.make_tile_window(x, (8, 32), (0,), ROWS), r"origin \(0,\) has 1 dims"),
        (lambda x: load(x, None), "made with a distribution"),
        (lambda x: ck_tile.load_tile(x), "expected the result of make_tile_window"),
        (lambda x: ck_tile.store_tile(window(x), load(x, COLUMNS)), "or shuffle_tile"),
        (
            lambda x: ck_tile.store_tile(window(x), ck_tile.cast_tile(load(x), np.float16)),
            "tile of float16 in a tensor of float32",
        ),
        (lambda x: ck_tile.make_naive_tensor_view(x, (8, 32), (1, 8), 4), "last dim of stride 1"),
        (lambda x: ck_tile.make_tensor_view(x, None, 3), "power of two, not 3"),
        (lambda x: ck_tile.tile_elementwise_in(max, load(x), load(x, COLUMNS)), "same slots"),
        (lambda x: ck_tile.tile_elementwise_inout(lambda _: None, load(x)), "return its result"),
        (lambda x: load(x)[0, 1], r"not an index into the spans \(\(2,\), \(4,\)\)"),
    ],
)
def test_refusals(attempt, message):
    @gs.kernel
    def kernel(x):
        attempt(x)

    with pytest.raises(gs.CompileError, match=message):
        kernel[1, 32](np.zeros((8, 32), np.float32))


def test_a_window_can_be_remade_at_another_origin():
    rows = ck_tile.TileDistribution([], [[32]], [[1]], [[0]], [], [])

    @gs.kernel
    def kernel(x):
        window = ck_tile.make_tile_window(x, (32,), (4,))
        tile = ck_tile.load_tile(ck_tile.make_tile_window(window, (40,), rows))
        ck_tile.store_tile(window, tile)

    x = np.arange(72, dtype=np.int32)
    kernel[1, 32](x)
    assert x.tolist() == [*range(4), *range(40, 72), *range(36, 72)]
