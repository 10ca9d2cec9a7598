import operator
from functools import reduce

import numpy as np
import pytest

import gpusim as gs
from primitives import ck_tile
from primitives.ck_tile import TileDistribution
from tests.primitives.ck.support import MACHINE_OF, for_each, order_sensitive, results, scrambled
from tests.primitives.ck_tile.support import dump, random_distribution, scatter, tile_from

CASES = [
    case | {"kind": kind, "name": f"{kind}-{case['name']}"}
    for kind in ("f32", "u32")
    for case in results(f"block_reduce_{kind}", "ck_tile")
]
STAGES = ("in_thread", "sync_broadcast", "sync_no_broadcast", "xor_sync", "xor_then_cross_warp")
DIFFERENT = {
    "input_replicated_over_lanes": STAGES[1:],
    "input_replicated_over_warps": STAGES[4:],
    "warps_split_columns_lanes_split_rows": STAGES[4:],
    "w32_warps_2x2_column_major": STAGES[4:],
    "reduce_dim_0_requested": STAGES,
}
"""The stages at which upstream is not a true reduction."""

at_both_widths = pytest.mark.parametrize("lanes", MACHINE_OF)


@gs.kernel
def every_stage(x, distribution, dims, op, init: gs.Const, out):
    window = ck_tile.make_tile_window(x, x.shape, (0,) * len(x.shape), distribution)
    tile = ck_tile.load_tile(window)
    plain, broadcast, silent, butterfly = (
        ck_tile.block_tile_reduce(tile, dims, op, init) for _ in range(4)
    )
    ck_tile.block_tile_reduce_sync(broadcast, op)
    ck_tile.block_tile_reduce_sync(silent, op, broadcast=False)
    ck_tile.block_tile_reduce_xor_sync(butterfly, op)
    for stage, acc in enumerate((plain, broadcast, silent, butterfly)):
        dump(acc, out[stage, :, :])
    ck_tile.block_tile_reduce_cross_warp_sync(butterfly, op)
    dump(butterfly, out[4, :, :])


def by_definition(x, distribution, dims, op, init):
    """Every stage, as NumPy folds over a table of [thread, slot]."""
    acc = ck_tile.make_reduce_tile_distribution_encoding(distribution, dims)
    held = scatter(np.arange(x.size).reshape(x.shape), distribution)
    row_of = np.indices(x.shape)[1 - dims[0]].ravel()
    rows = scatter(np.arange(acc.lengths[0]), acc)
    columns = [
        [np.sort(h[row_of[h] == row]) for row in mine] for h, mine in zip(held, rows, strict=True)
    ]
    start = reduce(op, np.moveaxis(x.ravel()[columns], 2, 0), np.full(rows.shape, init, x.dtype))

    lanes, thread = acc.wave_size, np.arange(len(rows))
    new = range(len(distribution.rs_lengths), len(acc.rs_lengths))
    groups = [
        (acc.ps_over_rs_derivative[-1][r], acc.rs_lengths[r])
        for r in new
        if acc.does_p_own_r[-1][r]
    ]
    silent = butterfly = start
    for step, length in groups:
        distances = step << np.arange(length.bit_length() - 1)
        for near, far in zip(distances, distances[::-1], strict=True):
            silent = op(silent, silent[thread - thread % lanes + (thread + far) % lanes])
            butterfly = op(butterfly, butterfly[thread ^ near])
    first = thread - sum(thread // step % length * step for step, length in groups)
    across = butterfly
    for r in new:
        if len(acc.ps) == 2 and acc.does_p_own_r[0][r]:
            step, length = acc.ps_over_rs_derivative[0][r] * lanes, acc.rs_lengths[r]
            leader = first - thread // step % length * step
            across = reduce(op, [butterfly[leader + k * step] for k in range(length)])
    return np.array([start, silent[first], silent, butterfly, across])


@for_each(CASES)
def test_matches_upstream_bit_for_bit(case):
    distribution, dims = TileDistribution(**case["encoding"]), tuple(case["reduce_dims"])
    x, op, init = scrambled(np.prod(distribution.lengths)), order_sensitive, 7
    if case["kind"] == "f32":
        x, op, init = (x & 0x807FFFFF | 120 + (x >> 23 & 15) << 23).view("f4"), operator.add, 0.0
    x = x.reshape(distribution.lengths)
    assert scatter(x, distribution)[0].view(np.uint32).tolist() == case["input_thread0"]
    acc = ck_tile.make_reduce_tile_distribution_encoding(distribution, dims)
    assert acc == TileDistribution(**case["acc_encoding"])

    out = np.zeros((len(STAGES), *np.shape(case["in_thread"])), x.dtype)
    machine = MACHINE_OF[case["wave_size"]]
    every_stage[1, case["num_threads"]](x, distribution, dims, op, init, out, machine=machine)
    assert out.tobytes() == by_definition(x, distribution, dims, op, init).tobytes()
    for stage, bits in zip(STAGES, out.view(np.uint32).tolist(), strict=True):
        if stage in case:
            assert (bits != case[stage]) == (stage in DIFFERENT.get(case["name"][4:], ()))


def sync_fully(acc, op, lane_sync=ck_tile.block_tile_reduce_sync):
    lane_sync(acc, op)
    ck_tile.block_tile_reduce_cross_warp_sync(acc, op)


@at_both_widths
@pytest.mark.parametrize("seed", range(15))
def test_random_reductions_match_numpy(lanes, seed):
    """Any rank and dims, with replicas, repeated in a run-time loop."""
    rng = np.random.default_rng([lanes, seed])
    distribution = random_distribution(rng, lanes)
    rank = len(distribution.lengths)
    dims = tuple(rng.permutation(rank)[: rng.integers(1, rank + 1)].tolist())
    op, reference, init = [(operator.add, np.sum, 0), (max, np.max, -99), (min, np.min, 99)][
        seed % 3
    ]
    dtype, acc_dtype, lane_sync = [
        (np.int8, np.int32, ck_tile.block_tile_reduce_sync),
        (np.float16, np.float32, ck_tile.block_tile_reduce_sync),
        (np.float32, np.float32, ck_tile.block_tile_reduce_xor_sync),
        (np.int16, np.int64, ck_tile.block_tile_reduce_xor_sync),
        (np.float64, np.float64, ck_tile.block_tile_reduce_xor_sync),
    ][seed % 5]

    @gs.kernel
    def kernel(tables, out):
        for turn in gs.loop(2):
            tile = tile_from(tables[turn, :, :], distribution)
            acc = ck_tile.block_tile_reduce(tile, dims, op, init, acc_dtype=acc_dtype)
            sync_fully(acc, op, lane_sync)
            dump(acc, out[turn, :, :])

    tiles = rng.integers(-99, 99, (2, *distribution.lengths)).astype(dtype)
    reduced = ck_tile.make_reduce_tile_distribution_encoding(distribution, dims)
    expected = np.array([scatter(reference(t.astype(acc_dtype), dims), reduced) for t in tiles])
    out = np.zeros_like(expected)
    tables = np.array([scatter(tile, distribution) for tile in tiles])
    kernel[1, distribution.num_threads](tables, out, machine=MACHINE_OF[lanes])
    assert (out == expected).all()


# Two waves split the columns, and pairs of lanes hold copies.
COPIED = TileDistribution(
    [2], [[4, 2], [2, 4, 2]], [[2], [1, 0, 2]], [[0], [0, 0, 1]], [1, 2], [1, 2]
)
COPIED_ROWS = TileDistribution([2, 2, 4], [[4, 2]], [[0], [1, 0, 0]], [[1], [0, 0, 2]], [1], [1])
X = np.random.default_rng(0).integers(0, 99, (8, 16), np.int32)


def load(x):
    return ck_tile.load_tile(ck_tile.make_tile_window(x, (8, 16), (0, 0), COPIED))


def row_sums(x):
    return ck_tile.block_tile_reduce(load(x), (1,), operator.add, 0)


def store(acc, out):
    ck_tile.store_tile(ck_tile.make_tile_window(out, out.shape, (0,)), acc)


def test_an_accumulator_encoded_by_hand_gathers_a_loop_of_tiles():
    @gs.kernel
    def kernel(x, out, turns):
        acc = ck_tile.make_static_distributed_tensor(np.int32, COPIED_ROWS)
        ck_tile.set_tile(acc, 1000)
        for _ in range(turns):
            ck_tile.block_tile_reduce(acc, load(x), (1,), operator.add)
        sync_fully(acc, operator.add)
        store(acc, out)

    out = np.zeros(8, np.int32)
    kernel[1, 64](X, out, 3)
    assert (out == 3 * X.sum(axis=1) + 1000 * 8).all()  # the initial value, once for each thread


def test_a_tile_filled_by_hand_is_folded_along_every_r():
    @gs.kernel
    def kernel(out):
        acc = ck_tile.make_static_distributed_tensor(np.int32, COPIED_ROWS)
        ck_tile.set_tile(acc, 1)
        sync_fully(acc, operator.add)
        store(acc, out)

    out = np.zeros(8, np.int32)
    kernel[1, 64](out)
    assert (out == 16).all()


@pytest.mark.parametrize(
    "between",
    [
        lambda acc: None,
        lambda acc: ck_tile.block_tile_reduce_sync(acc, operator.add),
        lambda acc: ck_tile.block_tile_reduce_cross_warp_sync(acc, operator.add),
        lambda acc: sync_fully(acc, operator.add),
    ],
    ids=["unsynced", "lanes", "waves", "both"],
)
def test_partial_results_count_once_however_far_they_were_synced(between):
    @gs.kernel
    def kernel(x, rows, totals):
        acc = row_sums(x)
        between(acc)
        doubled = ck_tile.tile_elementwise_in(lambda value: 2 * value, acc)
        window = ck_tile.make_tile_window(rows, (8,), (0,))
        ck_tile.update_tile(window, doubled, dst_in_mem_op="atomic_add")
        total = ck_tile.block_tile_reduce(doubled, (0,), operator.add, 0)
        sync_fully(total, operator.add)
        dump(total, totals)

    rows, totals = np.zeros(8, np.int32), np.zeros((64, 1), np.int32)
    kernel[1, 64](X, rows, totals)
    assert (rows == 2 * X.sum(axis=1)).all()
    assert (totals == 2 * X.sum()).all()


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fnuz", "uint8", "bool"])
def test_narrow_tiles_reduce_into_float32(dtype):
    @gs.kernel
    def kernel(x, out):
        acc = ck_tile.block_tile_reduce(load(x), (1,), operator.add, 0, acc_dtype=np.float32)
        sync_fully(acc, operator.add)
        store(acc, out)

    x, out = (X % 8).astype(dtype), np.zeros(8, np.float32)
    kernel[1, 64](x, out)
    assert (out == x.astype(np.float32).sum(axis=1)).all()


def test_a_running_total_of_synced_rows_holds_copies():
    @gs.kernel
    def kernel(x, out, turns):
        total = ck_tile.make_static_distributed_tensor(np.int32, COPIED_ROWS)
        ck_tile.clear_tile(total)
        for _ in range(turns):
            acc = row_sums(x)
            sync_fully(acc, operator.add)
            total = ck_tile.tile_elementwise_in(operator.add, acc, total)
        window = ck_tile.make_tile_window(out, (8,), (0,))
        ck_tile.update_tile(window, total, dst_in_mem_op="atomic_add")

    out = np.zeros(8, np.int32)
    kernel[1, 64](X, out, 3)
    assert (out == 3 * X.sum(axis=1)).all()


def test_row_max():
    dist = TileDistribution([], [[4, 4], [16, 8]], [[1, 2]], [[0, 0]], [1, 2], [1, 1])

    @gs.kernel
    def row_max(x, out):
        tile = ck_tile.load_tile(ck_tile.make_tile_window(x, (16, 128), (0, 0), dist))
        acc = ck_tile.block_tile_reduce(tile, (1,), max, -np.inf, acc_dtype=np.float32)
        ck_tile.block_tile_reduce_sync(acc, max, broadcast=True)
        for slot in range(len(acc.thread_buffer)):
            out[gs.thread_idx.x, slot] = acc.thread_buffer[slot]

    x = np.random.default_rng(0).standard_normal((16, 128)).astype(np.float16)
    out = np.zeros((64, 4), np.float32)
    row_max[1, 64](x, out, machine="mi300x")
    assert (out == x.max(axis=1).reshape(4, 4).repeat(16, axis=0)).all()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: ck_tile.block_tile_reduce(load(x), (2,), max, 0), r"\(2,\) must be distinct"),
        (lambda x: ck_tile.block_tile_reduce(load(x), (1, 1), max, 0), "must be distinct dims"),
        (lambda x: ck_tile.block_tile_reduce(load(x), (1,), max, np.int8(0)), "value is int8"),
        (lambda x: ck_tile.block_tile_reduce(x, (1,), max, 0), "expected a distributed tensor"),
        (
            lambda x: ck_tile.block_tile_reduce(row_sums(x), load(x), (0,), max),
            r"reducing dims \(0,\) needs an accumulator with",
        ),
        (
            lambda x: ck_tile.block_tile_reduce_sync(ck_tile.cast_tile(row_sums(x), np.int16), max),
            "int16 has 2.*acc_dtype",
        ),
    ],
)
def test_refusals(attempt, message):
    @gs.kernel
    def kernel(x):
        attempt(x)

    with pytest.raises(gs.CompileError, match=message):
        kernel[1, 64](X)
