"""The scratch of a reduction does not grow with the trips of an unrolled loop."""

import operator

import numpy as np
import pytest

import gpusim as gs
from primitives import ck_tile, collective


def test_64_unrolled_cross_warp_syncs_fit_where_one_does():
    columns = ck_tile.TileDistribution([], [[32], [4]], [[2], [1]], [[0], [0]], [], [])

    @gs.kernel
    def kernel(x, out):
        gs.shared(gs.machine().limits.shared_bytes_per_block - 1024, np.uint8)
        tile = ck_tile.load_tile(ck_tile.make_tile_window(x, (32, 4), (0, 0), columns))
        for trip in range(64):
            acc = ck_tile.block_tile_reduce(tile, (1,), operator.add, trip, np.int64)
            acc = ck_tile.cast_tile(acc, np.int32)
            ck_tile.block_tile_reduce_cross_warp_sync(acc, operator.add)
        ck_tile.store_tile(ck_tile.make_tile_window(out, (32,), (0,)), acc)

    x, out = np.arange(128, dtype=np.int32).reshape(32, 4), np.zeros(32, np.int32)
    kernel[1, 128](x, out)
    np.testing.assert_array_equal(out, x.sum(axis=1) + 4 * 63)


@pytest.mark.parametrize("machine", ["h100", "mi300x"])
def test_scratch_stays_apart_from_other_tensors_in_a_loop_that_is_traced_again(machine):
    @gs.kernel
    def kernel(x, out, trips):
        gs.shared(gs.machine().limits.shared_bytes_per_block - 1024, np.uint8)
        t, total = gs.thread_idx.x, 0
        for _ in range(trips):
            for _ in range(20):
                value, index = collective.block_reduce((x[t], t), collective.argmax)
                total += value + index
            own = gs.shared(128, np.int32)
            own[t] = collective.block_reduce(t)
            total += own[t]
        out[t] = total

    x, out = np.arange(128, dtype=np.int32) % 50, np.zeros(128, np.int32)
    kernel[1, 128](x, out, 3, machine=machine)
    assert (out == 3 * (20 * (49 + 49) + sum(range(128)))).all()
